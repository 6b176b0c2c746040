/* The Context that `init` receives, with its `job` and its `container`. Its `task` is in task_context.c. */
#include "bindings.h"

static int job_name(lua_State *L)
{
    lua_pushstring(L, neap_env_of(L)->job->name);
    return 1;
}

static int job_id(lua_State *L)
{
    lua_pushstring(L, neap_env_of(L)->job->id);
    return 1;
}

const neap_handle_type neap_job_context_type = {
    .name = "job context",
    .fields = (const luaL_Reg[]){{"name", job_name}, {"id", job_id}, {NULL, NULL}},
    .parts = (const neap_handle_part[]){{"config", &neap_config_type}, {NULL, NULL}},
};

const neap_handle_type neap_container_context_type = {
    .name = "container context",
    .parts = (const neap_handle_part[]){{"metrics", &neap_registry_type},
                                        {"model", &neap_container_model_type},
                                        {NULL, NULL}},
};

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

const neap_handle_type neap_context_type = {
    .name = "context",
    .fields = (const luaL_Reg[]){{"job", context_job},
                                 {"container", context_container},
                                 {"task", context_task},
                                 {"application_container", context_application_container},
                                 {"application_task", context_application_task},
                                 {NULL, NULL}},
};
