/* One version of users' code, as the runtime sees it. Called only from the run loop.
 *
 * The runtime decides what is called and when, and undoes a call that does not succeed. The host makes the
 * call; during it, the script reaches back through neap/task.h and neap/store.h. */
#ifndef NEAP_HOST_H
#define NEAP_HOST_H

#include "neap/error.h"
#include "neap/job.h"
#include "neap/record.h"

typedef struct neap_host neap_host;
typedef struct neap_container neap_container;
typedef struct neap_task neap_task;

/* A call to a method or a factory that does not exist succeeds. */
typedef enum {
    NEAP_CALL_CONTAINER_START, /* The container context's create and start; there is no task. */
    NEAP_CALL_CONTAINER_STOP,  /* Made only after a start that succeeded. */

    /* A task's start, in order. A step that asks for a retry is made again. */
    NEAP_CALL_CREATE, /* Makes the handles and `self`, starts remote tables, and creates the task context. */
    NEAP_CALL_INIT,
    NEAP_CALL_RELOAD, /* on_reload(saved); only after a reload. */
    NEAP_CALL_START,  /* The task context's start. */

    NEAP_CALL_PROCESS,
    NEAP_CALL_PUT,    /* Decodes all keys, values and times first: a failure there has the stage "decode". */
    NEAP_CALL_DECODE, /* Only does that to one record, to find those that a batch must leave out. */
    NEAP_CALL_TIME,   /* Finds the field `time` of an input's or a table's record. It needs no task. */
    NEAP_CALL_WINDOW,
    NEAP_CALL_TIMER,     /* on_timer(key) */
    NEAP_CALL_CALLBACK,  /* The function that was scheduled under `token`. */
    NEAP_CALL_INPUT_END, /* on_input_end(stream, final, collector, coordinator) */
    NEAP_CALL_END_OF_STREAM,
    NEAP_CALL_FLUSH,
    NEAP_CALL_PRE_COMMIT,

    /* A task's stop, in order. Each is made only if the step that it undoes succeeded. */
    NEAP_CALL_UNLOAD, /* on_unload(); only before a reload. */
    NEAP_CALL_STOP,   /* Undoes START. */
    NEAP_CALL_CLOSE,  /* Undoes INIT. */
    NEAP_CALL_DISPOSE /* Closes the remote tables that CREATE started, even if CREATE then raised. */
} neap_call_kind;

/* See neap/waits.h for the last. Only a task's start steps, and the calls for its messages, timers and ends,
 * may wait. */
typedef enum { NEAP_OK, NEAP_RETRY, NEAP_RAISED, NEAP_WAITS } neap_outcome;

typedef struct neap_call_args {
    neap_call_kind kind;
    neap_task *task;

    const neap_record *const *records; /* PROCESS, DECODE, TIME: one. PUT: one or more. */
    size_t record_count;
    neap_event_time time; /* PROCESS: the message's, if its stream `is_timed` and there is no `admit`. */
    /* TIME, and a PROCESS whose message's time is not known yet: the host finds it, and tells this, or
     * NEAP_NO_TIME if the value is a tombstone after all. On false
     * another call comes first, so the host succeeds without the script, and may keep what it has decoded. */
    bool (*admit)(const struct neap_call_args *call, int64_t time_ms);
    neap_bytes key; /* TIMER, CALLBACK */
    int64_t token;  /* CALLBACK */
    int source;     /* INPUT_END */
    bool final;     /* INPUT_END: false when the run only stops at the head, and a later one will go on. */
    /* PRE_COMMIT: one for each of the job's inputs, negative where the task has no partition. The host
     * overwrites those that the script returned, and raises if one is higher than it was. */
    int64_t *offsets;
    neap_buffer *saved; /* UNLOAD fills it, and RELOAD reads it. Empty stands for nil. */
    /* PROCESS: lets a host serve a run of messages without returning for each, if it likes. It calls this
     * after a success. On true, `records` has the task's next message; on false, it returns NEAP_OK. */
    bool (*proceed)(const struct neap_call_args *call);
    /* Where the host keeps a call that waits. Unless that is NULL, to make the call is to resume it. */
    void **suspended;
} neap_call_args;

/* Why a call did not succeed. */
typedef struct {
    neap_error error;     /* With file and line; for a retry, its reason, which may be empty. */
    neap_error traceback; /* May be empty. */
    bool decoding;        /* An input record's key or value could not be decoded. */
    bool out_of_memory;   /* Which other calls may hold. */
    int64_t retry_ms;
} neap_raised;

typedef struct {
    /* From now on the code runs as `job` in `container`, which both outlive the host. */
    void (*attach)(neap_host *host, neap_container *container, const neap_job *job);
    /* Leaves `raised` alone on success. */
    neap_outcome (*call)(neap_host *host, const neap_call_args *call, neap_raised *raised);
    /* Whether the effects of a task's call stood. Comes once for each call, and for each message of a
     * run, before the task's next; but not always at once, and NEAP_OK does not promise it. So what the host
     * keeps of a call must stay undoable until then. Never raises or allocates; may come inside `proceed`.
     * It does not come for a run that is discarded ahead of its turn. */
    void (*end_call)(neap_host *host, const neap_call_args *call, bool accepted);
    /* The callback under `token` will not be called again. Never raises or allocates; may come mid-call. */
    void (*forget_callback)(neap_host *host, neap_task *task, int64_t token);
    /* Breaks every handle of the task, if it has any. Runs no script, and cannot fail. */
    void (*forget_task)(neap_host *host, neap_task *task);
    /* Decodes the key or the value of a record that was read, and appends it in another form: NEAP_FORM_TEXT
     * for a person, or NEAP_FORM_MSGPACK, in which equal values have equal bytes and nil has none. Not for a
     * module's serde, so it runs none of users' code. Never called during another call. */
    bool (*transcode)(neap_host *host, const neap_record *record, bool is_key, neap_serde_form form,
                      neap_buffer *out, neap_error *error);
    /* A fresh, unattached host from the very sources that this one loaded; NULL on failure. */
    neap_host *(*respawn)(neap_host *host, neap_error *error);
    /* A short hash of the loaded sources, and the bytes that the scripts hold. */
    const char *(*code_hash)(neap_host *host);
    size_t (*memory_bytes)(neap_host *host);
    /* Its tasks are forgotten first. */
    void (*destroy)(neap_host *host);
    /* Ends a suspended call without resuming it. Never called during another call. */
    void (*cancel)(neap_host *host, const neap_call_args *call);
} neap_host_methods;

struct neap_host {
    const neap_host_methods *methods;
};

#endif
