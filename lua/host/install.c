/* Offers Neap's modules to `require`: those embedded as Lua source, and neap.native, their part in C. */
#include "bindings/bindings.h"
#include "host/embedded.h"

#define NATIVE_MODULE "neap.native"

static const neap_clock machine_clock;

static int now_ms(lua_State *L)
{
    lua_pushinteger(L, neap_clock_wall_ms(lua_touserdata(L, lua_upvalueindex(1))));
    return 1;
}

static int open_native(lua_State *L)
{
    lua_createtable(L, 0, 6);
    lua_pushcfunction(L, neap_json_open);
    lua_call(L, 0, 1);
    lua_pushvalue(L, -1);
    lua_setfield(L, LUA_REGISTRYINDEX, NEAP_LUA_JSON);
    lua_setfield(L, -2, "json");
    neap_lua_push_log(L);
    lua_setfield(L, -2, "log");
    lua_pushcfunction(L, neap_retry_create);
    lua_setfield(L, -2, "retry");
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_pushcclosure(L, now_ms, 1);
    lua_setfield(L, -2, "now_ms");
    lua_pushliteral(L, NEAP_SCOPE_TASK);
    lua_setfield(L, -2, "CURRENT_TASK");
    lua_pushliteral(L, NEAP_SCOPE_ALL);
    lua_setfield(L, -2, "ALL_TASKS_IN_CONTAINER");
    return 1;
}

static int keep_piece(lua_State *L, const void *piece, size_t size, void *compiled)
{
    (void)L;
    neap_buffer_append(compiled, piece, size);
    return 0;
}

/* A module is compiled once in a process, since that would be most of a reload's work. */
static int open_embedded(lua_State *L)
{
    const neap_embedded *module = lua_touserdata(L, lua_upvalueindex(1));
    neap_bytes chunk = module->compiled->size ? neap_buffer_bytes(module->compiled)
                                              : (neap_bytes){(const char *)module->source, module->size};
    if (luaL_loadbuffer(L, chunk.data, chunk.size, module->chunk_name) != LUA_OK)
        return lua_error(L);
    if (!module->compiled->size)
        lua_dump(L, keep_piece, module->compiled, false);
    lua_pushstring(L, module->name);
    lua_call(L, 1, 1);
    return 1;
}

static void preload(lua_State *L, const char *name, lua_CFunction open, const void *argument)
{
    lua_pushlightuserdata(L, (void *)argument);
    lua_pushcclosure(L, open, 1);
    lua_setfield(L, -2, name);
}

void neap_lua_install_with_clock(lua_State *L, const neap_clock *clock)
{
    luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
    bool installed = lua_getfield(L, -1, NATIVE_MODULE) != LUA_TNIL;
    lua_pop(L, 1);
    if (!installed) {
        for (const neap_embedded *module = neap_embedded_modules; module->name; module++)
            preload(L, module->name, open_embedded, module);
        preload(L, NATIVE_MODULE, open_native, clock ? clock : &machine_clock);
    }
    lua_pop(L, 1);
}

void neap_lua_install(lua_State *L)
{
    neap_lua_install_with_clock(L, NULL);
}
