#include "tasks.h"

#include <stdlib.h>

enum { OPEN = 1, UNDONE }; /* The two indexes at the start of a journal. */

void neap_lua_push_slot(lua_State *L, const neap_lua_task *task, neap_lua_slot slot)
{
    lua_rawgeti(L, LUA_REGISTRYINDEX, task->reference);
    lua_getiuservalue(L, -1, slot);
    lua_remove(L, -2);
}

void neap_lua_set_slot(lua_State *L, neap_lua_task *task, neap_lua_slot slot)
{
    lua_rawgeti(L, LUA_REGISTRYINDEX, task->reference);
    lua_rotate(L, -2, 1);
    lua_setiuservalue(L, -2, slot);
    lua_pop(L, 1);
    task->is_complete |= slot == NEAP_SLOT_APPLICATION;
}

static void enlist(neap_lua_tasks *tasks, neap_lua_task *task)
{
    size_t index = (size_t)task->partition;
    if (index >= tasks->capacity) {
        size_t capacity = 2 * index + 8;
        tasks->by_partition = neap_realloc(tasks->by_partition, capacity * sizeof *tasks->by_partition);
        while (tasks->capacity < capacity)
            tasks->by_partition[tasks->capacity++] = NULL;
    }
    if (tasks->by_partition[index])
        neap_lua_forget_task(tasks, tasks->by_partition[index]->task);
    tasks->by_partition[index] = task;
}

neap_lua_task *neap_lua_add_task(neap_lua_tasks *tasks, lua_State *L, neap_task *core_task,
                                 void (*fill)(lua_State *L, neap_lua_task *task))
{
    if (!tasks->spare) {
        lua_State *spare = lua_newthread(L);
        luaL_ref(L, LUA_REGISTRYINDEX);
        tasks->spare = spare;
    }
    neap_lua_task *task = lua_newuserdatauv(L, sizeof *task, NEAP_SLOT_COUNT);
    *task =
        (neap_lua_task){.task = core_task, .journal = LUA_NOREF, .partition = neap_task_partition(core_task)};
    task->reference = luaL_ref(L, LUA_REGISTRYINDEX);

    for (neap_lua_slot slot = NEAP_SLOT_CALLBACKS; slot <= NEAP_SLOT_REMOTES; slot++) {
        lua_newtable(L);
        neap_lua_set_slot(L, task, slot);
    }
    fill(L, task);
    enlist(tasks, task); /* Last, so that no call finds a task that is half made. */
    return task;
}

int64_t neap_lua_add_callback(neap_lua_tasks *tasks, lua_State *L, const neap_lua_task *task, int index)
{
    neap_lua_push_slot(L, task, NEAP_SLOT_CALLBACKS);
    lua_pushvalue(L, index);
    lua_rawseti(L, -2, ++tasks->last_token);
    return tasks->last_token;
}

void neap_lua_set_journal(lua_State *L, neap_lua_task *task)
{
    int journal = luaL_ref(L, LUA_REGISTRYINDEX);
    luaL_unref(L, LUA_REGISTRYINDEX, task->journal); /* That of an init that asked for a retry. */
    task->journal = journal;
}

/* Rolling back could allocate, so this only marks the journal; see neap/streams/run.lua. A call that wrote no
 * entry, such as a script's own timer, must leave an earlier call's mark alone. */
void neap_lua_end_call(neap_lua_tasks *tasks, neap_task *core_task, bool accepted)
{
    const neap_lua_task *task = neap_lua_find_task(tasks, core_task);
    if (!task || task->journal == LUA_NOREF)
        return;
    lua_State *L = tasks->spare;
    lua_rawgeti(L, LUA_REGISTRYINDEX, task->journal);
    if (!accepted && lua_rawgeti(L, 1, OPEN) && lua_tointeger(L, -1) != 0)
        lua_rawseti(L, 1, UNDONE);
    lua_pushinteger(L, 0);
    lua_rawseti(L, 1, OPEN);
    lua_settop(L, 0);
}

int neap_lua_get_accepted(lua_State *L, const neap_lua_task *task, int table)
{
    int key = lua_gettop(L), journal = key + 1;
    lua_rawgeti(L, LUA_REGISTRYINDEX, task->journal);
    lua_rawgeti(L, journal, UNDONE);
    for (lua_Integer at = UNDONE + 1, last = lua_tointeger(L, -1); at < last; at += 3) {
        lua_settop(L, journal);
        lua_rawgeti(L, journal, at);
        lua_rawgeti(L, journal, at + 1);
        if (lua_rawequal(L, -2, table) && lua_rawequal(L, -1, key))
            return lua_rawgeti(L, journal, at + 2);
    }
    lua_settop(L, key);
    return lua_rawget(L, table);
}

void neap_lua_forget_callback(neap_lua_tasks *tasks, neap_task *core_task, int64_t token)
{
    const neap_lua_task *task = neap_lua_find_task(tasks, core_task);
    if (!task)
        return;
    lua_State *L = tasks->spare;
    neap_lua_push_slot(L, task, NEAP_SLOT_CALLBACKS);
    if (lua_rawgeti(L, 1, token) != LUA_TNIL) {
        lua_pushnil(L);
        lua_rawseti(L, 1, token);
    }
    lua_settop(L, 0);
}

void neap_lua_forget_task(neap_lua_tasks *tasks, neap_task *core_task)
{
    neap_lua_task *task = neap_lua_find_task(tasks, core_task);
    if (!task)
        return;
    tasks->by_partition[task->partition] = NULL;
    task->task = NULL;
    /* A handle that a script keeps should not keep all that the task had. */
    for (neap_lua_slot slot = NEAP_SLOT_SELF; slot <= NEAP_SLOT_COUNT; slot++) {
        lua_pushnil(tasks->spare);
        neap_lua_set_slot(tasks->spare, task, slot);
    }
    luaL_unref(tasks->spare, LUA_REGISTRYINDEX, task->journal);
    luaL_unref(tasks->spare, LUA_REGISTRYINDEX, task->reference);
}

void neap_lua_forget_tasks(neap_lua_tasks *tasks)
{
    for (size_t i = 0; i < tasks->capacity; i++)
        if (tasks->by_partition[i])
            tasks->by_partition[i]->task = NULL;
    free(tasks->by_partition);
    *tasks = (neap_lua_tasks){0};
}
