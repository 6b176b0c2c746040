/* A task's stores, the checkpoint that they match, and their local copy, which is saved only at a committed
 * checkpoint and so is never ahead of the changelog. */
#ifndef NEAP_STORES_H
#define NEAP_STORES_H

#include "checkpoint_metadata.h"

typedef struct {
    neap_env *env;
    neap_state *state; /* NULL in a job without stores, and until the first restore. */
    int mismatches;    /* Restores in a row, from the start, that did not match their checkpoint. */
    bool provisional;
    bool lost_read; /* A table's copy failed under a lookup, so what the task did since cannot be trusted. */

    char state_id[NEAP_ID_SIZE];
    json_t *metadata;           /* Of the latest committed checkpoint; NULL for a new state. */
    int64_t *changelog_offsets; /* By store: the last record that the state includes. */

    bool unsaved; /* The local copy is of an earlier checkpoint. */
    int64_t saved_at_ms;
    enum { NEAP_SAVE_UNWANTED, NEAP_SAVE_WANTED, NEAP_SAVE_AND_SHRINK } save; /* The task waits for it. */
    size_t spilled_bytes; /* The memory that the last shrink left, which only a save can free. */
} neap_stores;

void neap_stores_init(neap_stores *stores, neap_env *env);
void neap_stores_free(neap_stores *stores);
/* For a restore: opens the local copy, or goes back to its last save. */
bool neap_stores_open(neap_stores *stores, int32_t partition, neap_error *error);
/* How a restore ended. The first returns the number of `mismatches`. */
int neap_stores_note_mismatch(neap_stores *stores);
void neap_stores_note_restored(neap_stores *stores, const char *state_id, json_t *metadata,
                               const int64_t *changelog_offsets);
/* `changes` has one for each store. */
void neap_stores_note_commit(neap_stores *stores, json_t *metadata, const neap_changes *changes);

void neap_stores_note_lost_read(neap_stores *stores, bool lost);

void neap_stores_request_save(neap_stores *stores, bool shrink);
void neap_stores_cancel_save(neap_stores *stores);
/* Grants the request; the latest snapshot, of `sequence`, must be committed. A failure is the state's fault.
 * If that takes all of `budget`, in entries, it has done only a slice, and the request stands. */
void neap_stores_save(neap_stores *stores, int64_t sequence, size_t *budget);
/* neap_state_save, which the status shows as a wait for the disk if it lasts. */
bool neap_save_local_copy(neap_env *env, neap_state *state, const char *label, neap_error *error);

/* Between these two a reload may still fail, so writes stay undoable though their calls are accepted. */
void neap_stores_begin_provisional(neap_stores *stores);
void neap_stores_end_provisional(neap_stores *stores, bool keep);

static inline void neap_stores_accept(const neap_stores *stores)
{
    if (stores->state && !stores->provisional)
        neap_state_accept(stores->state);
}

/* Whether the storage engine has failed under the task, which may then do nothing more. */
static inline bool neap_stores_have_fault(const neap_stores *stores)
{
    bool damage;
    return stores->lost_read || (stores->state && neap_state_fault(stores->state, &damage));
}

/* A call that is parked or waits has those writes in place. */
static inline size_t neap_stores_undoable_bytes(const neap_stores *stores)
{
    return stores->state ? neap_state_undoable_bytes(stores->state) : 0;
}

static inline size_t neap_stores_changed_bytes(const neap_stores *stores)
{
    return stores->state ? neap_state_changed_bytes(stores->state) : 0;
}

#endif
