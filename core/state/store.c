/* Reads and writes by key. */
#include "state_private.h"

/* One call may read more than fits in memory, and the cache shrinks only between calls. */
#define READ_BYTES_PER_CALL (16 * NEAP_MIB)

static bool check_key(const neap_store *store, neap_bytes key, neap_error *error)
{
    return key.size <= store->key_limit ||
           neap_fail(error, "the key is %zu bytes long, and the limit is %zu; shorten or hash it", key.size,
                     store->key_limit);
}

bool neap_store_check_stored(neap_store *store, neap_bytes value, neap_error *error)
{
    return !value.data || neap_value_check(value, error) ||
           neap_engine_report_damage(store->state->engine, error);
}

static bool read_engine(neap_store *store, neap_bytes key, neap_bytes *value, neap_error *error)
{
    return neap_engine_get(store->state->engine, store->section, key, value, error) &&
           neap_store_check_stored(store, *value, error);
}

/* A miss is cached too, which tells the put that follows that its key is new. */
static neap_ref bring_in(neap_store *store, neap_bytes key, uint32_t hash, neap_error *error)
{
    neap_bytes value;
    if (!read_engine(store, key, &value, error))
        return 0;
    size_t before = store->cache.bytes;
    neap_ref ref = neap_cache_add(&store->cache, key, hash);
    if (value.data)
        neap_cache_set(&store->cache, neap_cache_entry(&store->cache, ref), NEAP_NIL, value);
    store->state->read_bytes += store->cache.bytes - before;
    return ref;
}

neap_ref neap_store_fetch(neap_store *store, neap_bytes key, neap_error *error)
{
    if (store->recent &&
        neap_bytes_equal(neap_entry_key(neap_cache_entry(&store->cache, store->recent)), key))
        return store->recent;
    uint32_t hash = neap_cache_hash(&store->cache, key);
    neap_ref ref = neap_cache_find(&store->cache, key, hash);
    return ref ? ref : bring_in(store, key, hash, error);
}

neap_entry *neap_store_cached(const neap_store *store, neap_bytes key)
{
    neap_ref ref = neap_cache_find(&store->cache, key, neap_cache_hash(&store->cache, key));
    return ref ? neap_cache_entry(&store->cache, ref) : NULL;
}

bool neap_store_get(neap_store *store, neap_bytes key, neap_bytes *value, neap_error *error)
{
    *value = NEAP_NIL;
    if (key.size > store->key_limit)
        return true;
    uint32_t hash = neap_cache_hash(&store->cache, key);
    neap_ref ref = neap_cache_find(&store->cache, key, hash);
    if (!ref && store->state->read_bytes < READ_BYTES_PER_CALL && !(ref = bring_in(store, key, hash, error)))
        return false;
    store->recent = ref;

    neap_bytes stored;
    if (ref)
        stored = neap_entry_value(neap_cache_entry(&store->cache, ref));
    else if (!read_engine(store, key, &stored, error))
        return false;
    if (stored.data && !neap_store_has_expired(store, stored))
        *value = neap_value_body(stored);
    return true;
}

void neap_store_assign(neap_store *store, neap_ref ref, neap_bytes head, neap_bytes body)
{
    neap_entry *entry = neap_cache_entry(&store->cache, ref);
    bool was_present = entry->size > 0, was_indexed = was_present && entry->dirty;
    neap_cache_set(&store->cache, entry, head, body);
    bool is_present = entry->size > 0;
    store->count += is_present - was_present;
    if (!entry->dirty) {
        entry->dirty = true;
        neap_refs_push(&store->dirty, ref);
    }
    if (store->indexed && is_present && !was_indexed)
        neap_entry_index_add(&store->index, entry);
    else if (store->indexed && !is_present && was_indexed)
        neap_entry_index_remove(&store->index, entry);
}

static neap_bytes make_head(const neap_store *store, char room[NEAP_VALUE_HEAD_LIMIT])
{
    return store->ttl_ms ? neap_value_timed_head(room, neap_clock_wall_ms(store->state->clock))
                         : neap_value_plain_head();
}

bool neap_store_put(neap_store *store, neap_bytes key, neap_bytes value, neap_error *error)
{
    if (!check_key(store, key, error))
        return false;
    /* There is always room for a time, since the store may gain a TTL. */
    size_t overhead = 1 + NEAP_VALUE_HEAD_LIMIT;
    if (key.size + value.size + overhead > store->record_limit)
        return neap_fail(error,
                         "the value is too large for the changelog: it takes %zu bytes with its key, and the "
                         "limit is %zu; split it, or raise max.message.bytes on the changelog topic",
                         key.size + value.size + overhead, store->record_limit);
    neap_ref ref = neap_store_fetch(store, key, error);
    if (!ref)
        return false;
    char head[NEAP_VALUE_HEAD_LIMIT];
    neap_store_change(store, ref, make_head(store, head), value);
    return true;
}

bool neap_store_delete(neap_store *store, neap_bytes key, neap_error *error)
{
    if (key.size > store->key_limit)
        return true;
    neap_ref ref = neap_store_fetch(store, key, error);
    if (ref && neap_cache_entry(&store->cache, ref)->size > 0)
        neap_store_change(store, ref, NEAP_NIL, NEAP_NIL);
    return ref != 0;
}

/* Does not ask the engine whether the key is new, which is why the count is off until a save. */
static void overwrite(neap_store *store, neap_bytes key, neap_bytes head, neap_bytes body)
{
    uint32_t hash = neap_cache_hash(&store->cache, key);
    neap_ref ref = neap_cache_find(&store->cache, key, hash);
    neap_store_assign(store, ref ? ref : neap_cache_add(&store->cache, key, hash), head, body);
}

bool neap_store_restore(neap_store *store, neap_bytes key, neap_bytes value, neap_error *error)
{
    if (key.size == 0 || key.data[0] != NEAP_CHANGELOG_KEY_TAG || key.size - 1 > store->key_limit)
        return neap_fail(error,
                         "a key is malformed, so Neap did not write it; start afresh with a new job.id");
    if (value.data && !neap_value_check(value, error))
        return false;
    overwrite(store, (neap_bytes){key.data + 1, key.size - 1}, NEAP_NIL, value);
    return true;
}

bool neap_store_load(neap_store *store, neap_bytes key, neap_bytes value, neap_error *error)
{
    if (!check_key(store, key, error))
        return false;
    char head[NEAP_VALUE_HEAD_LIMIT];
    overwrite(store, key, value.data ? make_head(store, head) : NEAP_NIL, value);
    return true;
}

void neap_store_set_limit(neap_store *store, size_t max_record_bytes)
{
    store->record_limit = max_record_bytes < INT32_MAX ? max_record_bytes : INT32_MAX;
}

int64_t neap_store_count(const neap_store *store)
{
    return store->count;
}
