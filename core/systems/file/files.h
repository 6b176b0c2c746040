/* The inside of the file system: open.c ties the job's streams to files, readers.c reads them, commit.c makes
 * checkpoints, and system.c is what the run loop sees. */
#ifndef NEAP_FILE_FILES_H
#define NEAP_FILE_FILES_H

#include "input.h"
#include "output.h"
#include "queue.h"
#include "watch.h"

typedef struct file_system file_system;

/* One partition of a source, and also its reader: the runtime opens each at most once at a time. */
typedef struct {
    file_system *files;
    neap_stream_role role;
    bool must_catch_up;     /* A table or a bootstrap input. */
    neap_file_input *input; /* NULL for a repartition or a changelog, which `queue` holds. */
    neap_file_queue queue;
    neap_part *part;       /* NULL for a table. */
    int64_t committed_end; /* Of `queue`. */

    neap_record record;
    bool holding, broken;
    uint64_t dry_since; /* The count of wake-ups when it last ran dry, or 0. */
} file_partition;

typedef struct {
    char *id;
    file_partition *partitions;
    int32_t partition_count;
} file_source;

/* The files of one output, a partition each. */
typedef struct file_route {
    struct file_route *next;
    char *id;
    neap_file_output **outputs;
    int32_t output_count;
} file_route;

typedef struct file_destination {
    neap_destination base;
    struct file_destination *next;
    neap_stream_role role;
    char *topic;
    neap_line_printer printer;
    const file_route *route;  /* NULL for standard output, and for these: */
    const file_source *queue; /* A repartition. */
} file_destination;

struct file_system {
    neap_system base;
    neap_line_format output_format;
    bool follow;
    char *state_folder;
    neap_file_checkpoint checkpoint;
    neap_file_watch watch;
    uint64_t wake_ups;

    file_source *sources;
    int source_count;
    int32_t task_count, *tasks;
    neap_file_output *outputs, *standard_output;
    file_route *routes;
    file_destination *destinations;

    bool assigned, located, commit_ended, commit_failed; /* For the next poll. */
    bool queued;                                         /* A repartition was written since the last poll. */
    neap_error failure; /* The first. It is empty for a closed pipe, which the runtime then does not log. */
    bool failed, failure_reported;
    bool write_failed; /* Some output or a checkpoint is missing, so no commit may succeed. */
};

extern const neap_system_methods neap_files_methods;

/* Reports FAILED at the next poll. */
void neap_files_fail(file_system *files, const neap_error *error);
void neap_files_fail_write(file_system *files, const neap_error *error);

neap_reader *neap_files_open_reader(neap_system *system, int source, int32_t partition, int64_t offset);
void neap_files_close_reader(neap_system *system, neap_reader *handle);
neap_read neap_files_peek(neap_reader *handle, const neap_record **record);
void neap_files_pop(neap_reader *handle);
int64_t neap_files_position(neap_reader *handle);
int64_t neap_files_lag(neap_reader *handle);

void neap_files_locate(neap_system *system, neap_location *locations, size_t count);
void neap_files_commit(neap_system *system, neap_commit *commit);
void neap_files_abort(neap_system *system);

#endif
