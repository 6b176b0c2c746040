#include "expiry.h"

#include "value.h"

/* A value from before its store had a TTL has no time. It gets one when the sweep first meets it. */
static bool needs_change(const neap_store *store, neap_bytes value)
{
    return value.data && (!neap_value_is_timed(value) || neap_store_has_expired(store, value));
}

static size_t sweep_dirty(neap_expiry *sweep, neap_store *store, size_t budget, neap_error *error)
{
    size_t changed = 0;
    for (size_t step = 0; step < budget && step < store->dirty.count; step++) {
        if (sweep->dirty_position >= store->dirty.count)
            sweep->dirty_position = 0;
        const neap_entry *entry =
            neap_cache_entry(&store->cache, store->dirty.items[sweep->dirty_position++]);
        if (needs_change(store, neap_entry_value(entry)))
            changed += neap_store_expire(store, neap_entry_key(entry), error);
    }
    return changed;
}

/* Gives the engine's next key and the start of its value, going round at the end. False if there is none, or
 * on a fault. */
static bool step_engine(neap_expiry *sweep, neap_store *store, neap_bytes *key, neap_bytes *value,
                        neap_error *error)
{
    neap_bytes last = {sweep->key, sweep->key_size};
    if (!neap_engine_seek(store->engine, store->section, last, sweep->started, true, key, value, error) ||
        (!key->data &&
         !neap_engine_seek(store->engine, store->section, NEAP_NIL, false, true, key, value, error)) ||
        !key->data)
        return false;
    sweep->started = true;
    sweep->key_size = key->size;
    memcpy(sweep->key, key->data, key->size);
    return neap_store_check_stored(store, *value, error);
}

size_t neap_expiry_sweep(neap_expiry *sweep, neap_store *store, size_t budget)
{
    neap_error error; /* The caller learns of it as the state's fault. */
    size_t changed = sweep_dirty(sweep, store, budget, &error);
    size_t stored = (size_t)neap_engine_count(store->engine, store->section);
    neap_bytes key, value;
    for (size_t step = 0; step < budget && step < stored && step_engine(sweep, store, &key, &value, &error);
         step++) {
        const neap_entry *cached = neap_store_cached(store, key);
        if (needs_change(store, cached ? neap_entry_value(cached) : value))
            changed += neap_store_expire(store, key, &error);
    }
    return changed;
}
