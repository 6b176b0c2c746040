#include "state.h"

#include <assert.h>
#include <stdlib.h>

#include "hash.h"
#include "rewrite.h"
#include "saved_stat.h"

struct neap_state {
    neap_engine *engine;
    neap_rewrite *rewrite; /* Until it has ended, the engine has not opened its file. */
    char *path;
    bool is_sole;
    uint64_t layout; /* A hash of `is_sole` and the stores' names. */
    neap_undo_log undo;
    int store_count;
    neap_store stores[];
};

/* The copies that this process has closed. One that is still as it was left is no more suspect than one that
 * stayed open, so a task that comes back needs no child process. */
static uint64_t closed_copies[1021];

/* 0 if there is no file, or it does not match its saved stat. */
static uint64_t identify_copy(const neap_state *state)
{
    return state->path ? neap_saved_stat_check(state->path) * (state->layout | 1) : 0;
}

static bool reset(neap_state *state, bool wipe, neap_error *error)
{
    assert(!state->rewrite);
    bool ok = neap_engine_reset(state->engine, wipe, error);
    for (int i = 0; i < state->store_count; i++)
        neap_store_reset(&state->stores[i]);
    return ok;
}

static bool end_rewrite_if_done(neap_state *state, neap_error *error)
{
    if (neap_state_rewrite_bytes(state) > 0)
        return true;
    neap_rewrite_end(state->rewrite);
    state->rewrite = NULL;
    return reset(state, false, error);
}

static neap_state *open_copy(const char *path, bool is_sole, const neap_store_spec *specs, int count,
                             const neap_clock *clock, neap_error *error)
{
    neap_engine *engine = neap_engine_create(path, specs, count, error);
    if (!engine)
        return NULL;
    neap_state *state = neap_alloc(1, sizeof *state + count * sizeof(neap_store));
    *state = (neap_state){.engine = engine,
                          .path = path ? neap_strdup(path) : NULL,
                          .is_sole = is_sole,
                          .layout = is_sole,
                          .store_count = count};
    for (int i = 0; i < count; i++) {
        neap_store_init(&state->stores[i], &specs[i], i, engine, &state->undo, clock);
        state->layout = neap_hash(neap_bytes_of(specs[i].name), state->layout);
    }
    uint64_t id = identify_copy(state);
    bool is_known = !path || (id && closed_copies[id % NEAP_COUNT(closed_copies)] == id);
    if (is_known ? neap_state_revert(state, error)
                 : (state->rewrite = neap_rewrite_begin(path, is_sole, specs, count, error)) &&
                       end_rewrite_if_done(state, error))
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
    return state->rewrite ? neap_rewrite_bytes(state->rewrite) : 0;
}

bool neap_state_rewrite_slice(neap_state *state, neap_error *error)
{
    return neap_rewrite_advance(state->rewrite, error) && end_rewrite_if_done(state, error);
}

void neap_state_close(neap_state *state)
{
    if (!state)
        return;
    uint64_t id = neap_state_label(state).data ? identify_copy(state) : 0; /* A refused file gave no label. */
    if (id)
        closed_copies[id % NEAP_COUNT(closed_copies)] = id;
    for (int i = 0; i < state->store_count; i++)
        neap_store_reset(&state->stores[i]);
    neap_rewrite_end(state->rewrite);
    neap_engine_close(state->engine);
    free(state->path);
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

void neap_state_void_label(neap_state *state)
{
    neap_engine_void_label(state->engine);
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

size_t neap_state_changed_bytes(const neap_state *state)
{
    size_t bytes = 0;
    for (int i = 0; i < state->store_count; i++)
        bytes += state->stores[i].changed_bytes + state->stores[i].spilled_bytes;
    return bytes;
}

size_t neap_state_entries_to_save(const neap_state *state)
{
    size_t entries = 0;
    for (int i = 0; i < state->store_count; i++)
        entries += state->stores[i].dirty.count - state->stores[i].sliced;
    return entries;
}

void neap_state_accept(neap_state *state)
{
    neap_undo_log_end_call(&state->undo, true);
}

void neap_state_undo(neap_state *state)
{
    neap_undo_log_end_call(&state->undo, false);
}

size_t neap_state_undoable_bytes(const neap_state *state)
{
    return state->undo.records.size;
}

void neap_state_set_aside(neap_state *state, neap_access_log *writes)
{
    neap_undo_log_list_writes(&state->undo, writes);
    neap_state_undo(state);
}

void neap_state_log_accesses(neap_state *state, neap_access_log *accesses)
{
    neap_undo_log_set_accesses(&state->undo, accesses);
}

static bool each_store(neap_state *state, bool (*act)(neap_store *, neap_error *), neap_error *error)
{
    assert(state->undo.records.size == 0);
    for (int i = 0; i < state->store_count; i++)
        if (!act(&state->stores[i], error))
            return false;
    return true;
}

static bool share_budget(neap_state *state, bool (*act)(neap_store *, size_t *, neap_error *), size_t *budget,
                         neap_error *error)
{
    assert(state->undo.records.size == 0);
    for (int i = 0; i < state->store_count; i++)
        if (!act(&state->stores[i], budget, error))
            return false;
    return true;
}

bool neap_state_flush(neap_state *state, size_t *budget, neap_error *error)
{
    return share_budget(state, neap_store_flush, budget, error);
}

bool neap_state_save_slice(neap_state *state, size_t *budget, neap_error *error)
{
    assert(!state->rewrite && neap_state_changed_bytes(state) == 0);
    return share_budget(state, neap_store_save_slice, budget, error);
}

bool neap_state_save(neap_state *state, neap_bytes label, neap_error *error)
{
    assert(!state->rewrite && neap_state_changed_bytes(state) == 0);
    return each_store(state, neap_store_save, error) && neap_engine_commit(state->engine, label, error);
}

bool neap_state_shrink(neap_state *state, neap_error *error)
{
    return each_store(state, neap_store_shrink, error);
}

bool neap_state_expire(neap_state *state, size_t budget)
{
    assert(state->undo.records.size == 0);
    bool busy = false;
    for (int i = 0; i < state->store_count; i++)
        if (state->stores[i].ttl_ms)
            busy |= neap_store_expire(&state->stores[i], budget) > budget / 4;
    return busy;
}
