/* All that a run on files reads: inputs and tables from files or dumps, and repartitions and changelogs from
 * queues. The functions that are not described here are those of neap_system_methods. */
#ifndef NEAP_FILE_SOURCES_H
#define NEAP_FILE_SOURCES_H

#include "dump_set.h"

typedef struct {
    const neap_job *job;
    struct neap_file_reader *readers; /* One for each partition, source after source. */
    int *starts;                      /* Where each source's readers start, and then where the last end. */
    int32_t task_count;
    neap_dump_set dumps;
    neap_file_watch watch;
    uint64_t wake_ups;
    bool queued; /* A repartition was written since the last poll. */
    bool failed; /* A reader broke, and `failure` has the first cause. */
    neap_error failure;
} neap_file_sources;

/* Opens the files of the command line. Close it even after a failure, which sets `failed` if the fault is
 * in a file's contents. */
bool neap_file_sources_open(neap_file_sources *sources, const neap_job *job,
                            const neap_files_options *options, const neap_file_checkpoint *checkpoint,
                            neap_error *error);
/* Ties each partition to its part of the checkpoint, and fails if that describes other files. */
bool neap_file_sources_resume(neap_file_sources *sources, neap_file_checkpoint *checkpoint,
                              neap_error *error);
void neap_file_sources_close(neap_file_sources *sources);
/* The first input that is this very file, or NULL. */
const neap_file_input *neap_file_sources_find(const neap_file_sources *sources, const struct stat *identity);

void neap_file_sources_poll(neap_file_sources *sources);
/* Appends to a repartition. */
void neap_file_sources_append(neap_file_sources *sources, int source, const neap_record *record);
void neap_file_sources_locate(const neap_file_sources *sources, neap_location *location);
/* Changes the checkpoint in memory only. */
bool neap_file_sources_commit(neap_file_sources *sources, neap_commit *commit, neap_error *error);
void neap_file_sources_abort(neap_file_sources *sources);

neap_reader *neap_file_reader_open(neap_file_sources *sources, int source, int32_t partition, int64_t offset);
neap_read neap_file_reader_peek(neap_reader *handle, const neap_record **record);
void neap_file_reader_pop(neap_reader *handle);
int64_t neap_file_reader_position(neap_reader *handle);
int64_t neap_file_reader_lag(neap_reader *handle);

#endif
