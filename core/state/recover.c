#include "recover.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "chain.h"
#include "engine.h"
#include "guard.h"
#include "neap/log.h"
#include "seal.h"

#define SLICE_BYTES (256 * NEAP_KIB)
#define ENTRY_COST_BYTES 32 /* What handling an entry costs, beside its bytes. */

typedef enum { DAMAGED, SOUND, EMPTY, REWRITING, REWRITTEN, FAILED } verdict;

typedef struct neap_recovery {
    char *path, *new_path;
    size_t file_bytes;
    bool is_sole;
    neap_store_spec *stores; /* Of the new file. Only their names are set. */
    int store_count;
    neap_error *error; /* The current call's. */
    verdict verdict;

    MDB_env *env;
    MDB_txn *txn;
    MDB_cursor *cursor;
    neap_catalog catalog; /* Its counts and sums run down as entries are copied. */
    neap_engine *rewritten;
    int store; /* The one being copied. */
    bool store_begun;
} recovery;

static bool can_map(size_t bytes)
{
    void *map = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return map != MAP_FAILED && munmap(map, bytes) == 0;
}

static verdict open_old(recovery *self)
{
    /* The margin turns a wild read past the file's end into a fault. */
    size_t map_bytes = (self->file_bytes / NEAP_MIB + 1) * 2 * NEAP_MIB;
    int code = mdb_env_create(&self->env);
    if (code == 0) {
        mdb_env_set_assert(self->env, neap_guard_on_assertion);
        mdb_env_set_mapsize(self->env, map_bytes);
        code = mdb_env_open(self->env, self->path, MDB_NOSUBDIR | MDB_NOLOCK | MDB_RDONLY, 0);
    }
    /* A damaged header can ask for an absurd map. */
    if (code > 0 && !((code == ENOMEM || code == EINVAL) && can_map(map_bytes))) {
        neap_error_set(self->error, "cannot read the local state in %s: %s", self->path, mdb_strerror(code));
        return FAILED;
    }
    /* If the headers fault, let it be in mdb_env_stat, which has nothing to leak. */
    MDB_stat tree;
    MDB_dbi database;
    bool opened = code == 0 && mdb_env_stat(self->env, &tree) == 0 &&
                  mdb_txn_begin(self->env, NULL, MDB_RDONLY, &self->txn) == 0 &&
                  mdb_dbi_open(self->txn, NULL, 0, &database) == 0 &&
                  mdb_cursor_open(self->txn, database, &self->cursor) == 0;
    return opened ? SOUND : DAMAGED;
}

static int old_section(const recovery *self, int store)
{
    for (int i = 0; i < self->catalog.section_count; i++)
        if (strcmp(self->catalog.sections[i].name, self->stores[store].name) == 0)
            return i;
    return -1;
}

static bool has_same_stores(const recovery *self)
{
    for (int i = 0; i < self->store_count; i++)
        if (old_section(self, i) != i)
            return false;
    return self->is_sole || self->catalog.section_count == self->store_count;
}

static void add_store(recovery *self, const char *name)
{
    self->stores = neap_realloc(self->stores, (self->store_count + 1) * sizeof *self->stores);
    self->stores[self->store_count++] = (neap_store_spec){.name = neap_strdup(name)};
}

static void keep_or_drop_other_stores(recovery *self)
{
    for (int section = 0; section < self->catalog.section_count; section++) {
        const neap_section *old = &self->catalog.sections[section];
        bool settled = old->count == 0;
        for (int store = 0; !settled && store < self->store_count; store++)
            settled = strcmp(old->name, self->stores[store].name) == 0;
        if (!settled && self->is_sole)
            add_store(self, old->name);
        else if (!settled)
            neap_log(NEAP_LOG_WARN,
                     "the job no longer has the store '%s', so it is dropped from %s; its changelog stays",
                     old->name, self->path);
    }
}

/* SOUND once the store is copied whole. */
static verdict copy_store(recovery *self, size_t *spent_bytes)
{
    int section = old_section(self, self->store);
    if (section < 0)
        return SOUND;
    neap_section *left = &self->catalog.sections[section];
    char room[NEAP_ENGINE_KEY_ROOM];
    MDB_val at = neap_section_key(room, section, NEAP_NIL), found;
    for (; left->count > 0; left->count--) {
        if (*spent_bytes >= SLICE_BYTES)
            return REWRITING;
        if (mdb_cursor_get(self->cursor, &at, &found, self->store_begun ? MDB_NEXT : MDB_SET_RANGE) != 0)
            return DAMAGED;
        self->store_begun = true;
        neap_bytes key = neap_section_strip(section, at);
        neap_bytes value = self->catalog.version == 1 ? neap_bytes_of_val(found) : neap_chain_unwrap(found);
        if (!key.data || !value.data || value.size > self->file_bytes)
            return DAMAGED;
        /* This reads every byte, so no fault can come in the middle of the write. */
        left->checksum -= neap_catalog_checksum(key, value);
        if (!neap_engine_write(self->rewritten, self->store, key, value, self->error) ||
            !neap_engine_make_room(self->rewritten, self->error))
            return FAILED;
        *spent_bytes += ENTRY_COST_BYTES + key.size + value.size;
    }
    return left->checksum == 0 ? SOUND : DAMAGED;
}

