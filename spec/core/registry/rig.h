/* A registry's client on the scripted network. JSON here is written with ' for ". */
#ifndef NEAP_SPEC_REGISTRY_RIG_H
#define NEAP_SPEC_REGISTRY_RIG_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "fake_registry.h"
#include "neap/schema_registry.h"

typedef struct {
    neap_clock clock;
    fake_registry registry;
    neap_network *network;
    neap_schema_registry *client;
    /* Requests whose URL holds this get the status and body below, and not the registry's answer. */
    const char *intercepted, *body;
    int status;
    neap_buffer requests; /* A line for each: its method, URL, headers and body. */
    size_t request_count, most_at_once;
    neap_tls tls; /* Of the last. */
    neap_error error;
} test_rig;

extern test_rig rig;

/* `config` has the members of a JSON object. An @ that starts a key stands for "schema.registry.". */
neap_job *rig_job(const char *config, bool expand);
/* Makes the client, in place of any earlier one. NULL is one plain URL. */
void rig_start(const char *config);
int rig_set_up(void **state);
int rig_tear_down(void **state);
void rig_intercept(const char *part, int status, const char *body);
/* Runs the client as the loop does, skipping from one of its deadlines to the next. */
void rig_run(int64_t duration_ms);
/* Asks, runs for that long, and asks again. */
neap_lookup rig_fetch(uint32_t number, int64_t duration_ms);
/* The obstacle's detail, for an id or with 0 for a subject. */
const char *rig_waits_for(uint32_t number);
size_t rig_count_requests(const char *part);

/* The text lasts until the test ends. */
__attribute__((format(printf, 1, 2))) const char *rig_text(const char *format, ...);
/* An Avro record with a field of each type in the list, which spaces divide. */
const char *rig_record(const char *name, const char *types);
/* Adds such a record. It refers to the latest version of each type that has a capital, under its name. */
uint32_t rig_add(const char *subject, const char *name, const char *types);

#define assert_holds(text, part) assert_string_equal(strstr(text, part) ? (part) : (text), part)
#define assert_lacks(text, part) assert_string_equal(strstr(text, part) ? (text) : "", "")
#define rig_test(test) cmocka_unit_test_setup_teardown(test, rig_set_up, rig_tear_down)

int run_subject_tests(void);
int run_settings_tests(void);

#endif
