/* What the runtime's modules share: the container and its tasks. All of it belongs to the run loop's thread,
 * except the published status.
 *
 * A task moves through its phases in order, and goes back to LOCATING to restart from its checkpoint. */
#ifndef NEAP_RUNTIME_H
#define NEAP_RUNTIME_H

#include <jansson.h>

#include "flush.h"
#include "neap/container.h"
#include "neap/task.h"
#include "neap/text.h"
#include "state.h"
#include "timing.h"

typedef enum {
    TASK_LOCATING,  /* Waits to learn its checkpoint, and where its logs begin and end. */
    TASK_RESTORING, /* Reads its changelogs and tables. */
    TASK_STARTING,  /* Goes through the start steps of its code. */
    TASK_RUNNING,
    TASK_CLOSING, /* Its code has stopped; its last checkpoint may still be on its way. */
    TASK_CLOSED
} task_phase;

/* What a task's code has done so far, and so what must be undone to stop it. */
typedef enum { STEP_NONE, STEP_CREATED, STEP_INITIALISED, STEP_RELOADED, STEP_STARTED } task_step;

typedef struct {
    bool present; /* The input has a partition for this task. */
    neap_reader *reader;
    int64_t position;   /* Everything before it has been processed. */
    int64_t settled;    /* What the next checkpoint records: `position`, or less if pre_commit said so. */
    int64_t taken;      /* What the latest checkpoint records, though it may not be committed yet. */
    int64_t checkpoint; /* What is committed. */
    int64_t requested;  /* By set_starting_offset, or NEAP_NO_OFFSET. */
    int64_t skip_below; /* A requested offset that the log has not reached yet. */
    bool bootstrapping;
    bool ending; /* The current call has declared it ended. */
    bool ended, end_announced;
    neap_metric *messages, *lag;
} task_input;

struct neap_task {
    neap_container *container;
    int32_t partition;
    char name[24];
    task_phase phase;
    task_step step;
    bool leaving;    /* It is revoked or lost, and goes once it is closed. */
    bool restarting; /* It starts again from its checkpoint once it is closed. */
    int restarts;    /* Since its last successful checkpoint. */
    bool voted;

    /* Why it waits. */
    int64_t retry_at_ms; /* 0 for no retry. */
    int prompt_retries;  /* With no delay, since a call of the `retried` kind last ended. */
    neap_call_kind retried;
    bool flush_retries;           /* The retry is of flush or pre_commit, so it cannot checkpoint either. */
    char *held;                   /* The error at which it waits for a reload. */
    char *awaited_topic;          /* A send named it, and the system is still looking it up. */
    struct neap_parking *parking; /* The sends that wait for it. It owns `awaited_topic`. */
    struct neap_open_call *open_call; /* The call that made them, while that can still be undone. */
    struct neap_missing_topic *missing_topics;
    struct neap_wait *wait;

    /* Inputs. */
    bool being_located;
    neap_location *locations; /* By source. */
    json_t *located_stamp;    /* The newest in its offsets' metadata, or NULL. */
    task_input *inputs;
    bool positioned;    /* Its inputs' positions are known, so it can checkpoint. */
    bool repositioning; /* set_starting_offset was called since. */
    bool has_message;   /* It has been given one. */
    bool lost_place;    /* An input's position has left the log. */
    size_t batched;     /* Records that are popped but not yet processed. */
    size_t in_hand;     /* Those of them that the current call has. */
    int64_t ended_ms;   /* When on_end_of_stream was called, unless a message came since; else -1. */
    bool ended;
    struct neap_batch *batch;

    /* Code. */
    bool reloading;
    neap_buffer saved; /* From on_unload. */
    struct neap_timers *timers;
    int64_t window_at_ms;
    int cut_turns; /* In a row, that a timer or the window ended before any message. */

    /* State. */
    neap_state *state; /* NULL in a job without stores. */
    struct neap_restore *restore;
    int failed_restores;
    struct neap_table_copy **tables; /* By table; NULL but for those fed from a partition. */
    int64_t *changelog_offsets;      /* By store: the last record that the state includes. */
    int64_t saved_at_ms, saved_sequence;
    bool wants_save, wants_shrink;
    size_t spilled_bytes; /* The memory that the last shrink left, which only a save can free. */

    /* Checkpoints. */
    char state_id[NEAP_ID_SIZE];
    int64_t sequence, in_flight_sequence;
    int64_t located_sequence; /* What the committed offsets named when it was located. */
    json_t *stamp;            /* That of the latest committed checkpoint, if it has state. */
    bool called;              /* Its code has run, or an interval has passed, since flush last did. */
    bool must_snapshot;       /* It has sent output, or ended, since its latest checkpoint was taken. */
    bool wants_checkpoint;
    bool awaits_checkpoint; /* It may not run until its checkpoint is committed. */
    struct neap_snapshot *pending, *in_flight;
};

