/* What a task is called and what it reads. It is a copy, so it needs nothing of the task. */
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
    for (int i = 0; i < neap_env_of(L)->job->input_count; i++) {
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
    int input_count = neap_env_of(L)->job->input_count;
    task_model *self = neap_handle_push(L, &task_model_type, sizeof *self + (size_t)input_count, owner);
    self->partition = neap_task_partition(task);
    for (int i = 0; i < input_count; i++)
        self->reads[i] = neap_task_reads(task, i);
    lua_pushstring(L, neap_task_name(task));
    neap_handle_set(L, "name");
    lua_pushinteger(L, self->partition);
    neap_handle_set(L, "changelog_partition");
}
