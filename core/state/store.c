#include "store.h"

#include <assert.h>

#include "value.h"

/* One call may read more than fits in memory, and the cache shrinks only between calls. */
#define READ_BYTES_PER_CALL (16 * NEAP_MIB)
#define KEPT_UNDO_BYTES (256 * NEAP_KIB)
/* A slice sorts so many entries and a share of the rest; each time costs a pass over all that are left. */
#define LEAST_SORTED 50000
#define PAIR_OVERHEAD 9 /* Two lengths and the key's tag. */

typedef struct {
    neap_store *store;
    neap_ref ref;
    uint32_t size : 31, was_changed : 1;
} trailer;

void neap_store_init(neap_store *store, const neap_store_spec *spec, int section, neap_engine *engine,
                     neap_undo_log *undo, const neap_clock *clock)
{
    *store = (neap_store){.engine = engine,
                          .undo = undo,
                          .clock = clock,
                          .section = section,
                          .ttl_ms = spec->ttl_ms,
                          .key_limit = spec->reserved ? NEAP_RESERVED_KEY_LIMIT : NEAP_KEY_LIMIT,
                          .record_limit = INT32_MAX};
    neap_cache_init(&store->cache);
}

static void clear_cache(neap_store *store)
{
    neap_entry_index_clear(&store->index);
    neap_cache_clear(&store->cache);
    neap_refs_free(&store->dirty);
    neap_refs_free(&store->changed);
    store->recent = 0;
    store->sliced = store->saved_deletes = 0;
    store->undo->read_bytes = 0;
}

void neap_store_reset(neap_store *store)
{
    clear_cache(store);
    neap_buffer_free(&store->undo->records);
    store->changed_bytes = store->spilled_bytes = store->swept_dirty = 0;
    store->swept_key = NEAP_NIL;
    store->count = neap_engine_count(store->engine, store->section);
}

static bool check_key(const neap_store *store, neap_bytes key, neap_error *error)
{
    return key.size <= store->key_limit ||
           neap_fail(error, "the key is %zu bytes long, and the limit is %zu; shorten or hash it", key.size,
                     store->key_limit);
}

bool neap_store_check_stored(neap_store *store, neap_bytes value, neap_error *error)
{
    return !value.data || neap_value_check(value, error) || neap_engine_report_damage(store->engine, error);
}

static bool read_engine(neap_store *store, neap_bytes key, neap_bytes *value, neap_error *error)
{
    return neap_engine_get(store->engine, store->section, key, value, error) &&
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
    store->undo->read_bytes += store->cache.bytes - before;
    return ref;
}

/* The entry of a key, brought in from the engine if need be; 0 on a fault. */
static neap_ref fetch(neap_store *store, neap_bytes key, neap_error *error)
{
    if (store->recent &&
        neap_bytes_equal(neap_entry_key(neap_cache_entry(&store->cache, store->recent)), key))
        return store->recent;
    uint32_t hash = neap_cache_hash(&store->cache, key);
    neap_ref ref = neap_cache_find(&store->cache, key, hash);
    return ref ? ref : bring_in(store, key, hash, error);
}

static neap_entry *find_cached(const neap_store *store, neap_bytes key)
{
    neap_ref ref = neap_cache_find(&store->cache, key, neap_cache_hash(&store->cache, key));
    return ref ? neap_cache_entry(&store->cache, ref) : NULL;
}

bool neap_store_has_expired(const neap_store *store, neap_bytes value)
{
    return store->ttl_ms && neap_value_is_timed(value) &&
           neap_time_after(neap_value_written_ms(value), store->ttl_ms) <= neap_clock_wall_ms(store->clock);
}

