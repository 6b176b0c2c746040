/* Decides when tasks checkpoint, and carries their snapshots through the system's commit, one at a time. */
#ifndef NEAP_CHECKPOINT_H
#define NEAP_CHECKPOINT_H

#include "task.h"

typedef struct {
    neap_task_set *set;
    int64_t interval_at_ms, refresh_at_ms;
    int64_t repartition_at_ms; /* When the repartition records that wait must leave; NEAP_NEVER if none do. */

    neap_commit commit; /* While the outbox says that one is in flight. */
    size_t commit_bytes;
    int64_t began_us;
} neap_checkpointer;

void neap_checkpointer_init(neap_checkpointer *checkpointer, neap_task_set *set);
/* Frees the commit in flight, once it is answered or the system is gone. */
void neap_checkpointer_free(neap_checkpointer *checkpointer);
/* Counts task.commit.ms from `now_ms`. */
void neap_checkpoint_begin_interval(neap_checkpointer *checkpointer, int64_t now_ms);

/* At the start of a step: sees whether task.commit.ms has come round. */
void neap_checkpoint_tick(neap_checkpointer *checkpointer);
/* Whether no task may run until a commit has begun. */
bool neap_checkpoint_stops_tasks(const neap_task_set *set);
/* Whether its snapshot waits for its call in progress to end. */
bool neap_checkpoint_awaits_call(const neap_task *task);
/* After the tasks' turns: has those checkpoint whose repartition records wait for it, once the inputs are
 * empty, or the records are many or have waited long enough. task.commit.ms has no say in this. */
void neap_checkpoint_pass_on_repartitioned(neap_checkpointer *checkpointer, neap_supply supply);
/* At the end of a step: takes the snapshots that are wanted, and starts a commit if it can. True if it did.
 */
bool neap_checkpoint_advance(neap_checkpointer *checkpointer, bool rebalancing);
/* Starts a commit of the pending snapshots. With none, its answer says that all output has arrived. */
void neap_checkpoint_commit(neap_checkpointer *checkpointer);
/* The system's answer; `failure` is NULL for success. */
void neap_checkpoint_finish(neap_checkpointer *checkpointer, const char *failure);

#endif
