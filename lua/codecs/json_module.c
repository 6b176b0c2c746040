/* The `neap.json` module. */
#include <lauxlib.h>

#include "shared.h"

static int json_encode(lua_State *L)
{
    neap_codecs *codecs = neap_codecs_of_upvalue(L);
    luaL_checkany(L, 1);
    neap_error error;
    codecs->encoded.size = 0;
    if (!neap_json_encode(codecs, L, 1, &codecs->encoded, &error))
        return luaL_error(L, "%s", error.message);
    lua_pushlstring(L, codecs->encoded.data, codecs->encoded.size);
    neap_codecs_recycle(&codecs->encoded);
    return 1;
}

static int json_decode(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TSTRING);
    neap_error error;
    if (!neap_json_decode(neap_codecs_of_upvalue(L), L, neap_to_bytes(L, 1), &error))
        return luaL_error(L, "%s", error.message);
    return 1;
}

static int json_array(lua_State *L)
{
    const neap_codecs *codecs = neap_codecs_of_upvalue(L);
    if (lua_isnoneornil(L, 1)) {
        lua_newtable(L);
    } else {
        luaL_checktype(L, 1, LUA_TTABLE);
        lua_settop(L, 1);
        if (!neap_codecs_has_metatable(L, 1, codecs->array_metatable) && lua_getmetatable(L, 1))
            return luaL_argerror(L, 1, "the table has a metatable of its own; mark a copy of it");
    }
    neap_codecs_mark_array(codecs, L);
    return 1;
}

int neap_json_open(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"encode", json_encode}, {"decode", json_decode}, {"array", json_array}, {NULL, NULL}};
    neap_codecs *codecs = neap_codecs_open(L);
    lua_newtable(L);
    lua_pushlightuserdata(L, codecs);
    luaL_setfuncs(L, functions, 1);
    neap_codecs_push_null(codecs, L);
    lua_setfield(L, -2, "null");
    return 1;
}
