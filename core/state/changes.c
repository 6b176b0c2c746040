/* The keys that the next checkpoint must write to the changelog. */
#include <assert.h>

#include "state_private.h"

static void append_pair(neap_buffer *pairs, neap_bytes key, neap_bytes value)
{
    char tagged[1 + NEAP_RESERVED_KEY_LIMIT];
    tagged[0] = NEAP_CHANGELOG_KEY_TAG;
    memcpy(tagged + 1, key.data, key.size);
    neap_pairs_append(pairs, (neap_bytes){tagged, 1 + key.size}, value);
}

bool neap_store_spill_changes(neap_store *store, neap_error *error)
{
    neap_engine *engine = store->state->engine;
    neap_refs_sort(&store->changed, &store->cache);
    for (size_t i = 0; i < store->changed.count; i++) {
        const neap_entry *entry = neap_refs_visit(&store->changed, &store->cache, i);
        if (!neap_engine_write(engine, store->scratch_section, neap_entry_key(entry), neap_bytes_of(""),
                               error))
            return false;
    }
    store->spilled_bytes += store->changed_bytes;
    store->changed_bytes = 0;
    return true;
}

static bool take_spilled(neap_store *store, neap_buffer *pairs, neap_error *error)
{
    neap_engine *engine = store->state->engine;
    for (;;) {
        neap_bytes listed, value;
        if (!neap_engine_seek(engine, store->scratch_section, NEAP_NIL, false, &listed, &value, error))
            return false;
        if (!listed.data)
            return true;
        char room[NEAP_RESERVED_KEY_LIMIT];
        neap_bytes key = {memcpy(room, listed.data, listed.size), listed.size};

        const neap_entry *entry = neap_store_cached(store, key);
        if (entry)
            value = neap_entry_value(entry);
        else if (!neap_engine_get(engine, store->section, key, &value, error))
            return false;
        if (!entry || !entry->changed)
            append_pair(pairs, key, value);
        if (!neap_engine_write(engine, store->scratch_section, key, NEAP_NIL, error))
            return false;
    }
}

bool neap_store_take_changes(neap_store *store, neap_buffer *pairs, neap_error *error)
{
    assert(store->state->undo.size == 0);
    const char *fault = neap_state_fault(store->state, NULL);
    if (fault)
        return neap_fail(error, "%s", fault);
    if (store->spilled_bytes > 0 && !take_spilled(store, pairs, error))
        return false;
    if (store->changed_bytes > 0)
        neap_buffer_reserve(pairs, store->changed_bytes);
    for (size_t i = 0; i < store->changed.count; i++) {
        neap_entry *entry = neap_refs_visit(&store->changed, &store->cache, i);
        append_pair(pairs, neap_entry_key(entry), neap_entry_value(entry));
        entry->changed = false;
    }
    store->changed.count = store->changed_bytes = store->spilled_bytes = 0;
    return true;
}

size_t neap_state_changed_bytes(const neap_state *state)
{
    size_t bytes = 0;
    for (int i = 0; i < state->store_count; i++)
        bytes += state->stores[i].changed_bytes + state->stores[i].spilled_bytes;
    return bytes;
}
