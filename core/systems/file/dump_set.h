/* The dumps of a run, and how many partitions their topics had.
 *
 * A dump does not show partitions that are empty, so its own highest number is only a least count. Topics
 * that a job reads together usually have one count, and their keys tell which. */
#ifndef NEAP_FILE_DUMP_SET_H
#define NEAP_FILE_DUMP_SET_H

#include "dump.h"
#include "watch.h"

typedef struct {
    neap_dump *dump;         /* NULL if the source is not read from one. */
    int32_t file_count;      /* How often --input names it. */
    int32_t last_count;      /* The partitions of its dump, as the checkpoint has them; 0 if it has none. */
    int32_t partition_count; /* For a dump, once they are counted. */
} neap_dump_source;

typedef struct {
    const neap_job *job;
    neap_dump_source *each; /* By source. */
    bool has_backlog;       /* The next poll should not wait for the watch. */
} neap_dump_set;

/* Decides which sources are dumps, opens them, and reads nothing. Close it even after a failure. */
bool neap_dump_set_open(neap_dump_set *set, const neap_job *job, const neap_files_options *options,
                        const neap_file_checkpoint *checkpoint, neap_error *error);
void neap_dump_set_close(neap_dump_set *set);

/* Scans them, and counts their partitions. In a bounded run this waits for the end of every pipe. */
bool neap_dump_set_count(neap_dump_set *set, const neap_files_options *options, neap_error *error);
/* Takes in what was added to those that are followed, and has the watch tell when there is more. */
bool neap_dump_set_poll(neap_dump_set *set, neap_file_watch *watch, neap_error *error);

#endif
