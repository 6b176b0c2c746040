/* A record's headers, as scripts see them. */
#include "bindings.h"
#include "neap/framing.h"

void neap_headers_push(lua_State *L, neap_bytes headers)
{
    neap_push_list(L, headers.size > 0);
    neap_bytes name, value;
    for (lua_Integer i = 1; neap_pairs_next(&headers, &name, &value); i++) {
        lua_createtable(L, 0, 2);
        neap_push_bytes(L, name);
        lua_setfield(L, -2, "name");
        neap_push_bytes(L, value);
        lua_setfield(L, -2, "value");
        lua_rawseti(L, -2, i);
    }
}

static int push_raw_field(lua_State *L, int table, const char *name)
{
    lua_pushstring(L, name);
    return lua_rawget(L, table);
}

static void refuse_shape(lua_State *L)
{
    luaL_error(L, "headers must be a list, such as { { name = \"trace\", value = \"abc\" } }");
}

neap_bytes neap_headers_pack(lua_State *L, int index)
{
    if (!lua_istable(L, index))
        refuse_shape(L);
    lua_Integer count = 0;
    for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1))
        count++;

    neap_buffer *headers = &neap_bindings_of(L)->headers;
    headers->size = 0;
    int header = lua_gettop(L) + 1;
    for (lua_Integer i = 1; i <= count; i++) {
        if (lua_rawgeti(L, index, i) != LUA_TTABLE || push_raw_field(L, header, "name") != LUA_TSTRING)
            refuse_shape(L);
        if (push_raw_field(L, header, "value") != LUA_TNIL && !lua_isstring(L, -1))
            luaL_error(L, "the value of header '%s' must be a string, not a %s", lua_tostring(L, -2),
                       luaL_typename(L, -1));
        neap_pairs_append(headers, neap_to_bytes(L, -2), neap_to_bytes(L, -1));
        lua_settop(L, header - 1);
    }
    return neap_buffer_bytes(headers);
}

neap_bytes neap_headers_drop_schema_ids(lua_State *L, const neap_stream *output, neap_bytes headers)
{
    if (!neap_framing_header(headers, true).data && !neap_framing_header(headers, false).data)
        return headers;
    neap_buffer kept = {0};
    for (neap_bytes name, value; neap_pairs_next(&headers, &name, &value);)
        if (!(output->key.schema && neap_bytes_equal(name, neap_bytes_of(NEAP_KEY_SCHEMA_HEADER))) &&
            !(output->value.schema && neap_bytes_equal(name, neap_bytes_of(NEAP_VALUE_SCHEMA_HEADER))))
            neap_pairs_append(&kept, name, value);
    neap_buffer *own = &neap_bindings_of(L)->headers;
    neap_buffer_free(own);
    *own = kept;
    return neap_buffer_bytes(own);
}
