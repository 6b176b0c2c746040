/* What a script can ask of its task. Called by the host, from the run loop.
 *
 * Sends, timer changes, store writes and requests are effects of the current call: they happen if it
 * succeeds, and leave no trace if it does not. So they are allowed only while neap_task_is_calling. */
#ifndef NEAP_TASK_H
#define NEAP_TASK_H

#include "neap/framing.h"
#include "neap/host.h"
#include "neap/store.h"
#include "neap/system.h"

const char *neap_task_name(const neap_task *task); /* "Partition 3" */
int32_t neap_task_partition(const neap_task *task);
/* An input with fewer partitions than the widest has none for some tasks. */
bool neap_task_reads(const neap_task *task, int source);
bool neap_task_is_calling(const neap_task *task);
/* Whether nothing but the message in hand is left to read in any input. */
bool neap_task_is_caught_up(const neap_task *task);

/* Event time */

/* The time in hand: that of the message, of a batch's last, of an event timer, or what the call has set. In
 * any other call it is the clock's, and made up. */
neap_event_time neap_task_time(const neap_task *task);
/* The message that the call is about; NULL in other calls, and while it has set a time. */
const neap_record *neap_task_cause(const neap_task *task);
/* For a call that turns to a pane or to one record of its batch, and with NEAP_NO_TIME back. Gives what it
 * had set before. A time that `is_of_message`, such as one that was stored, is made up if all the task's are.
 */
int64_t neap_task_set_time(neap_task *task, int64_t time_ms, bool is_of_message);
/* NEAP_NO_TIME if there is none; the first also if only made-up times drive it. */
int64_t neap_task_real_watermark(neap_task *task);
int64_t neap_task_watermark(neap_task *task);

/* Where time stands in a partition, or in several together. */
typedef struct {
    int64_t highest_ms; /* Of the times so far: NEAP_NO_TIME for none, and NEAP_NEVER at the stream's end. */
    int64_t watermark_ms; /* The same, less the allowance for disorder. */
    int64_t furthest_ms;  /* The highest in any one partition, ended or not. */
    int64_t silent_ms;    /* Of the partition that was heard last. */
    bool real;            /* False while only made-up times drive it. It may go back as that ends. */
    bool follows_clock;   /* It is one partition's, which idle_ms moves. */
} neap_watermark;

/* For a graph. Combines these inputs, the senders of these repartitions, and `others`. */
neap_watermark neap_task_combine_watermarks(neap_task *task, const int *sources, size_t source_count,
                                            const neap_watermark *others, size_t other_count,
                                            int64_t idle_ms);
/* Of one input, whose silence counts only while it is `caught_up`. */
neap_watermark neap_task_input_progress(const neap_task *task, int source, bool *caught_up);
/* No pane to come is earlier than this, so entries and rows must last until then. */
void neap_task_hold_expiry(neap_task *task, int64_t time_ms);
/* What a task that sends to a repartition has announced. It is not undone, since it stays true. A negative
 * silence leaves that as it was. */
void neap_task_hear_sender(neap_task *task, int source, int32_t sender, const neap_watermark *announced,
                           bool ended);

/* By index in the job's stores. Valid until the host forgets the task. */
neap_store *neap_task_store(neap_task *task, int store);
/* Rises with each write to a store that the job declares. */
uint32_t neap_task_count_writes(neap_task *task);

#define NEAP_START_OLDEST ((int64_t)-2)
#define NEAP_START_UPCOMING ((int64_t)-3)
/* Fails after the task's first message. During a reload it succeeds with `applied` false. */
bool neap_task_start_at(neap_task *task, int source, int64_t offset, bool *applied, neap_error *error);

#define NEAP_ANY_PARTITION (-1)
#define NEAP_DEFAULT_TIMESTAMP INT64_MIN
/* Copies `record`, whose partition and timestamp may be those above; `topic` is NULL for the output's own.
 * Fails for whatever a broker would refuse about the record. While a topic is being looked up it succeeds,
 * and if the answer refuses the record, the call is undone and made again for this to fail. */
bool neap_task_send(neap_task *task, int output, const char *topic, const neap_record *record,
                    neap_error *error);

/* What keys or values are written with, where a registry has their schema. */
typedef struct {
    neap_schema_id id;
    const neap_schema_type *type;
} neap_writer_schema;

/* Only a `topic` that a send names can give NEAP_UNAVAILABLE. The type is known then, and the id is a
 * placeholder. */
neap_lookup neap_task_writer_schema(neap_task *task, int output, bool is_key, const char *topic,
                                    neap_writer_schema *writer, neap_error *error);
/* neap_task_send, for a key, a value or both that start with such a placeholder. It waits as for a topic. */
enum { NEAP_KEY_LACKS_ID = 1, NEAP_VALUE_LACKS_ID = 2 };
bool neap_task_send_without_ids(neap_task *task, int output, const char *topic, const neap_record *record,
                                unsigned lacking, neap_error *error);

/* Under dead_letter, sends one that stands for no record of an input. The key and value may be nil. */
bool neap_task_send_dead_letter(neap_task *task, const char *stage, const char *message, neap_bytes key,
                                neap_bytes value, neap_error *error);

/* A `token` of 0 makes the timer durable. Any other must be unique in the host, and comes back by
 * `forget_callback` when the timer is gone, unless this fails or the whole task is forgotten. */
bool neap_task_schedule(neap_task *task, neap_bytes key, int64_t at_ms, int64_t token, neap_error *error);
/* For work that is too much for one call: a callback that comes once the loop has had its turn, and before
 * the task's next message. A task has at most one. */
bool neap_task_continue(neap_task *task, int64_t token, neap_error *error);
/* A durable timer that the watermark fires. */
bool neap_task_schedule_event(neap_task *task, neap_bytes key, int64_t at_ms, neap_error *error);
bool neap_task_unschedule(neap_task *task, neap_bytes key, neap_error *error);

typedef enum {
    NEAP_REQUEST_COMMIT_TASK = 1 << 0,
    NEAP_REQUEST_COMMIT_ALL = 1 << 1,
    NEAP_REQUEST_SHUTDOWN_VOTE = 1 << 2,
    NEAP_REQUEST_SHUTDOWN_ALL = 1 << 3,
    NEAP_REQUEST_FLUSH_PRODUCERS = 1 << 4,
    NEAP_REQUEST_FLUSH_STATE = 1 << 5
} neap_request;

void neap_task_request(neap_task *task, neap_request request);
/* Declares that a repartition input has ended for this task, which only the task can know. An effect too. */
bool neap_task_end_input(neap_task *task, int source, neap_error *error);

#endif
