#include "engine.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "chain.h"
#include "engine_file.h"
#include "guard.h"
#include "key_filter.h"
#include "neap/log.h"
#include "seal.h"

/* LMDB keeps a transaction's pages for the next one until the environment is closed. */
#define KEPT_PAGES_LIMIT (512 * NEAP_KIB)

struct neap_engine {
    neap_engine_file file;
    MDB_txn *txn; /* NULL when there is no file yet, or after a fault. */
    MDB_dbi database;
    neap_chain chain;
    neap_catalog catalog;
    size_t peak_bytes;
    bool unsynced; /* The last commit was not durable. */
    neap_key_filter filter;
    char *fault;
    bool damage;
};

/* One operation on the file, which runs under a guard. */
typedef struct {
    neap_engine *engine;
    neap_bytes key, value;
    enum { WANT_EXACT, WANT_NEXT, WANT_NEXT_HEAD } want;
    int section;
    bool durable;
    bool is_writing;
    neap_chain_entry found;
    int code;
} operation;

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
            neap_seal_remove(engine->file.path);
    }
    return repeat_fault(engine, error);
}

bool neap_engine_report_damage(neap_engine *engine, neap_error *error)
{
    return fail(engine, MDB_CORRUPTED, error);
}

/* Two kinds of damage are treated like a crash. LMDB trusts a page's own sizes when it copies one, so after a
 * fault in a write no memory can be trusted. And a temporary file may be a table's, whose failure a script
 * could catch, or task.on.error could blame on the message. */
static bool perform(void (*work)(void *argument), operation *self, neap_error *error)
{
    neap_engine *engine = self->engine;
    if (engine->fault)
        return repeat_fault(engine, error);
    bool finished = neap_guard_run(work, self);
    if (finished && self->code == 0)
        return true;
    fail(engine, finished ? self->code : MDB_CORRUPTED, error);
    if ((!finished && self->is_writing) || (engine->damage && !engine->file.path)) {
        neap_log(NEAP_LOG_ERROR, "%s. Neap stops at once; start it again", error->message);
        _exit(EXIT_FAILURE);
    }
    return false;
}

static neap_bytes whole_key(char room[NEAP_ENGINE_KEY_ROOM], int section, neap_bytes key)
{
    return neap_bytes_of_val(neap_section_key(room, section, key));
}

static int write_catalog(neap_engine *engine, neap_bytes label)
{
    engine->catalog.last_link = engine->chain.last_link;
    return neap_catalog_write(&engine->catalog, label, engine->chain.cursor);
}

static int begin(neap_engine *engine)
{
    int code = engine->file.env ? 0 : neap_engine_file_map(&engine->file);
    if (code == 0)
        code = mdb_txn_begin(engine->file.env, NULL, 0, &engine->txn);
    if (code == 0)
        code = mdb_dbi_open(engine->txn, NULL, 0, &engine->database);
    if (code == 0)
        code = mdb_cursor_open(engine->txn, engine->database, &engine->chain.cursor);
    engine->chain.page_bytes = engine->file.page_bytes;
    if (code != 0 || mdb_txn_id(engine->txn) > 1)
        return code;

    /* Nothing was ever committed, and the chain must start somewhere. */
    char room[NEAP_ENGINE_KEY_ROOM];
    engine->chain.last_link = neap_chain_link(whole_key(room, NEAP_CATALOG_SECTION, NEAP_NIL));
    return write_catalog(engine, NEAP_NIL);
}

static void abandon(neap_engine *engine)
{
    if (engine->txn)
        mdb_txn_abort(engine->txn);
    engine->txn = NULL;
    engine->peak_bytes = 0;
    neap_chain_clear(&engine->chain);
    neap_engine_file_unmap(&engine->file);
}

static void load_catalog(void *argument)
{
    operation *self = argument;
    neap_engine *engine = self->engine;
    if ((self->code = begin(engine)) != 0)
        return;
    neap_catalog stored = {0};
    if (neap_catalog_read(&stored, engine->chain.cursor, SIZE_MAX) != NEAP_CATALOG_READ ||
        stored.version != NEAP_COPY_VERSION || stored.section_count < engine->catalog.section_count) {
        neap_catalog_free(&stored);
        self->code = MDB_CORRUPTED;
        return;
    }
    neap_catalog_free(&engine->catalog);
    engine->catalog = stored;
    engine->chain.last_link = stored.last_link;
}

