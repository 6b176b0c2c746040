#include "record_schemas.h"

neap_lookup neap_record_schema_fetch(const neap_env *env, const neap_record *record, bool is_key,
                                     neap_schema_id *id)
{
    neap_bytes payload = is_key ? record->key : record->value;
    neap_frame frame;
    if (!payload.data ||
        !neap_serde_uses_registry(neap_stream_serde(&env->job->sources[record->source], is_key)) ||
        !neap_framing_read(payload, record->headers, is_key, &frame, NULL))
        return NEAP_NOT_FOUND;
    *id = frame.id;
    return neap_schema_registry_fetch(env->registry, id);
}

bool neap_record_awaits_schema(const neap_env *env, const neap_record *record, neap_schema_id *awaited)
{
    neap_schema_id of_key;
    bool awaits_key = neap_record_schema_fetch(env, record, true, &of_key) == NEAP_UNAVAILABLE;
    bool awaits_value = neap_record_schema_fetch(env, record, false, awaited) == NEAP_UNAVAILABLE;
    if (awaits_key)
        *awaited = of_key;
    return awaits_key || awaits_value;
}