bool neap_store_get(neap_store *store, neap_bytes key, neap_bytes *value, neap_error *error)
{
    *value = NEAP_NIL;
    if (key.size > store->key_limit)
        return true;
    uint32_t hash = neap_cache_hash(&store->cache, key);
    neap_ref ref = neap_cache_find(&store->cache, key, hash);
    if (!ref && store->undo->read_bytes < READ_BYTES_PER_CALL && !(ref = bring_in(store, key, hash, error)))
        return false;
    store->recent = ref;

    neap_bytes stored;
    if (ref)
        stored = neap_entry_value(neap_cache_entry(&store->cache, ref));
    else if (!read_engine(store, key, &stored, error))
        return false;
    if (stored.data && !neap_store_has_expired(store, stored))
        *value = neap_value_body(stored);
    neap_store_note_access(store, NEAP_ACCESS_GET, key, NEAP_NIL, *value);
    return true;
}

/* Gives an entry a value, as neap_cache_set does, and makes it dirty. */
static void assign(neap_store *store, neap_ref ref, neap_bytes head, neap_bytes body)
{
    neap_entry *entry = neap_cache_entry(&store->cache, ref);
    bool was_present = entry->size > 0, was_indexed = was_present && entry->flags.dirty;
    neap_cache_set(&store->cache, entry, head, body);
    bool is_present = entry->size > 0;
    store->count += is_present - was_present;
    store->sliced = 0;
    if (!entry->flags.dirty) {
        entry->flags.dirty = true;
        neap_refs_push(&store->dirty, ref);
    }
    if (store->index.built && is_present && !was_indexed)
        neap_entry_index_add(&store->index, entry);
    else if (store->index.built && !is_present && was_indexed)
        neap_entry_index_remove(&store->index, entry);
}

static size_t pair_bytes(const neap_entry *entry)
{
    return PAIR_OVERHEAD + entry->key_size + (size_t)entry->size;
}

static void log_old_value(neap_store *store, neap_ref ref, neap_entry *entry)
{
    neap_buffer *log = &store->undo->records;
    neap_bytes old = neap_entry_value(entry);
    char *room = neap_buffer_reserve(log, old.size + sizeof(trailer));
    if (old.data)
        memcpy(room, old.data, old.size);
    trailer record = {store, ref, entry->size, entry->flags.changed};
    memcpy(room + old.size, &record, sizeof record);
    log->size += old.size + sizeof record;
    entry->flags.undoable = true;
}

/* Assigns, and makes the entry changed and undoable too. */
static void change(neap_store *store, neap_ref ref, neap_bytes head, neap_bytes body)
{
    neap_entry *entry = neap_cache_entry(&store->cache, ref);
    if (!entry->flags.undoable)
        log_old_value(store, ref, entry);
    if (entry->flags.changed)
        store->changed_bytes -= pair_bytes(entry);
    else
        neap_refs_push(&store->changed, ref);
    entry->flags.changed = true;
    store->writes++;
    assign(store, ref, head, body);
    store->changed_bytes += pair_bytes(entry);
}

/* The entry stays dirty, which is harmless: the engine skips a write that changes nothing. */
static void undo_write(trailer record, neap_entry *entry, neap_bytes old)
{
    neap_store *store = record.store;
    assert(record.was_changed || store->changed.items[store->changed.count - 1] == record.ref);
    store->changed_bytes -= pair_bytes(entry);
    assign(store, record.ref, NEAP_NIL, old);
    entry->flags.changed = record.was_changed;
    if (entry->flags.changed)
        store->changed_bytes += pair_bytes(entry);
    else
        neap_refs_truncate(&store->changed, store->changed.count - 1);
}

void neap_undo_log_end_call(neap_undo_log *undo, bool accepted)
{
    neap_buffer *log = &undo->records;
    while (log->size > 0) {
        trailer record;
        memcpy(&record, log->data + log->size - sizeof record, sizeof record);
        log->size -= sizeof record + record.size;
        neap_entry *entry = neap_cache_entry(&record.store->cache, record.ref);
        entry->flags.undoable = false;
        if (!accepted)
            undo_write(record, entry, (neap_bytes){log->data + log->size, record.size});
    }
    if (log->capacity > KEPT_UNDO_BYTES)
        neap_buffer_free(log);
    undo->read_bytes = 0;
}

