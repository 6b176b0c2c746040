/* One file or pipe, read as a partition: it numbers the records, finds an offset again, and notices when the
 * file is no longer the one that was read. It has one reader at a time. Its errors name file and line. */
#ifndef NEAP_FILE_INPUT_H
#define NEAP_FILE_INPUT_H

#include <sys/stat.h>

#include "checkpoint_file.h"
#include "formats.h"
#include "lines.h"

#define NEAP_INPUT_MILESTONES 32

typedef struct {
    int64_t offset;
    neap_line_mark mark;
} neap_milestone;

typedef struct {
    char *name; /* Its path, or "standard input". */
    bool is_standard, is_table;
    struct stat identity;
    neap_lines lines;
    neap_line_parser parser;
    neap_part *part; /* Inputs only. */

    neap_milestone next; /* After the last record that was passed. */
    int64_t wanted;      /* Records before this offset are passed over. */
    neap_bytes line;     /* That of `next`, if it has been read; else nil. */
    /* Recent places, to go back to without a long search. */
    neap_milestone milestones[NEAP_INPUT_MILESTONES];
    uint64_t first_checksum;
    bool lone_array; /* So far the file is one line with an array of objects. */
    /* Under kcat: the partition that the last line named, or -1, and whether lines have named several. */
    int32_t last_partition;
    bool is_mixed;
} neap_file_input;

/* Fills a zeroed input. Close it even after a failure. */
bool neap_file_input_open(neap_file_input *input, const char *path, const neap_stream *stream,
                          const neap_files_options *options, neap_error *error);
void neap_file_input_close(neap_file_input *input);
/* Before any read: follows the file `copy` in place of a pipe, and hands over that pipe's descriptor. */
int neap_file_input_read_copy(neap_file_input *input, int copy);

/* Ties it to its part of the checkpoint, and fails if that describes another file. */
bool neap_file_input_resume(neap_file_input *input, neap_part *part, neap_error *error);
/* Records in its part where `offset` is. Call it before the offset itself is committed there. */
bool neap_file_input_commit(neap_file_input *input, int64_t offset, neap_error *error);

/* NEAP_UNKNOWN_END passes over all that a file holds now, and over nothing of a pipe. */
bool neap_file_input_seek(neap_file_input *input, int64_t offset, neap_error *error);
/* Gives the record at `wanted`, until `advance`. At the END, `wanted` may never have been reached. */
neap_line_result neap_file_input_read(neap_file_input *input, neap_record *record, neap_error *error);
/* The same, but it only sets `line`. */
neap_line_result neap_file_input_read_line(neap_file_input *input, neap_error *error);
void neap_file_input_advance(neap_file_input *input);
/* As the system's `lag`. */
int64_t neap_file_input_lag(const neap_file_input *input);

#endif
