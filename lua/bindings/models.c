/* A task's model says what it is called and what it reads. It is a copy, so it needs nothing of the task. The
 * container's always tells of the assignment as it is now. */
#include "bindings.h"

typedef struct {
    neap_handle handle;
    int32_t partition;
    bool reads[]; /* One for each input. */
} task_model;

static int model_stream_partitions(lua_State *L)
{
    const task_model *self = lua_touserdata(L, 1);
    neap_push_list(L, 0);
    lua_Integer count = 0;
    for (int i = 0; i < neap_bindings_of(L)->job->input_count; i++) {
        if (self->reads[i]) {
            neap_stream_partition_push(L, i, self->partition);
            lua_rawseti(L, -2, ++count);
        }
    }
    return 1;
}

static const neap_handle_type task_model_type = {
    .name = "task model",
    .fields = (const luaL_Reg[]){{"name", NULL},
                                 {"stream_partitions", model_stream_partitions},
                                 {"changelog_partition", NULL},
                                 {NULL, NULL}},
};

void neap_task_model_push(lua_State *L, const neap_task *task, neap_lua_task *owner)
{
    int input_count = neap_bindings_of(L)->job->input_count;
    task_model *self = neap_handle_push(L, &task_model_type, sizeof *self + (size_t)input_count, owner);
    self->partition = neap_task_partition(task);
    for (int i = 0; i < input_count; i++)
        self->reads[i] = neap_task_reads(task, i);
    lua_pushstring(L, neap_task_name(task));
    neap_handle_set(L, "name");
    lua_pushinteger(L, self->partition);
    neap_handle_set(L, "changelog_partition");
}

static const neap_container *check_container(lua_State *L)
{
    neap_handle_refuse_in_finalizer(L, neap_handle_check(L, &neap_container_model_type));
    return neap_bindings_of(L)->container;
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
    lua_pushinteger(L, neap_container_partition_count(container, neap_check_name(L, 2, NEAP_NAME_INPUT)));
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
