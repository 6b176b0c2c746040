#include "recover.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "catalog.h"
#include "engine.h"
#include "guard.h"
#include "seal.h"

typedef enum { DAMAGED, SOUND, EMPTY, REWRITTEN, FAILED } verdict;

typedef struct {
    const char *path, *new_path;
    size_t file_bytes;
    const neap_store_spec *specs;
    int count;
    neap_error *error;

    MDB_env *env;
    MDB_txn *txn;
    MDB_cursor *cursor;
    neap_catalog catalog;
    neap_engine *rewritten;
    verdict verdict;
} recovery;

static void on_assertion(MDB_env *env, const char *message)
{
    (void)env;
    (void)message;
    neap_guard_escape();
}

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
        mdb_env_set_assert(self->env, on_assertion);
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
        if (strcmp(self->catalog.sections[i].name, self->specs[store].name) == 0)
            return i;
    return -1;
}

static bool has_same_stores(const recovery *self)
{
    for (int i = 0; i < self->count; i++)
        if (old_section(self, i) != i)
            return false;
    return self->catalog.section_count == self->count;
}

static verdict copy_section(recovery *self, int from, int to)
{
    neap_section left = self->catalog.sections[from];
    char room[NEAP_ENGINE_KEY_ROOM];
    MDB_val at = neap_section_key(room, from, NEAP_NIL), found;
    for (MDB_cursor_op move = MDB_SET_RANGE; left.count > 0; left.count--, move = MDB_NEXT) {
        if (mdb_cursor_get(self->cursor, &at, &found, move) != 0)
            return DAMAGED;
        neap_bytes key = neap_section_strip(from, at), value = neap_bytes_of_val(found);
        if (!key.data || value.size > self->file_bytes)
            return DAMAGED;
        /* This reads every byte, so no fault can come in the middle of the write. */
        left.checksum -= neap_catalog_checksum(key, value);
        if (!neap_engine_write(self->rewritten, to, key, value, self->error) ||
            !neap_engine_make_room(self->rewritten, self->error))
            return FAILED;
    }
    return left.checksum == 0 ? SOUND : DAMAGED;
}

static void report_dropped(const recovery *self)
{
    for (int section = 0; section < self->catalog.section_count; section++) {
        const neap_section *old = &self->catalog.sections[section];
        bool kept = old->count == 0;
        for (int store = 0; !kept && store < self->count; store++)
            kept = strcmp(old->name, self->specs[store].name) == 0;
        if (!kept)
            neap_log(NEAP_LOG_WARN, "the job no longer has the store '%s', so it is dropped from %s",
                     old->name, self->path);
    }
}

static verdict rewrite(recovery *self)
{
    unlink(self->new_path);
    self->rewritten = neap_engine_open(self->new_path, self->specs, self->count, self->error);
    if (!self->rewritten)
        return FAILED;
    for (int store = 0; store < self->count; store++) {
        int section = old_section(self, store);
        verdict copied = section < 0 ? SOUND : copy_section(self, section, store);
        if (copied != SOUND)
            return copied;
    }
    if (!neap_engine_commit(self->rewritten, self->catalog.label, self->error))
        return FAILED;
    report_dropped(self);
    return access(self->new_path, F_OK) == 0 ? REWRITTEN : EMPTY;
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
    if (!neap_seal_holds(self->path))
        neap_log(NEAP_LOG_INFO, "checking the local state in %s, which changed after its last save",
                 self->path);
    else if (has_same_stores(self))
        return SOUND;
    return rewrite(self);
}

static void judge_guarded(void *argument)
{
    recovery *self = argument;
    self->verdict = judge(self);
}

static void release(recovery *self)
{
    neap_engine_close(self->rewritten);
    neap_catalog_free(&self->catalog);
    if (self->cursor)
        mdb_cursor_close(self->cursor);
    if (self->txn)
        mdb_txn_abort(self->txn);
    if (self->env)
        mdb_env_close(self->env);
}

static bool carry_out(const recovery *self)
{
    if (self->verdict == SOUND || self->verdict == FAILED)
        return self->verdict == SOUND;
    if (self->verdict == DAMAGED)
        neap_log(NEAP_LOG_WARN, "the local state in %s is damaged, and is discarded", self->path);
    neap_seal_remove(self->path);
    if ((self->verdict == REWRITTEN ? rename(self->new_path, self->path) : unlink(self->path)) != 0)
        return neap_fail(self->error, "cannot replace the local state in %s: %s", self->path,
                         strerror(errno));
    neap_seal_write(self->path);
    return true;
}

bool neap_recover(const char *path, const neap_store_spec *specs, int count, neap_error *error)
{
    struct stat file;
    if (stat(path, &file) != 0)
        return errno == ENOENT ||
               neap_fail(error, "cannot read the local state in %s: %s", path, strerror(errno));

    char *new_path = neap_format("%s.new", path);
    recovery self = {.path = path,
                     .new_path = new_path,
                     .file_bytes = (size_t)file.st_size,
                     .specs = specs,
                     .count = count,
                     .error = error};
    if (!neap_guard_run(judge_guarded, &self))
        self.verdict = DAMAGED;
    release(&self);
    bool recovered = carry_out(&self);
    unlink(new_path);
    neap_seal_remove(new_path);
    free(new_path);
    return recovered;
}
