#include "rewrite.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "checked_cursor.h"
#include "dump.h"
#include "engine.h"
#include "neap/log.h"
#include "saved_stat.h"

#define SLICE_BYTES (256 * NEAP_KIB)
#define ENTRY_COST_BYTES 32 /* What handling an entry costs, beside its bytes. */
/* How much of an unchanged file the child reads at each open. It costs about as much as the fork. */
#define PROBE_BYTES NEAP_MIB

typedef enum { DAMAGED, SOUND, EMPTY, REWRITING, REWRITTEN, FAILED } verdict;

struct neap_rewrite {
    char *path, *new_path;
    size_t file_bytes;
    bool is_sole;
    verdict verdict;
    neap_dump dump;
    neap_catalog catalog; /* Of the old file. */
    neap_engine *rewritten;
    int *old_sections; /* For each store of the new file; -1 for a new store. */
    int store_count;

    int store; /* The one being copied, and what its entries add up to so far. */
    int64_t count;
    uint64_t checksum;
};

/* For a code of dump.h, or an errno. */
static verdict read_failure(const neap_rewrite *self, int code, neap_error *error)
{
    if (code < 0)
        return DAMAGED;
    neap_error_set(error, "cannot read the local state in %s: %s", self->path,
                   code == EPIPE ? "the process that read it was killed, or could not open it in a minute"
                   : code == EAGAIN
                       ? "no process can be started to check it; raise the limit (ulimit -u, pids.max)"
                       : strerror(code));
    return FAILED;
}

/* SOUND once the store is copied whole. */
static verdict copy_store(neap_rewrite *self, int section, size_t *spent_bytes, neap_error *error)
{
    const neap_section *old = &self->catalog.sections[section];
    for (; self->count < old->count; self->count++) {
        if (*spent_bytes >= SLICE_BYTES)
            return REWRITING;
        char room[NEAP_ENGINE_KEY_ROOM];
        MDB_val at = neap_val_of(neap_section_key(room, section, NEAP_NIL)), data;
        int code = self->count == 0 ? neap_dump_start(&self->dump, self->path, self->file_bytes, at) : 0;
        if (code != 0 || (code = neap_dump_next(&self->dump, &at, &data)) != 0)
            return read_failure(self, code, error);
        neap_bytes key = neap_section_strip(section, neap_bytes_of_val(at));
        neap_bytes value = self->catalog.version == 1 ? neap_bytes_of_val(data) : neap_cursor_unwrap(data);
        if (!key.data || !value.data)
            return DAMAGED;
        self->checksum += neap_catalog_checksum(key, value);
        if (!neap_engine_write(self->rewritten, self->store, key, value, error) ||
            !neap_engine_make_room(self->rewritten, NEAP_TRANSACTION_BYTES, error))
            return FAILED;
        *spent_bytes += ENTRY_COST_BYTES + key.size + value.size;
    }
    return self->checksum == old->checksum ? SOUND : DAMAGED;
}

static verdict copy_slice(neap_rewrite *self, neap_error *error)
{
    for (size_t spent_bytes = 0; self->store < self->store_count; self->store++) {
        int section = self->old_sections[self->store];
        verdict copied = section < 0 ? SOUND : copy_store(self, section, &spent_bytes, error);
        if (copied != SOUND)
            return copied;
        self->checksum = self->count = 0;
    }
    if (!neap_engine_commit(self->rewritten, self->catalog.label, error))
        return FAILED;
    return access(self->new_path, F_OK) == 0 ? REWRITTEN : EMPTY;
}

/* Fills `old_sections`, and returns why the file cannot be used as it is, or NULL if it can. */
static const char *match_stores(neap_rewrite *self, const neap_store_spec *specs, int count)
{
    bool same = self->is_sole || self->catalog.section_count == count;
    self->old_sections = neap_alloc(count + self->catalog.section_count, sizeof(int));
    for (int i = 0; i < count; i++) {
        int section = self->catalog.section_count - 1;
        while (section >= 0 && strcmp(self->catalog.sections[section].name, specs[i].name) != 0)
            section--;
        self->old_sections[self->store_count++] = section;
        same &= section == i;
    }
    if (self->catalog.version < NEAP_COPY_VERSION)
        return "has an older format";
    if (!neap_saved_stat_check(self->path))
        return "changed after its last save";
    return same ? NULL : "has other stores than the job";
}

