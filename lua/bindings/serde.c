/* Lua values to and from the bytes of a key or a value. */
#include "bindings.h"

enum { INTEGER_SIZE = 8 };

/* Plain data is JSON where that loses nothing, so that kcat and older containers can read it. Otherwise it is
 * MessagePack after this byte, which starts neither. */
#define PLAIN_MARK '\xC1'

/* Pushes a function of the serde's module. */
static void push_function(lua_State *L, neap_serde serde, const char *function)
{
    luaL_getsubtable(L, LUA_REGISTRYINDEX, NEAP_LUA_SERDES);
    if (lua_getfield(L, -1, serde.name) == LUA_TNIL) {
        lua_pop(L, 1);
        neap_lua_push_module(L, "serde", serde.name, function);
        lua_pushvalue(L, -1);
        lua_setfield(L, -3, serde.name);
    }
    if (lua_getfield(L, -1, function) == LUA_TNIL) /* A spec may ask for the way that its job does not go. */
        luaL_error(L, "the serde module '%s' has no function '%s'", serde.name, function);
    lua_replace(L, -3);
    lua_pop(L, 1);
}

static bool encode_by_module(lua_State *L, neap_serde serde, const char *topic, int index, neap_bytes *bytes,
                             neap_error *error)
{
    index = lua_absindex(L, index);
    push_function(L, serde, "encode");
    lua_pushvalue(L, index);
    lua_pushstring(L, topic);
    lua_call(L, 2, 1);
    if (lua_type(L, -1) != LUA_TSTRING)
        return neap_fail(error, "its encode must return a string, but returned %s", luaL_typename(L, -1));
    *bytes = neap_to_bytes(L, -1);
    return true;
}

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
    else if (lua_type(L, index) == LUA_TNUMBER || neap_decimal_text(codecs, L, index).data)
        luaL_tolstring(L, index, NULL);
    else
        return neap_fail(error, "it is a %s, not a string", luaL_typename(L, index));
    *bytes = neap_to_bytes(L, -1);
    return true;
}

static bool encode_integer(lua_State *L, int index, neap_buffer *out, neap_error *error)
{
    int64_t number;
    if (!neap_to_integer(L, index, &number) &&
        !neap_decimal_is_integer(neap_bindings_of(L)->codecs, L, index, &number))
        return neap_fail(error, "it is a %s, not an integer", kind_of(L, index));
    neap_int64_write(neap_buffer_reserve(out, INTEGER_SIZE), number);
    out->size += INTEGER_SIZE;
    return true;
}

bool neap_serde_encode(lua_State *L, neap_serde serde, const char *topic, int index, bool is_key,
                       neap_bytes *bytes, neap_error *error)
{
    if (serde.kind == NEAP_SERDE_STRING) {
        if (lua_type(L, index) != LUA_TSTRING)
            return encode_number_as_text(L, index, is_key, bytes, error);
        *bytes = neap_to_bytes(L, index);
        return true;
    }
    if (serde.kind == NEAP_SERDE_MODULE)
        return encode_by_module(L, serde, topic, index, bytes, error);

    neap_bindings *bindings = neap_bindings_of(L);
    neap_codecs *codecs = bindings->codecs;
    neap_buffer *scratch = is_key ? &bindings->encoded.key : &bindings->encoded.value;
    scratch->size = 0;
    bool encoded =
        serde.kind == NEAP_SERDE_PLAIN && neap_json_encode_exactly(codecs, L, index, scratch, error);
    if (serde.kind == NEAP_SERDE_PLAIN && !encoded)
        neap_buffer_append_byte(scratch, PLAIN_MARK);
    if (serde.kind == NEAP_SERDE_INTEGER)
        encoded = encode_integer(L, index, scratch, error);
    else if (serde.kind == NEAP_SERDE_JSON)
        encoded = (is_key ? neap_json_encode_key : neap_json_encode)(codecs, L, index, scratch, error);
    else if (!encoded)
        encoded = (is_key ? neap_msgpack_encode_key : neap_msgpack_encode)(codecs, L, index, scratch, error);
    *bytes = neap_buffer_bytes(scratch);
    return encoded;
}

static bool decode_by_module(lua_State *L, neap_serde serde, const char *topic, neap_bytes bytes,
                             neap_error *error)
{
    lua_pushcfunction(L, neap_lua_explain);
    int handler = lua_gettop(L);
    lua_pushlstring(L, bytes.data, bytes.size);
    push_function(L, serde, "decode");
    lua_rotate(L, -2, 1);
    lua_pushstring(L, topic);
    int status = lua_pcall(L, 2, 1, handler);
    lua_remove(L, handler);
    if (status == LUA_OK)
        return true;
    if (status != LUA_ERRRUN || lua_type(L, -1) != LUA_TSTRING)
        lua_error(L); /* A retry, or a limit: the bytes are not at fault. */
    neap_error_set(error, "%s", lua_tostring(L, -1));
    lua_pop(L, 1);
    return false;
}

static inline bool decode(lua_State *L, neap_serde serde, const char *topic, neap_bytes bytes,
                          neap_error *error)
{
    switch (serde.kind) {
    case NEAP_SERDE_PLAIN:
        if (bytes.size == 0 || *bytes.data != PLAIN_MARK)
            return neap_json_decode(neap_bindings_of(L)->codecs, L, bytes, error);
        bytes = (neap_bytes){bytes.data + 1, bytes.size - 1};
        return neap_msgpack_decode(neap_bindings_of(L)->codecs, L, bytes, error);
    case NEAP_SERDE_JSON:
        return neap_json_decode(neap_bindings_of(L)->codecs, L, bytes, error);
    case NEAP_SERDE_MSGPACK:
        return neap_msgpack_decode(neap_bindings_of(L)->codecs, L, bytes, error);
    case NEAP_SERDE_INTEGER:
        if (bytes.size != INTEGER_SIZE)
            return neap_fail(error, "an integer is 8 bytes, big-endian, but there are %zu", bytes.size);
        lua_pushinteger(L, neap_int64_read(bytes.data));
        return true;
    case NEAP_SERDE_MODULE:
        return decode_by_module(L, serde, topic, bytes, error);
    default:
        lua_pushlstring(L, bytes.data, bytes.size);
        return true;
    }
}

bool neap_serde_decode(lua_State *L, neap_serde serde, const char *topic, neap_bytes bytes, neap_error *error)
{
    if (!decode(L, serde, topic, bytes, error) || (serde.unwraps && !neap_debezium_unwrap(L, error)))
        return false;
    if (serde.unwraps)
        lua_replace(L, -2);
    return true;
}
