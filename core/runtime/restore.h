/* Brings a located task's stores to its checkpoint: from its local copy and the tail of its changelogs where
 * the copy can be trusted, and from the whole changelogs otherwise. It then checks the result against the
 * checkpoint, so that a missing or damaged changelog is an error and never a silently smaller state.
 *
 * A local copy that must be checked or migrated is rewritten first, a slice at each step of the loop. */
#ifndef NEAP_RESTORE_H
#define NEAP_RESTORE_H

#include "runtime.h"

typedef enum {
    NEAP_RESTORE_BUSY,
    NEAP_RESTORE_DONE,
    NEAP_RESTORE_AGAIN, /* The task must be located again. */
    NEAP_RESTORE_FAILED /* The job has failed, or the state has a fault. */
} neap_restore_result;

/* `checkpoint` is the stamp in the offsets' metadata, or NULL. On success the task's `stamp` is that of the
 * checkpoint that its state matches, or NULL for a new state. */
neap_restore_result neap_restore_begin(neap_task *task, json_t *checkpoint);
neap_restore_result neap_restore_advance(neap_task *task);
/* Ends it, done or not. */
void neap_restore_end(neap_task *task);

/* Saves what it has read so far, so that another restore can go on from there. */
bool neap_restore_save(neap_task *task, neap_error *error);
void neap_restore_add_progress(const neap_task *task, int64_t *done, int64_t *total);

#endif
