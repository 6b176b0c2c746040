/* One partition of a dump, read as the topic's was. A record has the offset that its line names; if that is
 * missing or goes back, it has the one after the record before.
 *
 * A checkpoint knows the partition by its last record, not by a place in the file, so a run can go on in a
 * later dump of the same topic. The functions are those of input.h. */
#ifndef NEAP_FILE_DUMP_READER_H
#define NEAP_FILE_DUMP_READER_H

#include "dump.h"

typedef struct {
    neap_line_mark mark;
    int64_t offset, count; /* As in an extent. */
} neap_dump_cursor;

typedef struct {
    neap_dump *dump;
    int32_t partition;
    neap_part *part; /* Inputs only. */
    bool unchecked;  /* The dump has not yet been seen to hold the checkpoint's record. */
    neap_lines lines;
    neap_line_parser parser;
    int32_t last_partition; /* That of the last line that was looked at. */

    neap_dump_cursor next; /* After the last record that was passed. */
    int64_t end_byte;      /* Of the extent that is being read. */
    int64_t wanted;        /* Records before this offset are passed over. */
    neap_bytes line;       /* That of the next record, if it has been found; else nil. */
    int64_t line_offset;
} neap_dump_reader;

void neap_dump_reader_init(neap_dump_reader *reader, neap_dump *dump, int32_t partition);
void neap_dump_reader_free(neap_dump_reader *reader);

bool neap_dump_reader_resume(neap_dump_reader *reader, neap_part *part, neap_error *error);
bool neap_dump_reader_commit(neap_dump_reader *reader, int64_t offset, neap_error *error);

/* The offset of its first record, or the committed one if that is lower. */
int64_t neap_dump_reader_oldest(const neap_dump_reader *reader);
bool neap_dump_reader_seek(neap_dump_reader *reader, int64_t offset, neap_error *error);
/* Gives only what the dump has scanned. */
neap_line_result neap_dump_reader_read(neap_dump_reader *reader, neap_record *record, neap_error *error);
void neap_dump_reader_advance(neap_dump_reader *reader);
int64_t neap_dump_reader_lag(const neap_dump_reader *reader);

#endif
