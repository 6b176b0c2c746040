#include "checked_cursor.h"

#define CHECK_BYTES sizeof(uint32_t)
#define NODE_OVERHEAD 10

static uint32_t read_check(const char *at)
{
    uint32_t check;
    memcpy(&check, at, sizeof check);
    return check;
}

static bool is_long(neap_bytes value)
{
    return value.size > NEAP_CHECKED_HEAD_BYTES;
}

static uint32_t key_hash(neap_bytes key)
{
    return (uint32_t)neap_hash(key, 0);
}

static uint32_t head_check(neap_bytes key, neap_bytes value)
{
    neap_bytes head = {value.data, is_long(value) ? NEAP_CHECKED_HEAD_BYTES : value.size};
    return (uint32_t)neap_hash(head, neap_hash(key, value.size));
}

static uint32_t rest_check(neap_bytes key, neap_bytes value)
{
    return (uint32_t)neap_catalog_checksum(key, value);
}

int neap_cursor_open(neap_cursor *cursor, MDB_txn *txn, size_t page_bytes, neap_catalog *stored)
{
    char room[NEAP_ENGINE_KEY_ROOM];
    MDB_val key = neap_val_of(neap_section_key(room, NEAP_CATALOG_SECTION, NEAP_NIL)), data;
    cursor->last_key_hash = key_hash(neap_bytes_of_val(key));
    cursor->page_bytes = page_bytes;
    MDB_dbi database;
    int code = mdb_dbi_open(txn, NULL, 0, &database);
    if (code != 0 || (code = mdb_cursor_open(txn, database, &cursor->lmdb)) != 0 ||
        (code = mdb_cursor_get(cursor->lmdb, &key, &data, MDB_FIRST)) != 0)
        return code;
    code = neap_catalog_parse(stored, key, data);
    cursor->last_key_hash = stored->last_key_hash;
    return code ? MDB_CORRUPTED : 0;
}

neap_bytes neap_cursor_unwrap(MDB_val data)
{
    if (data.mv_size < CHECK_BYTES)
        return NEAP_NIL;
    neap_bytes value = {(const char *)data.mv_data + CHECK_BYTES, data.mv_size - CHECK_BYTES};
    if (is_long(value))
        value.size -= CHECK_BYTES;
    return value;
}

static bool is_pending(const neap_cursor *cursor, neap_bytes key)
{
    return neap_bytes_equal(key, (neap_bytes){cursor->pending_key, cursor->pending_size});
}

/* Moves the cursor, to an entry that must have `previous_hash`. */
static int arrive(neap_cursor *cursor, MDB_cursor_op move, MDB_val key, uint32_t previous_hash,
                  neap_checked_entry *entry)
{
    MDB_val data;
    int code = mdb_cursor_get(cursor->lmdb, &key, &data, move);
    *entry = (neap_checked_entry){.previous_hash = previous_hash};
    if (code != 0)
        return code != MDB_NOTFOUND ? code : previous_hash == cursor->last_key_hash ? 0 : MDB_CORRUPTED;

    entry->key = neap_bytes_of_val(key);
    entry->value = neap_cursor_unwrap(data);
    if (key.mv_size == 0 || key.mv_size >= NEAP_ENGINE_KEY_ROOM || !entry->value.data)
        return MDB_CORRUPTED;
    uint32_t check = read_check(data.mv_data) ^ (is_pending(cursor, entry->key) ? cursor->pending_change : 0);
    return check == (head_check(entry->key, entry->value) ^ previous_hash) ? 0 : MDB_CORRUPTED;
}

int neap_cursor_next(neap_cursor *cursor, neap_checked_entry *entry)
{
    return arrive(cursor, MDB_NEXT, (MDB_val){0}, key_hash(entry->key), entry);
}

int neap_cursor_find(neap_cursor *cursor, neap_bytes key, neap_checked_entry *entry)
{
    MDB_val at = neap_val_of(key), data;
    int code = mdb_cursor_get(cursor->lmdb, &at, &data, MDB_SET_RANGE);
    if (code == 0 || code == MDB_NOTFOUND)
        code = mdb_cursor_get(cursor->lmdb, &at, &data, code == 0 ? MDB_PREV : MDB_LAST);
    if (code != 0)
        return code == MDB_NOTFOUND ? MDB_CORRUPTED : code;

    /* A damaged branch page leads to sound entries, but in the wrong place. */
    entry->key = neap_bytes_of_val(at);
    if (at.mv_size >= NEAP_ENGINE_KEY_ROOM || neap_bytes_compare(entry->key, key) >= 0)
        return MDB_CORRUPTED;
    code = neap_cursor_next(cursor, entry);
    return code == 0 && entry->key.data && neap_bytes_compare(entry->key, key) < 0 ? MDB_CORRUPTED : code;
}

int neap_cursor_check_rest(const neap_checked_entry *entry)
{
    neap_bytes value = entry->value;
    bool sound = !is_long(value) || read_check(value.data + value.size) == rest_check(entry->key, value);
    return sound ? 0 : MDB_CORRUPTED;
}

/* LMDB does not say how much a transaction holds. But it copies a page when it first writes to it, and that
 * shows: the cursor's key is then far from where it was `before`. */
