/* Questions about a subject. These run again on an inquiry's news until they give something else than
 * NEAP_UNAVAILABLE. */
#ifndef NEAP_REGISTRY_SUBJECT_H
#define NEAP_REGISTRY_SUBJECT_H

#include "neap/schema_registry.h"
#include "rest.h"

/* How far the search for a job's schema has got. */
typedef struct neap_subject_search neap_subject_search;

/* Copies the query, which has a schema. A dry run writes nothing. */
neap_subject_search *neap_subject_search_create(const neap_subject_query *query, bool is_dry_run);
void neap_subject_search_destroy(neap_subject_search *search);
/* `id` is set if `fit` is NEAP_FIT_PRESENT. */
neap_lookup neap_subject_search_run(neap_subject_search *search, neap_inquiry *inquiry, neap_schema_id *id,
                                    neap_subject_fit *fit, neap_error *error);

/* The caller destroys the schema. */
neap_lookup neap_subject_latest(neap_inquiry *inquiry, const char *subject, const neap_schema_format *format,
                                neap_schema_id *id, neap_schema **schema, neap_error *error);
/* Fills `versions` with a neap_subject_version for each. */
neap_lookup neap_subject_list(neap_inquiry *inquiry, const char *subject, neap_buffer *versions,
                              neap_error *error);

#endif
