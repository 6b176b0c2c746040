/* context.container.model, which always tells of the assignment as it is now. */
#include "bindings.h"

static const neap_container *check_container(lua_State *L)
{
    neap_handle_refuse_in_finalizer(L, neap_handle_check(L, &neap_container_model_type));
    return neap_env_of(L)->container;
}

static int model_processor_id(lua_State *L)
{
    lua_pushstring(L, neap_container_processor_id(check_container(L)));
    return 1;
}

static int model_tasks(lua_State *L)
{
    const neap_container *container = check_container(L);
    size_t count = neap_container_task_count(container);
    lua_createtable(L, 0, (int)count);
    for (size_t i = 0; i < count; i++) {
        const neap_task *task = neap_container_task(container, i);
        neap_task_model_push(L, task, NULL);
        lua_setfield(L, -2, neap_task_name(task));
    }
    return 1;
}

static int model_partition_count(lua_State *L)
{
    const neap_container *container = check_container(L);
    lua_pushinteger(L, neap_container_partition_count(container, neap_check_input(L, 2)));
    return 1;
}

static int model_horizon(lua_State *L)
{
    const neap_container *container = check_container(L);
    lua_Integer partition = luaL_checkinteger(L, 2);
    luaL_argcheck(L, partition >= 0 && partition <= INT32_MAX, 2, "partitions are numbered from 0");
    lua_pushinteger(L, neap_container_horizon(container, (int32_t)partition));
    return 1;
}

const neap_handle_type neap_container_model_type = {
    .name = "container model",
    .methods = (const luaL_Reg[]){{"partition_count", model_partition_count},
                                  {"horizon", model_horizon},
                                  {NULL, NULL}},
    .fields = (const luaL_Reg[]){{"processor_id", model_processor_id}, {"tasks", model_tasks}, {NULL, NULL}},
};
