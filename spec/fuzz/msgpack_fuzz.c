/* The MessagePack codec. */
#include "codecs.h"

/* In a state of its own, since the names of annotations are never forgotten. */
static void check_annotations(neap_bytes bytes)
{
    static neap_buffer first, second;
    lua_State *L = luaL_newstate();
    neap_error error;
    if (neap_msgpack_decode_annotated(neap_codecs_open(L), L, bytes, &error)) {
        pass_through(L, neap_msgpack_encode_annotated, neap_msgpack_decode_annotated, &first);
        pass_through(L, neap_msgpack_encode_annotated, neap_msgpack_decode_annotated, &second);
        require(neap_bytes_equal(neap_buffer_bytes(&first), neap_buffer_bytes(&second)));
    }
    lua_close(L);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    neap_bytes bytes = {(const char *)data, size};
    check_codec(neap_msgpack_encode, neap_msgpack_decode, bytes);
    if (size > 0 && memmem(data, size, "\x94\xC7\x00\x4F", 4))
        check_annotations(bytes);
    return 0;
}
