/* The schemas that records name. A script decodes in the middle of a call, where it cannot wait, so a record
 * is given to it only once the registry has answered for these. One that names none is for its serde to
 * refuse. */
#ifndef NEAP_RECORD_SCHEMAS_H
#define NEAP_RECORD_SCHEMAS_H

#include "environment.h"

/* Asks for the schema of a record's key or value. `id` is set unless it names none, which is NOT_FOUND. */
neap_lookup neap_record_schema_fetch(const neap_env *env, const neap_record *record, bool is_key,
                                     neap_schema_id *id);
/* Asks for both. If either has no answer yet, `awaited` is its id. */
bool neap_record_awaits_schema(const neap_env *env, const neap_record *record, neap_schema_id *awaited);

#endif
