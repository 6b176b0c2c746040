/* One task's part of a checkpoint: its offsets and changed keys as they were at one instant. A snapshot is
 * requested, taken and then pending, in flight, and committed. The task can go on while one is in flight; if
 * that commit fails, the task goes back to the checkpoint before.
 *
 * Where commits write repartitions, a snapshot also has the records that the task sent to them since the one
 * before. So they appear if and only if the offsets and the state that they came from are committed. */
#ifndef NEAP_SNAPSHOT_H
#define NEAP_SNAPSHOT_H

#include "call.h"
#include "checkpoint_metadata.h"

typedef struct {
    int64_t sequence;
    json_t *metadata;
    char *offset_metadata;
    int64_t *offsets;     /* By input. */
    neap_buffer *changes; /* By store. */
    neap_send_buffer repartitioned;
} neap_snapshot;

typedef struct {
    int64_t sequence;           /* Of the latest one taken. */
    int64_t *taken, *committed; /* By input: the offsets of the latest ones. */
    bool flush_due; /* The task's code has run, or an interval has passed, since flush last did. */
    bool dirty;     /* It has sent output, or ended, since the latest was taken. */
    bool requested;
    int64_t requested_ms;
    bool awaited;                   /* The task may not run until it is committed. */
    neap_send_buffer repartitioned; /* Since the latest was taken. */
    neap_snapshot *pending, *in_flight;
} neap_snapshots;

typedef struct {
    bool due; /* For every task that has something new. */
} neap_checkpoint_demand;

void neap_snapshots_set_due(neap_task_set *set, bool due);

void neap_snapshots_init(neap_snapshots *snapshots, const neap_job *job);
void neap_snapshots_free(neap_snapshots *snapshots, const neap_job *job);
/* For a task that has just been located, and for one whose state has been restored. */
void neap_snapshots_reset(neap_task *task);
void neap_snapshots_resume(neap_task *task, int64_t sequence);
/* Drops all that is not in flight. Returns whether the task may have output that no commit covers. */
bool neap_snapshots_discard(neap_task *task);

void neap_snapshot_set_flush_due(neap_task *task, bool due);
void neap_snapshot_mark_dirty(neap_task *task);
/* Takes those of the sends that a commit must write, for the next snapshot. Returns their size. */
size_t neap_snapshot_add_repartitioned(neap_task *task, neap_send_buffer *sends);
void neap_snapshot_request(neap_task *task);
/* Requests one, and stops the task until neap_snapshot_end_wait. */
void neap_snapshot_await(neap_task *task);
void neap_snapshot_end_wait(neap_task *task);

/* Whether the task has done anything that its latest snapshot lacks. */
bool neap_snapshot_is_outdated(const neap_task *task);
/* Whether one is on its way, or parked sends must leave before one can be. */
bool neap_snapshot_is_under_way(const neap_task *task);
/* Grants any request: makes the pending snapshot current, unless it would record nothing new. False on a
 * fault. */
bool neap_snapshot_take(neap_task *task);
/* Puts the pending one in flight, and returns it. */
neap_snapshot *neap_snapshot_submit(neap_task *task);
/* Ends its flight, if it has one. `changes` are the task's own as they were committed, or NULL if they may
 * not have been. */
void neap_snapshot_finish(neap_task *task, const neap_changes *changes);

#endif
