/* The host's side of each task: its `self`, its handles and its timers' callbacks. */
#include "bindings/bindings.h"

void neap_lua_push_slot(lua_State *L, const neap_lua_task *task, neap_lua_slot slot)
{
    neap_lua_push_reference(L, task->reference);
    lua_getiuservalue(L, -1, slot);
    lua_remove(L, -2);
}

void neap_lua_set_slot(lua_State *L, const neap_lua_task *task, neap_lua_slot slot)
{
    neap_lua_push_reference(L, task->reference);
    lua_rotate(L, -2, 1);
    lua_setiuservalue(L, -2, slot);
    lua_pop(L, 1);
}

static void enlist(neap_lua_host *host, neap_lua_task *task)
{
    size_t index = (size_t)task->partition;
    if (index >= host->task_capacity) {
        size_t capacity = 2 * index + 8;
        host->tasks = neap_realloc(host->tasks, capacity * sizeof *host->tasks);
        while (host->task_capacity < capacity)
            host->tasks[host->task_capacity++] = NULL;
    }
    if (host->tasks[index])
        neap_lua_forget_task(&host->base, host->tasks[index]->task);
    host->tasks[index] = task;
}

static void push_self(lua_State *L)
{
    lua_newtable(L);
    lua_createtable(L, 0, 1);
    lua_getfield(L, LUA_REGISTRYINDEX, NEAP_LUA_TASK_MODULE);
    lua_setfield(L, -2, "__index");
    lua_setmetatable(L, -2);
}

neap_lua_task *neap_lua_add_task(lua_State *L, neap_task *core_task)
{
    neap_lua_task *task = lua_newuserdatauv(L, sizeof *task, NEAP_SLOT_COUNT);
    *task = (neap_lua_task){.task = core_task, .journal = LUA_NOREF, .partition = neap_task_partition(core_task)};
    task->reference = luaL_ref(L, LUA_REGISTRYINDEX);

    for (neap_lua_slot slot = NEAP_SLOT_CALLBACKS; slot <= NEAP_SLOT_REMOTES; slot++) {
        lua_newtable(L);
        neap_lua_set_slot(L, task, slot);
    }
    push_self(L);
    neap_lua_set_slot(L, task, NEAP_SLOT_SELF);
    neap_collector_push(L, task);
    neap_lua_set_slot(L, task, NEAP_SLOT_COLLECTOR);
    neap_coordinator_push(L, task);
    neap_lua_set_slot(L, task, NEAP_SLOT_COORDINATOR);
    neap_task_context_push(L, task);
    neap_lua_set_slot(L, task, NEAP_SLOT_TASK_CONTEXT);
    neap_context_push(L, task);
    neap_lua_set_slot(L, task, NEAP_SLOT_CONTEXT);

    enlist(neap_lua_host_of(L), task); /* Last, so that no call finds a task that is half made. */
    return task;
}

int neap_lua_attach_journal(lua_State *L)
{
    neap_lua_task *task = ((neap_handle *)lua_touserdata(L, 1))->owner;
    int journal = luaL_ref(L, LUA_REGISTRYINDEX);
    luaL_unref(L, LUA_REGISTRYINDEX, task->journal); /* That of an init that asked for a retry. */
    task->journal = journal;
    return 0;
}

/* Rolling back could allocate, so this only marks the journal; see neap/streams/run.lua. A call that wrote no
 * entry, such as a script's own timer, must leave an earlier call's mark alone. */
void neap_lua_end_call(neap_host *base, neap_task *core_task, bool accepted)
{
    enum { OPEN = 1, UNDONE };
    neap_lua_host *host = (neap_lua_host *)base;
    const neap_lua_task *task = neap_lua_find_task(host, core_task);
    if (!task || task->journal == LUA_NOREF)
        return;
    lua_State *L = host->spare;
    neap_lua_push_reference(L, task->journal);
    if (!accepted && lua_rawgeti(L, 1, OPEN) && lua_tointeger(L, -1) != 0)
        lua_rawseti(L, 1, UNDONE);
    lua_pushinteger(L, 0);
    lua_rawseti(L, 1, OPEN);
    lua_settop(L, 0);
}

void neap_lua_forget_callback(neap_host *base, neap_task *core_task, int64_t token)
{
    neap_lua_host *host = (neap_lua_host *)base;
    const neap_lua_task *task = neap_lua_find_task(host, core_task);
    if (!task)
        return;
    lua_State *L = host->spare;
    neap_lua_push_slot(L, task, NEAP_SLOT_CALLBACKS);
    if (lua_rawgeti(L, 1, token) != LUA_TNIL) {
        lua_pushnil(L);
        lua_rawseti(L, 1, token);
    }
    lua_settop(L, 0);
}

void neap_lua_forget_task(neap_host *base, neap_task *core_task)
{
    neap_lua_host *host = (neap_lua_host *)base;
    neap_lua_task *task = neap_lua_find_task(host, core_task);
    if (!task)
        return;
    host->tasks[task->partition] = NULL;
    task->task = NULL;
    /* A handle that a script keeps should not keep all that the task had. */
    for (neap_lua_slot slot = NEAP_SLOT_SELF; slot <= NEAP_SLOT_COUNT; slot++) {
        lua_pushnil(host->spare);
        neap_lua_set_slot(host->spare, task, slot);
    }
    luaL_unref(host->spare, LUA_REGISTRYINDEX, task->journal);
    luaL_unref(host->spare, LUA_REGISTRYINDEX, task->reference);
}
