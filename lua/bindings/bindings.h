/* The userdata that scripts see. Every function here may raise, unless it says otherwise.
 *
 * A handle starts with its type, so checking an argument needs no look-up. One that belongs to a task keeps
 * that task's neap_lua_task alive as its first user value, and raises once that task has ended. */
#ifndef NEAP_LUA_BINDINGS_H
#define NEAP_LUA_BINDINGS_H

#include "codecs.h"
#include "coroutines.h"
#include "neap/container.h"
#include "tasks.h"
#include "trace.h"

/* Names in the registry, for what is not needed on every message. */
#define NEAP_LUA_BINDINGS "neap.bindings"
#define NEAP_LUA_LOADER "neap.loader"
#define NEAP_LUA_TASK_MODULE "neap.task_module"
#define NEAP_LUA_SERDES "neap.serdes"
#define NEAP_LUA_APPLICATION "neap.application_container"
#define NEAP_LUA_JOB_CONTEXT "neap.job_context"
#define NEAP_LUA_CONTAINER_CONTEXT "neap.container_context"

/* A string that the registry keeps. Lua interns short ones, so equal names have equal `text` pointers. */
typedef struct {
    const char *text;
    int reference;
} neap_lua_name;

#define NEAP_ENVELOPE_FIELD_COUNT 12

typedef struct neap_lua_serde neap_lua_serde;

/* What the bindings know of their Lua state and its job. bindings.c writes it, but for the parts that name
 * another file. */
typedef struct {
    neap_codecs *codecs;
    neap_container *container; /* NULL until attached, like `job`. */
    const neap_job *job;
    bool is_bound; /* The names and contexts for `job` exist. */
    neap_lua_name *input_ids, *input_topics, *output_ids;
    neap_lua_serde *serdes; /* See serde.h. */

    neap_lua_tasks tasks;       /* tasks.c */
    neap_coroutines coroutines; /* coroutines.c */
    neap_site site;             /* trace.c: where the last error was raised. */
    struct {
        int metatable;
        neap_buffer unwrapped_key;
        neap_lua_name fields[NEAP_ENVELOPE_FIELD_COUNT];
        neap_task *batch_task; /* While its `put` runs: reading an envelope takes that message in hand. */
    } envelopes;               /* envelope.c */
    struct {
        bool occurred;  /* For the message in hand. */
        bool was_fatal; /* The last error that no script caught was one of them. */
    } decode_failures;  /* errors.c */
    struct {
        neap_error plain, marked;
    } disclosed; /* errors.c: the last error with private parts that a script was given. */
    struct {
        neap_buffer key, value;
    } encoded;           /* The serdes: of the record or entry that is being written. */
    neap_buffer headers; /* headers.c: likewise. */
    struct {
        neap_operator_metrics *metrics; /* By operator; NULL until a task has tallies. */
        int task_count;                 /* Of those that have them. */
    } tallies;                          /* tallies.c */
} neap_bindings;

/* Only for a host's own state and its coroutines. */
static inline neap_bindings *neap_bindings_of(lua_State *L)
{
    return *(neap_bindings **)lua_getextraspace(L);
}

static inline void neap_lua_push_reference(lua_State *L, int reference)
{
    lua_rawgeti(L, LUA_REGISTRYINDEX, reference);
}

/* A state's life. Attaching and closing never raise, so what depends on the job is made later, by binding. */

void neap_bindings_open(neap_bindings *bindings, lua_State *L);
void neap_bindings_attach(neap_bindings *bindings, neap_container *container, const neap_job *job);
void neap_bindings_bind(lua_State *L);
/* For neap_lua_add_task: makes the task's `self` and its handles. */
void neap_bindings_fill_task(lua_State *L, neap_lua_task *task);
/* After the state is closed. */
void neap_bindings_close(neap_bindings *bindings);

/* Errors */

/* The message handler. It turns any error but a retry into a string that has the script's file and line. */
int neap_lua_explain(lua_State *L);
/* Raises for the key or the value of an input record, and remembers the error as a decode failure. */
void neap_decode_failure_raise(lua_State *L, const neap_lua_serde *serde, const char *problem);
/* The same for its time; the message is on top of the stack. */
_Noreturn void neap_decode_failure_raise_text(lua_State *L);
/* Before each message. Never raises. */
void neap_decode_failures_forget(neap_bindings *bindings);
/* A codec's error gives the path to the fault, whose names are a part of the value, and may quote a number.
 * Marks those as private, once scripts can no longer see the error. */
