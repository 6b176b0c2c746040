/* Gets a schema from the registry, with all that it refers to, and parses it. These run again on an inquiry's
 * news until they give something else than NEAP_UNAVAILABLE. The caller destroys the schema. */
#ifndef NEAP_REGISTRY_DOWNLOAD_H
#define NEAP_REGISTRY_DOWNLOAD_H

#include "neap/schema_registry.h"
#include "rest.h"

neap_lookup neap_download_id(neap_inquiry *inquiry, const neap_schema_id *id, neap_schema **schema,
                             neap_error *error);
/* The same, given the answer that has the text of `id`. */
neap_lookup neap_download_rest(neap_inquiry *inquiry, const neap_schema_id *id, const json_t *answer,
                               neap_schema **schema, neap_error *error);

/* Asks for a subject's version. -1 is the latest, as it is in a reference. */
const neap_answer *neap_download_version(neap_inquiry *inquiry, const char *subject, json_int_t version,
                                         bool even_if_deleted);

#endif
