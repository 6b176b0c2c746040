/* What `kcat -C -J` printed of a whole topic: one file or pipe with the lines of all partitions, in any
 * order.
 *
 * A scan notes where each partition's lines are, and dump_reader.h reads them. A pipe is first copied to an
 * unnamed file, since its partitions are read at different paces. Memory does not grow with the dump. */
#ifndef NEAP_FILE_DUMP_H
#define NEAP_FILE_DUMP_H

#include "input.h"

#define NEAP_DUMP_COUNTS 256 /* Keys are tried against partition counts up to this. */

/* A stretch of the file that has lines of one partition, perhaps among others. */
typedef struct {
    neap_line_mark start;
    int64_t end_byte;
    int64_t offset, count; /* Of the partition before it: the offset after its records, and their number. */
} neap_dump_extent;

typedef struct {
    neap_dump_extent *extents;
    size_t extent_count;
    int64_t first_offset, end_offset, count;
} neap_dump_partition;

typedef struct {
    neap_file_input file; /* Its place is that of the scan. */
    int pipe;             /* What `file` is a copy of, or -1. */
    bool ended;           /* All is scanned, and no more will come. */
    bool numbered;        /* Some line names its partition. */
    bool merged;          /* All lines count as partition 0. */

    neap_dump_partition *partitions;
    int32_t partition_count; /* The highest so far, plus one. */
    int32_t last_partition;  /* That of the last line. */
    size_t extent_count;
    int block_bits; /* A partition has one extent for each block of the file that it has lines in. */

    /* Of each partition's first keys: the counts at which Java's producer puts some key elsewhere, and a bit
     * for each, by its hash. */
    bool ruled_out[NEAP_DUMP_COUNTS + 1];
    uint64_t key_bits;
} neap_dump;

/* Fills a zeroed dump, and reads nothing. Close it even after a failure. */
bool neap_dump_open(neap_dump *dump, const char *path, const neap_stream *stream,
                    const neap_files_options *options, neap_error *error);
void neap_dump_close(neap_dump *dump);

/* Takes in a slice of what has come, and never waits. READY means that more may be there already. */
neap_line_result neap_dump_scan(neap_dump *dump, neap_error *error);
/* Starts the scan again, as that of a topic with one partition. */
bool neap_dump_merge(neap_dump *dump, neap_error *error);

/* An empty one for a partition that has no lines yet. It holds until the dump next changes. */
const neap_dump_partition *neap_dump_partition_at(const neap_dump *dump, int32_t partition);
/* Sets `partition` to that of `line`, unless it names none and so goes with the line before, and `offset` to
 * the one that it names, or -1. It fails as neap_line_find_place does. */
bool neap_dump_place(const neap_dump *dump, neap_line_parser *parser, neap_bytes line, int32_t *partition,
                     int64_t *offset, neap_error *error);
/* A partition's records before `rest`, whose `end_byte` is unused, will not be read again. A pipe's copy
 * gives back the disk that no partition needs. */
void neap_dump_release(neap_dump *dump, int32_t partition, const neap_dump_extent *rest);

#endif