bool neap_engine_reset(neap_engine *engine, bool wipe, neap_error *error)
{
    abandon(engine);
    neap_key_filter_free(&engine->filter);
    free(engine->fault);
    engine->fault = NULL;
    engine->damage = false;
    neap_catalog_set_label(&engine->catalog, NEAP_NIL);
    for (int i = 0; i < engine->catalog.section_count; i++)
        engine->catalog.sections[i] = (neap_section){.name = engine->catalog.sections[i].name};

    int code = wipe ? neap_engine_file_remove(&engine->file) : 0;
    if (code != 0)
        return fail(engine, code, error);
    return !neap_engine_file_exists(&engine->file) ||
           perform(load_catalog, &(operation){.engine = engine}, error);
}

neap_engine *neap_engine_create(const char *path, const neap_store_spec *specs, int count, neap_error *error)
{
    if (count > NEAP_SECTION_LIMIT) {
        neap_error_set(error, "the job has %d stores, and the limit is %d", count, NEAP_SECTION_LIMIT);
        return NULL;
    }
    neap_guard_install();
    neap_engine *engine = neap_alloc(1, sizeof *engine);
    neap_engine_file_init(&engine->file, path);
    engine->catalog.sections = neap_alloc(count, sizeof(neap_section));
    engine->catalog.section_count = count;
    for (int i = 0; i < count; i++)
        engine->catalog.sections[i].name = neap_strdup(specs[i].name);
    return engine;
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

/* Leaves `key` and `value` nil if there is no such entry. */
static void read_entry(void *argument)
{
    operation *self = argument;
    neap_chain_entry *found = &self->found;
    if ((self->code = neap_chain_find(&self->engine->chain, self->key, found)) != 0)
        return;
    if (self->want == WANT_EXACT && !neap_bytes_equal(found->key, self->key)) {
        self->code = neap_key_filter_note_miss(&self->engine->filter, &self->engine->chain);
        return;
    }
    self->key = neap_section_strip(self->section, (MDB_val){found->key.size, (void *)found->key.data});
    if (!self->key.data)
        return;
    self->value = found->value;
    if (self->want != WANT_NEXT_HEAD)
        self->code = neap_chain_check_rest(found);
    else if (self->value.size > NEAP_CHAIN_HEAD_BYTES)
        self->value.size = NEAP_CHAIN_HEAD_BYTES;
}

bool neap_engine_get(neap_engine *engine, int section, neap_bytes key, neap_bytes *value, neap_error *error)
{
    *value = NEAP_NIL;
    if (engine->fault)
        return repeat_fault(engine, error);
    if (!engine->txn)
        return true;
    char room[NEAP_ENGINE_KEY_ROOM];
    key = whole_key(room, section, key);
    if (neap_key_filter_lacks(&engine->filter, key))
        return true;
    operation get = {.engine = engine, .key = key, .want = WANT_EXACT, .section = section};
    if (!perform(read_entry, &get, error))
        return false;
    *value = get.value;
    return true;
}

static bool seek(operation *self, bool after, neap_bytes *key, neap_bytes *value, neap_error *error)
{
    *key = *value = NEAP_NIL;
    if (!self->engine->txn && !self->engine->fault)
        return true;
    if (self->key.size > NEAP_RESERVED_KEY_LIMIT) {
        self->key.size = NEAP_RESERVED_KEY_LIMIT;
        after = true;
    }
    char room[NEAP_ENGINE_KEY_ROOM];
    self->key = whole_key(room, self->section, self->key);
    if (after)
        room[self->key.size++] = '\0';
    bool sound = perform(read_entry, self, error);
    if (sound) {
        *key = self->key;
        *value = self->value;
    }
    self->key = NEAP_NIL;
    return sound;
}

bool neap_engine_seek(neap_engine *engine, int section, neap_bytes from, bool after, neap_bytes *key,
                      neap_bytes *value, neap_error *error)
{
    operation next = {.engine = engine, .key = from, .want = WANT_NEXT, .section = section};
    return seek(&next, after, key, value, error);
}

bool neap_engine_peek(neap_engine *engine, int section, neap_bytes from, bool after, neap_bytes *key,
                      neap_bytes *head, neap_error *error)
{
    operation next = {.engine = engine, .key = from, .want = WANT_NEXT_HEAD, .section = section};
    return seek(&next, after, key, head, error);
}

static void account(neap_engine *engine, int section, neap_bytes key, neap_bytes old, neap_bytes value)
{
    if (section >= NEAP_SECTION_LIMIT)
        return;
    neap_section *totals = &engine->catalog.sections[section];
    totals->count += (value.data != NULL) - (old.data != NULL);
    if (old.data)
        totals->checksum -= neap_catalog_checksum(key, old);
    if (value.data)
        totals->checksum += neap_catalog_checksum(key, value);
}

static void write_entry(void *argument)
{
    operation *self = argument;
    neap_engine *engine = self->engine;
    char room[NEAP_ENGINE_KEY_ROOM];
    neap_bytes key = whole_key(room, self->section, self->key);
    if ((!engine->txn && (self->code = begin(engine)) != 0) ||
        (self->code = neap_chain_find(&engine->chain, key, &self->found)) != 0)
        return;
    bool exists = neap_bytes_equal(self->found.key, key);
    neap_bytes old = exists ? self->found.value : NEAP_NIL;
    if ((exists && (self->code = neap_chain_check_rest(&self->found)) != 0) ||
        (exists == (self->value.data != NULL) && neap_bytes_equal(old, self->value)))
        return;

    account(engine, self->section, self->key, old, self->value);
    if (!exists)
        neap_key_filter_add(&engine->filter, key);
    self->is_writing = true;
    self->code = neap_chain_write(&engine->chain, &self->found, key, self->value);
}

bool neap_engine_write(neap_engine *engine, int section, neap_bytes key, neap_bytes value, neap_error *error)
{
    if (!engine->txn && !engine->fault && !value.data)
        return true;
    return perform(write_entry,
                   &(operation){.engine = engine, .key = key, .value = value, .section = section}, error);
}

/* The label is `value`. */
static void commit(void *argument)
{
    operation *self = argument;
    neap_engine *engine = self->engine;
    self->is_writing = true;
    if ((!engine->txn && (self->code = begin(engine)) != 0) ||
        (self->code = neap_chain_flush(&engine->chain)) != 0 ||
        (self->code = write_catalog(engine, self->value)) != 0)
        return;
    self->code = neap_engine_file_commit(&engine->file, engine->txn, self->durable);
    engine->txn = NULL;
    if (self->code != 0)
        return;

    neap_catalog_set_label(&engine->catalog, self->value);
    if (engine->chain.open_bytes > engine->peak_bytes)
        engine->peak_bytes = engine->chain.open_bytes;
    neap_chain_clear(&engine->chain);
    if ((self->durable && engine->peak_bytes > KEPT_PAGES_LIMIT) ||
        neap_engine_file_is_cramped(&engine->file))
        abandon(engine);
    engine->unsynced = !self->durable;
    self->code = begin(engine);
}

bool neap_engine_make_room(neap_engine *engine, neap_error *error)
{
    return engine->chain.open_bytes < NEAP_TRANSACTION_BYTES ||
           perform(commit, &(operation){.engine = engine, .value = engine->catalog.label}, error);
}

bool neap_engine_commit(neap_engine *engine, neap_bytes label, neap_error *error)
{
    if (engine->fault)
        return repeat_fault(engine, error);
    neap_bytes old = engine->catalog.label;
    bool same_label = old.data && label.data ? neap_bytes_equal(old, label) : old.data == label.data;
    if (same_label && engine->chain.open_bytes == 0 && !engine->unsynced)
        return true;
    return perform(commit, &(operation){.engine = engine, .value = label, .durable = true}, error);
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
    return engine->chain.open_bytes;
}

const char *neap_engine_fault(const neap_engine *engine, bool *damage)
{
    if (damage)
        *damage = engine->damage;
    return engine->fault;
}
