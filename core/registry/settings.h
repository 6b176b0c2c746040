/* A job's `schema.registry.` settings, in the form that requests need. */
#ifndef NEAP_REGISTRY_SETTINGS_H
#define NEAP_REGISTRY_SETTINGS_H

#include "neap/arena.h"
#include "neap/job.h"
#include "neap/network.h"

typedef struct {
    const char *url;           /* With no user, and no slash at its end. */
    const char *authorization; /* That header's value, or NULL. */
} neap_endpoint;

typedef struct {
    neap_endpoint *endpoints;
    size_t endpoint_count;
    int64_t timeout_ms;
    neap_tls tls;
    const char *logical_cluster, *identity_pool;
    neap_endpoint issuer; /* Of OAuth tokens. Its `url` is NULL if there is none. */
    const char *issuer_ca_location, *scope;
    neap_arena texts;
} neap_registry_settings;

/* Has the log hide each form that it makes of a secret. A failure leaves no endpoints, and settings to free.
 */
bool neap_registry_settings_read(neap_registry_settings *settings, const neap_job *job, neap_error *error);
void neap_registry_settings_free(neap_registry_settings *settings);

#endif
