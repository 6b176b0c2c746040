/* What must hold of any bytes that one of the codecs accepts. */
#ifndef NEAP_FUZZ_CODECS_H
#define NEAP_FUZZ_CODECS_H

#include <lauxlib.h>
#include <stdlib.h>

#include <codecs.h> /* That of lua/codecs, and not this file. */

typedef bool fuzz_encoder(neap_codecs *, lua_State *, int, neap_buffer *, neap_error *);
typedef bool fuzz_decoder(neap_codecs *, lua_State *, neap_bytes, neap_error *);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline void require(bool holds)
{
    if (!holds)
        abort();
}

/* Replaces the value on top of the stack with what it becomes by way of a format, whose bytes `out` gets. */
static inline void pass_through(lua_State *L, fuzz_encoder *encode, fuzz_decoder *decode, neap_buffer *out)
{
    neap_codecs *codecs = neap_codecs_open(L);
    neap_error error;
    out->size = 0;
    require(encode(codecs, L, -1, out, &error));
    lua_pop(L, 1);
    require(decode(codecs, L, neap_buffer_bytes(out), &error));
}

/* If `bytes` decode, then they encode, and those bytes stay the same through MessagePack and back. */
static inline bool check_codec(fuzz_encoder *encode, fuzz_decoder *decode, neap_bytes bytes)
{
    static lua_State *L; /* One state for all inputs, so that its cache of keys is exercised. */
    static neap_buffer first, second;
    L = L ? L : luaL_newstate();
    neap_error error;
    bool decoded = decode(neap_codecs_open(L), L, bytes, &error);
    if (decoded) {
        pass_through(L, encode, decode, &first);
        pass_through(L, neap_msgpack_encode, neap_msgpack_decode, &second);
        pass_through(L, encode, decode, &second);
        require(neap_bytes_equal(neap_buffer_bytes(&first), neap_buffer_bytes(&second)));
    }
    require(lua_gettop(L) == decoded);
    lua_settop(L, 0);
    return decoded;
}

#endif