static verdict copy_slice(recovery *self)
{
    for (size_t spent_bytes = 0; self->store < self->store_count; self->store++, self->store_begun = false) {
        verdict copied = copy_store(self, &spent_bytes);
        if (copied != SOUND)
            return copied;
    }
    if (!neap_engine_commit(self->rewritten, self->catalog.label, self->error))
        return FAILED;
    return access(self->new_path, F_OK) == 0 ? REWRITTEN : EMPTY;
}

/* Why the file cannot be used as it is, or NULL if it can. */
static const char *reason_to_rewrite(const recovery *self)
{
    if (self->catalog.version < NEAP_COPY_VERSION)
        return "has an older format";
    if (!neap_seal_holds(self->path))
        return "changed after its last save";
    return has_same_stores(self) ? NULL : "has other stores than the job";
}

static verdict judge(recovery *self)
{
    verdict opened = self->file_bytes ? open_old(self) : DAMAGED;
    if (opened != SOUND)
        return opened;
    switch (neap_catalog_read(&self->catalog, self->cursor, self->file_bytes)) {
    case NEAP_CATALOG_NONE:
        return mdb_txn_id(self->txn) == 0 ? EMPTY : DAMAGED;
    case NEAP_CATALOG_DAMAGED:
        return DAMAGED;
    case NEAP_CATALOG_NEWER:
        neap_error_set(self->error,
                       "the local state in %s has a newer format than version %d, which this Neap reads; "
                       "upgrade Neap, or use another --state-dir",
                       self->path, NEAP_COPY_VERSION);
        return FAILED;
    case NEAP_CATALOG_READ:
        break;
    }
    const char *reason = reason_to_rewrite(self);
    if (!reason)
        return SOUND;
    neap_log(NEAP_LOG_INFO, "checking and rewriting the local state in %s, which %s", self->path, reason);
    keep_or_drop_other_stores(self);
    self->rewritten = neap_engine_create(self->new_path, self->stores, self->store_count, self->error);
    return self->rewritten ? REWRITING : FAILED;
}

static void step_guarded(void *argument)
{
    recovery *self = argument;
    self->verdict = self->rewritten ? copy_slice(self) : judge(self);
}

static void close_files(recovery *self)
{
    neap_engine_close(self->rewritten);
    if (self->cursor)
        mdb_cursor_close(self->cursor);
    if (self->txn)
        mdb_txn_abort(self->txn);
    if (self->env)
        mdb_env_close(self->env);
    self->rewritten = NULL;
    self->cursor = NULL;
    self->txn = NULL;
    self->env = NULL;
}

static int remove_damaged(const recovery *self)
{
    if (!self->is_sole || self->file_bytes == 0) {
        neap_log(NEAP_LOG_WARN, "the local state in %s is damaged, and is discarded", self->path);
        return unlink(self->path);
    }
    char *aside = neap_format("%s.damaged", self->path);
    neap_log(NEAP_LOG_WARN, "the local state in %s is damaged, and is set aside as %s", self->path, aside);
    int failed = rename(self->path, aside);
    free(aside);
    return failed;
}

static bool carry_out(const recovery *self)
{
    if (self->verdict == SOUND || self->verdict == FAILED)
        return self->verdict == SOUND;
    neap_seal_remove(self->path);
    int failed = self->verdict == REWRITTEN ? rename(self->new_path, self->path)
                 : self->verdict == DAMAGED ? remove_damaged(self)
                                            : unlink(self->path);
    if (failed)
        return neap_fail(self->error, "cannot replace the local state in %s: %s", self->path,
                         strerror(errno));
    neap_seal_write(self->path);
    return true;
}

bool neap_recovery_advance(recovery *self, neap_error *error)
{
    self->error = error;
    if (!neap_guard_run(step_guarded, self))
        self->verdict = DAMAGED;
    if (self->verdict == REWRITING)
        return true;
    close_files(self);
    return carry_out(self);
}

static void remove_draft(const recovery *self)
{
    unlink(self->new_path);
    neap_seal_remove(self->new_path);
}

recovery *neap_recovery_begin(const char *path, bool is_sole, const neap_store_spec *specs, int count,
                              neap_error *error)
{
    neap_guard_install();
    recovery *self = neap_alloc(1, sizeof *self);
    *self = (recovery){.path = neap_strdup(path),
                       .new_path = neap_format("%s.new", path),
                       .is_sole = is_sole,
                       .verdict = EMPTY};
    for (int i = 0; i < count; i++)
        add_store(self, specs[i].name);
    remove_draft(self); /* A crash may have left one. */

    struct stat file;
    bool exists = stat(path, &file) == 0;
    self->file_bytes = exists ? (size_t)file.st_size : 0;
    if (exists ? neap_recovery_advance(self, error)
               : errno == ENOENT ||
                     neap_fail(error, "cannot read the local state in %s: %s", path, strerror(errno)))
        return self;
    neap_recovery_end(self);
    return NULL;
}

size_t neap_recovery_bytes(const recovery *self)
{
    return self->verdict == REWRITING ? self->file_bytes : 0;
}

void neap_recovery_end(recovery *self)
{
    if (!self)
        return;
    close_files(self);
    remove_draft(self);
    neap_catalog_free(&self->catalog);
    for (int i = 0; i < self->store_count; i++)
        free((char *)self->stores[i].name);
    free(self->stores);
    free(self->path);
    free(self->new_path);
    free(self);
}
