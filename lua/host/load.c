/* Fills a fresh state with the job's code. The module neap.loader knows the rules; this gives it the files.
 */
#include <lualib.h>

#include "host/state.h"

static void push_text(lua_State *L, neap_bytes text)
{
    if (text.data)
        lua_pushlstring(L, text.data, text.size);
    else
        lua_pushnil(L);
}

static int read_source(lua_State *L)
{
    neap_bytes text;
    neap_error error;
    bool readable = neap_sources_read(neap_lua_host_of(L)->sources, luaL_checkstring(L, 1), &text, &error);
    push_text(L, text);
    lua_pushstring(L, readable ? NULL : error.message);
    return 2;
}

static int read_stand_in(lua_State *L)
{
    push_text(L, neap_sources_stand_in(neap_lua_host_of(L)->sources, luaL_checkstring(L, 1)));
    return 1;
}

static int make_absolute(lua_State *L)
{
    neap_lua_host *host = neap_lua_host_of(L);
    host->key.size = 0;
    neap_sources_absolute(host->sources, luaL_checkstring(L, 1), &host->key);
    push_text(L, neap_buffer_bytes(&host->key));
    return 1;
}

static int adopt_task(lua_State *L)
{
    lua_settop(L, 1);
    neap_lua_adopt_task(L);
    return 1;
}

static void require(lua_State *L, const char *name)
{
    lua_getglobal(L, "require");
    lua_pushstring(L, name);
    lua_call(L, 1, 1);
}

static void furnish(lua_State *L, neap_lua_host *host)
{
    luaL_openlibs(L);
    host->codecs = neap_codecs_open(L);
    host->spare = lua_newthread(L);
    luaL_ref(L, LUA_REGISTRYINDEX);
    neap_lua_track_coroutines(L);
    neap_lua_capture_output(L);
    neap_lua_install_with_clock(L, host->options.clock);
    require(L, NEAP_LUA_LOADER);
    lua_setfield(L, LUA_REGISTRYINDEX, NEAP_LUA_LOADER);
}

int neap_lua_load_job(lua_State *L)
{
    static const luaL_Reg services[] = {{"read", read_source},
                                        {"stand_in", read_stand_in},
                                        {"absolute", make_absolute},
                                        {"adopt_task", adopt_task},
                                        {NULL, NULL}};
    neap_lua_host *host = neap_lua_host_of(L);
    furnish(L, host);

    const char *path = neap_sources_job_path(host->sources);
    neap_lua_push_loader(L, "load_job");
    lua_pushstring(L, path);
    luaL_newlib(L, services);
    lua_call(L, 2, 1);

    neap_error error;
    if (!neap_json_encode(host->codecs, L, -1, &host->descriptor, &error))
        return luaL_error(L, "%s: the descriptor must be plain data, and name modules by strings: %s", path,
                          error.message);
    return 0;
}

void neap_lua_push_loader(lua_State *L, const char *function)
{
    lua_getfield(L, LUA_REGISTRYINDEX, NEAP_LUA_LOADER);
    lua_getfield(L, -1, function);
    lua_remove(L, -2);
}

void neap_lua_push_module(lua_State *L, const char *role, const char *name, const char *function)
{
    neap_lua_push_loader(L, "module");
    lua_pushstring(L, role);
    lua_pushstring(L, name);
    lua_pushstring(L, function);
    lua_call(L, 3, 1);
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
    check_module(L, "serde", serde.kind == NEAP_SERDE_MODULE ? serde.name : NULL, function);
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
    const neap_job *job = neap_lua_host_of(L)->argument;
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
