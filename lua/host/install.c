/* Offers Neap's modules to `require`: those embedded as Lua source, and neap.native, their part in C. */
#include "generation.h"

#define MODULE_NAME_SIZE 64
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
    lua_setfield(L, -2, "json");
    neap_lua_push_log(L);
    lua_setfield(L, -2, "log");
    lua_pushcfunction(L, neap_retry_create);
    lua_setfield(L, -2, "retry");
    static const luaL_Reg for_streams[] = {{"send_dead_letter", neap_collector_send_dead_letter},
                                           {"set_journal", neap_context_set_journal},
                                           {"private", neap_lua_private},
                                           {"private_path", neap_lua_private_path},
                                           {NULL, NULL}};
    luaL_setfuncs(L, for_streams, 0);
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

static neap_buffer *compiled_form(const neap_embedded_file *module)
{
    static neap_buffer *compiled;
    if (!compiled) {
        size_t count = 0;
        while (neap_embedded_modules[count].path)
            count++;
        compiled = neap_alloc(count, sizeof *compiled);
    }
    return &compiled[module - neap_embedded_modules];
}

/* A module is compiled once in a process, since that would be most of a reload's work. */
static int open_embedded(lua_State *L)
{
    const neap_embedded_file *module = lua_touserdata(L, lua_upvalueindex(1));
    neap_buffer *compiled = compiled_form(module);
    neap_bytes chunk = compiled->size ? neap_buffer_bytes(compiled) : neap_bytes_of(module->text);
    if (luaL_loadbuffer(L, chunk.data, chunk.size, lua_pushfstring(L, "@%s", module->path)) != LUA_OK)
        return lua_error(L);
    if (!compiled->size)
        lua_dump(L, keep_piece, compiled, false);
    lua_pushvalue(L, 1);
    lua_call(L, 1, 1);
    return 1;
}

/* "neap/streams/init.lua" is "neap.streams". */
static void name_module(char name[MODULE_NAME_SIZE], const char *path)
{
    const char *end = strstr(path, "/init.lua");
    (void)snprintf(name, MODULE_NAME_SIZE, "%.*s", (int)((end ? end : strrchr(path, '.')) - path), path);
    for (char *slash; (slash = strchr(name, '/'));)
        *slash = '.';
}

static void preload(lua_State *L, const char *name, lua_CFunction open, const void *argument)
{
    lua_pushlightuserdata(L, (void *)argument);
    lua_pushcclosure(L, open, 1);
    lua_setfield(L, -2, name);
}

void neap_lua_install(lua_State *L, const neap_clock *clock)
{
    luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
    bool installed = lua_getfield(L, -1, NATIVE_MODULE) != LUA_TNIL;
    lua_pop(L, 1);
    if (!installed) {
        for (const neap_embedded_file *module = neap_embedded_modules; module->path; module++) {
            char name[MODULE_NAME_SIZE];
            name_module(name, module->path);
            preload(L, name, open_embedded, module);
        }
        preload(L, NATIVE_MODULE, open_native, clock ? clock : &machine_clock);
    }
    lua_pop(L, 1);
}
