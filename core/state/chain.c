#include "chain.h"

#define CHECK_BYTES sizeof(uint32_t)
#define NODE_OVERHEAD 10

static MDB_val val_of(neap_bytes bytes)
{
    return (MDB_val){bytes.size, (void *)bytes.data};
}

static uint32_t read_check(const char *at)
{
    uint32_t check;
    memcpy(&check, at, sizeof check);
    return check;
}

static void write_check(char *at, uint32_t check)
{
    memcpy(at, &check, sizeof check);
}

static bool is_long(neap_bytes value)
{
    return value.size > NEAP_CHAIN_HEAD_BYTES;
}

uint32_t neap_chain_link(neap_bytes key)
{
    return (uint32_t)neap_hash(key, 0);
}

static uint32_t head_check(neap_bytes key, neap_bytes value)
{
    neap_bytes head = {value.data, is_long(value) ? NEAP_CHAIN_HEAD_BYTES : value.size};
    return (uint32_t)neap_hash(head, neap_hash(key, value.size));
}

static uint32_t rest_check(neap_bytes key, neap_bytes value)
{
    return (uint32_t)neap_catalog_checksum(key, value);
}

neap_bytes neap_chain_unwrap(MDB_val data)
{
    if (data.mv_size < CHECK_BYTES)
        return NEAP_NIL;
    neap_bytes value = {(const char *)data.mv_data + CHECK_BYTES, data.mv_size - CHECK_BYTES};
    if (is_long(value))
        value.size -= CHECK_BYTES;
    return value;
}

static bool is_relinked(const neap_chain *chain, neap_bytes key)
{
    return neap_bytes_equal(key, (neap_bytes){chain->relinked_key, chain->relinked_size});
}

/* Moves the cursor, to an entry that must have `link`. */
static int arrive(neap_chain *chain, MDB_cursor_op move, MDB_val key, uint32_t link, neap_chain_entry *entry)
{
    MDB_val data;
    int code = mdb_cursor_get(chain->cursor, &key, &data, move);
    *entry = (neap_chain_entry){.link = link};
    if (code != 0)
        return code != MDB_NOTFOUND ? code : link == chain->last_link ? 0 : MDB_CORRUPTED;

    entry->key = neap_bytes_of_val(key);
    entry->value = neap_chain_unwrap(data);
    if (key.mv_size == 0 || key.mv_size >= NEAP_ENGINE_KEY_ROOM || !entry->value.data)
        return MDB_CORRUPTED;
    uint32_t check = read_check(data.mv_data) ^ (is_relinked(chain, entry->key) ? chain->link_change : 0);
    return check == (head_check(entry->key, entry->value) ^ link) ? 0 : MDB_CORRUPTED;
}

int neap_chain_next(neap_chain *chain, neap_chain_entry *entry)
{
    return arrive(chain, MDB_NEXT, (MDB_val){0}, neap_chain_link(entry->key), entry);
}

int neap_chain_find(neap_chain *chain, neap_bytes key, neap_chain_entry *entry)
{
    MDB_val at = val_of(key), data;
    int code = mdb_cursor_get(chain->cursor, &at, &data, MDB_SET_RANGE);
    if (code == 0 || code == MDB_NOTFOUND)
        code = mdb_cursor_get(chain->cursor, &at, &data, code == 0 ? MDB_PREV : MDB_LAST);
    if (code != 0)
        return code == MDB_NOTFOUND ? MDB_CORRUPTED : code;

    /* A damaged branch page leads to sound entries, but in the wrong place. */
    entry->key = neap_bytes_of_val(at);
    if (at.mv_size >= NEAP_ENGINE_KEY_ROOM || neap_bytes_compare(entry->key, key) >= 0)
        return MDB_CORRUPTED;
    code = neap_chain_next(chain, entry);
    return code == 0 && entry->key.data && neap_bytes_compare(entry->key, key) < 0 ? MDB_CORRUPTED : code;
}

int neap_chain_check_rest(const neap_chain_entry *entry)
{
    neap_bytes value = entry->value;
    bool sound = !is_long(value) || read_check(value.data + value.size) == rest_check(entry->key, value);
    return sound ? 0 : MDB_CORRUPTED;
}

/* LMDB does not say how much a transaction holds. But it copies a page when it first writes to it, and that
 * shows: the cursor's key is then far from where it was `before`. */
static void count_write(neap_chain *chain, const void *before, bool existed, size_t bytes)
{
    size_t page = chain->page_bytes;
    chain->open_bytes += existed && bytes < page / 4 ? chain->open_bytes == 0 : bytes + NODE_OVERHEAD;
    if (!before)
        return;
    MDB_val key = {0};
    (void)mdb_cursor_get(chain->cursor, &key, NULL, MDB_GET_CURRENT);
    if ((uintptr_t)key.mv_data - (uintptr_t)before + page > 2 * page)
        chain->open_bytes += page;
}

