/* Keeps checkpoints small enough to commit. A transaction that outlasts its timeout is aborted, and the same
 * changes would meet the same end, so after a slow or failed commit tasks change less between checkpoints.
 * The limit rises again as commits get quick.
 *
 * Repartition records that wait for a commit always have a limit, as nothing else would hold their tasks
 * back.
 */
#ifndef NEAP_CHECKPOINT_LIMIT_H
#define NEAP_CHECKPOINT_LIMIT_H

#include "call.h"

typedef struct {
    size_t bytes; /* Of changes in all tasks; 0 for no limit. */
    int64_t slow_at_ms;

    /* All tasks' changes are added up once a step, and then follow those of the task that has its turn. */
    int64_t counted_at_ms;
    size_t total_bytes, task_bytes;
    int32_t partition;

    size_t repartition_room; /* As last measured, less what has been sent since. */
} neap_checkpoint_limit;

/* A commit with so many bytes of changes and records has been answered. */
void neap_checkpoint_limit_note_commit(neap_task_set *set, size_t bytes, bool succeeded);
/* Whether the task must checkpoint before its next message; if so, it asks for that. */
bool neap_checkpoint_limit_is_reached(neap_task *task);

/* The size of the repartition records that the task's next snapshot would take, if it can have one now. */
size_t neap_checkpoint_repartitioned_bytes(const neap_task *task);
/* Measures whether the next commit has room for more repartition records. No task may run while it has none.
 */
bool neap_checkpoint_limit_has_room(neap_task_set *set);
/* Ends the tasks' turns when these use that room up. */
void neap_checkpoint_limit_note_repartitioned(neap_task_set *set, size_t bytes);

#endif
