#include "engine_file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "crash_handler.h"
#include "saved_stat.h"

/* A map cannot grow during a transaction, so it reaches well past the file. That takes only addresses. */
#define MOST_HEADROOM ((uint64_t)16 << 30)
#define LEAST_HEADROOM (64 * NEAP_MIB)
#define MAPS_PER_LIMITED_SPACE 256

void neap_engine_file_init(neap_engine_file *file, const char *path)
{
    *file = (neap_engine_file){.path = path ? neap_strdup(path) : NULL, .temporary = -1};
}

void neap_engine_file_close(neap_engine_file *file)
{
    neap_engine_file_unmap(file);
    if (file->temporary >= 0)
        close(file->temporary);
    free(file->path);
}

const char *neap_engine_file_place(const neap_engine_file *file)
{
    if (file->path)
        return file->path;
    const char *folder = getenv("TMPDIR");
    return folder && *folder ? folder : "/tmp";
}

static size_t file_bytes(const neap_engine_file *file)
{
    struct stat status;
    int failed = file->path ? stat(file->path, &status) : fstat(file->temporary, &status);
    return failed ? 0 : (size_t)status.st_size;
}

bool neap_engine_file_exists(const neap_engine_file *file)
{
    return file->path ? access(file->path, F_OK) == 0 : file->temporary >= 0;
}

static int create_temporary(neap_engine_file *file)
{
    char *name = neap_format("%s/neap-state-XXXXXX", neap_engine_file_place(file));
    file->temporary = mkostemp(name, O_CLOEXEC);
    int code = file->temporary < 0 ? errno : 0;
    if (code == 0)
        unlink(name);
    free(name);
    return code;
}

static size_t wanted_headroom(void)
{
    struct rlimit space;
    uint64_t share = getrlimit(RLIMIT_AS, &space) == 0 ? space.rlim_cur / MAPS_PER_LIMITED_SPACE : UINT64_MAX;
    return share > MOST_HEADROOM ? MOST_HEADROOM : share < LEAST_HEADROOM ? LEAST_HEADROOM : share;
}

static int open_environment(neap_engine_file *file, size_t map_bytes)
{
    char unnamed[32];
    (void)snprintf(unnamed, sizeof unnamed, "/proc/self/fd/%d", file->temporary);
    /* The state folder's lock keeps other processes out. */
    unsigned flags = MDB_NOSUBDIR | MDB_NOLOCK | MDB_NORDAHEAD | (file->path ? 0 : MDB_NOSYNC);
    int code = mdb_env_create(&file->env);
    if (code != 0)
        return code;
    neap_crash_handler_install(file->env);
    mdb_env_set_mapsize(file->env, map_bytes - map_bytes % NEAP_MIB);
    code = mdb_env_open(file->env, file->path ? file->path : unnamed, flags, 0600);
    if (code != 0)
        neap_engine_file_unmap(file);
    return code;
}

int neap_engine_file_map(neap_engine_file *file)
{
    bool is_new = !neap_engine_file_exists(file);
    int code = is_new && !file->path ? create_temporary(file) : 0;
    if (code != 0)
        return code;

    size_t size = file_bytes(file), headroom = wanted_headroom();
    while ((code = open_environment(file, size + headroom)) != 0) {
        if ((code != ENOMEM && code != EINVAL) || headroom / 4 < LEAST_HEADROOM) {
            if (is_new)
                neap_engine_file_remove(file);
            return code;
        }
        headroom /= 4;
    }
    file->remap_at_bytes = size + headroom / 4;

    MDB_stat statistics;
    int descriptor;
    mdb_env_stat(file->env, &statistics);
    file->page_bytes = statistics.ms_psize;
    mdb_env_get_fd(file->env, &descriptor);
    fcntl(descriptor, F_SETFD, FD_CLOEXEC); /* LMDB would pass it on to programs that scripts start. */
    if (is_new && file->path)
        neap_saved_stat_write(file->path);
    return 0;
}

void neap_engine_file_unmap(neap_engine_file *file)
{
    if (file->env)
        mdb_env_close(file->env);
    file->env = NULL;
}

bool neap_engine_file_is_cramped(const neap_engine_file *file)
{
    MDB_envinfo info;
    mdb_env_info(file->env, &info);
    return info.me_last_pgno * file->page_bytes > file->remap_at_bytes;
}

static int sync_name(neap_engine_file *file)
{
    char *path = neap_strdup(file->path);
    int folder = open(dirname(path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int code = folder < 0 || (fsync(folder) != 0 && errno != EINVAL) ? errno : 0;
    if (folder >= 0)
        close(folder);
    free(path);
    file->name_synced = code == 0;
    return code;
}

int neap_engine_file_commit(neap_engine_file *file, MDB_txn *txn, bool durable)
{
    mdb_env_set_flags(file->env, MDB_NOMETASYNC, !durable);
    int code = mdb_txn_commit(txn);
    if (!file->path)
        return code;
    neap_saved_stat_write(file->path); /* A commit that failed has changed the file too, but harmlessly. */
    return code == 0 && durable && !file->name_synced ? sync_name(file) : code;
}

int neap_engine_file_remove(neap_engine_file *file)
{
    neap_engine_file_unmap(file);
    if (file->temporary >= 0)
        close(file->temporary);
    file->temporary = -1;
    file->name_synced = false;
    if (!file->path)
        return 0;
    neap_saved_stat_remove(file->path);
    return unlink(file->path) == 0 || errno == ENOENT ? 0 : errno;
}
