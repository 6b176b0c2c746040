/* One partition's queue of fetched records, and its position. Only the run loop calls it.
 *
 * A reader validates its position without relying on librdkafka. Each time that its partition is assigned, it
 * starts at the last record that it had, and finds that record unchanged or reports a gap. A partition is
 * assigned again whenever its consumer has had to ask for metadata, as it does when a topic is deleted or a
 * leader changes. So a topic that was made again, or a log that was truncated and has grown back, is a gap on
 * any version of the library.
 *
 * Only librdkafka can tell that an offset is a transaction marker. If a record then arrives at that offset,
 * the job fails, and its last checkpoint goes back to the record. */
#ifndef NEAP_KAFKA_READER_H
#define NEAP_KAFKA_READER_H

#include "fetch_size.h"
#include "partitions.h"

/* What readers see of the consumer that fetches for them. fetcher.c owns it. */
typedef struct {
    kafka_callbacks callbacks;
    rd_kafka_t *client;
    kafka_fetch_size size;
    uint64_t round;                     /* Loop. Counts the pulls from librdkafka's queue, from 1. */
    bool drained;                       /* Loop. The last pull emptied that queue. */
    _Atomic uint64_t metadata_requests; /* Broker. */
} kafka_consumer;

/* What a reader has yet to see before it trusts its position. */
typedef enum {
    KAFKA_CHECK_NONE,
    KAFKA_CHECK_RECORD, /* Its latest record again. */
    KAFKA_CHECK_TRIMMED /* That the log now starts after that record. */
} kafka_check;

typedef struct kafka_reader {
    neap_queue queue;
    uint64_t pops;
    const kafka_consumer *consumer;
    const kafka_topic *topic;
    kafka_partition *known;
    int source;
    int32_t partition;

    int64_t fetched;   /* All before this offset is queued, popped, or no record. */
    int64_t delivered; /* After the last record that arrived. Up to `fetched`, librdkafka reported markers. */
    int64_t distrusted;        /* librdkafka's position is believed only beyond this. */
    const neap_record *newest; /* In the queue, unless that is empty. */
    const neap_record *popped; /* The last, unless its fingerprint has been taken. */
    neap_fingerprint latest;   /* The record that `check` is about. */
    kafka_check check;
    uint64_t checked_requests;              /* The consumer's `metadata_requests`, at the last check. */
    int64_t watched_offset, waits_since_ms; /* 0 unless it has lacked records at that offset since then. */
    int64_t assigned_at_ms;
    int64_t bound;
    int64_t high;                       /* The high watermark at the last fetch; -1 if unknown. */
    uint64_t high_round, starved_round; /* When `high` was last read, and when a peek last found nothing. */
    enum { KAFKA_READING, KAFKA_AT_GAP, KAFKA_BROKEN } state;
    bool assigned;
    /* librdkafka's position and watermark belong to this assignment. After an earlier one they are stale
     * until something arrives. */
    bool current;
    bool quiet;    /* Its last fetch came back with all that could be read. */
    bool received; /* A record, since the consumer's queue was last drained. */
} kafka_reader;

/* It ends at `bound`, which may be NEAP_UNKNOWN_END. */
void kafka_reader_init(kafka_reader *reader, const kafka_consumer *consumer, const kafka_topic *topic,
                       kafka_partition *known, int64_t offset, int64_t bound);
void kafka_reader_free(kafka_reader *reader);
/* Forgets what the partition's last reader found. */
void kafka_reader_forget(kafka_partition *known);

/* Returns the offset at which the caller assigns the partition; `first` if this consumer never had it. */
int64_t kafka_reader_assign(kafka_reader *reader, bool first);
void kafka_reader_unassign(kafka_reader *reader);
/* Whether to assign it again, now that the consumer has made this many `metadata_requests`. `backlog` says
 * that the consumer's queue is not empty. */
bool kafka_reader_needs_check(const kafka_reader *reader, uint64_t metadata_requests, bool backlog);

void kafka_reader_take_record(kafka_reader *reader, const neap_record *record);
/* True if the partition is to be assigned again. */
bool kafka_reader_take_error(kafka_reader *reader, const rd_kafka_message_t *message);
/* The consumer's queue has been drained of what had arrived. */
void kafka_reader_end_burst(kafka_reader *reader);
/* Notes whether it is waiting for records, about once a second. True if its leader may have changed. */
bool kafka_reader_watch(kafka_reader *reader, int64_t now_ms);

static inline bool kafka_reader_is_finished(const kafka_reader *reader)
{
    return reader->state != KAFKA_READING || (reader->fetched >= reader->bound && !reader->check);
}

/* These serve the system's methods of the same names. */
neap_read kafka_reader_peek(neap_reader *opaque, const neap_record **record);
void kafka_reader_pop(neap_reader *opaque);
int64_t kafka_reader_position(neap_reader *opaque);
int64_t kafka_reader_lag(neap_reader *opaque);
void kafka_reader_expect(neap_reader *opaque, neap_fingerprint record);
neap_fingerprint kafka_reader_fingerprint(kafka_partition *known, int64_t offset);
/* What the partition's reader itself can tell of its wait; false if it has none. */
bool kafka_reader_obstacle(const kafka_partition *known, neap_obstacle *obstacle);

#endif
