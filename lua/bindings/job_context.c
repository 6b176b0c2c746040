/* context.job */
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

static int job_config(lua_State *L)
{
    return neap_handle_push_part(L, neap_config_push);
}

static const neap_handle_type job_context_type = {
    .name = "job context",
    .fields = (const luaL_Reg[]){{"name", job_name}, {"id", job_id}, {"config", job_config}, {NULL, NULL}},
};

void neap_job_context_push(lua_State *L)
{
    neap_handle_push(L, &job_context_type, sizeof(neap_handle), NULL);
}