typedef struct {
    neap_destination *destination; /* NULL if its sends name their topics. */
    neap_metric *messages;
} container_output;

struct neap_container {
    neap_job *job, *first_job; /* The system reads the first for as long as it lives. */
    neap_host *host;
    neap_system *system;
    const neap_system_methods *io;
    const neap_clock *clock;
    char *processor_id, *state_folder;
    bool stop_at_head;
    bool atomic; /* A commit seals output too, so all tasks checkpoint, and go back, together. */
    neap_metrics *metrics;
    int64_t started_ms;

    /* The current step. */
    int64_t now_ms, deadline_ms;
    int64_t wall_ms;  /* As of the start of the step, like `now_ms`. */
    bool interrupted; /* Something must be seen to before the next message. */

    /* Tasks. */
    bool assigned, must_release;
    neap_task **tasks;
    size_t task_count, next_turn;
    int32_t *partition_counts; /* By source. */
    neap_location *lookup;     /* In flight. */
    size_t lookup_count;
    struct neap_table_copy **global_tables; /* By table. */

    /* Code. */
    bool code_started;
    int64_t retry_at_ms;
    char *held;
    bool provisional; /* A reload may still fail, so store writes stay undoable. */
    int64_t probation_until_ms;

    /* The current call. */
    neap_task *calling;
    const neap_call_args *call;
    const neap_record *cause;
    bool refusal_is_owed; /* It is being made again for a send to fail, and none has yet. */
    unsigned requests;
    bool ends_input; /* Some input of the task is `ending`. */
    neap_raised raised;
    neap_timing timing;

    /* Output. */
    container_output *outputs;
    neap_buffer outbox;
    size_t outbox_sent, outbox_accepted;
    bool gathering;        /* Accepted sends wait for more, until the tasks' turns end. */
    uint64_t smooth_sends; /* In a row that the system had room for. */
    uint32_t keyless_sends;
    bool unconfirmed_output; /* Some was sent after the last commit began. */
    neap_flush flush;
    unsigned flush_requests;
    bool flush_owed;

    /* Checkpoints. */
    struct neap_commit_round *commit; /* In flight. */
    bool checkpoint_due;
    bool must_abort;
    int64_t commit_at_ms, refresh_at_ms, expire_at_ms;

    bool stopping, done;
    int64_t stop_by_ms;
    char *failure;
    neap_log_limit error_log, retry_log;
    struct neap_monitor *monitor;
    struct neap_waiting *waiting;
    struct neap_pacing *pacing;
    size_t cached_bytes; /* In all stores and tables, as of the last step. */
};

/* Makes the loop step again no later than `at_ms`. */
static inline void neap_wake_at(neap_container *container, int64_t at_ms)
{
    container->deadline_ms = neap_time_earlier(container->deadline_ms, at_ms);
}

static inline void neap_wake_at_once(neap_container *container)
{
    container->deadline_ms = NEAP_AT_ONCE;
}

/* Whether `at_ms` has come; if not, the loop wakes for it. */
static inline bool neap_is_due(neap_container *container, int64_t at_ms)
{
    if (at_ms > container->now_ms)
        neap_wake_at(container, at_ms);
    return at_ms <= container->now_ms;
}

static inline bool neap_any_task(const neap_container *container, bool (*test)(const neap_task *))
{
    for (size_t i = 0; i < container->task_count; i++)
        if (test(container->tasks[i]))
            return true;
    return false;
}

/* A number that grows as the task gets through its inputs. */
static inline int64_t neap_task_progress(const neap_task *task)
{
    int64_t progress = 0;
    for (int i = 0; i < task->container->job->input_count; i++)
        progress += task->inputs[i].present ? task->inputs[i].position : 0;
    return progress;
}

static inline bool neap_checkpoints_are_automatic(const neap_container *container)
{
    return container->job->commit_ms >= 0;
}

/* Adds one to a counter that the monitor has declared, which has one label unless `label` is NULL. */
static inline void neap_count(neap_container *container, const char *name, const char *label,
                              const char *value)
{
    neap_metric_add(neap_metrics_builtin(container->metrics, NEAP_COUNTER, name, NULL, label, value, NULL),
                    1);
}

/* Logs the error and, if it is the first, makes it the job's. The loop then stops the container. */
__attribute__((format(printf, 2, 3))) void neap_container_fail(neap_container *container, const char *format,
                                                               ...);

#endif
