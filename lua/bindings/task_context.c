/* context.task */
#include "bindings.h"

static neap_lua_task *check_task(lua_State *L)
{
    return ((neap_handle *)neap_handle_check(L, &neap_task_context_type))->owner;
}

/* Leaves the task's handles at index 3. If the argument names one of them, pushes that too. */
static bool find_handle(lua_State *L, const neap_lua_task *task, neap_lua_slot slot)
{
    neap_check_bytes(L, 2);
    lua_settop(L, 2);
    neap_lua_push_slot(L, task, slot);
    lua_pushvalue(L, 2);
    return lua_rawget(L, 3) != LUA_TNIL;
}

static int keep_handle(lua_State *L)
{
    lua_pushvalue(L, 2);
    lua_pushvalue(L, -2);
    lua_rawset(L, 3);
    return 1;
}

static int task_store(lua_State *L)
{
    neap_lua_task *task = check_task(L);
    if (find_handle(L, task, NEAP_SLOT_STORES))
        return 1;
    neap_store_push(L, task, neap_check_name(L, 2, NEAP_NAME_STORE));
    return keep_handle(L);
}

static int task_table(lua_State *L)
{
    neap_lua_task *task = check_task(L);
    if (find_handle(L, task, NEAP_SLOT_TABLES))
        return 1;
    int table = neap_check_name(L, 2, NEAP_NAME_TABLE);
    const neap_table_spec *spec = &neap_bindings_of(L)->job->tables[table];
    if (spec->kind == NEAP_TABLE_REMOTE)
        return luaL_error(L, "table '%s' has not started yet; remote tables start in order of id", spec->id);
    if (spec->kind == NEAP_TABLE_STORE)
        neap_store_push(L, task, spec->store);
    else
        neap_topic_table_push(L, task, table);
    return keep_handle(L);
}

static int64_t check_starting_offset(lua_State *L, int index)
{
    if (neap_string_is(L, index, "oldest"))
        return NEAP_START_OLDEST;
    if (neap_string_is(L, index, "upcoming"))
        return NEAP_START_UPCOMING;
    int64_t offset;
    luaL_argcheck(L, neap_to_integer(L, index, &offset) && offset >= 0, index,
                  "an offset is an integer from 0, \"oldest\" or \"upcoming\"");
    return offset;
}

static int task_set_starting_offset(lua_State *L)
{
    neap_task *task = neap_handle_acting_task(L, neap_handle_check(L, &neap_task_context_type));
    int64_t offset = check_starting_offset(L, 3);
    int source = neap_check_stream_partition(L, 2, task);
    bool applied;
    neap_error error;
    if (!neap_task_start_at(task, source, offset, &applied, &error))
        return luaL_error(L, "%s", error.message);
    lua_pushboolean(L, applied);
    return 1;
}

const neap_handle_type neap_task_context_type = {
    .name = "task context",
    .methods = (const luaL_Reg[]){{"store", task_store},
                                  {"table", task_table},
                                  {"set_starting_offset", task_set_starting_offset},
                                  {NULL, NULL}},
    .fields = (const luaL_Reg[]){{"model", NULL}, {"metrics", NULL}, {"scheduler", NULL}, {NULL, NULL}},
};
