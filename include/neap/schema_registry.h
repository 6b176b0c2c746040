/* A client of a schema registry with Confluent's API. It belongs to the loop's thread, and never blocks: a
 * lookup that is not in the cache gives NEAP_UNAVAILABLE, and stays open, its requests retried with a
 * backoff, until the registry answers. Only the registry's own word that there is no such thing is
 * NEAP_NOT_FOUND. Any other error, a refused sign-in too, is a wait. NEAP_NOT_FOUND goes to a negative cache,
 * whose TTL is a minute.
 *
 * The schemas that it gives last as long as it does. */
#ifndef NEAP_SCHEMA_REGISTRY_H
#define NEAP_SCHEMA_REGISTRY_H

#include "neap/clock.h"
#include "neap/framing.h"
#include "neap/network.h"
#include "neap/schema.h"
#include "neap/system.h"

#define NEAP_SCHEMA_REGISTRY_PREFIX "schema.registry."

typedef struct neap_schema_registry neap_schema_registry;

/* Judges a job's `schema.registry.` settings. */
bool neap_schema_registry_check_settings(const neap_job *job, neap_error *error);

/* Copies the job's settings. The network and the clock outlive it. */
neap_schema_registry *neap_schema_registry_create(const neap_job *job, neap_network *network,
                                                  const neap_clock *clock);
/* Takes NULL. */
void neap_schema_registry_destroy(neap_schema_registry *registry);
/* After the network is polled, and after any new lookup: sends the requests that are due. Returns the
 * monotonic time at which to call again, which is NEAP_AT_ONCE if a lookup has closed since the
 * last call. */
int64_t neap_schema_registry_poll(neap_schema_registry *registry);
/* Whether a lookup has been opened since the last poll, so that its requests are not sent yet. */
bool neap_schema_registry_needs_poll(const neap_schema_registry *registry);

/* A writer's schema, with all that it refers to. One that cannot be parsed is NEAP_NOT_FOUND. */
neap_lookup neap_schema_registry_fetch(neap_schema_registry *registry, const neap_schema_id *id);
/* What the last fetch gave, without asking. NULL unless it was found. */
const neap_schema *neap_schema_registry_get(const neap_schema_registry *registry, const neap_schema_id *id,
                                            neap_error *error);

/* Which schema an output writes with. */
typedef struct {
    const char *subject;
    const neap_schema_format *format;
    const neap_schema *schema; /* NULL for the subject's latest version. */
    bool registers;            /* If the subject lacks `schema`. */
} neap_subject_query;

/* Copies what it needs of `query`. The same query always has the same id, once it is found; `get` then has
 * its schema if the query has none. `error` gives a refusal, and its remedy. */
neap_lookup neap_schema_registry_resolve(neap_schema_registry *registry, const neap_subject_query *query,
                                         neap_schema_id *id, neap_error *error);
/* For a reload: empties the negative cache. */
void neap_schema_registry_forget_refusals(neap_schema_registry *registry);
/* For when some code will not run after all, and so must register nothing. The next poll cancels each open
 * lookup of a subject, unless `resolve` has been called for it in between. A request that has already reached
 * the registry cannot be taken back. */
void neap_schema_registry_release_subjects(neap_schema_registry *registry);

/* What a lookup that is NEAP_UNAVAILABLE waits for, and since when: that of `id`, or with NULL the
 * oldest of a subject. False if there is no such lookup. */
bool neap_schema_registry_obstacle(const neap_schema_registry *registry, const neap_schema_id *id,
                                   neap_obstacle *obstacle);

/* The rest is for `neap check`, and writes nothing to the registry. */

typedef enum {
    NEAP_FIT_PRESENT,
    NEAP_FIT_ACCEPTABLE, /* It is not there, and the registry would take it. */
    NEAP_FIT_UNKNOWN     /* The registry can judge it only once what it refers to is registered. */
} neap_subject_fit;

/* What `resolve` would come to, for a query with a schema. */
neap_lookup neap_schema_registry_dry_run(neap_schema_registry *registry, const neap_subject_query *query,
                                         neap_subject_fit *fit, neap_error *error);

typedef struct {
    int32_t number;
    neap_schema_id id;
} neap_subject_version;

/* The versions last as long as the registry. */
neap_lookup neap_schema_registry_list(neap_schema_registry *registry, const char *subject,
                                      const neap_subject_version **versions, size_t *count,
                                      neap_error *error);
/* Whether lookups are open, and all that they wait for has failed at every URL. `obstacle` is then the
 * oldest one's. */
bool neap_schema_registry_is_stuck(const neap_schema_registry *registry, neap_obstacle *obstacle);

#endif
