#include "engine.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "bloom_filter.h"
#include "checked_cursor.h"
#include "crash_handler.h"
#include "engine_file.h"
#include "neap/log.h"
#include "saved_stat.h"

/* LMDB keeps a transaction's pages for the next one until the environment is closed. */
#define KEPT_PAGES_LIMIT (512 * NEAP_KIB)

struct neap_engine {
    neap_engine_file file;
    MDB_txn *txn; /* NULL when there is no file yet, or after a fault. */
    neap_cursor cursor;
    neap_catalog catalog;
    bool keeps_many_pages;
    bool unsynced; /* The last commit was not durable. */
    neap_bloom_filter filter;
    char *fault;
    bool damage;
};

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
        return "; raise the limit on virtual memory (ulimit -v), or give the container fewer tasks";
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
                            ? neap_format("the local state in %s is damaged: %s", place,
                                          code == MDB_CORRUPTED ? "it does not hold what was written"
                                                                : mdb_strerror(code))
                            : neap_format("cannot write the local state in %s: %s%s", place,
                                          mdb_strerror(code), advice(code));
        if (engine->damage && engine->file.path)
            neap_saved_stat_remove(engine->file.path);
    }
    return neap_fail(error, "%s", engine->fault);
}

bool neap_engine_report_damage(neap_engine *engine, neap_error *error)
{
    return fail(engine, MDB_CORRUPTED, error);
}

/* Until the saved stat is gone, the next start would trust the file and crash in the same place. So that
 * comes first: the heap may be damaged too. */
static _Noreturn void exit_damaged(void *argument)
{
    neap_engine *engine = argument;
    if (engine->file.path)
        neap_saved_stat_remove(engine->file.path);
    neap_error error;
    fail(engine, MDB_CORRUPTED, &error);
    neap_log(NEAP_LOG_ERROR, "%s. Neap stops at once; start it again", error.message);
    _exit(EXIT_FAILURE);
}

/* Every use of the file is between this and `leave`, which takes LMDB's code for it. */
static bool enter(neap_engine *engine, neap_error *error)
{
    if (engine->fault)
        return neap_fail(error, "%s", engine->fault);
    neap_crash_handler_set(exit_damaged, engine);
    return true;
}

static bool leave(neap_engine *engine, int code, neap_error *error)
{
    neap_crash_handler_set(NULL, NULL);
    if (code == 0)
        return true;
    fail(engine, code, error);
    /* A temporary file may be a table's, whose failure a script could catch, or task.on.error could blame on
     * the message. */
    if (engine->damage && !engine->file.path)
        exit_damaged(engine);
    return false;
}

/* Starts a transaction, from the catalog in the file. */
static int begin(neap_engine *engine)
{
    int code = engine->file.env ? 0 : neap_engine_file_map(&engine->file);
    if (code != 0 || (code = mdb_txn_begin(engine->file.env, NULL, 0, &engine->txn)) != 0)
        return code;
    neap_catalog stored = {0};
    code = neap_cursor_open(&engine->cursor, engine->txn, engine->file.page_bytes, &stored);
    if (code == MDB_NOTFOUND && mdb_txn_id(engine->txn) == 1) /* Nothing was ever committed. */
        return neap_catalog_write(&engine->catalog, NEAP_NIL, engine->cursor.last_key_hash,
                                  engine->cursor.lmdb);
    if (code != 0 || stored.version != NEAP_COPY_VERSION ||
        stored.section_count < engine->catalog.section_count) {
        neap_catalog_free(&stored);
        return code > 0 ? code : MDB_CORRUPTED;
    }
    neap_catalog_move(&engine->catalog, &stored);
    return 0;
}

static void abandon(neap_engine *engine)
{
    if (engine->txn)
        mdb_txn_abort(engine->txn);
    engine->txn = NULL;
    engine->keeps_many_pages = false;
    neap_cursor_clear(&engine->cursor);
    neap_engine_file_unmap(&engine->file);
}

bool neap_engine_reset(neap_engine *engine, bool wipe, neap_error *error)
{
    abandon(engine);
    neap_bloom_filter_free(&engine->filter);
    free(engine->fault);
    engine->fault = NULL;
    engine->damage = false;
    neap_catalog_clear(&engine->catalog);

    int code = wipe ? neap_engine_file_remove(&engine->file) : 0;
    if (code != 0)
        return fail(engine, code, error);
    return !neap_engine_file_exists(&engine->file) ||
           (enter(engine, error) && leave(engine, begin(engine), error));
}

neap_engine *neap_engine_create(const char *path, const neap_store_spec *specs, int count, neap_error *error)
{
    if (count > NEAP_SECTION_LIMIT) {
        neap_error_set(error, "the job has %d stores, and the limit is %d", count, NEAP_SECTION_LIMIT);
        return NULL;
    }
    neap_engine *engine = neap_alloc(1, sizeof *engine);
    neap_engine_file_init(&engine->file, path);
    for (int i = 0; i < count; i++)
        neap_catalog_add_section(&engine->catalog, neap_bytes_of(specs[i].name));
    return engine;
}

void neap_engine_close(neap_engine *engine)
{
    if (!engine)
        return;
    abandon(engine);
    neap_bloom_filter_free(&engine->filter);
    neap_engine_file_close(&engine->file);
    neap_catalog_free(&engine->catalog);
    free(engine->fault);
    free(engine);
}

