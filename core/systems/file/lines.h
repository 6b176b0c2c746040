/* Splits a file or a pipe into lines of UTF-8, and never waits for a pipe.
 *
 * Blank lines are passed over. A line comes without its BOM, CR or newline, and iconv converts a file
 * whose BOM says that it is UTF-16. Positions count the bytes of the file, before that. */
#ifndef NEAP_FILE_LINES_H
#define NEAP_FILE_LINES_H

#include <iconv.h>

#include "neap/bytes.h"
#include "neap/error.h"

#define NEAP_LINE_LIMIT (64 * NEAP_MIB)

/* A place between two lines. Zeroed is the start. */
typedef struct {
    int64_t byte;
    int64_t line;  /* How many came before, blank ones too. */
    bool mid_line; /* The file ended here with no newline, so only one may follow. */
} neap_line_mark;

typedef enum { NEAP_TEXT_UNKNOWN, NEAP_TEXT_UTF8, NEAP_TEXT_UTF16LE, NEAP_TEXT_UTF16BE } neap_encoding;

typedef struct {
    int descriptor;
    bool seekable; /* Read by position, so several readers can share the descriptor. */
    bool follow;   /* The end of a seekable file is only a pause. */

    neap_line_mark mark; /* After the last line given. */
    neap_encoding encoding;
    iconv_t converter; /* NULL unless it is UTF-16. */
    bool ended;
    neap_buffer raw, converted;
    size_t start, scanned; /* In `raw`: where `mark` is, and how far past it no newline was found. */
} neap_lines;

typedef enum { NEAP_LINE_READY, NEAP_LINE_PENDING, NEAP_LINE_END, NEAP_LINE_FAULT } neap_line_result;

/* The caller owns the descriptor. */
void neap_lines_init(neap_lines *lines, int descriptor, bool seekable, bool follow);
/* `line` holds until the next call. A fault is in the line after `mark`; its message does not say where. */
neap_line_result neap_lines_next(neap_lines *lines, neap_bytes *line, neap_error *error);
/* From now on the end of the file is the end. */
void neap_lines_stop_following(neap_lines *lines);
/* Seekable files only. */
void neap_lines_seek(neap_lines *lines, neap_line_mark mark);
/* How many lines could be had now: 0, 1, or 2 for more. -1 if a pipe holds bytes that would tell. */
int neap_lines_ahead(const neap_lines *lines);
/* Appends the text after `mark` that has been read already. */
void neap_lines_preview(const neap_lines *lines, neap_buffer *out);
/* The position in the file after the last byte that was read. */
int64_t neap_lines_bytes_read(const neap_lines *lines);
void neap_lines_free(neap_lines *lines);

#endif