void neap_lua_mark_path(const neap_bindings *bindings, neap_error *error);
/* For the streams API. The first marks all of a text as private, and the second a codec's path in it. */
int neap_lua_private(lua_State *L);
int neap_lua_private_path(lua_State *L);
/* Takes the marks off an error that a script may catch. They are put back if it does not. */
int neap_lua_disclose(lua_State *L);

/* Handles */

typedef struct {
    const char *name; /* For errors: "collector". */
    const luaL_Reg *methods;
    /* Each pushes its value, given the handle at index 1, which is checked. One with no function is a
     * constant, which neap_handle_set gives. */
    const luaL_Reg *fields;
    const luaL_Reg *metamethods;
} neap_handle_type;

typedef struct {
    const neap_handle_type *type;
    neap_lua_task *owner; /* NULL for one that lasts as long as the container. */
} neap_handle;

/* A second user value, which holds the constants, or else is the type's to use. */
#define NEAP_HANDLE_EXTRA 2

/* Pushes a zeroed userdata of `size` bytes that starts with a neap_handle. */
void *neap_handle_push(lua_State *L, const neap_handle_type *type, size_t size, neap_lua_task *owner);
/* Pops a value into a constant field of the handle below it. */
void neap_handle_set(lua_State *L, const char *field);
/* Pushes the metatable that all handles of a type share. */
void neap_handle_push_metatable(lua_State *L, const neap_handle_type *type);
/* Pushes the extra value of a handle, a table that is made on first use. `index` is absolute. */
void neap_handle_push_table(lua_State *L, int index);
bool neap_is_handle(lua_State *L, int index);
/* Raises for the first argument, which is of another type or belongs to a task that has ended. */
_Noreturn void neap_handle_refuse(lua_State *L, const neap_handle_type *type);
/* Raises for a name that a handle with fields does not have. */
int neap_handle_refuse_field(lua_State *L, const char *type_name, const char *const *known, size_t count);

/* NULL for any other value. Never raises. */
static inline void *neap_handle_test(lua_State *L, int index, const neap_handle_type *type)
{
    neap_handle *handle = lua_touserdata(L, index);
    return handle && lua_rawlen(L, index) >= sizeof *handle && handle->type == type ? handle : NULL;
}

/* The first argument. */
static inline void *neap_handle_check(lua_State *L, const neap_handle_type *type)
{
    neap_handle *handle = neap_handle_test(L, 1, type);
    if (!handle || (handle->owner && !handle->owner->task))
        neap_handle_refuse(L, type);
    return handle;
}

/* A finalizer may run in the middle of another binding. */
void neap_handle_refuse_in_finalizer(lua_State *L, const neap_handle *handle);
/* The task of a handle that is about to have an effect. Raises unless the task's call is in progress. */
neap_task *neap_handle_acting_task(lua_State *L, const neap_handle *handle);

/* Arguments */

/* Takes a number with a whole value, but no string. */
static inline bool neap_to_integer(lua_State *L, int index, int64_t *number)
{
    int is_integer = 0;
    *number = lua_type(L, index) == LUA_TNUMBER ? lua_tointegerx(L, index, &is_integer) : 0;
    return is_integer;
}

/* Never raises. */
bool neap_string_is(lua_State *L, int index, const char *text);
/* Takes a string, but no number. */
neap_bytes neap_check_bytes(lua_State *L, int index);
/* Takes any number but NaN, and rounds it up. */
int64_t neap_check_ms(lua_State *L, int index);
/* Pushes a table for `count` items, which is an array in JSON even if it is empty. */
void neap_push_list(lua_State *L, size_t count);
neap_lua_name neap_name_intern(lua_State *L, const char *text);

typedef enum { NEAP_NAME_INPUT, NEAP_NAME_OUTPUT, NEAP_NAME_STORE, NEAP_NAME_TABLE } neap_name_kind;
/* The position in the job of what the argument names. Raises for an unknown name, listing the known ones. */
int neap_check_name(lua_State *L, int index, neap_name_kind kind);
/* Pushes a function of the module neap.loader. */
void neap_lua_push_loader(lua_State *L, const char *function);
/* Pushes the module `name`, a "factory", "serde" or "remote table". Raises if it lacks `function`. */
void neap_lua_push_module(lua_State *L, const char *role, const char *name, const char *function);

/* Takes the schema wrapper off the change event on top of the stack, and pushes its row, or nil for a delete.
 * A failure pops the event. */
bool neap_debezium_unwrap(lua_State *L, neap_error *error);
/* Pushes the one column of the decoded key on top of the stack, or else that key again. */
void neap_debezium_unwrap_key(lua_State *L);

/* Headers, as a list of { name = , value = }. Packing runs no script. */

