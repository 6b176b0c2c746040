/* Decides when tasks checkpoint, and carries their snapshots through the system's commit, one at a time. */
#ifndef NEAP_CHECKPOINT_H
#define NEAP_CHECKPOINT_H

#include "runtime.h"

/* At the start of a step: sees whether task.commit.ms has come round. */
void neap_checkpoint_tick(neap_container *container);
/* At its end: takes the snapshots that are wanted, and starts a commit if it can. True if it started one. */
bool neap_checkpoint_advance(neap_container *container);
/* Starts a commit of nothing, whose answer says that all output has arrived. */
void neap_checkpoint_confirm_output(neap_container *container);

/* The system's answer; `failure` is NULL for success. */
void neap_checkpoint_finish(neap_container *container, const char *failure);
/* Frees the commit in flight, once the system is gone. */
void neap_checkpoint_discard(neap_container *container);

static inline bool neap_task_is_checkpointing(const neap_task *task)
{
    return task->wants_checkpoint || task->pending || task->in_flight || task->parking;
}

/* Where commits cover output, a parked task holds up the others only if the commit would seal some of its
 * own. Otherwise it keeps the checkpoint that it has. */
static inline bool neap_task_sits_out(const neap_task *task)
{
    return task->parking && !task->must_snapshot;
}

static inline bool neap_task_joins_next_checkpoint(const neap_task *task)
{
    return task->wants_checkpoint && !neap_task_sits_out(task);
}

#endif
