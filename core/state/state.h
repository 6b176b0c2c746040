/* The stores of one task, or the local copy of one table: a write-back cache over one LMDB environment.
 * Called only from the run loop.
 *
 * A write goes through four stages. It is *undoable* until accepted; *changed* until a checkpoint takes it;
 * *dirty* until it is flushed into the engine's open transaction; and on disk once saved. Only checkpointed
 * writes are ever saved, so the local copy is never ahead of the changelog. It may well be behind.
 *
 * Only the functions of neap/store.h, and those that end or log a call's writes, may be called while one is
 * undoable. */
#ifndef NEAP_STATE_H
#define NEAP_STATE_H

#include "store.h"

typedef struct neap_state neap_state;

/* Opens or creates the file at `path`, or with NULL a temporary one that is unlinked as it is made. A damaged
 * copy is logged and replaced by an empty one; one of a newer format is refused. Stores that it holds and
 * `specs` does not name are dropped. Copies what it needs of `specs`. */
neap_state *neap_state_open(const char *path, const neap_store_spec *specs, int count,
                            const neap_clock *clock, neap_error *error);
/* The same for a copy that nothing can rebuild. Stores that `specs` does not name stay in it, and a damaged
 * file is set aside. */
neap_state *neap_state_open_sole(const char *path, const neap_store_spec *specs, int count,
                                 const neap_clock *clock, neap_error *error);
/* A file that is of an older format, has other stores or has changed since its last save must be rewritten
 * first. This gives its size until that is done, and then 0. Till then the state is empty, and must be
 * neither written nor reverted. */
size_t neap_state_rewrite_bytes(const neap_state *state);
/* Does a few milliseconds of that. After a failure, close the state; the file is as it was. */
bool neap_state_rewrite_slice(neap_state *state, neap_error *error);
/* Drops all that is not saved, and a rewrite that is under way. */
void neap_state_close(neap_state *state);
/* Goes back to the last save, and clears a fault; after damage, any but a sole copy goes back to empty. */
bool neap_state_revert(neap_state *state, neap_error *error);
/* Goes back to empty, with no label. Stores keep their addresses through both. */
bool neap_state_wipe(neap_state *state, neap_error *error);

neap_store *neap_state_store(neap_state *state, int index);

/* The first engine error since the last revert, or NULL. `damage` tells a bad file from, say, a full disk. */
const char *neap_state_fault(const neap_state *state, bool *damage);

/* Accepts, or undoes, every write since the last of these two. Both are trivial when there was none. */
void neap_state_accept(neap_state *state);
void neap_state_undo(neap_state *state);
size_t neap_state_undoable_bytes(const neap_state *state);
/* Undoes them, and adds them to `writes`. */
void neap_state_set_aside(neap_state *state, neap_access_log *writes);
/* Adds each read and write from now on to `accesses`, until this is called with NULL. */
void neap_state_log_accesses(neap_state *state, neap_access_log *accesses);

/* Moves dirty entries into the open transaction for as long as that stays small, and takes their number from
 * `budget`. The rest stay dirty, as do all of a store that has more than the budget. */
bool neap_state_flush(neap_state *state, size_t *budget, neap_error *error);

/* Memory held by the cache, and by the open transaction; and the size of what a checkpoint would take. */
size_t neap_state_memory_bytes(const neap_state *state);
size_t neap_state_changed_bytes(const neap_state *state);

/* Writes all dirty entries and then `label` to disk, durably. Nothing may be changed, and all that was taken
 * must be committed. A crash midway leaves the old label and some newer entries, which a replay from that
 * label puts right. */
bool neap_state_save(neap_state *state, neap_bytes label, neap_error *error);
/* Does some of that work ahead of the save, under the same conditions: it writes at most `budget` entries,
 * and commits at most once. It sets `budget` to 0 if there may be more. A write in between starts it over. */
bool neap_state_save_slice(neap_state *state, size_t *budget, neap_error *error);
size_t neap_state_entries_to_save(const neap_state *state);
/* Before a save that no replay could put right: a crash midway then leaves the last save whole, or no label.
 */
void neap_state_void_label(neap_state *state);
/* That of the last save, or nil; valid until the next call on the state, so not one to save again. */
neap_bytes neap_state_label(const neap_state *state);

/* Frees most of the cache. After a save that costs nothing; otherwise dirty entries and the list of changed
 * keys spill into the open transaction. */
bool neap_state_shrink(neap_state *state, neap_error *error);

/* Deletes expired entries among the next `budget` of a scan that goes round each store that has a TTL. These
 * are changes like any other. True if it found so many that it should be called again soon. */
bool neap_state_expire(neap_state *state, size_t budget);

#endif
