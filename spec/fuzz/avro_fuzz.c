/* The Avro codec. The input builds a writer's schema and perhaps a reader's, and the rest of it is a record.
 */
#include "avro.h"

static void *encoder, *decoder;

static bool decode(neap_codecs *codecs, lua_State *L, neap_bytes bytes, neap_error *error)
{
    (void)codecs;
    return neap_avro_codec.decode(decoder, L, bytes, error);
}

static bool encode(neap_codecs *codecs, lua_State *L, int index, neap_buffer *out, neap_error *error)
{
    (void)codecs;
    return neap_avro_codec.encode(encoder, L, index, out, error);
}

/* Neap reads a string that is no UUID, and a decimal past its precision, but does not write them. */
static bool is_lenient(const neap_schema *schema)
{
    const char *text = schema->source.files[0].text;
    return strstr(text, "\"precision\":4") || strstr(text, "string\",\"logicalType");
}

/* The value on top of the stack has stable bytes. If `is_exact`, they decode to the same value. */
static void check_value(lua_State *L, const neap_schema_type *type, bool is_exact)
{
    static neap_buffer before, after, first, second;
    neap_codecs *codecs = neap_codecs_open(L);
    neap_error error;
    int value = lua_gettop(L);
    require((encoder = neap_avro_codec.push_encoder(codecs, L, type, &error)));
    require((decoder = neap_avro_codec.push_decoder(codecs, L, type, type, &error)));
    before.size = after.size = first.size = 0;
    if (!encode(codecs, L, value, &first, &error)) {
        require(is_lenient(type->schema));
        return;
    }
    require(lua_gettop(L) == value + 2 && decode(codecs, L, neap_buffer_bytes(&first), &error));
    require(neap_msgpack_encode(codecs, L, value, &before, &error) &&
            neap_msgpack_encode(codecs, L, -1, &after, &error));
    require(!is_exact || neap_bytes_equal(neap_buffer_bytes(&before), neap_buffer_bytes(&after)));
    pass_through(L, encode, decode, &second);
    require(neap_bytes_equal(neap_buffer_bytes(&first), neap_buffer_bytes(&second)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static lua_State *L;
    L = L ? L : luaL_newstate();
    if (size == 0)
        return 0;
    neap_bytes input = {(const char *)data + 1, size - 1};
    bool is_evolved = data[0] & 1;
    neap_schema *writer = parse_text(build_schema(&input));
    neap_schema *other = is_evolved ? parse_text(build_schema(&input)) : NULL,
                *reader = other ? other : writer;
    neap_error error;
    if (writer && (decoder = neap_avro_codec.push_decoder(neap_codecs_open(L), L, type_of(writer),
                                                          type_of(reader), &error))) {
        bool decoded = decode(NULL, L, input, &error);
        require(lua_gettop(L) == 1 + decoded);
        if (decoded)
            check_value(L, type_of(reader), !other && !is_lenient(reader));
    }
    lua_settop(L, 0);
    lua_gc(L, LUA_GCCOLLECT);
    neap_schema_destroy(writer);
    neap_schema_destroy(other);
    return 0;
}