void neap_undo_log_set_accesses(neap_undo_log *undo, neap_access_log *accesses)
{
    undo->accesses = accesses;
}

void neap_undo_log_list_writes(const neap_undo_log *undo, neap_access_log *writes)
{
    trailer record;
    for (size_t end = undo->records.size; end > 0; end -= sizeof record + record.size) {
        memcpy(&record, undo->records.data + end - sizeof record, sizeof record);
        const neap_entry *entry = neap_cache_entry(&record.store->cache, record.ref);
        neap_access_log_add(writes, record.store, NEAP_ACCESS_ASSIGN, neap_entry_key(entry), NEAP_NIL,
                            neap_entry_value(entry));
    }
}

bool neap_store_assign(neap_store *store, neap_bytes key, neap_bytes stored, neap_error *error)
{
    neap_ref ref = fetch(store, key, error);
    if (ref)
        change(store, ref, NEAP_NIL, stored);
    return ref != 0;
}

static neap_bytes make_head(const neap_store *store, char room[NEAP_VALUE_HEAD_LIMIT])
{
    int64_t now_ms = store->ttl_ms ? neap_clock_wall_ms(store->clock) : INT64_MIN;
    bool timed = now_ms != INT64_MIN;
    room[0] = (char)(NEAP_VALUE_VERSION | (timed ? NEAP_VALUE_TIMED : 0));
    if (timed)
        neap_int64_write(room + 1, now_ms);
    return (neap_bytes){room, timed ? NEAP_VALUE_HEAD_LIMIT : 1};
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
    neap_ref ref = fetch(store, key, error);
    if (!ref)
        return false;
    neap_store_note_access(store, NEAP_ACCESS_PUT, key, NEAP_NIL, value);
    char head[NEAP_VALUE_HEAD_LIMIT];
    change(store, ref, make_head(store, head), value);
    return true;
}

bool neap_store_delete(neap_store *store, neap_bytes key, neap_error *error)
{
    if (key.size > store->key_limit)
        return true;
    neap_store_note_access(store, NEAP_ACCESS_DELETE, key, NEAP_NIL, NEAP_NIL);
    neap_ref ref = fetch(store, key, error);
    if (ref && neap_cache_entry(&store->cache, ref)->size > 0)
        change(store, ref, NEAP_NIL, NEAP_NIL);
    return ref != 0;
}

/* Whether it changed a value: one whose TTL is up is deleted. One from before its store had a TTL has no
 * time, and gets one now. */
static bool expire(neap_store *store, neap_bytes key, neap_bytes value, neap_error *error)
{
    if (!value.data || (neap_value_is_timed(value) && !neap_store_has_expired(store, value)))
        return false;
    neap_ref ref = fetch(store, key, error);
    if (!ref)
        return false;
    value =
        neap_entry_value(neap_cache_entry(&store->cache, ref)); /* The sweep may have read only its start. */
    assert(value.data);
    char head[NEAP_VALUE_HEAD_LIMIT];
    if (neap_value_is_timed(value))
        change(store, ref, NEAP_NIL, NEAP_NIL);
    else
        change(store, ref, make_head(store, head), neap_value_body(value));
    neap_undo_log_end_call(store->undo, true);
    return true;
}

/* Gives the engine's next key and the start of its value, going round at the end. False if there is none, or
 * on a fault. */
static bool step_engine(neap_store *store, neap_bytes *key, neap_bytes *value, neap_error *error)
{
    neap_bytes last = store->swept_key;
    if (!neap_engine_seek(store->engine, store->section, last, last.data != NULL, true, key, value, error) ||
        (!key->data &&
         !neap_engine_seek(store->engine, store->section, NEAP_NIL, false, true, key, value, error)) ||
        !key->data)
        return false;
    store->swept_key = (neap_bytes){memcpy(store->swept_room, key->data, key->size), key->size};
    return neap_store_check_stored(store, *value, error);
}

