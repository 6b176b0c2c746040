/* Gets a schema from the registry, with all that it refers to, and parses it. Call these again after each
 * response, for as long as they give NEAP_UNAVAILABLE. The caller destroys the schema. */
#ifndef NEAP_REGISTRY_DOWNLOAD_H
#define NEAP_REGISTRY_DOWNLOAD_H

#include "neap/schema_registry.h"
#include "rest.h"

neap_lookup neap_download_id(neap_request_set *requests, const neap_schema_id *id, neap_schema **schema,
                             neap_error *error);
/* The same, given the response that has the text of `id`. */
neap_lookup neap_download_references(neap_request_set *requests, const neap_schema_id *id,
                                     const json_t *response, neap_schema **schema, neap_error *error);

/* Asks for a subject's version. -1 is the latest, as it is in a reference. */
const neap_response *neap_download_version(neap_request_set *requests, const char *subject,
                                           json_int_t version, bool even_if_deleted);

#endif
