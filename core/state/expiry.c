/* Deletes entries whose time is up. Reads hide them already, so this only gives their space back.
 *
 * The dirty entries and the engine are each swept in their own order, which needs no index. */
#include <assert.h>

#include "state_private.h"

/* A value from before its store had a TTL has no time. It gets one when the sweep first meets it. */
static bool needs_change(const neap_store *store, neap_bytes value)
{
    return value.data && (!neap_value_is_timed(value) || neap_store_has_expired(store, value));
}

static void change(neap_store *store, neap_ref ref)
{
    neap_bytes value = neap_entry_value(neap_cache_entry(&store->cache, ref));
    assert(value.data);
    char head[NEAP_VALUE_HEAD_LIMIT];
    if (neap_value_is_timed(value))
        neap_store_change(store, ref, NEAP_NIL, NEAP_NIL);
    else
        neap_store_change(store, ref, neap_value_timed_head(head, neap_clock_wall_ms(store->state->clock)),
                          neap_value_body(value));
    neap_state_accept(store->state);
}

static size_t sweep_dirty(neap_store *store, size_t budget)
{
    size_t changed = 0;
    for (size_t step = 0; step < budget && step < store->dirty.count; step++) {
        if (store->sweep_position >= store->dirty.count)
            store->sweep_position = 0;
        neap_ref ref = store->dirty.items[store->sweep_position++];
        if (needs_change(store, neap_entry_value(neap_cache_entry(&store->cache, ref)))) {
            change(store, ref);
            changed++;
        }
    }
    return changed;
}

/* Gives the engine's next key and the start of its value, going round at the end. False if there is none, or
 * on a fault. */
static bool step_engine(neap_store *store, neap_bytes *key, neap_bytes *value, neap_error *error)
{
    neap_engine *engine = store->state->engine;
    if (!neap_engine_peek(engine, store->section, neap_buffer_bytes(&store->sweep_key), store->sweep_started,
                          key, value, error) ||
        (!key->data && !neap_engine_peek(engine, store->section, NEAP_NIL, false, key, value, error)) ||
        !key->data)
        return false;
    store->sweep_started = true;
    store->sweep_key.size = 0;
    neap_buffer_append(&store->sweep_key, key->data, key->size);
    return neap_store_check_stored(store, *value, error);
}

static size_t sweep_engine(neap_store *store, size_t budget)
{
    size_t stored = (size_t)neap_engine_count(store->state->engine, store->section), changed = 0;
    neap_bytes key, value;
    neap_error error; /* The caller learns of it as the state's fault. */
    for (size_t step = 0; step < budget && step < stored && step_engine(store, &key, &value, &error);
         step++) {
        const neap_entry *cached = neap_store_cached(store, key);
        if (!needs_change(store, cached ? neap_entry_value(cached) : value))
            continue;
        neap_ref ref = neap_store_fetch(store, key, &error);
        if (!ref)
            break;
        change(store, ref);
        changed++;
    }
    return changed;
}

bool neap_state_expire(neap_state *state, size_t budget)
{
    assert(state->undo.size == 0);
    bool busy = false;
    for (int i = 0; i < state->store_count; i++) {
        neap_store *store = &state->stores[i];
        if (!store->ttl_ms)
            continue;
        size_t changed = sweep_dirty(store, budget);
        changed += sweep_engine(store, budget);
        busy |= changed > budget / 4;
    }
    return busy;
}
