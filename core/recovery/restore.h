/* Brings a located task's stores to its checkpoint: from its local copy and the tail of its changelogs where
 * the copy can be trusted, and from the whole changelogs otherwise. It then checks the result against the
 * checkpoint, so that a missing or damaged changelog is an error and never a silently smaller state.
 *
 * A local copy that must be checked or migrated is rewritten first, a slice at each step of the loop. */
#ifndef NEAP_RESTORE_H
#define NEAP_RESTORE_H

#include "locator.h"
#include "stores.h"

typedef struct {
    bool active;
    neap_env *env;
    neap_stores *stores;
    const neap_location *logs;
    const char *name;
    json_t *checkpoint;
    bool reading; /* Until then, the local copy is being rewritten. */
    bool from_local_copy;
    int64_t trusted_since_ms; /* No tombstone from before then can be missing from what it holds. */
    int64_t began_ms, report_at_ms, records;
    char state_id[NEAP_ID_SIZE];
    int64_t *changelog_offsets; /* By store, like the next. */
    struct neap_store_restore *parts;
} neap_restore;

typedef enum {
    NEAP_RESTORE_BUSY,
    NEAP_RESTORE_DONE,
    NEAP_RESTORE_AGAIN, /* The task must be located again. */
    NEAP_RESTORE_FAILED /* The job has failed, or the state has a fault. */
} neap_restore_result;

/* Borrows its arguments until the end. False is like NEAP_RESTORE_FAILED. */
bool neap_restore_begin(neap_restore *restore, neap_stores *stores, const neap_located *located,
                        int32_t partition, const char *name);
/* Once it is done, the stores match a checkpoint, and `sequence` is the highest that the task has used. */
neap_restore_result neap_restore_advance(neap_restore *restore, bool may_rewrite, int64_t *sequence);
/* Ends it, done or not, if there is one. */
void neap_restore_end(neap_restore *restore);

/* Saves what it has read so far, so that another restore can go on from there. */
bool neap_restore_save(neap_restore *restore, neap_error *error);
void neap_restore_add_progress(const neap_restore *restore, int64_t *done, int64_t *total);

/* Whether a state was built from the job's inputs, with their partition counts. If not, the job has failed.
 */
bool neap_restore_check_inputs(neap_env *env, const json_t *metadata);
/* Fails a job with state, whose input no longer has as many partitions as `before`. */
void neap_restore_refuse_resize(neap_env *env, int source, int64_t before, int32_t now);

#endif
