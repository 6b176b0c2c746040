/* Lookups of a subject. Call these again after each response, for as long as they give NEAP_UNAVAILABLE. */
#ifndef NEAP_REGISTRY_SUBJECT_H
#define NEAP_REGISTRY_SUBJECT_H

#include "neap/schema_registry.h"
#include "rest.h"

/* Finds a job's schema under a subject, or registers it. */
typedef struct neap_subject_resolver neap_subject_resolver;

/* Copies the query, which has a schema. A dry run writes nothing. */
neap_subject_resolver *neap_subject_resolver_create(const neap_subject_query *query, bool is_dry_run);
void neap_subject_resolver_destroy(neap_subject_resolver *resolver);
/* `id` is set if `fit` is NEAP_FIT_PRESENT. */
neap_lookup neap_subject_resolver_run(neap_subject_resolver *resolver, neap_request_set *requests,
                                      neap_schema_id *id, neap_subject_fit *fit, neap_error *error);

/* The caller destroys the schema. */
neap_lookup neap_subject_latest(neap_request_set *requests, const char *subject,
                                const neap_schema_format *format, neap_schema_id *id, neap_schema **schema,
                                neap_error *error);
/* Fills `versions` with a neap_subject_version for each. */
neap_lookup neap_subject_list(neap_request_set *requests, const char *subject, neap_buffer *versions,
                              neap_error *error);

#endif
