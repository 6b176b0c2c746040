/* A remote table's handle. The module neap.remote_table calls the user's code, and keeps the cache. */
#include "table_options.h"

static const neap_handle_type remote_type;

static int give_row(lua_State *L, int status, lua_KContext context)
{
    (void)L, (void)status, (void)context;
    return 1;
}

int neap_remote_table_get(lua_State *L)
{
    neap_handle_check(L, &remote_type);
    luaL_argcheck(L, !lua_isnoneornil(L, 2), 2, "a key cannot be nil");
    neap_table_options_as_of(L, 3, false);
    lua_getiuservalue(L, 1, NEAP_HANDLE_EXTRA);
    lua_pushvalue(L, 2);
    lua_callk(L, 1, 1, 0, give_row);
    return 1;
}

static const neap_handle_type remote_type = {
    .name = "remote table",
    .methods = (const luaL_Reg[]){{"get", neap_remote_table_get}, {NULL, NULL}},
};

enum { TASK = 1, SPEC, TABLES, CLOSERS, HANDLE };

/* Takes the table's two functions. */
static int finish_start(lua_State *L, int status, lua_KContext context)
{
    (void)status, (void)context;
    const neap_table_spec *spec = lua_touserdata(L, SPEC);
    lua_rawseti(L, CLOSERS, (lua_Integer)lua_rawlen(L, CLOSERS) + 1);
    lua_setiuservalue(L, HANDLE, NEAP_HANDLE_EXTRA);
    lua_setfield(L, TABLES, spec->id);
    return 0;
}

static int start(lua_State *L)
{
    neap_lua_task *task = lua_touserdata(L, TASK);
    const neap_table_spec *spec = lua_touserdata(L, SPEC);
    neap_lua_push_slot(L, task, NEAP_SLOT_TABLES);
    if (lua_getfield(L, TABLES, spec->id) != LUA_TNIL) /* It started before a retry or a wait. */
        return 0;
    lua_pop(L, 1);
    neap_lua_push_slot(L, task, NEAP_SLOT_REMOTES);
    neap_handle_push(L, &remote_type, sizeof(neap_handle), task);

    neap_lua_push_loader(L, "start_remote_table");
    lua_pushstring(L, spec->module);
    neap_lua_push_slot(L, task, NEAP_SLOT_CONTEXT);
    lua_pushinteger(L, spec->cache_size);
    lua_pushinteger(L, spec->cache_ttl_ms);
    lua_callk(L, 4, 2, 0, finish_start);
    return finish_start(L, LUA_OK, 0);
}

void neap_remote_tables_start(lua_State *L, neap_lua_task *task, lua_KFunction again)
{
    const neap_job *job = neap_bindings_of(L)->job;
    for (int i = 0; i < job->table_count; i++) {
        if (job->tables[i].kind != NEAP_TABLE_REMOTE)
            continue;
        lua_pushcfunction(L, start);
        lua_pushlightuserdata(L, task);
        lua_pushlightuserdata(L, (void *)&job->tables[i]);
        lua_callk(L, 2, 0, 0, again);
    }
}

void neap_remote_tables_close(lua_State *L, const neap_lua_task *task)
{
    neap_lua_push_slot(L, task, NEAP_SLOT_REMOTES);
    lua_pushcfunction(L, neap_lua_explain);
    const int handler = lua_gettop(L), closers = handler - 1, first_error = handler + 1;
    for (lua_Integer i = (lua_Integer)lua_rawlen(L, closers); i > 0; i--) {
        lua_rawgeti(L, closers, i);
        if (lua_pcall(L, 0, 0, handler) != LUA_OK)
            lua_settop(L, first_error);
    }
    if (lua_gettop(L) == first_error)
        lua_error(L);
}
