/* A state in a folder of its own, for one test. */
#ifndef NEAP_SPEC_STATE_FIXTURE_H
#define NEAP_SPEC_STATE_FIXTURE_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "state.h"

enum { PLAIN, TIMED, RESERVED, STORE_COUNT };
#define TTL_MS 1000

typedef struct {
    char *folder, *path;
    neap_clock clock;
    neap_store_spec specs[STORE_COUNT];
    neap_state *state;
    neap_error error;
    neap_buffer log;
} fixture;

int fixture_set_up(void **shared);
int fixture_tear_down(void **shared);
#define STATE_TEST(name) cmocka_unit_test_setup_teardown(name, fixture_set_up, fixture_tear_down)

/* Fails the test with the error's own words. */
#define MUST(self, call) ((call) ? (void)0 : must_not_fail((self), __FILE__, __LINE__))
void must_not_fail(const fixture *self, const char *file, int line);
void assert_mentions(const char *text, const char *part);

uint64_t next_random(uint64_t *seed);
void close_state(fixture *self);
void reopen(fixture *self);
neap_store *store_of(fixture *self, int store);
bool was_logged(const fixture *self, const char *part);

/* One call's worth each. A NULL value deletes, or expects nothing. */
void write_text(fixture *self, int store, const char *key, const char *value);
void expect_text(fixture *self, int store, const char *key, const char *value);
/* Takes all changes, and returns how many there were. */
size_t take_all(fixture *self);
void checkpoint(fixture *self, const char *label);

/* Numbered entries in PLAIN, whose values depend on `round`. A few are longer than a page. */
void write_numbered(fixture *self, int count, int round);
void expect_numbered(fixture *self, int count, int round);

int run_store_tests(void);
int run_model_tests(void);
int run_fault_tests(void);
int run_folder_tests(void);

#endif
