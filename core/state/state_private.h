/* What the files that implement state.h and neap/store.h share.
 *
 * The cache overrides the engine. An entry that is not dirty says the same as the engine does. */
#ifndef NEAP_STATE_PRIVATE_H
#define NEAP_STATE_PRIVATE_H

#include "cache.h"
#include "engine.h"
#include "entry_index.h"
#include "recover.h"
#include "state.h"
#include "value.h"

#define NEAP_PAIR_OVERHEAD 9 /* Two lengths and the key's tag. */

struct neap_store {
    neap_state *state;
    neap_cache cache;
    neap_ref recent; /* The last entry looked up, since a put mostly follows a get of its key. */
    neap_refs dirty, changed;
    size_t changed_bytes;
    size_t spilled_bytes; /* Of the changed keys that are listed in the scratch section instead. */
    int64_t count;

    int section, scratch_section;
    int64_t ttl_ms;
    size_t key_limit, record_limit;

    /* Only a store that seeks pays for an index. It holds the dirty entries that have values. */
    bool indexed;
    neap_entry_index index;
    uint32_t epoch; /* Moves on whenever entries stop being dirty. */

    /* How far the search for expired entries has come, among the dirty ones and in the engine. */
    size_t sweep_position;
    neap_buffer sweep_key;
    bool sweep_started;
};

struct neap_state {
    neap_engine *engine;
    neap_recovery *recovery; /* Until it has ended, the engine has not taken up its file. */
    bool is_sole;
    const neap_clock *clock;
    neap_buffer undo;
    size_t read_bytes; /* What reads have added to the cache during this call. */
    int store_count;
    neap_store stores[];
};

/* The entry of a key, brought in from the engine if need be; 0 on a fault. */
neap_ref neap_store_fetch(neap_store *store, neap_bytes key, neap_error *error);
/* The entry of a key if it is cached, or NULL. */
neap_entry *neap_store_cached(const neap_store *store, neap_bytes key);
/* Gives an entry a value, as neap_cache_set does, and makes it dirty. */
void neap_store_assign(neap_store *store, neap_ref ref, neap_bytes head, neap_bytes body);
/* The same, and makes it changed and undoable too. */
void neap_store_change(neap_store *store, neap_ref ref, neap_bytes head, neap_bytes body);
/* Makes it the engine's fault if a value that came from there is malformed. Nil passes. */
bool neap_store_check_stored(neap_store *store, neap_bytes value, neap_error *error);

/* Lists the changed keys in the engine, so that the cache can be cleared. */
bool neap_store_spill_changes(neap_store *store, neap_error *error);

static inline size_t neap_entry_pair_bytes(const neap_entry *entry)
{
    return NEAP_PAIR_OVERHEAD + entry->key_size + (size_t)entry->size;
}

static inline bool neap_store_has_expired(const neap_store *store, neap_bytes value)
{
    return store->ttl_ms && neap_value_is_timed(value) &&
           neap_time_after(neap_value_written_ms(value), store->ttl_ms) <=
               neap_clock_wall_ms(store->state->clock);
}

#endif
