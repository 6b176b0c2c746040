#include "field_path.h"

#include "bindings.h"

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
