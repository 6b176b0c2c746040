/* Ordered reads, which merge the dirty entries with the engine's. */
#include "store.h"
#include "value.h"

/* A key that was deleted stays in the engine until a flush, and a queue is sought from its front again and
 * again. So a tombstone remembers the last of the run of dirty keys that follows it in the engine. Any of
 * them that gets a value again is found through the index. */
typedef struct {
    neap_ref last;
    uint32_t flushes; /* The store's count, which must not have moved. */
} shortcut;

_Static_assert(sizeof(shortcut) <= NEAP_ENTRY_LEAST_ROOM, "a shortcut lives in a tombstone's room");

static neap_ref find_tombstone(const neap_store *store, neap_bytes key)
{
    if (store->dirty.count == 0)
        return 0;
    neap_ref ref = neap_cache_find(&store->cache, key, neap_cache_hash(&store->cache, key));
    return ref && neap_cache_entry(&store->cache, ref)->size == 0 ? ref : 0;
}

static bool seek_engine(neap_store *store, neap_bytes from, bool after, neap_bytes *key, neap_bytes *value,
                        neap_error *error)
{
    neap_refs passed = {0};
    shortcut furthest = {0, store->flushes};
    neap_ref tombstone;
    bool ok;
    while ((ok = neap_engine_seek(store->engine, store->section, from, after, false, key, value, error)) &&
           key->data && (tombstone = find_tombstone(store, *key))) {
        neap_refs_push(&passed, tombstone);
        shortcut known;
        memcpy(&known, neap_entry_room(neap_cache_entry(&store->cache, tombstone)), sizeof known);
        furthest.last = known.last && known.flushes == store->flushes ? known.last : tombstone;
        from = neap_entry_key(neap_cache_entry(&store->cache, furthest.last));
        after = true;
    }
    for (size_t i = 0; i < passed.count; i++)
        memcpy(neap_entry_room(neap_cache_entry(&store->cache, passed.items[i])), &furthest, sizeof furthest);
    neap_refs_free(&passed);
    return ok && neap_store_check_stored(store, *value, error);
}

static bool seek(neap_store *store, neap_bytes from, bool after, neap_bytes *key, neap_bytes *value,
                 neap_error *error)
{
    if (!store->index.built)
        neap_entry_index_build(&store->index, &store->dirty, &store->cache);
    for (;; from = *key, after = true) {
        const neap_entry *dirty = neap_entry_index_seek(&store->index, from, after);
        if (!seek_engine(store, from, after, key, value, error))
            return false;
        if (dirty && (!key->data || neap_bytes_compare(neap_entry_key(dirty), *key) <= 0)) {
            *key = neap_entry_key(dirty);
            *value = neap_entry_value(dirty);
        }
        if (!key->data)
            return true;
        if (!neap_store_has_expired(store, *value)) {
            *value = neap_value_body(*value);
            return true;
        }
    }
}

bool neap_store_seek(neap_store *store, neap_bytes from, bool after, neap_bytes *key, neap_bytes *value,
                     neap_error *error)
{
    if (!seek(store, from, after, key, value, error))
        return false;
    neap_store_note_access(store, after ? NEAP_ACCESS_SEEK_AFTER : NEAP_ACCESS_SEEK, from, *key,
                           key->data ? *value : NEAP_NIL);
    return true;
}
