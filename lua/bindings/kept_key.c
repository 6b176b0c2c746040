#include "kept_key.h"

static bool are_equal(lua_State *L, int a, int b)
{
    neap_codecs *codecs = neap_bindings_of(L)->codecs;
    neap_buffer both = {0};
    neap_error ignored;
    bool is_plain = neap_msgpack_encode_key(codecs, L, a, &both, &ignored);
    size_t size = both.size;
    bool equal =
        is_plain && neap_msgpack_encode_key(codecs, L, b, &both, &ignored) &&
        neap_bytes_equal((neap_bytes){both.data, size}, neap_bytes_after(neap_buffer_bytes(&both), size));
    neap_buffer_free(&both);
    return equal;
}

static bool reads_as(lua_State *L, neap_lua_serde *serde, const neap_serde_record *record, neap_bytes bytes,
                     int key)
{
    neap_error ignored;
    if (!neap_serde_decode(L, serde, record, bytes, &ignored))
        return false;
    bool equal = are_equal(L, key, lua_gettop(L));
    lua_pop(L, 1);
    return equal;
}

neap_bytes neap_key_as_received(lua_State *L, neap_lua_serde *serde, const neap_serde_record *sent, int key,
                                neap_bytes encoded)
{
    const neap_record *cause = neap_task_cause(sent->task);
    /* A key with a schema must name that of the output's subject. */
    if (!cause || !cause->key.data || serde->spec->schema || serde->stream->role == NEAP_STREAM_REPARTITION ||
        neap_bytes_equal(cause->key, encoded) ||
        strcmp(neap_bindings_of(L)->job->sources[cause->source].key.name, serde->spec->name) != 0)
        return encoded;
    /* A module's bytes may depend on the topic, or it may change keys on purpose, as to mask them. */
    neap_serde_record record = {.topic = sent->topic};
    if (sent->header_list) {
        neap_push_bytes(L, neap_headers_pack(L, sent->header_list));
        record.headers = neap_to_bytes(L, -1);
    }
    bool is_same = reads_as(L, serde, &record, cause->key, key) &&
                   (!serde->spec->is_module || reads_as(L, serde, &record, encoded, key));
    return is_same ? cause->key : encoded;
}

bool neap_key_is_of(lua_State *L, const neap_record *cause, int key)
{
    neap_bindings *bindings = neap_bindings_of(L);
    neap_lua_serde *serde = neap_source_serde(bindings, cause->source, true);
    neap_bytes bytes = neap_stream_key(serde->stream, cause->key, &bindings->envelopes.unwrapped_key);
    return bytes.data && reads_as(L, serde, &(neap_serde_record){.headers = cause->headers}, bytes, key);
}
