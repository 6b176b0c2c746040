/* A task's timers. */
#include "bindings.h"

/* Whether the options at `index` ask for event time. */
static bool check_options(lua_State *L, int index)
{
    bool in_event_time = false;
    for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) {
        if (!neap_string_is(L, -2, "time"))
            luaL_error(L, "unknown option '%s'; a timer has only 'time'", luaL_tolstring(L, -2, NULL));
        in_event_time = neap_string_is(L, -1, "event");
        if (!in_event_time && !neap_string_is(L, -1, "processing"))
            luaL_error(L, "a timer's time must be \"event\" or \"processing\"");
    }
    return in_event_time;
}

static int scheduler_schedule(lua_State *L)
{
    const neap_handle *handle = neap_handle_check(L, &neap_scheduler_type);
    neap_task *task = neap_handle_acting_task(L, handle);
    neap_lua_tasks *tasks = &neap_bindings_of(L)->tasks;
    neap_bytes key = neap_check_bytes(L, 2);
    int64_t at_ms = neap_check_ms(L, 3);

    if (!lua_isnoneornil(L, 5))
        return luaL_error(
            L, "schedule takes a callback or options, not both; an event timer arrives at on_timer");
    neap_error error;
    if (lua_istable(L, 4) && check_options(L, 4))
        return neap_task_schedule_event(task, key, at_ms, &error) ? 0 : luaL_error(L, "%s", error.message);

    int64_t token = 0;
    if (!lua_isnoneornil(L, 4) && !lua_istable(L, 4)) {
        luaL_checktype(L, 4, LUA_TFUNCTION);
        token = neap_lua_add_callback(tasks, L, handle->owner, 4);
    }
    if (neap_task_schedule(task, key, at_ms, token, &error))
        return 0;
    neap_lua_forget_callback(tasks, task, token);
    return luaL_error(L, "%s", error.message);
}

int neap_scheduler_continue(lua_State *L)
{
    const neap_handle *handle = neap_handle_check(L, &neap_scheduler_type);
    neap_task *task = neap_handle_acting_task(L, handle);
    neap_lua_tasks *tasks = &neap_bindings_of(L)->tasks;
    int64_t token = neap_lua_add_callback(tasks, L, handle->owner, 2);
    neap_error error;
    if (neap_task_continue(task, token, &error))
        return 0;
    neap_lua_forget_callback(tasks, task, token);
    return luaL_error(L, "%s", error.message);
}

static int scheduler_delete(lua_State *L)
{
    neap_task *task = neap_handle_acting_task(L, neap_handle_check(L, &neap_scheduler_type));
    neap_error error;
    if (!neap_task_unschedule(task, neap_check_bytes(L, 2), &error))
        return luaL_error(L, "%s", error.message);
    return 0;
}

const neap_handle_type neap_scheduler_type = {
    .name = "scheduler",
    .methods =
        (const luaL_Reg[]){{"schedule", scheduler_schedule}, {"delete", scheduler_delete}, {NULL, NULL}},
};