/* The dirty entries and the engine are each swept in their own order, which needs no index. */
size_t neap_store_expire(neap_store *store, size_t budget)
{
    neap_error error; /* The caller learns of it as the state's fault. */
    size_t changed = 0;
    if (neap_clock_wall_ms(store->clock) == INT64_MIN)
        return 0;
    for (size_t step = 0; step < budget && step < store->dirty.count; step++) {
        if (store->swept_dirty >= store->dirty.count)
            store->swept_dirty = 0;
        const neap_entry *entry = neap_cache_entry(&store->cache, store->dirty.items[store->swept_dirty++]);
        changed += expire(store, neap_entry_key(entry), neap_entry_value(entry), &error);
    }
    size_t stored = (size_t)neap_engine_count(store->engine, store->section);
    neap_bytes key, value;
    for (size_t step = 0; step < budget && step < stored && step_engine(store, &key, &value, &error);
         step++) {
        const neap_entry *cached = find_cached(store, key);
        changed += expire(store, key, cached ? neap_entry_value(cached) : value, &error);
    }
    return changed;
}

/* Does not ask the engine whether the key is new, which is why the count is off until a save. */
static void overwrite(neap_store *store, neap_bytes key, neap_bytes head, neap_bytes body)
{
    uint32_t hash = neap_cache_hash(&store->cache, key);
    neap_ref ref = neap_cache_find(&store->cache, key, hash);
    assign(store, ref ? ref : neap_cache_add(&store->cache, key, hash), head, body);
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

void neap_store_set_clock(neap_store *store, const neap_clock *clock)
{
    store->clock = clock;
}

int64_t neap_store_count(const neap_store *store)
{
    return store->count;
}

static void append_pair(neap_buffer *pairs, neap_bytes key, neap_bytes value)
{
    char tagged[1 + NEAP_RESERVED_KEY_LIMIT];
    tagged[0] = NEAP_CHANGELOG_KEY_TAG;
    memcpy(tagged + 1, key.data, key.size);
    neap_pairs_append(pairs, (neap_bytes){tagged, 1 + key.size}, value);
}

/* Lists the changed keys in the engine, so that the cache can be cleared. */
static bool spill_changes(neap_store *store, neap_error *error)
{
    neap_refs_sort(&store->changed, &store->cache);
    for (size_t i = 0; i < store->changed.count; i++) {
        const neap_entry *entry = neap_refs_visit(&store->changed, &store->cache, i);
        if (!neap_engine_write(store->engine, NEAP_SCRATCH(store->section), neap_entry_key(entry),
                               neap_bytes_of(""), error))
            return false;
    }
    store->spilled_bytes += store->changed_bytes;
    store->changed_bytes = 0;
    return true;
}

static bool take_spilled(neap_store *store, neap_buffer *pairs, neap_error *error)
{
    for (;;) {
        neap_bytes listed, value;
        if (!neap_engine_seek(store->engine, NEAP_SCRATCH(store->section), NEAP_NIL, false, false, &listed,
                              &value, error))
            return false;
        if (!listed.data)
            return true;
        char room[NEAP_RESERVED_KEY_LIMIT];
        neap_bytes key = {memcpy(room, listed.data, listed.size), listed.size};

        const neap_entry *entry = find_cached(store, key);
        if (entry)
            value = neap_entry_value(entry);
        else if (!neap_engine_get(store->engine, store->section, key, &value, error))
            return false;
        if (!entry || !entry->flags.changed)
            append_pair(pairs, key, value);
        if (!neap_engine_write(store->engine, NEAP_SCRATCH(store->section), key, NEAP_NIL, error))
            return false;
    }
}

bool neap_store_take_changes(neap_store *store, neap_buffer *pairs, neap_error *error)
{
    assert(store->undo->records.size == 0);
    const char *fault = neap_engine_fault(store->engine, NULL);
    if (fault)
        return neap_fail(error, "%s", fault);
    if (store->spilled_bytes > 0 && !take_spilled(store, pairs, error))
        return false;
    if (store->changed_bytes > 0) /* With room for the marker, or adding that would copy them all. */
        neap_buffer_reserve(pairs, store->changed_bytes + store->changed_bytes / 16);
    for (size_t i = 0; i < store->changed.count; i++) {
        neap_entry *entry = neap_refs_visit(&store->changed, &store->cache, i);
        append_pair(pairs, neap_entry_key(entry), neap_entry_value(entry));
        entry->flags.changed = false;
    }
    neap_refs_truncate(&store->changed, 0);
    store->changed_bytes = store->spilled_bytes = 0;
    return true;
}

static bool write_entry(neap_store *store, const neap_entry *entry, neap_error *error)
{
    return neap_engine_write(store->engine, store->section, neap_entry_key(entry), neap_entry_value(entry),
                             error);
}

/* All or nothing, where it can be: each flush makes the next seek pass the remaining tombstones one by one.
 */
bool neap_store_flush(neap_store *store, size_t *budget, neap_error *error)
{
    if (store->dirty.count > *budget)
        return true;
    for (; store->dirty.count > 0 && neap_engine_open_bytes(store->engine) < NEAP_SLICE_BYTES; --*budget) {
        size_t last = store->dirty.count - 1;
        neap_entry *entry = neap_cache_entry(&store->cache, store->dirty.items[last]);
        if (!write_entry(store, entry, error))
            return false;
        if (store->index.built && entry->size > 0)
            neap_entry_index_remove(&store->index, entry);
        entry->flags.dirty = false;
        neap_refs_truncate(&store->dirty, last);
        store->sliced = 0;
        store->flushes++;
    }
    return true;
}

/* In the order of their keys, so that each page is touched once. The entry stays dirty. */
static bool write_next_dirty(neap_store *store, size_t sorts, neap_error *error)
{
    if (store->sliced == 0 || store->sliced == store->sorted)
        store->sorted = neap_refs_sort_some(&store->dirty, &store->cache, store->sliced, sorts);
    if (!write_entry(store, neap_refs_visit(&store->dirty, &store->cache, store->sliced), error))
        return false;
    store->sliced++;
    return true;
}

bool neap_store_save_slice(neap_store *store, size_t *budget, neap_error *error)
{
    for (; *budget > 0 && store->sliced < store->dirty.count; --*budget) {
        if (neap_engine_open_bytes(store->engine) >= NEAP_SLICE_BYTES) {
            *budget = 0;
            return neap_engine_make_room(store->engine, NEAP_SLICE_BYTES, error);
        }
        if (!write_next_dirty(store, LEAST_SORTED + store->dirty.count / 8, error))
            return false;
    }
    return true;
}

/* A failure leaves them all dirty. */
static bool write_dirty(neap_store *store, bool may_commit, neap_error *error)
{
    neap_refs *dirty = &store->dirty;
    while (store->sliced < dirty->count)
        if (!write_next_dirty(store, SIZE_MAX, error) ||
            (may_commit && !neap_engine_make_room(store->engine, NEAP_TRANSACTION_BYTES, error)))
            return false;
    for (size_t i = 0; i < dirty->count; i++) {
        neap_entry *entry = neap_refs_visit(dirty, &store->cache, i);
        entry->flags.dirty = false;
        store->saved_deletes += entry->size == 0;
    }
    neap_refs_truncate(dirty, 0);
    neap_entry_index_clear(&store->index);
    store->sliced = 0;
    store->flushes++;
    store->count = neap_engine_count(store->engine, store->section);
    return true;
}

bool neap_store_save(neap_store *store, neap_error *error)
{
    if (!write_dirty(store, true, error))
        return false;
    /* What windows and joins have deleted is never read again, and would stay until the cache is full. */
    if (store->saved_deletes > store->cache.entry_count / 2)
        clear_cache(store);
    return true;
}

bool neap_store_shrink(neap_store *store, neap_error *error)
{
    if (!write_dirty(store, false, error) || !spill_changes(store, error))
        return false;
    clear_cache(store);
    return true;
}
