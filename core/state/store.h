/* One store of a state: a write-back cache over its section of the engine. neap/store.h has the reads and
 * writes, and state.h the stages that a write goes through.
 *
 * The cache overrides the engine. An entry that is not dirty says the same as the engine does. */
#ifndef NEAP_STATE_STORE_H
#define NEAP_STATE_STORE_H

#include "access_log.h"
#include "engine.h"
#include "entry_index.h"
#include "neap/clock.h"
#include "neap/store.h"

/* What the current call has done to the stores of one state. Zeroed is nothing. */
typedef struct {
    neap_buffer records;       /* For each entry written, its earlier value and then a trailer. */
    size_t read_bytes;         /* What reads have added to the caches. */
    neap_access_log *accesses; /* While they are logged. */
} neap_undo_log;

struct neap_store {
    neap_engine *engine;
    neap_undo_log *undo;
    const neap_clock *clock;
    int section;
    int64_t ttl_ms;
    size_t key_limit, record_limit;

    neap_cache cache;
    neap_ref recent; /* The last entry looked up, since a put mostly follows a get of its key. */
    neap_refs dirty, changed;
    /* Slices of a save have given the engine the first `sliced` of `dirty`; if any, `sorted` are in order. */
    size_t sliced, sorted;
    neap_entry_index index;
    size_t changed_bytes;
    size_t spilled_bytes; /* Of the changed keys that are listed in the scratch section instead. */
    size_t saved_deletes; /* Since the cache was cleared. */
    int64_t count;
    uint32_t writes;  /* Rises with each put and delete. */
    uint32_t flushes; /* Rises whenever entries stop being dirty. */

    size_t swept_dirty;   /* How far expiry has come in `dirty`. */
    neap_bytes swept_key; /* The last key that it saw in the engine, or nil. */
    char swept_room[NEAP_RESERVED_KEY_LIMIT + 1];
};

/* The most that a key and value may take together, in the changelog's form. */
void neap_store_set_limit(neap_store *store, size_t max_record_bytes);
/* Runs its TTL on another clock. While that is at INT64_MIN, entries get no time and none expires. */
void neap_store_set_clock(neap_store *store, const neap_clock *clock);
/* Appends each changed key once, with its value or as a tombstone, as packed pairs in the changelog's form.
 * Every such key starts with 'k', and each value with a format version. Returns them to unchanged. */
bool neap_store_take_changes(neap_store *store, neap_buffer *pairs, neap_error *error);
/* Applies one such pair, as dirty but not changed or undoable. Refuses a newer or malformed value. */
bool neap_store_restore(neap_store *store, neap_bytes key, neap_bytes value, neap_error *error);
/* The same for a table's row, whose key and value are plain; a nil value deletes. */
bool neap_store_load(neap_store *store, neap_bytes key, neap_bytes value, neap_error *error);
/* How many keys it holds, expired ones too. After a restore or a load, valid only from the next save on. */
int64_t neap_store_count(const neap_store *store);

/* The rest is for core/state alone. */

void neap_store_init(neap_store *store, const neap_store_spec *spec, int section, neap_engine *engine,
                     neap_undo_log *undo, const neap_clock *clock);
/* Frees all its memory, and drops the writes that the engine does not have. */
void neap_store_reset(neap_store *store);
/* Accepts or undoes the writes in the log, and empties it. */
void neap_undo_log_end_call(neap_undo_log *undo, bool accepted);
/* Their parts in neap_state_log_accesses and neap_state_set_aside. */
void neap_undo_log_set_accesses(neap_undo_log *undo, neap_access_log *accesses);
void neap_undo_log_list_writes(const neap_undo_log *undo, neap_access_log *writes);
/* Writes a value in its stored form, or with nil deletes it. */
bool neap_store_assign(neap_store *store, neap_bytes key, neap_bytes stored, neap_error *error);

static inline void neap_store_note_access(neap_store *store, neap_access access, neap_bytes key,
                                          neap_bytes found, neap_bytes value)
{
    if (store->undo->accesses)
        neap_access_log_add(store->undo->accesses, store, access, key, found, value);
}

/* Its part in the functions of state.h that are named alike. A save does not write the label. */
bool neap_store_flush(neap_store *store, size_t *budget, neap_error *error);
bool neap_store_save_slice(neap_store *store, size_t *budget, neap_error *error);
bool neap_store_save(neap_store *store, neap_error *error);
bool neap_store_shrink(neap_store *store, neap_error *error);
/* Reads hide expired entries already, so this only gives their space back. Returns how many it changed. */
size_t neap_store_expire(neap_store *store, size_t budget);

/* Makes it the engine's fault if a value that came from there is malformed. Nil passes. */
bool neap_store_check_stored(neap_store *store, neap_bytes value, neap_error *error);
bool neap_store_has_expired(const neap_store *store, neap_bytes value);

#endif