static int read_exact(neap_engine *engine, neap_bytes key, neap_bytes *value)
{
    if (!engine->txn || neap_bloom_filter_lacks(&engine->filter, key))
        return 0;
    neap_checked_entry found;
    int code = neap_cursor_find(&engine->cursor, key, &found);
    if (code == 0 && !neap_bytes_equal(found.key, key))
        return neap_bloom_filter_note_miss(&engine->filter, &engine->cursor);
    if (code == 0 && (code = neap_cursor_check_rest(&found)) == 0)
        *value = found.value;
    return code;
}

bool neap_engine_get(neap_engine *engine, int section, neap_bytes key, neap_bytes *value, neap_error *error)
{
    *value = NEAP_NIL;
    char room[NEAP_ENGINE_KEY_ROOM];
    return enter(engine, error) &&
           leave(engine, read_exact(engine, neap_section_key(room, section, key), value), error);
}

bool neap_engine_seek(neap_engine *engine, int section, neap_bytes from, bool after, bool head_only,
                      neap_bytes *key, neap_bytes *value, neap_error *error)
{
    *key = *value = NEAP_NIL;
    if (from.size > NEAP_RESERVED_KEY_LIMIT) {
        from.size = NEAP_RESERVED_KEY_LIMIT;
        after = true;
    }
    char room[NEAP_ENGINE_KEY_ROOM];
    from = neap_section_key(room, section, from);
    if (after)
        room[from.size++] = '\0';
    if (!enter(engine, error))
        return false;
    neap_checked_entry found = {0};
    int code = engine->txn ? neap_cursor_find(&engine->cursor, from, &found) : 0;
    neap_bytes stripped = code == 0 ? neap_section_strip(section, found.key) : NEAP_NIL;
    if (stripped.data && (head_only || (code = neap_cursor_check_rest(&found)) == 0)) {
        *key = stripped;
        *value = found.value;
        if (head_only && value->size > NEAP_CHECKED_HEAD_BYTES)
            value->size = NEAP_CHECKED_HEAD_BYTES;
    }
    return leave(engine, code, error);
}

static int write_entry(neap_engine *engine, int section, neap_bytes key, neap_bytes value)
{
    if (!engine->txn && !value.data)
        return 0;
    char room[NEAP_ENGINE_KEY_ROOM];
    neap_bytes whole = neap_section_key(room, section, key);
    neap_checked_entry found;
    int code = engine->txn ? 0 : begin(engine);
    if (code != 0 || (code = neap_cursor_find(&engine->cursor, whole, &found)) != 0)
        return code;
    bool exists = neap_bytes_equal(found.key, whole);
    neap_bytes old = exists ? found.value : NEAP_NIL;
    if ((exists && (code = neap_cursor_check_rest(&found)) != 0) ||
        (exists == (value.data != NULL) && neap_bytes_equal(old, value)))
        return code;

    if (section < NEAP_SECTION_LIMIT)
        neap_catalog_update(&engine->catalog, section, key, old, value);
    if (!exists)
        neap_bloom_filter_add(&engine->filter, whole);
    return neap_cursor_write(&engine->cursor, &found, whole, value);
}

bool neap_engine_write(neap_engine *engine, int section, neap_bytes key, neap_bytes value, neap_error *error)
{
    return enter(engine, error) && leave(engine, write_entry(engine, section, key, value), error);
}

static int commit(neap_engine *engine, neap_bytes label, bool durable)
{
    neap_cursor *cursor = &engine->cursor;
    int code = engine->txn ? 0 : begin(engine);
    if (code != 0 || (code = neap_cursor_flush(cursor)) != 0 ||
        (code = neap_catalog_write(&engine->catalog, label, cursor->last_key_hash, cursor->lmdb)) != 0)
        return code;
    code = neap_engine_file_commit(&engine->file, engine->txn, durable);
    engine->txn = NULL;
    if (code != 0)
        return code;

    engine->keeps_many_pages |= cursor->open_bytes > KEPT_PAGES_LIMIT;
    neap_cursor_clear(cursor);
    if ((durable && engine->keeps_many_pages) || neap_engine_file_is_cramped(&engine->file))
        abandon(engine);
    engine->unsynced = !durable;
    return begin(engine);
}

bool neap_engine_make_room(neap_engine *engine, size_t limit_bytes, neap_error *error)
{
    return engine->cursor.open_bytes < limit_bytes ||
           (enter(engine, error) && leave(engine, commit(engine, engine->catalog.label, false), error));
}

bool neap_engine_commit(neap_engine *engine, neap_bytes label, neap_error *error)
{
    neap_bytes old = engine->catalog.label;
    bool same_label = old.data && label.data ? neap_bytes_equal(old, label) : old.data == label.data;
    bool needed = !same_label || engine->cursor.open_bytes > 0 || engine->unsynced;
    return enter(engine, error) && leave(engine, needed ? commit(engine, label, true) : 0, error);
}

void neap_engine_void_label(neap_engine *engine)
{
    neap_catalog_void_label(&engine->catalog);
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
    return engine->cursor.open_bytes;
}

const char *neap_engine_fault(const neap_engine *engine, bool *damage)
{
    if (damage)
        *damage = engine->damage;
    return engine->fault;
}
