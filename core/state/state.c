/* A state's life, and the way of dirty entries into the engine. */
#include <assert.h>
#include <stdlib.h>

#include "state_private.h"

static void drop_index(neap_store *store)
{
    neap_entry_index_clear(&store->index);
    store->indexed = false;
}

static void clear_cache(neap_store *store)
{
    drop_index(store);
    neap_cache_clear(&store->cache);
    neap_refs_free(&store->dirty);
    neap_refs_free(&store->changed);
    store->recent = 0;
    store->state->read_bytes = 0;
}

static void forget_unsaved(neap_state *state)
{
    neap_buffer_free(&state->undo);
    for (int i = 0; i < state->store_count; i++) {
        neap_store *store = &state->stores[i];
        clear_cache(store);
        neap_buffer_free(&store->sweep_key);
        store->sweep_started = false;
        store->changed_bytes = store->spilled_bytes = 0;
        store->count = neap_engine_count(state->engine, i);
    }
}

static neap_state *create(neap_engine *engine, const neap_store_spec *specs, int count,
                          const neap_clock *clock)
{
    neap_state *state = neap_alloc(1, sizeof *state + count * sizeof(neap_store));
    state->engine = engine;
    state->clock = clock;
    state->store_count = count;
    for (int i = 0; i < count; i++) {
        state->stores[i] =
            (neap_store){.state = state,
                         .section = i,
                         .scratch_section = NEAP_SECTION_LIMIT + i,
                         .ttl_ms = specs[i].ttl_ms,
                         .key_limit = specs[i].reserved ? NEAP_RESERVED_KEY_LIMIT : NEAP_KEY_LIMIT};
        neap_store_set_limit(&state->stores[i], SIZE_MAX);
        neap_cache_init(&state->stores[i].cache);
    }
    return state;
}

static bool reset(neap_state *state, bool wipe, neap_error *error)
{
    assert(!state->recovery);
    bool ok = neap_engine_reset(state->engine, wipe, error);
    forget_unsaved(state);
    return ok;
}

static bool end_recovery_if_done(neap_state *state, neap_error *error)
{
    if (neap_state_rewrite_bytes(state) > 0)
        return true;
    neap_recovery_end(state->recovery);
    state->recovery = NULL;
    return reset(state, false, error);
}

static neap_state *open_copy(const char *path, bool is_sole, const neap_store_spec *specs, int count,
                             const neap_clock *clock, neap_error *error)
{
    neap_engine *engine = neap_engine_create(path, specs, count, error);
    if (!engine)
        return NULL;
    neap_state *state = create(engine, specs, count, clock);
    state->is_sole = is_sole;
    if (!path || ((state->recovery = neap_recovery_begin(path, is_sole, specs, count, error)) &&
                  end_recovery_if_done(state, error)))
        return state;
    neap_state_close(state);
    return NULL;
}

neap_state *neap_state_open(const char *path, const neap_store_spec *specs, int count,
                            const neap_clock *clock, neap_error *error)
{
    return open_copy(path, false, specs, count, clock, error);
}

neap_state *neap_state_open_sole(const char *path, const neap_store_spec *specs, int count,
                                 const neap_clock *clock, neap_error *error)
{
    return open_copy(path, true, specs, count, clock, error);
}

size_t neap_state_rewrite_bytes(const neap_state *state)
{
    return state->recovery ? neap_recovery_bytes(state->recovery) : 0;
}

bool neap_state_rewrite_slice(neap_state *state, neap_error *error)
{
    return neap_recovery_advance(state->recovery, error) && end_recovery_if_done(state, error);
}

void neap_state_close(neap_state *state)
{
    if (!state)
        return;
    forget_unsaved(state);
    neap_recovery_end(state->recovery);
    neap_engine_close(state->engine);
    free(state);
}

