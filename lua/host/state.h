/* What the host's files and the bindings share: the host itself, its tasks, and the way into its state. */
#ifndef NEAP_LUA_STATE_H
#define NEAP_LUA_STATE_H

#include <lauxlib.h>
#include <signal.h>

#include "codecs/codecs.h"
#include "host/host.h"
#include "host/sources.h"
#include "host/trace.h"
#include "neap/container.h"
#include "neap/task.h"

/* Names in the registry, for what is not needed on every message. */
#define NEAP_LUA_LOADER "neap.loader"
#define NEAP_LUA_TASK_MODULE "neap.task_module"
#define NEAP_LUA_SERDES "neap.serdes"
#define NEAP_LUA_JSON "neap.json"
#define NEAP_LUA_APPLICATION "neap.application_container"
#define NEAP_LUA_JOB_CONTEXT "neap.job_context"
#define NEAP_LUA_CONTAINER_CONTEXT "neap.container_context"

/* The user values of a neap_lua_task. */
typedef enum {
    NEAP_SLOT_SELF = 1,
    NEAP_SLOT_COLLECTOR,
    NEAP_SLOT_COORDINATOR,
    NEAP_SLOT_CONTEXT,
    NEAP_SLOT_TASK_CONTEXT,
    NEAP_SLOT_APPLICATION,
    NEAP_SLOT_CALLBACKS, /* From token to function. */
    NEAP_SLOT_STORES,    /* From name to handle, like the next. */
    NEAP_SLOT_TABLES,
    NEAP_SLOT_REMOTES, /* The remote tables that have started, in order. */
    NEAP_SLOT_COUNT = NEAP_SLOT_REMOTES
} neap_lua_slot;

/* A userdata that each of a task's handles keeps alive. It is the link that the host breaks. */
typedef struct {
    neap_task *task; /* NULL once the task has ended. */
    int reference;
    int journal; /* A reference, or LUA_NOREF. */
    int32_t partition;
    int next_table;   /* The remote tables before this index have started. */
    bool is_complete; /* Its context factory has returned. */
} neap_lua_task;

/* A string that the registry keeps. Lua interns short ones, so equal names have equal `text` pointers. */
typedef struct {
    const char *text;
    int reference;
} neap_lua_name;

#define NEAP_ENVELOPE_FIELD_COUNT 11
#define NEAP_LUA_SIZE_STEP 16
#define NEAP_LUA_SIZE_CLASSES 64

typedef struct {
    neap_host base;
    lua_State *L;
    lua_State *volatile running; /* The coroutine that runs now, which a signal handler reads. */
    lua_State *spare;            /* An empty stack, for work that may come in the middle of a call. */
    neap_codecs *codecs;

    /* The entry into Lua that is in progress. */
    void *argument;
    const neap_call_args *call; /* NULL unless it is the runtime's. */
    volatile sig_atomic_t late; /* Set by the watchdog. */
    bool interrupted;           /* `site` holds where the late call was. */
    bool decode_failed;         /* An input could not be decoded, for `reason`. */

    int64_t timeout_ms;
    size_t memory_used, memory_limit;
    size_t spare_bytes;
    void *spare_blocks[NEAP_LUA_SIZE_CLASSES]; /* By size; each starts with the address of the next. */

    neap_container *container; /* NULL until attached, like `job`. */
    const neap_job *job;
    bool is_bound;         /* The names and handles for `job` exist. */
    neap_lua_task **tasks; /* By partition. */
    size_t task_capacity;
    int64_t last_token;

    int methods[NEAP_CALL_DISPOSE + 1]; /* References to the task's functions, or LUA_REFNIL. */
    int envelope_metatable;
    neap_lua_name envelope_fields[NEAP_ENVELOPE_FIELD_COUNT];
    neap_lua_name *input_ids, *input_topics, *output_ids;
    neap_buffer key, value, headers; /* Scratch, for the record or entry that is being written. */

    neap_lua_options options; /* Without the path and the stand-ins, which `sources` has. */
    neap_sources *sources;
    neap_buffer descriptor;
    neap_buffer warning;
    neap_site site;
    neap_error reason;
} neap_lua_host;

