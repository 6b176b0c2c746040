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

static bool reads_as(lua_State *L, neap_serde serde, const char *topic, neap_bytes bytes, int key)
{
    neap_error ignored;
    if (!neap_serde_decode(L, serde, topic, bytes, &ignored))
        return false;
    bool equal = are_equal(L, key, lua_gettop(L));
    lua_pop(L, 1);
    return equal;
}

neap_bytes neap_key_as_received(lua_State *L, const neap_record *cause, const neap_stream *output,
                                const char *topic, int key, neap_bytes encoded)
{
    if (!cause || !cause->key.data || output->role == NEAP_STREAM_REPARTITION ||
        neap_bytes_equal(cause->key, encoded) ||
        strcmp(neap_bindings_of(L)->job->sources[cause->source].key.name, output->key.name) != 0)
        return encoded;
    /* A module's bytes may depend on the topic, or it may change keys on purpose, as to mask them. */
    bool is_same = reads_as(L, output->key, topic, cause->key, key) &&
                   (output->key.kind != NEAP_SERDE_MODULE || reads_as(L, output->key, topic, encoded, key));
    return is_same ? cause->key : encoded;
}
