#include "helpers.h"

#include "binding.h"
#include "field_path.h"
#include "neap/text.h"

static void refuse_options(lua_State *L, int index, const char *const *names, const char *problem)
{
    luaL_Buffer message;
    luaL_buffinit(L, &message);
    luaL_addstring(&message, problem);
    for (int i = 0; names[i]; i++) {
        lua_pushfstring(L, "%s`%s`", i == 0 ? "; the table may have " : " and ", names[i]);
        luaL_addvalue(&message);
    }
    luaL_pushresult(&message);
    luaL_argerror(L, index, lua_tostring(L, -1));
}

void neap_helper_push_options(lua_State *L, int index, const char *const *names)
{
    lua_settop(L, index);
    int count = 0;
    for (; names[count]; count++)
        lua_pushnil(L);
    if (lua_isnil(L, index))
        return;
    if (!lua_istable(L, index))
        refuse_options(L, index, names,
                       lua_pushfstring(L, "options expected, got %s", luaL_typename(L, index)));
    for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) {
        int i = 0;
        while (i < count && !neap_string_is(L, -2, names[i]))
            i++;
        if (i == count)
            refuse_options(L, index, names,
                           lua_pushfstring(L, "unknown option '%s'", luaL_tolstring(L, -2, NULL)));
    }
    for (int i = 0; i < count; i++) {
        lua_getfield(L, index, names[i]);
        lua_replace(L, index + 1 + i);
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

/* nearest(name, map) gives the map's key that is fewest edits away, and the first in order of several. */
static int nearest(lua_State *L)
{
    const char *name = luaL_checkstring(L, 1), *best = NULL;
    luaL_checktype(L, 2, LUA_TTABLE);
    for (lua_pushnil(L); lua_next(L, 2); lua_pop(L, 1)) {
        luaL_argexpected(L, lua_type(L, -2) == LUA_TSTRING, 2, "names");
        const char *key = lua_tostring(L, -2), *other = best ? best : key;
        bool is_first = strcmp(key, other) < 0;
        best = neap_text_nearest(name, (const char *[]){is_first ? key : other, is_first ? other : key}, 2);
    }
    lua_pushstring(L, best);
    return 1;
}

void neap_helpers_open(lua_State *L)
{
    static const struct {
        const char *name;
        const luaL_Reg *functions;
    } modules[] = {{"base64", neap_base64_functions},
                   {"hash", neap_hash_functions},
                   {"hex", neap_hex_functions},
                   {"time", neap_time_functions},
                   {"url", neap_url_functions}};
    for (size_t i = 0; i < NEAP_COUNT(modules); i++) {
        lua_newtable(L);
        luaL_setfuncs(L, modules[i].functions, 0);
        lua_setfield(L, -2, modules[i].name);
    }
    static const luaL_Reg functions[] = {
        {"calendar", neap_calendar_create}, {"nearest", nearest}, {"uuid", neap_uuid_create}, {NULL, NULL}};
    lua_getfield(L, LUA_REGISTRYINDEX, NEAP_LUA_BINDINGS);
    luaL_setfuncs(L, functions, 1);
    neap_regex_open(L);
    lua_setfield(L, -2, "re");

    neap_codecs *codecs = neap_codecs_open(L);
    neap_decimal_push_constructor(codecs, L);
    lua_setfield(L, -2, "decimal");
    lua_pushlightuserdata(L, codecs);
    lua_pushcclosure(L, neap_type_of, 1);
    lua_setfield(L, -2, "type_of");
    neap_codecs_push_null(codecs, L);
    lua_pushcclosure(L, get, 1);
    lua_setfield(L, -2, "get");
}