/* Only for a host's own state and its coroutines. */
static inline neap_lua_host *neap_lua_host_of(lua_State *L)
{
    return *(neap_lua_host **)lua_getextraspace(L);
}

static inline void neap_lua_push_reference(lua_State *L, int reference)
{
    lua_rawgeti(L, LUA_REGISTRYINDEX, reference);
}

/* Runs `body`, which finds `argument` in the host, protected and under the time limit. Never nested. */
neap_outcome neap_lua_enter(neap_lua_host *host, lua_CFunction body, void *argument, neap_raised *raised);
/* For a body that has served a message. True if the call now has another, whose time has begun; if false,
 * the body must return at once. */
bool neap_lua_proceed(neap_lua_host *host);
/* Turns the retry that was just asked for into an error. */
void neap_lua_refuse_retry(const neap_lua_host *host, neap_raised *raised);
/* Like neap_lua_enter, where a retry makes no sense. */
bool neap_lua_run(neap_lua_host *host, lua_CFunction body, void *argument, neap_error *error);
/* The message handler. It turns any error but a retry into a string that has the script's file and line. */
int neap_lua_explain(lua_State *L);

/* A codec's error gives the path to the fault, whose names are a part of the value. Marks that as private,
 * once scripts can no longer see the error. */
void neap_lua_mark_path(const neap_lua_host *host, neap_error *error);
/* For the streams API. The first marks all of a text as private, and the second a codec's path in it. */
int neap_lua_private(lua_State *L);
int neap_lua_private_path(lua_State *L);

/* The lua_Alloc that counts and limits; its first argument is the host. */
void *neap_lua_allocate(void *argument, void *block, size_t old_size, size_t new_size);
/* Makes collections rarer while the heap is small. */
void neap_lua_add_ballast(lua_State *L);
/* After the state is closed. */
void neap_lua_free_spare_blocks(neap_lua_host *host);
/* Makes the coroutine library keep `running` up to date. */
void neap_lua_track_coroutines(lua_State *L);
/* Sends `print`, warnings and the default output to the log or standard error. */
void neap_lua_capture_output(lua_State *L);
/* Pushes the table behind `neap.log`. */
void neap_lua_push_log(lua_State *L);
/* Like neap_lua_install, with the clock for `neap.now_ms`. */
void neap_lua_install_with_clock(lua_State *L, const neap_clock *clock);
/* Bodies for neap_lua_run. The first fills `descriptor`; the second takes the parsed job. */
int neap_lua_load_job(lua_State *L);
int neap_lua_load_modules(lua_State *L);
/* Pushes a function of the module neap.loader. */
void neap_lua_push_loader(lua_State *L, const char *function);
/* Pushes the module `name`, a "factory", "serde" or "remote table". Raises if it lacks `function`. */
void neap_lua_push_module(lua_State *L, const char *role, const char *name, const char *function);

/* Caches the methods of the task module on top of the stack, pops it, and pushes the list of their names. */
void neap_lua_adopt_task(lua_State *L);
/* Three of neap_host_methods. */
neap_outcome neap_lua_call(neap_host *base, const neap_call_args *call, neap_raised *raised);
void neap_lua_end_call(neap_host *base, neap_task *task, bool accepted);
void neap_lua_forget_callback(neap_host *base, neap_task *task, int64_t token);
void neap_lua_forget_task(neap_host *base, neap_task *task);

/* NULL if the task has no handles. */
static inline neap_lua_task *neap_lua_find_task(const neap_lua_host *host, const neap_task *task)
{
    size_t partition = (size_t)neap_task_partition(task);
    neap_lua_task *found = partition < host->task_capacity ? host->tasks[partition] : NULL;
    return found && found->task == task ? found : NULL;
}

/* For the streams API: takes a task's context and its journal. */
int neap_lua_attach_journal(lua_State *L);
/* Makes the task's `self` and its handles. */
neap_lua_task *neap_lua_add_task(lua_State *L, neap_task *task);
/* For a task that has not ended. */
void neap_lua_push_slot(lua_State *L, const neap_lua_task *task, neap_lua_slot slot);
void neap_lua_set_slot(lua_State *L, const neap_lua_task *task, neap_lua_slot slot);

#endif
