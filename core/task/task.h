/* A task, and the set of them that a container runs. Both are made of parts: each part is written only by the
 * module whose header declares it, and others ask that module. All of it belongs to the run loop's thread. */
#ifndef NEAP_TASK_PARTS_H
#define NEAP_TASK_PARTS_H

#include "bad_rows.h"
#include "batch.h"
#include "checkpoint_limit.h"
#include "destinations.h"
#include "drain.h"
#include "error_policy.h"
#include "event_timers.h"
#include "inputs.h"
#include "lifecycle.h"
#include "lookahead.h"
#include "messages.h"
#include "neap/task.h"
#include "outbox.h"
#include "parking.h"
#include "restore.h"
#include "retry.h"
#include "silence.h"
#include "snapshot.h"
#include "stalls.h"
#include "tables.h"
#include "timing.h"
#include "turn.h"
#include "watermarks.h"

/* CREATED -> LOCATING -> RESTORING -> STARTING <-> RUNNING, where a reload takes the way back.
 * Any phase may go to CLOSING -> CLOSED, and a restart goes from there to CREATED. */
typedef enum {
    TASK_CREATED,
    TASK_LOCATING,  /* Waits to learn its checkpoint, and where its logs begin and end. */
    TASK_RESTORING, /* Reads its changelogs and tables. */
    TASK_STARTING,  /* Goes through the start steps of its code. */
    TASK_RUNNING,
    TASK_CLOSING, /* Its code has stopped; its last checkpoint may still be on its way. */
    TASK_CLOSED
} neap_task_phase;

struct neap_task {
    neap_env *env;
    neap_task_set *set;
    int32_t partition;
    char name[24];
    neap_task_phase phase;
    bool leaving;    /* It is revoked or lost, and goes once it is closed. */
    bool restarting; /* Unless it is leaving, it starts again from its checkpoint once it is closed. */
    int restarts;    /* Since its last successful checkpoint. */
    bool voted;      /* For the container to stop. */

    neap_located located;
    neap_restore restore;
    neap_stores stores;
    neap_tables tables;
    neap_bad_rows bad_rows;
    neap_inputs inputs;
    neap_silence silence;
    neap_watermarks watermarks;
    neap_timer_rounds timer_rounds;
    neap_batch batch;
    neap_lifecycle code;
    neap_turn turn;
    neap_message_run messages;
    neap_calls calls;
    neap_waiting waiting;
    neap_lookahead lookahead;
    neap_drain drain;
    neap_backoff backoff;
    neap_hold hold;
    neap_parking parking;
    neap_missing_topics missing_topics;
    neap_snapshots snapshots;
    neap_wait wait;
};

struct neap_task_set {
    neap_env *env;
    neap_task **tasks; /* In order of partition. */
    size_t count;

    neap_tables global_tables;
    neap_bad_rows bad_rows;
    neap_container_code code;
    neap_retries retries;
    neap_error_policy errors;
    neap_call_pool calls;
    neap_futures futures;
    neap_timing timing;
    neap_partitioner partitioner;
    neap_outbox outbox;
    neap_flush flush;
    neap_checkpoint_demand checkpoint;
    neap_checkpoint_limit checkpoint_limit;
    neap_stalls stalls;
};

#define NEAP_EACH_TASK(set, task)                                                                            \
    for (neap_task *const *task##_slot = (set)->tasks, *task;                                                \
         task##_slot < (set)->tasks + (set)->count && (task = *task##_slot, true); task##_slot++)

void neap_tasks_init(neap_task_set *set, neap_env *env);
/* These two run no script. Tasks must have been released; see closing.h. */
void neap_tasks_free(neap_task_set *set);
void neap_tasks_remove(neap_task_set *set, size_t index);
void neap_tasks_add(neap_task_set *set, int32_t partition);
neap_task *neap_tasks_find(const neap_task_set *set, int32_t partition);
bool neap_tasks_any(const neap_task_set *set, bool (*test)(const neap_task *));

/* The only way to change a task's phase. Asserts that the move is allowed, and what the new phase promises.
 */
void neap_task_transition(neap_task *task, neap_task_phase next);
void neap_task_mark_leaving(neap_task *task);
/* `failed` counts it among the `restarts`, until a checkpoint is committed. */
void neap_task_mark_restarting(neap_task *task, bool failed);
void neap_task_note_commit(neap_task *task);
void neap_task_vote(neap_task *task);

/* The copy that a task sees, or NULL. */
neap_table_copy *neap_task_table_copy(const neap_task *task, int table);

static inline bool neap_task_has_fault(const neap_task *task)
{
    return neap_stores_have_fault(&task->stores);
}

/* It waits for a reload, or for the end of a backoff. */
static inline bool neap_task_is_suspended(const neap_task *task)
{
    return task->hold.error || task->backoff.until_ms;
}

/* The call in progress that is to end first, or NULL. */
static inline neap_call *neap_task_oldest_call(const neap_task *task)
{
    return task->waiting.call ? task->waiting.call : neap_lookahead_first(&task->lookahead);
}

static inline bool neap_task_awaits_retry(const neap_task *task)
{
    const neap_call *oldest = neap_task_oldest_call(task);
    return oldest && oldest->replies.retry.is_owed;
}

static inline size_t neap_task_calls_in_progress(const neap_task *task)
{
    return task->lookahead.started + (task->waiting.call && !task->waiting.call->is_kept);
}

static inline bool neap_task_drains(const neap_task *task)
{
    return task->drain.is_on;
}

static inline bool neap_task_has_drained(const neap_task *task)
{
    return task->drain.is_on && task->lookahead.started == 0;
}

static inline bool neap_task_is_parked(const neap_task *task)
{
    return task->parking.sends.deferred > 0;
}

#endif
