#include "remainders.h"

#include <lauxlib.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

static const char unknown_key, fractions_key, flags_key;

static void push_weak_table(lua_State *L)
{
    lua_newtable(L);
    lua_createtable(L, 0, 1);
    lua_pushliteral(L, "k");
    lua_setfield(L, -2, "__mode");
    lua_setmetatable(L, -2);
}

static void keep_shared(protobuf_plan *plan, lua_State *L, const void *key)
{
    if (lua_rawgetp(L, LUA_REGISTRYINDEX, key) == LUA_TNIL) {
        lua_pop(L, 1);
        push_weak_table(L);
        lua_pushvalue(L, -1);
        lua_rawsetp(L, LUA_REGISTRYINDEX, key);
    }
    neap_compiled_keep(&plan->compiled, L);
}

void neap_protobuf_keep_remainders(protobuf_plan *plan, lua_State *L)
{
    keep_shared(plan, L, &unknown_key);
    keep_shared(plan, L, &fractions_key);
    lua_rawgetp(L, LUA_REGISTRYINDEX, &flags_key);
    plan->remainders = lua_touserdata(L, -1);
    lua_pop(L, 1);
    if (plan->remainders)
        return;
    plan->remainders = lua_newuserdatauv(L, sizeof *plan->remainders, 0);
    *plan->remainders = (remainder_flags){0};
    lua_rawsetp(L, LUA_REGISTRYINDEX, &flags_key);
}

int neap_protobuf_keep_fractions(protobuf_plan *plan, lua_State *L, const char *name)
{
    lua_rawgetp(L, LUA_REGISTRYINDEX, &fractions_key);
    if (lua_getfield(L, -1, name) == LUA_TNIL) {
        lua_pop(L, 1);
        push_weak_table(L);
        lua_pushvalue(L, -1);
        lua_setfield(L, -3, name);
    }
    lua_remove(L, -2);
    return neap_compiled_keep(&plan->compiled, L);
}

int64_t neap_protobuf_fraction_key(neap_bytes text, int64_t integer)
{
    return text.data ? (int64_t)XXH64(text.data, text.size, 0) : integer;
}
