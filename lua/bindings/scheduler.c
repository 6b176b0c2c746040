/* A task's timers. */
#include "bindings.h"

static int scheduler_schedule(lua_State *L)
{
    const neap_handle *handle = neap_handle_check(L, &neap_scheduler_type);
    neap_task *task = neap_handle_acting_task(L, handle);
    neap_lua_tasks *tasks = &neap_bindings_of(L)->tasks;
    neap_bytes key = neap_check_bytes(L, 2);
    int64_t at_ms = neap_check_ms(L, 3);

    int64_t token = 0;
    if (!lua_isnoneornil(L, 4)) {
        luaL_checktype(L, 4, LUA_TFUNCTION);
        token = neap_lua_add_callback(tasks, L, handle->owner, 4);
    }
    neap_error error;
    if (neap_task_schedule(task, key, at_ms, token, &error))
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
