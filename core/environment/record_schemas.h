/* The schemas that records name. A script decodes in the middle of a call, where it cannot wait, so a record
 * is given to it only once the registry has answered for these. One that names none is for its serde to
 * refuse. */
#ifndef NEAP_RECORD_SCHEMAS_H
#define NEAP_RECORD_SCHEMAS_H

#include "environment.h"

/* Whether the serde of its key or value uses the registry, and that has an id. */
bool neap_record_names_schema(const neap_env *env, const neap_record *record, bool is_key,
                              neap_schema_id *id);
/* Asks for the schemas of both. If either has no answer yet, `awaited` is its id. */
bool neap_record_awaits_schema(const neap_env *env, const neap_record *record, neap_schema_id *awaited);

/* The prefixes of a reader's last value and key whose schemas were found, as most records have the same.
 * Zeroed is none. */
typedef struct {
    bool are_set, has_key, has_value;
    char key[NEAP_ID_PREFIX_SIZE], value[NEAP_ID_PREFIX_SIZE];
} neap_known_ids;

bool neap_record_check_schemas(const neap_env *env, const neap_record *record, neap_known_ids *known);

static inline bool neap_has_id_prefix(neap_bytes payload, const char prefix[NEAP_ID_PREFIX_SIZE])
{
    return payload.size >= NEAP_ID_PREFIX_SIZE && memcmp(payload.data, prefix, NEAP_ID_PREFIX_SIZE) == 0;
}

/* The opposite of neap_record_awaits_schema, for each message's way. */
static inline bool neap_record_schemas_are_known(const neap_env *env, const neap_record *record,
                                                 neap_known_ids *known)
{
    return (known->are_set && record->headers.size == 0 &&
            (!known->has_key || neap_has_id_prefix(record->key, known->key)) &&
            (!known->has_value || neap_has_id_prefix(record->value, known->value))) ||
           neap_record_check_schemas(env, record, known);
}

#endif
