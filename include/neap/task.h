/* What a script can ask of its task. Called by the host, from the run loop.
 *
 * Sends, timer changes, store writes and requests are effects of the current call: they happen if it
 * succeeds, and leave no trace if it does not. So they are allowed only while neap_task_is_calling. */
#ifndef NEAP_TASK_H
#define NEAP_TASK_H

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

/* By index in the job's stores, and for a table read from a topic, in its tables. Such a table's keys are in
 * its key serde's form, except integers, which are as in stores. Valid until the host forgets the task. */
neap_store *neap_task_store(neap_task *task, int store);
neap_store *neap_task_table(neap_task *task, int table);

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
/* Under dead_letter, sends one that stands for no message. */
bool neap_task_send_dead_letter(neap_task *task, const char *stage, const char *message, neap_error *error);

/* A `token` of 0 makes the timer durable. Any other must be unique in the host, and comes back by
 * `forget_callback` when the timer is gone, unless this fails or the whole task is forgotten. */
bool neap_task_schedule(neap_task *task, neap_bytes key, int64_t at_ms, int64_t token, neap_error *error);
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