static verdict create_new_file(neap_rewrite *self, const neap_store_spec *specs, int count, neap_error *error)
{
    neap_store_spec *stores = neap_alloc(count + self->catalog.section_count, sizeof *stores);
    for (int i = 0; i < count; i++)
        stores[i] = specs[i];
    for (int section = 0; section < self->catalog.section_count; section++) {
        const neap_section *old = &self->catalog.sections[section];
        bool left_over = old->count > 0;
        for (int i = 0; left_over && i < count; i++)
            left_over = self->old_sections[i] != section;
        if (left_over && self->is_sole) {
            stores[self->store_count].name = old->name;
            self->old_sections[self->store_count++] = section;
        } else if (left_over) {
            neap_log(NEAP_LOG_WARN,
                     "the job no longer has the store '%s', so it is dropped from %s; its changelog stays",
                     old->name, self->path);
        }
    }
    self->rewritten = neap_engine_create(self->new_path, stores, self->store_count, error);
    free(stores);
    return self->rewritten ? REWRITING : FAILED;
}

static verdict inspect(neap_rewrite *self, const neap_store_spec *specs, int count, neap_error *error)
{
    MDB_val key = {0}, data;
    int code = neap_dump_start(&self->dump, self->path, self->file_bytes, key);
    if (code != 0 || (code = neap_dump_next(&self->dump, &key, &data)) != 0)
        return code == MDB_NOTFOUND ? EMPTY : read_failure(self, code, error);
    if ((code = neap_catalog_parse(&self->catalog, key, data)) == MDB_CORRUPTED)
        return DAMAGED;
    if (code == MDB_VERSION_MISMATCH) {
        neap_error_set(error,
                       "the local state in %s has a newer format than version %d, which this Neap reads; "
                       "upgrade Neap, or use another --state-dir",
                       self->path, NEAP_COPY_VERSION);
        return FAILED;
    }
    const char *reason = match_stores(self, specs, count);
    if (reason) {
        neap_log(NEAP_LOG_INFO, "checking and rewriting the local state in %s, which %s", self->path, reason);
        return create_new_file(self, specs, count, error);
    }
    for (size_t bytes = 0; code == 0 && bytes < PROBE_BYTES;
         bytes += ENTRY_COST_BYTES + key.mv_size + data.mv_size)
        code = neap_dump_next(&self->dump, &key, &data);
    return code == 0 || code == MDB_NOTFOUND ? SOUND : read_failure(self, code, error);
}

static int remove_damaged(const neap_rewrite *self)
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

static void close_files(neap_rewrite *self)
{
    neap_dump_stop(&self->dump);
    neap_engine_close(self->rewritten);
    self->rewritten = NULL;
}

static bool carry_out(neap_rewrite *self, verdict found, neap_error *error)
{
    if ((self->verdict = found) == REWRITING)
        return true;
    close_files(self);
    if (found == SOUND || found == FAILED)
        return found == SOUND;
    neap_saved_stat_remove(self->path);
    int failed = found == REWRITTEN ? rename(self->new_path, self->path)
                 : found == DAMAGED ? remove_damaged(self)
                                    : unlink(self->path);
    if (failed)
        return neap_fail(error, "cannot replace the local state in %s: %s", self->path, strerror(errno));
    neap_saved_stat_write(self->path);
    return true;
}

bool neap_rewrite_advance(neap_rewrite *self, neap_error *error)
{
    return carry_out(self, copy_slice(self, error), error);
}

static void remove_draft(const neap_rewrite *self)
{
    unlink(self->new_path);
    neap_saved_stat_remove(self->new_path);
}

neap_rewrite *neap_rewrite_begin(const char *path, bool is_sole, const neap_store_spec *specs, int count,
                                 neap_error *error)
{
    neap_rewrite *self = neap_alloc(1, sizeof *self);
    *self = (neap_rewrite){
        .path = neap_strdup(path), .new_path = neap_format("%s.new", path), .is_sole = is_sole};
    remove_draft(self); /* A crash may have left one. */

    struct stat file;
    verdict found;
    if (stat(path, &file) != 0)
        found = errno == ENOENT ? SOUND : read_failure(self, errno, error);
    else
        found = (self->file_bytes = file.st_size) ? inspect(self, specs, count, error) : DAMAGED;
    neap_dump_stop(&self->dump); /* A rewrite may wait long for its turn. */
    if (carry_out(self, found, error))
        return self;
    neap_rewrite_end(self);
    return NULL;
}

size_t neap_rewrite_bytes(const neap_rewrite *self)
{
    return self->verdict == REWRITING ? self->file_bytes : 0;
}

void neap_rewrite_end(neap_rewrite *self)
{
    if (!self)
        return;
    close_files(self);
    remove_draft(self);
    neap_catalog_free(&self->catalog);
    free(self->old_sections);
    free(self->path);
    free(self->new_path);
    free(self);
}