/* Writes `spare` as the data of `key`. */
static int put_spare(neap_chain *chain, neap_bytes key, const void *before, unsigned flags)
{
    MDB_val at = val_of(key), data = {chain->spare.size, chain->spare.data};
    int code = mdb_cursor_put(chain->cursor, &at, &data, flags);
    if (code == 0)
        count_write(chain, before, flags == MDB_CURRENT, key.size + chain->spare.size);
    return code;
}

/* Of the entry under the cursor, whose key is at `before`. */
static int change_link(neap_chain *chain, neap_bytes key, const void *before, neap_bytes data,
                       uint32_t change)
{
    chain->spare.size = 0;
    neap_buffer_append(&chain->spare, data.data, data.size);
    write_check(chain->spare.data, read_check(data.data) ^ change);
    return put_spare(chain, key, before, MDB_CURRENT);
}

int neap_chain_flush(neap_chain *chain)
{
    neap_bytes key = {chain->relinked_key, chain->relinked_size};
    if (key.size == 0)
        return 0;
    chain->relinked_size = 0;
    MDB_val at = val_of(key), data;
    int code = mdb_cursor_get(chain->cursor, &at, &data, MDB_SET_KEY);
    if (code != 0 || data.mv_size < CHECK_BYTES)
        return code ? code : MDB_CORRUPTED;
    return change_link(chain, key, at.mv_data, neap_bytes_of_val(data), chain->link_change);
}

/* Gives `entry`, which is under the cursor, another key before it. This may move the cursor, and writes. */
static int relink(neap_chain *chain, const neap_chain_entry *entry, uint32_t link)
{
    if (!entry->key.data) {
        chain->last_link = link;
        return 0;
    }
    if (is_relinked(chain, entry->key)) {
        chain->link_change ^= entry->link ^ link;
        return 0;
    }
    char key[NEAP_ENGINE_KEY_ROOM];
    memcpy(key, entry->key.data, entry->key.size);
    if (!is_long(entry->value)) {
        neap_bytes data = {entry->value.data - CHECK_BYTES, CHECK_BYTES + entry->value.size};
        return change_link(chain, (neap_bytes){key, entry->key.size}, entry->key.data, data,
                           entry->link ^ link);
    }
    int code = neap_chain_flush(chain);
    memcpy(chain->relinked_key, key, entry->key.size);
    chain->relinked_size = entry->key.size;
    chain->link_change = entry->link ^ link;
    return code;
}

static void wrap(neap_buffer *data, neap_bytes key, neap_bytes value, uint32_t link)
{
    uint32_t check = head_check(key, value) ^ link;
    data->size = 0;
    neap_buffer_append(data, &check, sizeof check);
    neap_buffer_append(data, value.data, value.size);
    if (is_long(value)) {
        check = rest_check(key, value);
        neap_buffer_append(data, &check, sizeof check);
    }
}

static int insert(neap_chain *chain, const neap_chain_entry *next, neap_bytes key, neap_bytes value)
{
    size_t before_bytes = chain->open_bytes;
    int code = relink(chain, next, neap_chain_link(key));
    if (code != 0)
        return code;
    wrap(&chain->spare, key, value, next->link);
    /* Changing the link may have copied this very page, which is then counted already. */
    const void *before = chain->open_bytes - before_bytes < chain->page_bytes ? next->key.data : NULL;
    return put_spare(chain, key, before, next->key.data ? 0 : MDB_APPEND);
}

static int delete_found(neap_chain *chain, const neap_chain_entry *found, neap_bytes key)
{
    int code = mdb_cursor_del(chain->cursor, 0);
    if (code != 0)
        return code;
    count_write(chain, found->key.data, true, 0);
    neap_chain_entry next;
    code = arrive(chain, MDB_SET_RANGE, val_of(key), neap_chain_link(key), &next);
    return code ? code : relink(chain, &next, found->link);
}

int neap_chain_write(neap_chain *chain, const neap_chain_entry *found, neap_bytes key, neap_bytes value)
{
    if (!neap_bytes_equal(found->key, key))
        return insert(chain, found, key, value);
    if (is_relinked(chain, key))
        chain->relinked_size = 0;
    if (!value.data)
        return delete_found(chain, found, key);
    wrap(&chain->spare, key, value, found->link);
    return put_spare(chain, key, found->key.data, MDB_CURRENT);
}

void neap_chain_clear(neap_chain *chain)
{
    neap_buffer_free(&chain->spare);
    chain->cursor = NULL;
    chain->open_bytes = chain->relinked_size = 0;
}
