#include "helpers.h"

#include "bindings.h"

static int time_parse(lua_State *L)
{
    luaL_argcheck(L, !lua_istable(L, 2), 2, "it reads only RFC 3339, and takes no options");
    int64_t ms;
    neap_error error;
    if (!neap_time_from_text(neap_check_bytes(L, 1), &ms, &error))
        return luaL_error(L, "the text given to neap.time.parse %s", error.message);
    lua_pushinteger(L, ms);
    return 1;
}

/* Replaces the value on top of the stack with its field, or else with the item that the name numbers. */
static void descend(lua_State *L, neap_bytes name)
{
    int parent = lua_gettop(L);
    if (!lua_istable(L, parent) && !neap_envelope_test(L, parent)) {
        lua_pushnil(L);
    } else {
        const char *text = lua_pushlstring(L, name.data, name.size);
        lua_pushvalue(L, -1);
        if (lua_gettable(L, parent) == LUA_TNIL && strspn(text, "0123456789") == name.size &&
            lua_stringtonumber(L, text))
            lua_gettable(L, parent);
    }
    lua_replace(L, parent);
    lua_settop(L, parent);
}

bool neap_follow_path(lua_State *L, neap_bytes path)
{
    for (;;) {
        const char *dot = memchr(path.data, '.', path.size);
        neap_bytes name = {path.data, dot ? (size_t)(dot - path.data) : path.size};
        descend(L, name);
        if (!dot || name.size == 0)
            return name.size > 0;
        path = neap_bytes_after(path, name.size + 1);
    }
}

/* Its upvalue is neap.json.null. */
static int get(lua_State *L)
{
    neap_bytes path = neap_check_bytes(L, 2);
    lua_pushvalue(L, 1);
    luaL_argcheck(L, neap_follow_path(L, path), 2,
                  "a path is names with dots between them, as in \"user.name\"");
    if (lua_rawequal(L, -1, lua_upvalueindex(1)))
        lua_pushnil(L);
    return 1;
}

void neap_helpers_open(lua_State *L)
{
    neap_codecs *codecs = neap_codecs_open(L);
    neap_decimal_push_constructor(codecs, L);
    lua_setfield(L, -2, "decimal");
    neap_codecs_push_null(codecs, L);
    lua_pushcclosure(L, get, 1);
    lua_setfield(L, -2, "get");
    lua_createtable(L, 0, 2);
    lua_pushcfunction(L, neap_time_floor);
    lua_setfield(L, -2, "floor");
    lua_pushcfunction(L, time_parse);
    lua_setfield(L, -2, "parse");
    lua_setfield(L, -2, "time");
    lua_pushcfunction(L, neap_calendar_create);
    lua_setfield(L, -2, "calendar");
}
