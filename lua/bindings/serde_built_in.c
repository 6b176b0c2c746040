/* The serdes that have a name and nothing to set. */
#include "decimal_math.h"
#include "serde.h"

/* Not each of them needs all that a method is given. */
#pragma GCC diagnostic ignored "-Wunused-parameter"

enum { INTEGER_SIZE = 8 };

/* Plain data is JSON where that loses nothing, so that kcat and older containers can read it. Otherwise it is
 * MessagePack after this byte, which starts neither. */
#define PLAIN_MARK '\xC1'

static const char *kind_of(lua_State *L, int index)
{
    return lua_type(L, index) == LUA_TNUMBER                               ? "float"
           : neap_decimal_text(neap_bindings_of(L)->codecs, L, index).data ? "decimal"
                                                                           : luaL_typename(L, index);
}

/* A number turns into its text, as elsewhere in Lua. But 42.0 equals 42, so as a key it is "42" too. */
static bool encode_number_as_text(lua_State *L, int index, bool is_key, neap_bytes *bytes, neap_error *error)
{
    const neap_codecs *codecs = neap_bindings_of(L)->codecs;
    int64_t whole;
    if (is_key && (neap_to_integer(L, index, &whole) || neap_decimal_is_integer(codecs, L, index, &whole)))
        lua_pushinteger(L, whole);
    else if (is_key && neap_decimal_text(codecs, L, index).data)
        neap_push_bytes(L, neap_decimal_trim(neap_decimal_text(codecs, L, index)));
    else if (lua_type(L, index) == LUA_TNUMBER || neap_decimal_text(codecs, L, index).data)
        luaL_tolstring(L, index, NULL);
    else
        return neap_fail(error, "it is a %s, not a string", luaL_typename(L, index));
    *bytes = neap_to_bytes(L, -1);
    return true;
}

static bool encode_string(lua_State *L, neap_lua_serde *serde, neap_serde_record *record, int index,
                          neap_bytes *bytes, neap_error *error)
{
    if (lua_type(L, index) != LUA_TSTRING)
        return encode_number_as_text(L, index, serde->is_key, bytes, error);
    *bytes = neap_to_bytes(L, index);
    return true;
}

static bool decode_string(lua_State *L, neap_lua_serde *serde, const neap_serde_record *record,
                          neap_bytes bytes, neap_error *error)
{
    lua_pushlstring(L, bytes.data, bytes.size);
    return true;
}

const neap_serde_methods neap_string_serde = {encode_string, decode_string};

static bool encode_integer(lua_State *L, neap_lua_serde *serde, neap_serde_record *record, int index,
                           neap_bytes *bytes, neap_error *error)
{
    int64_t number;
    if (!neap_to_integer(L, index, &number) &&
        !neap_decimal_is_integer(neap_bindings_of(L)->codecs, L, index, &number))
        return neap_fail(error, "it is a %s, not an integer", kind_of(L, index));
    char *digits = neap_buffer_reserve(neap_serde_scratch(L, serde), INTEGER_SIZE);
    neap_int64_write(digits, number);
    *bytes = (neap_bytes){digits, INTEGER_SIZE};
    return true;
}

static bool decode_integer(lua_State *L, neap_lua_serde *serde, const neap_serde_record *record,
                           neap_bytes bytes, neap_error *error)
{
    if (bytes.size != INTEGER_SIZE)
        return neap_fail(error, "an integer is 8 bytes, big-endian, but there are %zu", bytes.size);
    lua_pushinteger(L, neap_int64_read(bytes.data));
    return true;
}

const neap_serde_methods neap_integer_serde = {encode_integer, decode_integer};

static bool encode_json(lua_State *L, neap_lua_serde *serde, neap_serde_record *record, int index,
                        neap_bytes *bytes, neap_error *error)
{
    neap_buffer *out = neap_serde_scratch(L, serde);
    bool encoded = (serde->is_key ? neap_json_encode_key : neap_json_encode)(neap_bindings_of(L)->codecs, L,
                                                                             index, out, error);
    *bytes = neap_buffer_bytes(out);
    return encoded;
}

static bool decode_json(lua_State *L, neap_lua_serde *serde, const neap_serde_record *record,
                        neap_bytes bytes, neap_error *error)
{
    if (neap_json_decode(neap_bindings_of(L)->codecs, L, bytes, error))
        return true;
    if (bytes.size >= NEAP_ID_PREFIX_SIZE && *bytes.data == 0 && !serde->spec->schema)
        neap_error_set(error,
                       "%s; it starts as a schema's id does, so it may need neap.avro(), neap.protobuf() or "
                       "neap.json_schema()",
                       error->message);
    return false;
}

const neap_serde_methods neap_json_serde = {encode_json, decode_json};

static bool append_msgpack(lua_State *L, const neap_lua_serde *serde, bool with_annotations, int index,
                           neap_buffer *out, neap_bytes *bytes, neap_error *error)
{
    bool encoded =
        (serde->is_key      ? neap_msgpack_encode_key
         : with_annotations ? neap_msgpack_encode_annotated
                            : neap_msgpack_encode)(neap_bindings_of(L)->codecs, L, index, out, error);
    *bytes = neap_buffer_bytes(out);
    return encoded;
}

static bool encode_msgpack(lua_State *L, neap_lua_serde *serde, neap_serde_record *record, int index,
                           neap_bytes *bytes, neap_error *error)
{
    return append_msgpack(L, serde, neap_stream_is_internal(serde->stream), index,
                          neap_serde_scratch(L, serde), bytes, error);
}

static bool decode_msgpack(lua_State *L, neap_lua_serde *serde, const neap_serde_record *record,
                           neap_bytes bytes, neap_error *error)
{
    return (neap_stream_is_internal(serde->stream) ? neap_msgpack_decode_annotated : neap_msgpack_decode)(
        neap_bindings_of(L)->codecs, L, bytes, error);
}

const neap_serde_methods neap_msgpack_serde = {encode_msgpack, decode_msgpack};

static bool encode_plain(lua_State *L, neap_lua_serde *serde, neap_serde_record *record, int index,
                         neap_bytes *bytes, neap_error *error)
{
    neap_buffer *out = neap_serde_scratch(L, serde);
    bool with_annotations = !serde->is_key && !serde->stream->takes_late;
    if (neap_json_encode_exactly(neap_bindings_of(L)->codecs, L, index, with_annotations, out, error)) {
        *bytes = neap_buffer_bytes(out);
        return true;
    }
    neap_buffer_append_byte(out, PLAIN_MARK);
    return append_msgpack(L, serde, with_annotations, index, out, bytes, error);
}

static bool decode_plain(lua_State *L, neap_lua_serde *serde, const neap_serde_record *record,
                         neap_bytes bytes, neap_error *error)
{
    if (bytes.size == 0 || *bytes.data != PLAIN_MARK)
        return decode_json(L, serde, record, bytes, error);
    return neap_msgpack_decode_annotated(neap_bindings_of(L)->codecs, L, neap_bytes_after(bytes, 1), error);
}

const neap_serde_methods neap_plain_serde = {encode_plain, decode_plain};
