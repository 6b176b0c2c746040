/* What a Lua state keeps for each task: its `self`, its handles, its timers' callbacks and its journal. */
#ifndef NEAP_LUA_TASKS_H
#define NEAP_LUA_TASKS_H

#include <lauxlib.h>

#include "neap/task.h"

/* The user values of a neap_lua_task. */
typedef enum {
    NEAP_SLOT_SELF = 1,
    NEAP_SLOT_COLLECTOR,
    NEAP_SLOT_COORDINATOR,
    NEAP_SLOT_CONTEXT,
    NEAP_SLOT_APPLICATION,
    NEAP_SLOT_TALLIES,   /* A graph's; see tallies.h. */
    NEAP_SLOT_CALLBACKS, /* From token to function. */
    NEAP_SLOT_STORES,    /* From name to handle, like the next. */
    NEAP_SLOT_TABLES,
    NEAP_SLOT_TIMESTAMPS, /* From an input's number to a graph's function; from its negative, to where it is.
                           */
    NEAP_SLOT_HEADS,      /* From that number to the envelope that was made to find its next record's time. */
    NEAP_SLOT_REMOTES,    /* The remote tables that have started, in order. */
    NEAP_SLOT_COUNT = NEAP_SLOT_REMOTES
} neap_lua_slot;

/* A userdata that each of a task's handles keeps alive. */
typedef struct {
    neap_task *task; /* NULL once the task has ended. */
    int reference;
    int journal; /* A reference, or LUA_NOREF. */
    int32_t partition;
    bool is_complete; /* Its context factory has returned. */
} neap_lua_task;

typedef struct {
    neap_lua_task **by_partition;
    size_t capacity;
    int64_t last_token;
    lua_State *spare; /* An empty stack, for work that may come in the middle of a call. */
} neap_lua_tasks;

/* NULL if the task has no handles. */
static inline neap_lua_task *neap_lua_find_task(const neap_lua_tasks *tasks, const neap_task *task)
{
    size_t partition = (size_t)neap_task_partition(task);
    neap_lua_task *found = partition < tasks->capacity ? tasks->by_partition[partition] : NULL;
    return found && found->task == task ? found : NULL;
}

/* These may raise. `fill` sets the slots before NEAP_SLOT_APPLICATION. */
neap_lua_task *neap_lua_add_task(neap_lua_tasks *tasks, lua_State *L, neap_task *task,
                                 void (*fill)(lua_State *L, neap_lua_task *task));
/* Keeps the function at `index` for a timer, and returns its token. */
int64_t neap_lua_add_callback(neap_lua_tasks *tasks, lua_State *L, const neap_lua_task *task, int index);
/* Pops a graph's journal, which is then told of the end of each call. */
void neap_lua_set_journal(lua_State *L, neap_lua_task *task);

/* The others never raise. The first two are for a task that has not ended. */
void neap_lua_push_slot(lua_State *L, const neap_lua_task *task, neap_lua_slot slot);
void neap_lua_set_slot(lua_State *L, neap_lua_task *task, neap_lua_slot slot);
/* Like lua_rawget, for a task that has a journal, but with the value that a pending roll-back will restore.
 * It may leave more on the stack, below that. */
int neap_lua_get_accepted(lua_State *L, const neap_lua_task *task, int table);
/* As in neap_host_methods. */
void neap_lua_end_call(neap_lua_tasks *tasks, neap_task *task, bool accepted);
void neap_lua_forget_callback(neap_lua_tasks *tasks, neap_task *task, int64_t token);
void neap_lua_forget_task(neap_lua_tasks *tasks, neap_task *task);
/* Before the state is closed, so that finalizers find every task ended. */
void neap_lua_forget_tasks(neap_lua_tasks *tasks);

#endif
