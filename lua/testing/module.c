/* The rig's life: making, launching, running and closing it. */
#include <stdlib.h>

#include "binding.h"

#define RIG "neap.Rig"

neap_rig_handle *neap_rig_check_open(lua_State *L)
{
    neap_rig_handle *handle = luaL_checkudata(L, 1, RIG);
    luaL_argcheck(L, handle->rig.cluster, 1, "the job is closed");
    return handle;
}

neap_rig_handle *neap_rig_check(lua_State *L)
{
    neap_rig_handle *handle = neap_rig_check_open(L);
    luaL_argcheck(L, handle->rig.container, 1, "the job has not been launched");
    handle->given.size = handle->result.size = 0;
    return handle;
}

int neap_rig_refuse(lua_State *L, const neap_error *error)
{
    char *text = neap_log_disclose(error->message, true);
    neap_error shown;
    neap_error_set(&shown, "%s", text);
    free(text);
    lua_pushnil(L);
    lua_pushstring(L, shown.message);
    return 2;
}

static int answer(lua_State *L, bool succeeded, const neap_error *error)
{
    neap_rig_listen(NULL);
    if (!succeeded)
        return neap_rig_refuse(L, error);
    lua_pushboolean(L, true);
    return 1;
}

/* Reads a path, and a map from names to sources. The result holds while the stack does. */
static neap_rig_code check_code(lua_State *L)
{
    neap_rig_code code = {.path = luaL_checkstring(L, 2)};
    luaL_checktype(L, 3, LUA_TTABLE);
    size_t count = 0;
    for (lua_pushnil(L); lua_next(L, 3); lua_pop(L, 1), count++)
        luaL_argexpected(L, lua_type(L, -2) == LUA_TSTRING && lua_type(L, -1) == LUA_TSTRING, 3, "sources");

    neap_stand_in *stand_ins = lua_newuserdatauv(L, count * sizeof *stand_ins, 0);
    for (lua_pushnil(L); code.stand_in_count < count && lua_next(L, 3); lua_pop(L, 1))
        stand_ins[code.stand_in_count++] = (neap_stand_in){lua_tostring(L, -2), neap_rig_opt_bytes(L, -1)};
    code.stand_ins = stand_ins;
    return code;
}

static int rig_launch(lua_State *L)
{
    neap_rig_handle *handle = neap_rig_check_open(L);
    neap_bytes config_json = neap_rig_opt_bytes(L, 4);
    bool stop_at_head = lua_toboolean(L, 5);
    neap_rig_code code = check_code(L);
    neap_error error;
    neap_rig_listen(&handle->rig);
    return answer(L, neap_rig_launch(&handle->rig, &code, config_json, stop_at_head, &error), &error);
}

static neap_rig *check_running(lua_State *L)
{
    neap_rig *rig = &neap_rig_check(L)->rig;
    luaL_argcheck(L, neap_rig_is_running(rig), 1, "the job is not running");
    return rig;
}

static int rig_reload(lua_State *L)
{
    neap_rig *rig = check_running(L);
    neap_rig_code code = check_code(L);
    neap_error error;
    neap_rig_listen(rig);
    return answer(L, neap_rig_reload(rig, &code, &error), &error);
}

static int rig_run(lua_State *L)
{
    neap_rig *rig = &neap_rig_check(L)->rig;
    lua_Integer advance_ms = luaL_optinteger(L, 2, 0);
    neap_error error;
    neap_rig_listen(rig);
    return answer(L, neap_rig_run(rig, advance_ms, &error), &error);
}

static int rig_stop(lua_State *L)
{
    neap_rig *rig = check_running(L);
    neap_rig_listen(rig);
    neap_container_stop(rig->container);
    neap_rig_listen(NULL);
    return 0;
}

static int rig_crash(lua_State *L)
{
    check_running(L)->crashed = true;
    return 0;
}

static int rig_end_inputs(lua_State *L)
{
    neap_cluster_end_inputs(check_running(L)->cluster, true);
    return 0;
}

static int rig_assign(lua_State *L)
{
    neap_rig *rig = check_running(L);
    size_t count = (size_t)lua_gettop(L) - 1;
    int32_t *partitions = lua_newuserdatauv(L, count * sizeof *partitions, 0);
    for (size_t i = 0; i < count; i++)
        partitions[i] = (int32_t)luaL_checkinteger(L, (int)i + 2);
    neap_cluster_assign(rig->system, partitions, count);
    return 0;
}

static int rig_is_running(lua_State *L)
{
    const neap_rig_handle *handle = luaL_checkudata(L, 1, RIG);
    lua_pushboolean(L, neap_rig_is_running(&handle->rig));
    return 1;
}

static int rig_now_ms(lua_State *L)
{
    lua_pushinteger(L, neap_rig_check(L)->rig.clock.now_ms);
    return 1;
}

static int rig_close(lua_State *L)
{
    neap_rig_handle *handle = luaL_checkudata(L, 1, RIG);
    neap_rig_listen(&handle->rig);
    neap_rig_close(&handle->rig);
    neap_rig_listen(NULL);
    neap_buffer_free(&handle->given);
    neap_buffer_free(&handle->result);
    neap_queue_clear(&handle->taken);
    return 0;
}

static int rig_new(lua_State *L)
{
    int32_t partitions = (int32_t)luaL_checkinteger(L, 1);
    neap_clock clock = {true, luaL_checkinteger(L, 2)};
    neap_codecs *codecs = neap_codecs_open(L);
    neap_rig_handle *handle = lua_newuserdatauv(L, sizeof *handle, 0);
    *handle = (neap_rig_handle){.rig.clock = clock, .codecs = codecs};
    luaL_setmetatable(L, RIG);
    handle->rig.cluster = neap_cluster_create(partitions);
    return 1;
}

int luaopen_neap_core(lua_State *L)
{
    static const luaL_Reg methods[] = {
        {"launch", rig_launch}, {"reload", rig_reload},
        {"run", rig_run},       {"stop", rig_stop},
        {"crash", rig_crash},   {"end_inputs", rig_end_inputs},
        {"assign", rig_assign}, {"is_running", rig_is_running},
        {"now_ms", rig_now_ms}, {"close", rig_close},
        {NULL, NULL},
    };
    luaL_checkversion(L);
    neap_lua_install(L, NULL);

    luaL_newmetatable(L, RIG);
    lua_pushcfunction(L, rig_close);
    lua_setfield(L, -2, "__gc");
    lua_newtable(L);
    luaL_setfuncs(L, methods, 0);
    luaL_setfuncs(L, neap_rig_data_methods, 0);
    lua_setfield(L, -2, "__index");

    lua_newtable(L);
    lua_pushcfunction(L, rig_new);
    lua_setfield(L, -2, "new_rig");
    return 1;
}
