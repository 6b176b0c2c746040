#include "engine.h"

#include <errno.h>
#include <stdlib.h>

#include "catalog.h"
#include "engine_file.h"
#include "key_filter.h"
#include "seal.h"

#define SECTION_LIMIT 30000 /* Twice this must fit in a key's prefix. */
#define NODE_OVERHEAD 10
#define KEYS_SCANNED_PER_MISS 32 /* What takes about as long. */
#define LEAST_MISSES 64
/* LMDB keeps a transaction's pages for the next one until the environment is closed. */
#define KEPT_PAGES_LIMIT (512 * NEAP_KIB)

struct neap_engine {
    neap_engine_file file;
    MDB_txn *txn; /* NULL when there is no file yet, or after a fault. */
    MDB_dbi database;
    MDB_cursor *cursor;
    neap_catalog catalog;
    size_t open_bytes, peak_bytes;
    bool unsynced; /* The last commit was not durable. */
    neap_key_filter filter;
    size_t misses; /* Searches in vain, which a filter would have spared. */
    char *fault;
    bool damage;
};

static bool repeat_fault(const neap_engine *engine, neap_error *error)
{
    return neap_fail(error, "%s", engine->fault);
}

static const char *advice(int code)
{
    switch (code) {
    case ENOSPC:
    case EDQUOT:
    case EFBIG:
        return "; the disk is full or a size limit was reached: free some space, and start the job again";
    case EIO: /* Also LMDB's code for a short write. */
        return "; the disk is full or failing: free some space, and start the job again";
    case ENOMEM:
    case MDB_MAP_FULL:
    case MDB_TXN_FULL:
        return "; checkpoint more often, or raise the limit on virtual memory (ulimit -v)";
    case EMFILE:
        return "; raise the limit on open files (ulimit -n)";
    default:
        return "";
    }
}

static bool fail(neap_engine *engine, int code, neap_error *error)
{
    const char *place = neap_engine_file_place(&engine->file);
    if (!engine->fault) {
        engine->damage = code < 0 && code != MDB_MAP_FULL && code != MDB_TXN_FULL && code != MDB_PANIC;
        engine->fault = engine->damage
                            ? neap_format("the local state in %s is damaged: %s", place, mdb_strerror(code))
                            : neap_format("cannot write the local state in %s: %s%s", place,
                                          mdb_strerror(code), advice(code));
        if (engine->damage && engine->file.path)
            neap_seal_remove(engine->file.path);
    }
    return repeat_fault(engine, error);
}

bool neap_engine_report_damage(neap_engine *engine, neap_error *error)
{
    return fail(engine, MDB_CORRUPTED, error);
}

static int begin(neap_engine *engine)
{
    int code = engine->file.env ? 0 : neap_engine_file_map(&engine->file);
    if (code == 0)
        code = mdb_txn_begin(engine->file.env, NULL, 0, &engine->txn);
    if (code == 0)
        code = mdb_dbi_open(engine->txn, NULL, 0, &engine->database);
    return code ? code : mdb_cursor_open(engine->txn, engine->database, &engine->cursor);
}

static void abandon(neap_engine *engine)
{
    if (engine->txn)
        mdb_txn_abort(engine->txn);
    engine->txn = NULL;
    engine->open_bytes = engine->peak_bytes = 0;
    neap_engine_file_unmap(&engine->file);
}

static int load_catalog(neap_engine *engine)
{
    neap_catalog stored = {0};
    neap_catalog_result result = neap_catalog_read(&stored, engine->cursor, SIZE_MAX);
    bool fits = result == NEAP_CATALOG_READ && stored.section_count == engine->catalog.section_count;
    if (fits) {
        neap_catalog_free(&engine->catalog);
        engine->catalog = stored;
    } else {
        neap_catalog_free(&stored);
    }
    return fits || result == NEAP_CATALOG_NONE ? 0 : MDB_CORRUPTED;
}

bool neap_engine_reset(neap_engine *engine, bool wipe, neap_error *error)
{
    abandon(engine);
    neap_key_filter_free(&engine->filter);
    engine->misses = 0;
    free(engine->fault);
    engine->fault = NULL;
    engine->damage = false;
    neap_catalog_set_label(&engine->catalog, NEAP_NIL);
    for (int i = 0; i < engine->catalog.section_count; i++)
        engine->catalog.sections[i] = (neap_section){.name = engine->catalog.sections[i].name};

    int code = wipe ? neap_engine_file_remove(&engine->file) : 0;
    if (code == 0 && neap_engine_file_exists(&engine->file) && (code = begin(engine)) == 0)
        code = load_catalog(engine);
    return code == 0 || fail(engine, code, error);
}

