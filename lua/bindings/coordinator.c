/* The coordinator, through which a task asks things of its container. */
#include "bindings.h"

static neap_task *check_task(lua_State *L)
{
    return neap_handle_acting_task(L, neap_handle_check(L, &neap_coordinator_type));
}

static int request_in_scope(lua_State *L, neap_request for_task, neap_request for_all)
{
    neap_task *task = check_task(L);
    bool all = neap_string_is(L, 2, NEAP_SCOPE_ALL);
    luaL_argcheck(L, all || neap_string_is(L, 2, NEAP_SCOPE_TASK), 2,
                  "the scope must be neap.CURRENT_TASK or neap.ALL_TASKS_IN_CONTAINER");
    neap_task_request(task, all ? for_all : for_task);
    return 0;
}

static int coordinator_commit(lua_State *L)
{
    return request_in_scope(L, NEAP_REQUEST_COMMIT_TASK, NEAP_REQUEST_COMMIT_ALL);
}

static int coordinator_shutdown(lua_State *L)
{
    return request_in_scope(L, NEAP_REQUEST_SHUTDOWN_VOTE, NEAP_REQUEST_SHUTDOWN_ALL);
}

static int coordinator_flush_producers(lua_State *L)
{
    neap_task_request(check_task(L), NEAP_REQUEST_FLUSH_PRODUCERS);
    return 0;
}

static int coordinator_flush_state(lua_State *L)
{
    neap_task_request(check_task(L), NEAP_REQUEST_FLUSH_STATE);
    return 0;
}

static int coordinator_is_caught_up(lua_State *L)
{
    const neap_handle *handle = neap_handle_check(L, &neap_coordinator_type);
    if (neap_lua_must_await_turn(L, handle->owner->task))
        return neap_coroutines_suspend(&neap_bindings_of(L)->coroutines, L, coordinator_is_caught_up);
    lua_pushboolean(L, neap_task_is_caught_up(handle->owner->task));
    return 1;
}

static int coordinator_watermark(lua_State *L)
{
    const neap_handle *handle = neap_handle_check(L, &neap_coordinator_type);
    neap_handle_refuse_in_finalizer(L, handle);
    if (neap_lua_must_await_turn(L, handle->owner->task))
        return neap_coroutines_suspend(&neap_bindings_of(L)->coroutines, L, coordinator_watermark);
    int64_t watermark_ms = neap_task_watermark(handle->owner->task);
    if (watermark_ms == NEAP_NO_TIME)
        lua_pushnil(L);
    else
        lua_pushinteger(L, watermark_ms);
    return 1;
}

static int coordinator_end_input(lua_State *L)
{
    neap_task *task = check_task(L);
    neap_error error;
    if (!neap_task_end_input(task, neap_check_name(L, 2, NEAP_NAME_INPUT), &error))
        return luaL_error(L, "%s", error.message);
    return 0;
}

const neap_handle_type neap_coordinator_type = {
    .name = "coordinator",
    .methods = (const luaL_Reg[]){{"commit", coordinator_commit},
                                  {"shutdown", coordinator_shutdown},
                                  {"flush_producers", coordinator_flush_producers},
                                  {"flush_state", coordinator_flush_state},
                                  {"is_caught_up", coordinator_is_caught_up},
                                  {"watermark", coordinator_watermark},
                                  {"end_input", coordinator_end_input},
                                  {NULL, NULL}},
};
