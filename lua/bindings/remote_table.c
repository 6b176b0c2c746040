/* A remote table's handle. The module neap.remote_table calls the user's code, and keeps the cache. */
#include "table_options.h"

static const neap_handle_type remote_type;

static int remote_get(lua_State *L)
{
    neap_handle_check(L, &remote_type);
    luaL_argcheck(L, !lua_isnoneornil(L, 2), 2, "a key cannot be nil");
    neap_table_options_as_of(L, 3, false);
    lua_getiuservalue(L, 1, NEAP_HANDLE_EXTRA);
    lua_pushvalue(L, 2);
    lua_call(L, 1, 1);
    return 1;
}

static const neap_handle_type remote_type = {
    .name = "remote table",
    .methods = (const luaL_Reg[]){{"get", remote_get}, {NULL, NULL}},
};

static void start(lua_State *L, neap_lua_task *task, const neap_table_spec *spec)
{
    const int tables = lua_gettop(L) + 1, closers = tables + 2, handle = tables + 3;
    neap_lua_push_slot(L, task, NEAP_SLOT_TABLES);
    if (lua_getfield(L, tables, spec->id) != LUA_TNIL) /* It started before a retry. */
        return;
    neap_lua_push_slot(L, task, NEAP_SLOT_REMOTES);
    neap_handle_push(L, &remote_type, sizeof(neap_handle), task);

    neap_lua_push_loader(L, "start_remote_table");
    lua_pushstring(L, spec->module);
    neap_lua_push_slot(L, task, NEAP_SLOT_CONTEXT);
    lua_pushinteger(L, spec->cache_size);
    lua_pushinteger(L, spec->cache_ttl_ms);
    lua_call(L, 4, 2);

    lua_rawseti(L, closers, (lua_Integer)lua_rawlen(L, closers) + 1);
    lua_setiuservalue(L, handle, NEAP_HANDLE_EXTRA);
    lua_setfield(L, tables, spec->id);
}

void neap_remote_tables_start(lua_State *L, neap_lua_task *task)
{
    const neap_job *job = neap_bindings_of(L)->job;
    for (int i = 0, top = lua_gettop(L); i < job->table_count; i++, lua_settop(L, top))
        if (job->tables[i].kind == NEAP_TABLE_REMOTE)
            start(L, task, &job->tables[i]);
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
