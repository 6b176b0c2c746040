/* The writes of one call. The log has, for each entry written, its earlier value and then a trailer. */
#include "state_private.h"

#define KEPT_LOG_BYTES (256 * NEAP_KIB)

typedef struct {
    neap_store *store;
    neap_ref ref;
    uint32_t size : 31, was_changed : 1;
} trailer;

static void remember(neap_store *store, neap_ref ref, neap_entry *entry)
{
    neap_buffer *log = &store->state->undo;
    neap_bytes old = neap_entry_value(entry);
    char *room = neap_buffer_reserve(log, old.size + sizeof(trailer));
    if (old.data)
        memcpy(room, old.data, old.size);
    trailer record = {store, ref, entry->size, entry->changed};
    memcpy(room + old.size, &record, sizeof record);
    log->size += old.size + sizeof record;
    entry->undoable = true;
}

void neap_store_change(neap_store *store, neap_ref ref, neap_bytes head, neap_bytes body)
{
    neap_entry *entry = neap_cache_entry(&store->cache, ref);
    if (!entry->undoable)
        remember(store, ref, entry);
    if (entry->changed)
        store->changed_bytes -= neap_entry_pair_bytes(entry);
    else
        neap_refs_push(&store->changed, ref);
    entry->changed = true;
    neap_store_assign(store, ref, head, body);
    store->changed_bytes += neap_entry_pair_bytes(entry);
}

/* The entry stays dirty, which is harmless: the engine skips a write that changes nothing. */
static void take_back(trailer record, neap_entry *entry, neap_bytes old)
{
    neap_store *store = record.store;
    store->changed_bytes -= neap_entry_pair_bytes(entry);
    neap_store_assign(store, record.ref, NEAP_NIL, old);
    entry->changed = record.was_changed;
    if (entry->changed)
        store->changed_bytes += neap_entry_pair_bytes(entry);
    else
        store->changed.count--; /* Going backwards, it is the last in that list. */
}

static inline void end_call(neap_state *state, bool keep)
{
    neap_buffer *log = &state->undo;
    while (log->size > 0) {
        trailer record;
        memcpy(&record, log->data + log->size - sizeof record, sizeof record);
        log->size -= sizeof record + record.size;
        neap_entry *entry = neap_cache_entry(&record.store->cache, record.ref);
        entry->undoable = false;
        if (!keep)
            take_back(record, entry, (neap_bytes){log->data + log->size, record.size});
    }
    if (log->capacity > KEPT_LOG_BYTES)
        neap_buffer_free(log);
    state->read_bytes = 0;
}

void neap_state_accept(neap_state *state)
{
    end_call(state, true);
}

void neap_state_undo(neap_state *state)
{
    end_call(state, false);
}
