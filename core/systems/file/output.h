/* One file that outputs are written to, through a buffer of whole lines.
 *
 * A write waits for a slow reader at the other end of a pipe: that is the job's backpressure. When that
 * reader has gone, the write fails with an empty message. */
#ifndef NEAP_FILE_OUTPUT_H
#define NEAP_FILE_OUTPUT_H

#include <sys/stat.h>

#include "checkpoint_file.h"
#include "formats.h"

typedef struct {
    char *name; /* Its path, or "standard output". */
    int descriptor;
    struct stat identity;
    bool is_standard;
    neap_part *part; /* NULL unless it is a regular file of ours, which can be cut back. */
    neap_buffer pending;
    int64_t length, committed_length; /* Without `pending`. */
    bool failed;                      /* Nothing more is written, so that no line follows a torn one. */
    bool pipe_closed;
} neap_file_output;

/* Creates the file if need be, but leaves its contents alone. NULL on failure. */
neap_file_output *neap_file_output_open(const char *path, neap_error *error);
void neap_file_output_close(neap_file_output *output);

/* Ties a regular file to its part of the checkpoint, and fails if that describes another. Writes nothing. */
bool neap_file_output_resume(neap_file_output *output, neap_file_checkpoint *checkpoint, const char *id,
                             int32_t partition, neap_error *error);
/* Takes back all since the last commit, where that is possible. */
bool neap_file_output_rewind(neap_file_output *output, neap_error *error);
/* Buffers the record as one line, and flushes if the buffer is full. */
bool neap_file_output_write(neap_file_output *output, const neap_line_printer *printer,
                            const neap_record *record, neap_error *error);
bool neap_file_output_flush(neap_file_output *output, neap_error *error);
/* Flushes. With `durable`, waits for the disk, and records the length in its part. */
bool neap_file_output_commit(neap_file_output *output, bool durable, neap_error *error);

#endif