neap_engine *neap_engine_open(const char *path, const neap_store_spec *specs, int count, neap_error *error)
{
    if (count > SECTION_LIMIT) {
        neap_error_set(error, "the job has %d stores, and the limit is %d", count, SECTION_LIMIT);
        return NULL;
    }
    neap_engine *engine = neap_alloc(1, sizeof *engine);
    neap_engine_file_init(&engine->file, path);
    engine->catalog.sections = neap_alloc(count, sizeof(neap_section));
    engine->catalog.section_count = count;
    for (int i = 0; i < count; i++)
        engine->catalog.sections[i].name = neap_strdup(specs[i].name);
    if (neap_engine_reset(engine, false, error))
        return engine;
    neap_engine_close(engine);
    return NULL;
}

void neap_engine_close(neap_engine *engine)
{
    if (!engine)
        return;
    abandon(engine);
    neap_key_filter_free(&engine->filter);
    neap_engine_file_close(&engine->file);
    neap_catalog_free(&engine->catalog);
    free(engine->fault);
    free(engine);
}

/* Builds the filter once its absence has cost as much as the scan will. */
static int note_miss(neap_engine *engine)
{
    if (engine->filter.words || ++engine->misses < LEAST_MISSES)
        return 0;
    MDB_stat tree;
    int code = mdb_stat(engine->txn, engine->database, &tree);
    if (code != 0 || engine->misses < tree.ms_entries / KEYS_SCANNED_PER_MISS ||
        !neap_key_filter_create(&engine->filter, tree.ms_entries))
        return code;
    engine->misses = 0;

    MDB_cursor *scan;
    if ((code = mdb_cursor_open(engine->txn, engine->database, &scan)) != 0)
        return code;
    for (MDB_val key; (code = mdb_cursor_get(scan, &key, NULL, MDB_NEXT)) == 0;)
        neap_key_filter_add(&engine->filter, neap_bytes_of_val(key));
    mdb_cursor_close(scan);
    return code == MDB_NOTFOUND ? 0 : code;
}

bool neap_engine_get(neap_engine *engine, int section, neap_bytes key, neap_bytes *value, neap_error *error)
{
    *value = NEAP_NIL;
    if (engine->fault)
        return repeat_fault(engine, error);
    if (!engine->txn)
        return true;
    char room[NEAP_ENGINE_KEY_ROOM];
    MDB_val wanted = neap_section_key(room, section, key), found;
    if (neap_key_filter_lacks(&engine->filter, neap_bytes_of_val(wanted)))
        return true;
    int code = mdb_get(engine->txn, engine->database, &wanted, &found);
    if (code == 0)
        *value = neap_bytes_of_val(found);
    else if (code == MDB_NOTFOUND)
        code = note_miss(engine);
    return code == 0 || fail(engine, code, error);
}

bool neap_engine_seek(neap_engine *engine, int section, neap_bytes from, bool after, neap_bytes *key,
                      neap_bytes *value, neap_error *error)
{
    *key = *value = NEAP_NIL;
    if (engine->fault)
        return repeat_fault(engine, error);
    if (!engine->txn)
        return true;
    if (from.size > NEAP_RESERVED_KEY_LIMIT) {
        from.size = NEAP_RESERVED_KEY_LIMIT;
        after = true;
    }
    char room[NEAP_ENGINE_KEY_ROOM];
    MDB_val at = neap_section_key(room, section, from), found;
    if (after)
        room[at.mv_size++] = '\0';
    int code = mdb_cursor_get(engine->cursor, &at, &found, MDB_SET_RANGE);
    if (code == 0 && (*key = neap_section_strip(section, at)).data)
        *value = neap_bytes_of_val(found);
    return code == 0 || code == MDB_NOTFOUND || fail(engine, code, error);
}

static void account(neap_engine *engine, int section, neap_bytes key, neap_bytes old, neap_bytes value)
{
    if (section >= engine->catalog.section_count)
        return;
    neap_section *totals = &engine->catalog.sections[section];
    totals->count += (value.data != NULL) - (old.data != NULL);
    if (old.data)
        totals->checksum -= neap_catalog_checksum(key, old);
    if (value.data)
        totals->checksum += neap_catalog_checksum(key, value);
}

