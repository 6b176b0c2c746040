/* The Context that `init` receives, with its `job` and its `container`. Its `task` is in task_context.c. */
#include "bindings.h"

static const neap_handle_type job_type = {
    .name = "job context",
    .fields = (const luaL_Reg[]){{"name", NULL}, {"id", NULL}, {"config", NULL}, {NULL, NULL}},
};

static const neap_handle_type container_type = {
    .name = "container context",
    .fields = (const luaL_Reg[]){{"metrics", NULL}, {"model", NULL}, {NULL, NULL}},
};

void neap_contexts_prepare(lua_State *L)
{
    const neap_job *job = neap_bindings_of(L)->job;
    neap_handle_push(L, &job_type, sizeof(neap_handle), NULL);
    lua_pushstring(L, job->name);
    neap_handle_set(L, "name");
    lua_pushstring(L, job->id);
    neap_handle_set(L, "id");
    neap_handle_push(L, &neap_config_type, sizeof(neap_handle), NULL);
    neap_handle_set(L, "config");
    lua_setfield(L, LUA_REGISTRYINDEX, NEAP_LUA_JOB_CONTEXT);

    neap_handle_push(L, &container_type, sizeof(neap_handle), NULL);
    neap_handle_push(L, &neap_registry_type, sizeof(neap_handle), NULL);
    neap_handle_set(L, "metrics");
    neap_handle_push(L, &neap_container_model_type, sizeof(neap_handle), NULL);
    neap_handle_set(L, "model");
    lua_setfield(L, LUA_REGISTRYINDEX, NEAP_LUA_CONTAINER_CONTEXT);
}

static neap_lua_task *owner_of(lua_State *L)
{
    return ((neap_handle *)lua_touserdata(L, 1))->owner;
}

static int context_application_container(lua_State *L)
{
    if (!neap_bindings_of(L)->job->container_context)
        return luaL_error(L,
                          "there is no application_container: name a factory as the job's container_context");
    lua_getfield(L, LUA_REGISTRYINDEX, NEAP_LUA_APPLICATION);
    return 1;
}

static int context_application_task(lua_State *L)
{
    if (!neap_bindings_of(L)->job->task_context)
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
    .fields = (const luaL_Reg[]){{"job", NULL},
                                 {"container", NULL},
                                 {"task", NULL},
                                 {"application_container", context_application_container},
                                 {"application_task", context_application_task},
                                 {NULL, NULL}},
};

static const neap_handle_type serde_context_type = {
    .name = "serde's context",
    .fields = (const luaL_Reg[]){{"job", NULL}, {"container", NULL}, {NULL, NULL}},
};

static void push_shared_parts(lua_State *L, const neap_handle_type *type, neap_lua_task *task)
{
    neap_handle_push(L, type, sizeof(neap_handle), task);
    lua_getfield(L, LUA_REGISTRYINDEX, NEAP_LUA_JOB_CONTEXT);
    neap_handle_set(L, "job");
    lua_getfield(L, LUA_REGISTRYINDEX, NEAP_LUA_CONTAINER_CONTEXT);
    neap_handle_set(L, "container");
}

void neap_serde_context_push(lua_State *L)
{
    push_shared_parts(L, &serde_context_type, NULL);
}

void neap_context_push(lua_State *L, neap_lua_task *task)
{
    push_shared_parts(L, &context_type, task);
    neap_handle_push(L, &neap_task_context_type, sizeof(neap_handle), task);
    neap_task_model_push(L, task->task, task);
    neap_handle_set(L, "model");
    neap_handle_push(L, &neap_registry_type, sizeof(neap_handle), task);
    neap_handle_set(L, "metrics");
    neap_handle_push(L, &neap_scheduler_type, sizeof(neap_handle), task);
    neap_handle_set(L, "scheduler");
    neap_handle_set(L, "task");
}
