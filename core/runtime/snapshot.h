/* One task's part of a checkpoint: its offsets and changed keys as they were at one instant. The task can go
 * on while the snapshot is committed; if that fails, the task goes back to the checkpoint before. */
#ifndef NEAP_SNAPSHOT_H
#define NEAP_SNAPSHOT_H

#include "runtime.h"

typedef struct neap_snapshot {
    json_t *stamp;
    char *metadata;
    int64_t *offsets;     /* By input. */
    neap_buffer *changes; /* By store. */
} neap_snapshot;

/* Whether the task has done anything that its latest snapshot lacks. */
bool neap_snapshot_is_outdated(const neap_task *task);
/* Makes the task's `pending` snapshot current, unless it would record nothing new. False on a fault. */
bool neap_snapshot_take(neap_task *task);
/* Frees the task's `pending` or `in_flight` one, if it has it. */
void neap_snapshot_drop(const neap_task *task, neap_snapshot **snapshot);

#endif
