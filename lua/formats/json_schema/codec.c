/* The bytes are plain JSON. The schema has no say in them. */
#include "schema_codec.h"

static void *push_encoder(neap_codecs *codecs, lua_State *L, const neap_schema_type *type, neap_error *error)
{
    (void)type, (void)error;
    neap_codecs **self = (neap_codecs **)lua_newuserdatauv(L, sizeof *self, 0);
    *self = codecs;
    return (void *)self;
}

static void *push_decoder(neap_codecs *codecs, lua_State *L, const neap_schema_type *writer,
                          const neap_schema_type *reader, neap_error *error)
{
    (void)writer;
    return push_encoder(codecs, L, reader, error);
}

static bool decode(void *decoder, lua_State *L, neap_bytes bytes, neap_error *error)
{
    neap_codecs *codecs = *(neap_codecs **)decoder;
    if (!neap_json_decode(codecs, L, bytes, error))
        return false;
    if (neap_codecs_is_null(codecs, L, -1)) {
        lua_pop(L, 1);
        lua_pushnil(L);
    }
    return true;
}

/* Numbers are written as in a key, since a reader that validates may not take 1.0 for an integer. */
static bool encode(void *encoder, lua_State *L, int index, neap_buffer *out, neap_error *error)
{
    return neap_json_encode_key(*(neap_codecs **)encoder, L, index, out, error);
}

const neap_schema_codec neap_json_schema_codec = {
    &neap_json_schema_format, push_decoder, push_encoder, decode, encode, decode, encode};