/* LMDB does not say how much a transaction holds. But it copies a page when it first writes to it, and that
 * shows: the cursor's key is then far from where it was. */
static void count_copied_page(neap_engine *engine, const void *before)
{
    MDB_val key = {0};
    (void)mdb_cursor_get(engine->cursor, &key, NULL, MDB_GET_CURRENT);
    size_t page = engine->file.page_bytes;
    if ((uintptr_t)key.mv_data - (uintptr_t)before + page > 2 * page)
        engine->open_bytes += page;
}

bool neap_engine_write(neap_engine *engine, int section, neap_bytes key, neap_bytes value, neap_error *error)
{
    if (engine->fault)
        return repeat_fault(engine, error);
    if (!engine->txn && !value.data)
        return true;
    int code = engine->txn ? 0 : begin(engine);
    if (code != 0)
        return fail(engine, code, error);

    char room[NEAP_ENGINE_KEY_ROOM];
    MDB_val wanted = neap_section_key(room, section, key), near = wanted, found;
    code = mdb_cursor_get(engine->cursor, &near, &found, MDB_SET_RANGE);
    if (code != 0 && code != MDB_NOTFOUND)
        return fail(engine, code, error);
    bool is_last = code == MDB_NOTFOUND;
    bool exists = !is_last && neap_bytes_equal(neap_bytes_of_val(near), neap_bytes_of_val(wanted));
    neap_bytes old = exists ? neap_bytes_of_val(found) : NEAP_NIL;
    if (exists == (value.data != NULL) && neap_bytes_equal(old, value))
        return true;

    account(engine, section, key, old, value);
    if (!exists)
        neap_key_filter_add(&engine->filter, neap_bytes_of_val(wanted));
    if (value.data) {
        unsigned flags = is_last ? MDB_APPEND : exists ? MDB_CURRENT : 0;
        code = mdb_cursor_put(engine->cursor, &wanted, &(MDB_val){value.size, (void *)value.data}, flags);
    } else {
        code = mdb_cursor_del(engine->cursor, 0);
    }
    if (code != 0)
        return fail(engine, code, error);

    /* Never nothing, so that the estimate also tells whether there is anything to commit. */
    bool in_place = exists && value.size < engine->file.page_bytes / 4;
    engine->open_bytes += in_place ? engine->open_bytes == 0 : wanted.mv_size + value.size + NODE_OVERHEAD;
    if (!is_last)
        count_copied_page(engine, near.mv_data);
    return true;
}

static bool commit(neap_engine *engine, neap_bytes label, bool is_last, neap_error *error)
{
    int code = engine->txn ? 0 : begin(engine);
    if (code == 0)
        code = neap_catalog_write(&engine->catalog, label, engine->cursor);
    if (code == 0) {
        code = neap_engine_file_commit(&engine->file, engine->txn, is_last);
        engine->txn = NULL;
    }
    if (code != 0)
        return fail(engine, code, error);

    neap_catalog_set_label(&engine->catalog, label);
    if (engine->open_bytes > engine->peak_bytes)
        engine->peak_bytes = engine->open_bytes;
    engine->open_bytes = 0;
    if ((is_last && engine->peak_bytes > KEPT_PAGES_LIMIT) || neap_engine_file_is_cramped(&engine->file))
        abandon(engine);
    engine->unsynced = !is_last;
    code = begin(engine);
    return code == 0 || fail(engine, code, error);
}

bool neap_engine_make_room(neap_engine *engine, neap_error *error)
{
    return engine->open_bytes < NEAP_TRANSACTION_BYTES || commit(engine, engine->catalog.label, false, error);
}

bool neap_engine_commit(neap_engine *engine, neap_bytes label, neap_error *error)
{
    if (engine->fault)
        return repeat_fault(engine, error);
    neap_bytes old = engine->catalog.label;
    bool same_label = old.data && label.data ? neap_bytes_equal(old, label) : old.data == label.data;
    if (same_label && engine->open_bytes == 0 && !engine->unsynced)
        return true;
    return commit(engine, label, true, error);
}

neap_bytes neap_engine_label(const neap_engine *engine)
{
    return engine->catalog.label;
}

int64_t neap_engine_count(const neap_engine *engine, int section)
{
    return engine->catalog.sections[section].count;
}

size_t neap_engine_open_bytes(const neap_engine *engine)
{
    return engine->open_bytes;
}

const char *neap_engine_fault(const neap_engine *engine, bool *damage)
{
    if (damage)
        *damage = engine->damage;
    return engine->fault;
}