void neap_headers_push(lua_State *L, neap_bytes headers);
/* The bytes hold until the next call. */
neap_bytes neap_headers_pack(lua_State *L, int index);
/* Those that name the schema of a key or a value which `output` encodes anew are left out. Likewise. */
neap_bytes neap_headers_drop_schema_ids(lua_State *L, const neap_stream *output, neap_bytes headers);

/* Positions */

/* Pushes { stream = , topic = , partition = }. */
void neap_stream_partition_push(lua_State *L, int source, int32_t partition);
/* Pushes the list for pre_commit, whose entries also have an offset. */
void neap_offsets_push(lua_State *L, const neap_task *task, const int64_t *offsets);
/* Applies what pre_commit returned, which is on top of the stack. */
void neap_offsets_lower(lua_State *L, const neap_task *task, int64_t *offsets);
/* The input of the task that the value at `index` names. */
int neap_check_stream_partition(lua_State *L, int index, const neap_task *task);

/* Envelopes */

/* Once for each job, before the others. */
void neap_envelope_prepare(lua_State *L);
void neap_envelope_push(lua_State *L, const neap_record *record, int64_t time_ms);
/* These find the time of a record that has one in its value, and return it, or else NEAP_NO_TIME. `task` is
 * where the task's userdata is on the stack, if a graph's function is to give it. The second decodes the key
 * too. */
int64_t neap_envelope_push_timed(lua_State *L, const neap_record *record, int task);
void neap_envelope_push_decoded(lua_State *L, const neap_record *record);
/* With the task whose `put` is to run, and after the call with NULL. Never raises. */
void neap_envelope_set_batch_task(neap_bindings *bindings, neap_task *task);
/* NULL for any other value. Never raises. */
const neap_record *neap_envelope_test(lua_State *L, int index);
const neap_record *neap_envelope_check(lua_State *L, int index);

/* Event time */

/* Pops the decoded value of the envelope below it, and gives its time. */
int64_t neap_time_of_value(lua_State *L, int source, int task);
/* These add functions that the streams API needs to the table on top of the stack. */
void neap_lua_add_watermarks(lua_State *L);
void neap_lua_add_placement(lua_State *L);

/* Waits */

/* Adds its functions to the table on top of the stack. */
void neap_lua_add_waits(lua_State *L);
/* For what a call that runs ahead cannot know yet. If true, the binding is to suspend the call. */
bool neap_lua_must_await_turn(lua_State *L, neap_task *task);
/* neap_task_repeat_value for the running call, if there is one. `bindings` is NULL in a state that is not a
 * host's. Never raises. */
void neap_lua_repeat_value(const neap_bindings *bindings, void *value, size_t size, bool is_time);

/* Retries */

typedef struct {
    neap_handle handle;
    int64_t delay_ms;
    char reason[];
} neap_retry;

/* neap.retry. It works in any Lua state. */
int neap_retry_create(lua_State *L);
/* NULL for any other value. Never raises. */
const neap_retry *neap_retry_test(lua_State *L, int index);

/* The other handles */

#define NEAP_SCOPE_TASK "current_task"
#define NEAP_SCOPE_ALL "all_tasks_in_container"

/* Each is a bare neap_handle. A registry with no owner is the container's. */
extern const neap_handle_type neap_collector_type, neap_coordinator_type, neap_scheduler_type,
    neap_task_context_type, neap_config_type, neap_container_model_type, neap_registry_type;

/* Once for each job: puts the contexts that all its tasks share in the registry. */
void neap_contexts_prepare(lua_State *L);
void neap_context_push(lua_State *L, neap_lua_task *task);
/* For the `init` of a serde, which all tasks share. */
void neap_serde_context_push(lua_State *L);
/* For the streams API. One takes the collector, a stage and a message, the other the context and a journal.
 */
int neap_collector_send_dead_letter(lua_State *L);
int neap_context_set_journal(lua_State *L);
int neap_scheduler_continue(lua_State *L);
/* With no `owner`, the model outlives its task. */
void neap_task_model_push(lua_State *L, const neap_task *task, neap_lua_task *owner);
void neap_store_push(lua_State *L, neap_lua_task *task, int store);
/* For a table that is read from a topic. */
void neap_topic_table_push(lua_State *L, neap_lua_task *task, int table);
/* Starts those that have not started yet, and puts their handles among the task's tables. After one has
 * waited, `again` runs in place of the caller. */
void neap_remote_tables_start(lua_State *L, neap_lua_task *task, lua_KFunction again);
int neap_remote_table_get(lua_State *L);
/* Closes them all in reverse, and then raises the first error. */
void neap_remote_tables_close(lua_State *L, const neap_lua_task *task);

#endif
