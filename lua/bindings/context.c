/* The Context that `init` receives: the way to the job's, the container's and the task's own. */
#include "bindings.h"

static neap_lua_task *owner_of(lua_State *L)
{
    return ((neap_handle *)lua_touserdata(L, 1))->owner;
}

static int context_job(lua_State *L)
{
    lua_getfield(L, LUA_REGISTRYINDEX, NEAP_LUA_JOB_CONTEXT);
    return 1;
}

static int context_container(lua_State *L)
{
    lua_getfield(L, LUA_REGISTRYINDEX, NEAP_LUA_CONTAINER_CONTEXT);
    return 1;
}

static int context_task(lua_State *L)
{
    neap_lua_push_slot(L, owner_of(L), NEAP_SLOT_TASK_CONTEXT);
    return 1;
}

static int context_application_container(lua_State *L)
{
    if (!neap_env_of(L)->job->container_context)
        return luaL_error(L,
                          "there is no application_container: name a factory as the job's container_context");
    lua_getfield(L, LUA_REGISTRYINDEX, NEAP_LUA_APPLICATION);
    return 1;
}

static int context_application_task(lua_State *L)
{
    if (!neap_env_of(L)->job->task_context)
        return luaL_error(L, "there is no application_task: name a factory as the job's task_context");
    if (!owner_of(L)->is_complete)
        return luaL_error(L, "there is no application_task yet: it is created after the remote tables start");
    neap_lua_push_slot(L, owner_of(L), NEAP_SLOT_APPLICATION);
    return 1;
}

int neap_context_set_journal(lua_State *L)
{
    neap_lua_set_journal(L, owner_of(L));
    return 0;
}

static const neap_handle_type context_type = {
    .name = "context",
    .fields = (const luaL_Reg[]){{"job", context_job},
                                 {"container", context_container},
                                 {"task", context_task},
                                 {"application_container", context_application_container},
                                 {"application_task", context_application_task},
                                 {NULL, NULL}},
};

void neap_context_push(lua_State *L, neap_lua_task *task)
{
    neap_handle_push(L, &context_type, sizeof(neap_handle), task);
}
