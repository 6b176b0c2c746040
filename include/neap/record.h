/* One message, and a queue that owns copies of messages. */
#ifndef NEAP_RECORD_H
#define NEAP_RECORD_H

#include "neap/bytes.h"

/* Borrows all its bytes. */
typedef struct {
    neap_bytes key, value;
    neap_bytes headers; /* Packed pairs; see neap_pairs_next. */
    int64_t offset;
    int64_t timestamp_ms;
    int32_t partition;
    int16_t source;           /* For a record that was read: its index in the job's sources. */
    bool timestamp_is_local;  /* Neap made the timestamp up, so another run would give another. */
    bool timestamp_is_chosen; /* For a record that is sent: the script named its timestamp. */
} neap_record;

static inline size_t neap_record_size(const neap_record *record)
{
    return record->key.size + record->value.size + record->headers.size;
}

/* Copies the record's bytes to `storage`, which has room for neap_record_size, and points the copy at them.
 * Nobody has chosen the copy's timestamp. */
void neap_record_copy(neap_record *copy, const neap_record *record, char *storage);

/* When Neap sends a record with the current time in place of its own, this header has its own, in decimal. */
#define NEAP_TIME_HEADER "__neap.timestamp"

/* Makes that time the timestamp of a record that was read, and takes the header out. The bytes of its headers
 * must be writable. */
void neap_record_take_time_header(neap_record *record);

static inline void neap_record_restore_time(neap_record *record)
{
    if (record->headers.size > 0)
        neap_record_take_time_header(record);
}

/* The partition that Java's producer gives a key. */
int32_t neap_record_partition(neap_bytes key, int32_t partition_count);

/* First in, first out; zeroed is empty. A record stays where it is until it is popped. */
typedef struct {
    struct neap_queue_chunk *first, *last;
    size_t count;
    size_t bytes; /* The memory that its records take. */
} neap_queue;

/* Returns the copy. */
neap_record *neap_queue_push(neap_queue *queue, const neap_record *record);
/* NULL when empty. */
const neap_record *neap_queue_front(const neap_queue *queue);
/* Whether the front record can still be read after its pop, until the next pop or a clear. */
bool neap_queue_front_outlasts_pop(const neap_queue *queue);
void neap_queue_pop(neap_queue *queue);
/* Empties it and frees its memory. */
void neap_queue_clear(neap_queue *queue);

#endif
