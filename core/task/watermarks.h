/* A task's event time: the times of its inputs' next records, the progress of each partition that it
 * depends on, and the watermark that they make. A checkpoint has it as of its offsets.
 *
 * A record's time counts for the task's watermark as soon as it is known, so that timers fire before it. It
 * counts for a graph's operators once the record is taken. */
#ifndef NEAP_WATERMARKS_H
#define NEAP_WATERMARKS_H

#include "progress.h"

/* A task that sends to a repartition, as its notes have described it. */
typedef struct {
    neap_progress progress;
    int64_t silent_ms;
    bool ended;
} neap_sender;

typedef struct {
    neap_reading reading;
    int64_t waits_since_ms; /* Since when its next record has waited for a timer, or NEAP_NEVER. */
    neap_sender *senders;
    size_t sender_count;
} neap_input_time;

typedef struct {
    neap_input_time *inputs;
    int64_t watermark_ms;
    bool real, made_up, ended, stale; /* Before the first time, it is neither real nor made up. */
    int held_by_source;               /* -1 for none. */
    int32_t held_by_partition;

    int64_t before_batch_ms; /* The watermark without the records that a batch holds. */
    int64_t held_ms;         /* By neap_task_hold_expiry. */
    neap_clock store_clock;  /* Of the stores whose TTL runs on event time. */
    int64_t expired_ms;      /* Its time between calls: no call to come is earlier. */
    bool has_stores, has_operators;
    bool is_plain; /* One input, whose time is its timestamp, and nothing depends on it between messages. */
    neap_metric *gauge;
    neap_log_limit log;
    neap_buffer parts; /* Of neap_watermark, while they are combined. */
} neap_watermarks;

void neap_watermarks_init(neap_watermarks *marks, const neap_job *job);
void neap_watermarks_free(neap_watermarks *marks, const neap_job *job);
/* For a task whose state has been restored, and the reverse, into a snapshot's metadata. */
void neap_watermarks_restore(neap_task *task);
void neap_watermarks_describe(neap_task *task, json_t *metadata);
/* For an input whose offset was moved back. */
void neap_watermarks_forget(neap_task *task, int source);
/* For new readers, and for new code, which may find other times. */
void neap_watermarks_forget_next(neap_task *task);

/* What is known of an input's next `record`, or NULL until the host has found its time. */
const neap_next_record *neap_watermarks_next(neap_task *task, const neap_record *record);
/* What the host found; NEAP_NO_TIME for a record that has none. */
void neap_watermarks_note_time(neap_task *task, const neap_record *record, int64_t time_ms);
/* The record, whose time is known or is its timestamp, goes to the task. Gives that time, and the one
 * for a TTL, which does not depend on any other partition. */
neap_event_time neap_watermarks_take(neap_task *task, const neap_record *record, int64_t *plausible_ms);
/* All that a message needs if the task `is_plain`. */
void neap_watermarks_take_plain(neap_task *task, const neap_record *record);
/* The call for that record did not succeed, so a graph's operators are not to hear of its time. */
void neap_watermarks_put_back(neap_task *task, const neap_record *record);
/* Before a batch takes its first record, and when one is dropped with records in it. */
void neap_watermarks_begin_batch(neap_task *task);
void neap_watermarks_drop_batch(neap_task *task);
/* Sets the stores' clock for a call at that time, or with NEAP_NO_TIME for between calls. */
void neap_watermarks_set_store_clock(neap_task *task, int64_t plausible_ms);

/* At the start of each turn: counts silence, and follows the clock where idle_ms says so. */
void neap_watermarks_begin_turn(neap_task *task);
void neap_watermarks_note_end(neap_task *task);
/* The earliest of the watermark, the next timer and the next pane. Between calls. */
int64_t neap_watermarks_earliest_due(neap_task *task);
bool neap_watermarks_are_made_up(neap_task *task);
/* Brings the watermark, its holder and its gauge up to date. */
void neap_watermarks_update(neap_task *task);

/* Whether an input's next record has taken its partition to a timer at `at_ms`, and another has yet to. */
typedef enum { NEAP_NO_WAIT, NEAP_WAIT_FOR_OTHERS, NEAP_WAIT_FOR_NEXT_RUN } neap_timer_wait;
neap_timer_wait neap_watermarks_wait(neap_task *task, int waiter, int64_t at_ms);
/* Since when some input has done that, or NEAP_NEVER. */
int64_t neap_watermarks_waits_since(const neap_task *task);

#endif
