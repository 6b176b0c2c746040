#include "table_options.h"

#include <math.h>

static int64_t read_as_of(lua_State *L, int options, bool has_versions)
{
    if (neap_string_is(L, -1, "now"))
        return NEAP_AS_OF_NOW;
    luaL_argcheck(
        L, has_versions, options,
        "as_of can only be \"now\" here, since only a table that is read from a topic has versions");
    double ms = lua_type(L, -1) == LUA_TNUMBER ? floor(lua_tonumber(L, -1)) : NAN;
    luaL_argcheck(L, !isnan(ms), options, "as_of must be \"now\" or a time in milliseconds");
    return (int64_t)fmax(fmin(ms, NEAP_TIME_LIMIT_MS), -NEAP_TIME_LIMIT_MS);
}

int64_t neap_table_options_read(lua_State *L, int index, bool has_versions)
{
    int64_t as_of = NEAP_AS_OF_IN_HAND;
    luaL_argcheck(L, !neap_string_is(L, index, "now"), index, "write { as_of = \"now\" }");
    if (!lua_istable(L, index)) /* Such as the count that follows a key from gsub. */
        return as_of;
    for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) {
        if (!neap_string_is(L, -2, "as_of"))
            luaL_argerror(
                L, index,
                lua_pushfstring(L, "unknown option '%s'; there is only as_of", luaL_tolstring(L, -2, NULL)));
        as_of = read_as_of(L, index, has_versions);
    }
    return as_of;
}
