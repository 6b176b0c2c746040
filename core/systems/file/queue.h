/* A partition that lives in the checkpoint: a repartition's records, or a changelog's latest changes. It has
 * one reader at a time. */
#ifndef NEAP_FILE_QUEUE_H
#define NEAP_FILE_QUEUE_H

#include "checkpoint_file.h"

typedef struct {
    neap_part *part;
    /* Records that were read wait for a commit only up to this many bytes, so memory stays flat. */
    size_t rewind_bytes;
    int64_t committed_end;

    int64_t position;
    size_t cursor, next_cursor; /* In the part's records: of `position`, and of the record after it. */
    neap_buffer copy, headers;  /* The record in hand, which must not move when more are appended. */
} neap_file_queue;

void neap_file_queue_init(neap_file_queue *queue, neap_part *part, size_t rewind_bytes);
/* False, and at the nearest offset, if `offset` is not kept. */
bool neap_file_queue_seek(neap_file_queue *queue, int64_t offset);
/* Gives the record at `position`, if there is one. It holds until the next call of this function. */
bool neap_file_queue_read(neap_file_queue *queue, neap_record *record);
/* Moves past the record that was read. */
void neap_file_queue_advance(neap_file_queue *queue);
void neap_file_queue_drop_before(neap_file_queue *queue, int64_t offset);
/* An abort drops the records that were appended to its part since the last commit. */
void neap_file_queue_commit(neap_file_queue *queue);
void neap_file_queue_abort(neap_file_queue *queue);
void neap_file_queue_free(neap_file_queue *queue);

#endif
