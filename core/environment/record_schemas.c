#include "record_schemas.h"

bool neap_record_names_schema(const neap_env *env, const neap_record *record, bool is_key, neap_schema_id *id)
{
    neap_bytes payload = is_key ? record->key : record->value;
    neap_frame frame;
    if (!payload.data ||
        !neap_serde_uses_registry(neap_stream_serde(&env->job->sources[record->source], is_key)) ||
        !neap_framing_read(payload, record->headers, is_key, &frame, NULL))
        return false;
    *id = frame.id;
    return true;
}

bool neap_record_awaits_schema(const neap_env *env, const neap_record *record, neap_schema_id *awaited)
{
    bool awaits = false;
    for (int is_key = 0; is_key < 2; is_key++) {
        neap_schema_id id;
        if (neap_record_names_schema(env, record, is_key, &id) &&
            neap_schema_registry_fetch(env->registry, &id) == NEAP_UNAVAILABLE) {
            *awaited = id;
            awaits = true;
        }
    }
    return awaits;
}

static bool keep_prefix(const neap_env *env, const neap_record *record, bool is_key,
                        char prefix[NEAP_ID_PREFIX_SIZE])
{
    neap_schema_id id;
    if (!neap_record_names_schema(env, record, is_key, &id) || neap_schema_id_is_guid(&id) ||
        !neap_schema_registry_get(env->registry, &id, NULL))
        return false;
    memcpy(prefix, id.bytes, NEAP_ID_PREFIX_SIZE);
    return true;
}

__attribute__((noinline)) bool neap_record_check_schemas(const neap_env *env, const neap_record *record,
                                                         neap_known_ids *known)
{
    neap_schema_id awaited;
    if (neap_record_awaits_schema(env, record, &awaited))
        return false;
    const neap_stream *stream = &env->job->sources[record->source];
    known->has_key = neap_serde_uses_registry(&stream->key);
    known->has_value = neap_serde_uses_registry(&stream->value);
    known->are_set = (!known->has_key || keep_prefix(env, record, true, known->key)) &&
                     (!known->has_value || keep_prefix(env, record, false, known->value));
    return true;
}