bool neap_state_revert(neap_state *state, neap_error *error)
{
    if (state->is_sole)
        return reset(state, false, error);
    bool damage = false;
    if (!(neap_state_fault(state, &damage) && damage) && reset(state, false, error))
        return true;
    return neap_state_fault(state, &damage) && damage && reset(state, true, error);
}

bool neap_state_wipe(neap_state *state, neap_error *error)
{
    return reset(state, true, error);
}

neap_store *neap_state_store(neap_state *state, int index)
{
    assert(index >= 0 && index < state->store_count);
    return &state->stores[index];
}

const char *neap_state_fault(const neap_state *state, bool *damage)
{
    return neap_engine_fault(state->engine, damage);
}

neap_bytes neap_state_label(const neap_state *state)
{
    return neap_engine_label(state->engine);
}

size_t neap_state_memory_bytes(const neap_state *state)
{
    size_t bytes = neap_engine_open_bytes(state->engine);
    for (int i = 0; i < state->store_count; i++) {
        const neap_store *store = &state->stores[i];
        bytes += store->cache.bytes + store->index.bytes +
                 (store->dirty.capacity + store->changed.capacity) * sizeof(neap_ref);
    }
    return bytes;
}

static bool write_entry(neap_store *store, const neap_entry *entry, neap_error *error)
{
    return neap_engine_write(store->state->engine, store->section, neap_entry_key(entry),
                             neap_entry_value(entry), error);
}

bool neap_state_flush(neap_state *state, neap_error *error)
{
    assert(state->undo.size == 0);
    for (int i = 0; i < state->store_count; i++) {
        neap_store *store = &state->stores[i];
        while (store->dirty.count > 0 && neap_engine_open_bytes(state->engine) < NEAP_TRANSACTION_BYTES) {
            neap_entry *entry = neap_cache_entry(&store->cache, store->dirty.items[store->dirty.count - 1]);
            if (!write_entry(store, entry, error))
                return false;
            if (store->indexed && entry->size > 0)
                neap_entry_index_remove(&store->index, entry);
            entry->dirty = false;
            store->dirty.count--;
            store->epoch++;
        }
    }
    return true;
}

/* In the order of their keys, so that each page is touched once. A failure leaves them all dirty. */
static bool write_dirty(neap_store *store, bool may_commit, neap_error *error)
{
    neap_engine *engine = store->state->engine;
    neap_refs *dirty = &store->dirty;
    neap_refs_sort(dirty, &store->cache);
    for (size_t i = 0; i < dirty->count; i++) {
        neap_entry *entry = neap_refs_visit(dirty, &store->cache, i);
        if (!write_entry(store, entry, error) || (may_commit && !neap_engine_make_room(engine, error))) {
            while (i > 0)
                neap_cache_entry(&store->cache, dirty->items[--i])->dirty = true;
            return false;
        }
        entry->dirty = false;
    }
    dirty->count = 0;
    drop_index(store);
    store->epoch++;
    store->count = neap_engine_count(engine, store->section);
    return true;
}

bool neap_state_save(neap_state *state, neap_bytes label, neap_error *error)
{
    assert(state->undo.size == 0 && neap_state_changed_bytes(state) == 0);
    /* The label may be the engine's own, which a commit on the way replaces. */
    neap_buffer kept = {0};
    neap_buffer_append(&kept, label.data, label.size);
    bool ok = true;
    for (int i = 0; ok && i < state->store_count; i++)
        ok = write_dirty(&state->stores[i], true, error);
    ok = ok && neap_engine_commit(state->engine, label.data ? neap_buffer_bytes(&kept) : NEAP_NIL, error);
    neap_buffer_free(&kept);
    return ok;
}

bool neap_state_shrink(neap_state *state, neap_error *error)
{
    assert(state->undo.size == 0);
    for (int i = 0; i < state->store_count; i++) {
        neap_store *store = &state->stores[i];
        if (!write_dirty(store, false, error) || !neap_store_spill_changes(store, error))
            return false;
        clear_cache(store);
    }
    return true;
}
