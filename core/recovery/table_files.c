#include "table_files.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "hash.h"

#define PREFIX "table-"

/* An id may be too long for a file's name, or differ from another only in case. */
static char *stem_of(const char *id, bool global)
{
    return neap_format(PREFIX "%.64s-%016" PRIx64 "%s", id, neap_hash(neap_bytes_of(id), 0),
                       global ? ".mdb" : "-");
}

static bool keeps_tables(const neap_env *env)
{
    return env->state_folder && !env->system->replayable;
}

char *neap_table_files_path(const neap_env *env, const char *id, int32_t partition)
{
    if (!keeps_tables(env))
        return NULL;
    char *stem = stem_of(id, partition == NEAP_ALL_PARTITIONS);
    char *path = partition == NEAP_ALL_PARTITIONS
                     ? neap_format("%s/%s", env->state_folder, stem)
                     : neap_format("%s/%s%d.mdb", env->state_folder, stem, partition);
    free(stem);
    return path;
}

static bool is_used(const neap_job *job, const char *name)
{
    bool used = false;
    for (const neap_stream *source = job->sources; source < job->sources + job->source_count; source++) {
        if (source->role != NEAP_STREAM_TABLE && source->role != NEAP_STREAM_GLOBAL_TABLE)
            continue;
        char *stem = stem_of(source->id, source->role == NEAP_STREAM_GLOBAL_TABLE);
        used |= neap_bytes_start_with(neap_bytes_of(name), stem);
        free(stem);
    }
    return used;
}

void neap_table_files_remove_unused(const neap_env *env)
{
    DIR *folder = keeps_tables(env) ? opendir(env->state_folder) : NULL;
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (neap_bytes_start_with(neap_bytes_of(entry->d_name), PREFIX) && !is_used(env->job, entry->d_name))
            unlinkat(dirfd(folder), entry->d_name, 0);
    closedir(folder);
}