static void count_write(neap_cursor *cursor, const void *before, bool existed, size_t bytes)
{
    size_t page = cursor->page_bytes;
    cursor->open_bytes += existed && bytes < page / 4 ? cursor->open_bytes == 0 : bytes + NODE_OVERHEAD;
    if (!before)
        return;
    MDB_val key = {0};
    (void)mdb_cursor_get(cursor->lmdb, &key, NULL, MDB_GET_CURRENT);
    if ((uintptr_t)key.mv_data - (uintptr_t)before + page > 2 * page)
        cursor->open_bytes += page;
}

/* Writes `spare` as the data of `key`. */
static int put_spare(neap_cursor *cursor, neap_bytes key, const void *before, unsigned flags)
{
    MDB_val at = neap_val_of(key), data = {cursor->spare.size, cursor->spare.data};
    int code = mdb_cursor_put(cursor->lmdb, &at, &data, flags);
    if (code == 0)
        count_write(cursor, before, flags == MDB_CURRENT, key.size + cursor->spare.size);
    return code;
}

/* Of the entry under the cursor, whose key is at `before`. */
static int xor_checksum(neap_cursor *cursor, neap_bytes key, const void *before, neap_bytes data,
                        uint32_t change)
{
    cursor->spare.size = 0;
    neap_buffer_append(&cursor->spare, data.data, data.size);
    memcpy(cursor->spare.data, &(uint32_t){read_check(data.data) ^ change}, CHECK_BYTES);
    return put_spare(cursor, key, before, MDB_CURRENT);
}

int neap_cursor_flush(neap_cursor *cursor)
{
    neap_bytes key = {cursor->pending_key, cursor->pending_size};
    if (key.size == 0)
        return 0;
    cursor->pending_size = 0;
    MDB_val at = neap_val_of(key), data;
    int code = mdb_cursor_get(cursor->lmdb, &at, &data, MDB_SET_KEY);
    if (code != 0 || data.mv_size < CHECK_BYTES)
        return code ? code : MDB_CORRUPTED;
    return xor_checksum(cursor, key, at.mv_data, neap_bytes_of_val(data), cursor->pending_change);
}

/* Gives `entry`, which is under the cursor, another key before it. This may move the cursor, and writes. */
static int set_previous(neap_cursor *cursor, const neap_checked_entry *entry, uint32_t previous_hash)
{
    if (!entry->key.data) {
        cursor->last_key_hash = previous_hash;
        return 0;
    }
    if (is_pending(cursor, entry->key)) {
        cursor->pending_change ^= entry->previous_hash ^ previous_hash;
        return 0;
    }
    char key[NEAP_ENGINE_KEY_ROOM];
    memcpy(key, entry->key.data, entry->key.size);
    if (!is_long(entry->value)) {
        neap_bytes data = {entry->value.data - CHECK_BYTES, CHECK_BYTES + entry->value.size};
        return xor_checksum(cursor, (neap_bytes){key, entry->key.size}, entry->key.data, data,
                            entry->previous_hash ^ previous_hash);
    }
    int code = neap_cursor_flush(cursor);
    memcpy(cursor->pending_key, key, entry->key.size);
    cursor->pending_size = entry->key.size;
    cursor->pending_change = entry->previous_hash ^ previous_hash;
    return code;
}

static void wrap(neap_buffer *data, neap_bytes key, neap_bytes value, uint32_t previous_hash)
{
    uint32_t check = head_check(key, value) ^ previous_hash;
    data->size = 0;
    neap_buffer_append(data, &check, sizeof check);
    neap_buffer_append(data, value.data, value.size);
    if (is_long(value)) {
        check = rest_check(key, value);
        neap_buffer_append(data, &check, sizeof check);
    }
}

static int insert(neap_cursor *cursor, const neap_checked_entry *next, neap_bytes key, neap_bytes value)
{
    size_t before_bytes = cursor->open_bytes;
    int code = set_previous(cursor, next, key_hash(key));
    if (code != 0)
        return code;
    wrap(&cursor->spare, key, value, next->previous_hash);
    /* Changing the next entry may have copied this very page, which is then counted already. */
    const void *before = cursor->open_bytes - before_bytes < cursor->page_bytes ? next->key.data : NULL;
    return put_spare(cursor, key, before, next->key.data ? 0 : MDB_APPEND);
}

static int delete_found(neap_cursor *cursor, const neap_checked_entry *found, neap_bytes key)
{
    int code = mdb_cursor_del(cursor->lmdb, 0);
    if (code != 0)
        return code;
    count_write(cursor, found->key.data, true, 0);
    neap_checked_entry next;
    code = arrive(cursor, MDB_SET_RANGE, neap_val_of(key), key_hash(key), &next);
    return code ? code : set_previous(cursor, &next, found->previous_hash);
}

int neap_cursor_write(neap_cursor *cursor, const neap_checked_entry *found, neap_bytes key, neap_bytes value)
{
    if (!neap_bytes_equal(found->key, key))
        return insert(cursor, found, key, value);
    if (is_pending(cursor, key))
        cursor->pending_size = 0;
    if (!value.data)
        return delete_found(cursor, found, key);
    wrap(&cursor->spare, key, value, found->previous_hash);
    return put_spare(cursor, key, found->key.data, MDB_CURRENT);
}

void neap_cursor_clear(neap_cursor *cursor)
{
    neap_buffer_free(&cursor->spare);
    cursor->lmdb = NULL;
    cursor->open_bytes = cursor->pending_size = 0;
}
