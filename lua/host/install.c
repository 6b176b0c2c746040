/* Offers Neap's modules to `require`: those embedded as Lua source, and neap.native, their part in C. */
#include "helpers.h"
#include "lua_host.h"
#include "tallies.h"

#define NATIVE_MODULE "neap.native"

static const neap_clock machine_clock;

/* For Neap's own modules, whose readings differ between two runs of a call. */
static int read_wall_ms(lua_State *L)
{
    lua_pushinteger(L, neap_clock_wall_ms(lua_touserdata(L, lua_upvalueindex(1))));
    return 1;
}

static int now_ms(lua_State *L)
{
    int64_t wall_ms = neap_clock_wall_ms(lua_touserdata(L, lua_upvalueindex(1)));
    neap_lua_repeat_value(lua_touserdata(L, lua_upvalueindex(2)), &wall_ms, sizeof wall_ms, true);
    lua_pushinteger(L, wall_ms);
    return 1;
}

static int open_native(lua_State *L)
{
    static const luaL_Reg functions[] = {{"now_ms", now_ms},
                                         {"wall_ms", read_wall_ms},
                                         {"retry", neap_retry_create},
                                         {"send_dead_letter", neap_collector_send_dead_letter},
                                         {"set_journal", neap_context_set_journal},
                                         {"set_tallies", neap_tallies_set},
                                         {"continue", neap_scheduler_continue},
                                         {"private", neap_lua_private},
                                         {"disclose", neap_lua_disclose},
                                         {"private_path", neap_lua_private_path},
                                         {NULL, NULL}};
    luaL_newlibtable(L, functions);
    lua_pushvalue(L, lua_upvalueindex(1)); /* The clock. */
    lua_getfield(L, LUA_REGISTRYINDEX, NEAP_LUA_BINDINGS);
    luaL_setfuncs(L, functions, 2);
    neap_lua_add_waits(L);
    neap_lua_add_watermarks(L);
    neap_lua_add_placement(L);
    neap_json_open(L);
    lua_setfield(L, -2, "json");
    neap_helpers_open(L);
    neap_lua_push_log(L);
    lua_setfield(L, -2, "log");
    static const neap_handle_type tombstone_type = {.name = "neap.TOMBSTONE"};
    neap_handle_push(L, &tombstone_type, sizeof(neap_handle), NULL);
    neap_codecs_set_tombstone(neap_codecs_open(L), L);
    lua_setfield(L, -2, "TOMBSTONE");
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

void neap_lua_install(lua_State *L, const neap_clock *clock)
{
    luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
    const int preload = lua_gettop(L);
    if (lua_getfield(L, preload, NATIVE_MODULE) == LUA_TNIL) {
        for (const neap_embedded_file *module = neap_embedded_modules; module->path; module++) {
            /* "neap/streams/init.lua" is "neap.streams". */
            luaL_gsub(L, luaL_gsub(L, luaL_gsub(L, module->path, "/init.lua", ""), ".lua", ""), "/", ".");
            lua_pushlightuserdata(L, (void *)module);
            lua_pushcclosure(L, open_embedded, 1);
            lua_settable(L, preload);
            lua_settop(L, preload);
        }
        lua_pushlightuserdata(L, (void *)(clock ? clock : &machine_clock));
        lua_pushcclosure(L, open_native, 1);
        lua_setfield(L, preload, NATIVE_MODULE);
        neap_decimal_extend_library(neap_codecs_open(L), L);
    }
    lua_settop(L, preload - 1);
}
