/* Fills a fresh state with the job's code. The module neap.loader knows the rules; this gives it the files.
 */
#include <lualib.h>

#include "lua_host.h"

static int read_source(lua_State *L)
{
    neap_bytes text;
    neap_error error;
    bool readable = neap_sources_read(neap_lua_host_of(L)->sources, luaL_checkstring(L, 1), &text, &error);
    neap_push_bytes(L, text);
    lua_pushstring(L, readable ? NULL : error.message);
    return 2;
}

static int read_stand_in(lua_State *L)
{
    neap_push_bytes(L, neap_sources_stand_in(neap_lua_host_of(L)->sources, luaL_checkstring(L, 1)));
    return 1;
}

static int make_absolute(lua_State *L)
{
    lua_pushstring(L, neap_sources_absolute(neap_lua_host_of(L)->sources, luaL_checkstring(L, 1)));
    return 1;
}

int neap_lua_load_job(lua_State *L)
{
    static const luaL_Reg services[] = {{"read", read_source},
                                        {"stand_in", read_stand_in},
                                        {"absolute", make_absolute},
                                        {"adopt_task", neap_lua_adopt_task},
                                        {NULL, NULL}};
    neap_lua_host *host = lua_touserdata(L, 1);
    neap_bindings_open(&host->bindings, L);
    luaL_openlibs(L);
    neap_coroutines_open(&host->bindings.coroutines, L, &host->limit);
    neap_lua_capture_output(L);
    neap_lua_install(L, host->options.clock);
    lua_getglobal(L, "require");
    lua_pushliteral(L, NEAP_LUA_LOADER);
    lua_call(L, 1, 1);
    lua_setfield(L, LUA_REGISTRYINDEX, NEAP_LUA_LOADER);

    const char *path = neap_sources_job_path(host->sources);
    neap_lua_push_loader(L, "load_job");
    lua_pushstring(L, path);
    luaL_newlib(L, services);
    lua_call(L, 2, 1);

    neap_error error;
    if (!neap_json_encode(host->bindings.codecs, L, -1, &host->descriptor, &error))
        return luaL_error(L, "%s: the descriptor must be plain data, and name modules by strings: %s", path,
                          error.message);
    return 0;
}

static void check_module(lua_State *L, const char *role, const char *name, const char *function)
{
    if (!name)
        return;
    neap_lua_push_module(L, role, name, function);
    lua_pop(L, 1);
}

static void check_serde(lua_State *L, neap_serde serde, const char *function)
{
    check_module(L, "serde", serde.is_module ? serde.name : NULL, function);
}

static void check_streams(lua_State *L, const neap_stream *streams, int count, const char *function)
{
    for (int i = 0; i < count; i++) {
        check_serde(L, streams[i].key, function);
        check_serde(L, streams[i].value, function);
    }
}

int neap_lua_load_modules(lua_State *L)
{
    const neap_job *job = lua_touserdata(L, 1);
    check_module(L, "factory", job->container_context, "create");
    check_module(L, "factory", job->task_context, "create");
    check_streams(L, job->sources, job->source_count, "decode");
    check_streams(L, job->outputs, job->output_count, "encode");
    for (int i = 0; i < job->store_count; i++) {
        check_serde(L, job->stores[i].value, "encode");
        check_serde(L, job->stores[i].value, "decode");
    }
    for (int i = 0; i < job->table_count; i++)
        check_module(L, "remote table",
                     job->tables[i].kind == NEAP_TABLE_REMOTE ? job->tables[i].module : NULL, "get");
    return 0;
}
