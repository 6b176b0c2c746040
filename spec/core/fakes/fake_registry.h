/* A schema registry in memory, as a scripted network's server. It answers at any host, with no base path. Its
 * lookup is by exact text, and it has no GUIDs.
 *
 *   fake_registry registry = {0};
 *   uint32_t id = fake_registry_add(&registry, "orders-value", "AVRO", "\"string\"", NULL);
 *   neap_network *network = neap_scripted_network_create(&clock, fake_registry_serve, &registry); */
#ifndef NEAP_SPEC_FAKE_REGISTRY_H
#define NEAP_SPEC_FAKE_REGISTRY_H

#include <jansson.h>

#include "neap/scripted_network.h"

/* Zeroed is empty. Its user sets the first fields, at any time. */
typedef struct {
    bool is_away;
    bool rejects;            /* Each new version of a subject is incompatible. */
    bool ignores_references; /* It tells schemas apart by their text alone. */
    int64_t delay_ms;
    size_t request_count, write_count;
    json_t *schemas;  /* Each is at its id less 1. */
    json_t *subjects; /* From name to the ids of its versions. */
} fake_registry;

/* Returns its id. `references` is the API's list, which this takes over, or NULL. */
uint32_t fake_registry_add(fake_registry *registry, const char *subject, const char *type, const char *text,
                           json_t *references);
neap_scripted_server fake_registry_serve;
void fake_registry_free(fake_registry *registry);

#endif
