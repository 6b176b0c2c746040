/* What a fetcher and its readers know of each other. */
#ifndef NEAP_KAFKA_READER_H
#define NEAP_KAFKA_READER_H

#include "fetch_size.h"
#include "fetcher.h"

/* What a reader has yet to see before it trusts its partition; see continuity.h. */
typedef enum {
    KAFKA_CHECK_NONE,
    KAFKA_CHECK_RECORD, /* Its latest record again. */
    KAFKA_CHECK_TRIMMED /* That the log now starts after that record. */
} kafka_check;

typedef struct kafka_reader {
    neap_queue queue;
    bool popped; /* Since the fetcher was last served. */
    kafka_fetcher *fetcher;
    struct kafka_reader *next;
    const kafka_topic *topic;
    kafka_partition *known;
    int source;
    int32_t partition;

    int64_t fetched; /* All before this offset is queued, popped, or no record. */
    int64_t
        delivered; /* After the last record that arrived. From here to `fetched` is on librdkafka's word. */
    int64_t distrusted;        /* librdkafka's position is believed only beyond this. */
    const neap_record *newest; /* In the queue, unless that is empty. */
    neap_fingerprint latest;   /* The record that `check` is about. */
    kafka_check check;
    uint64_t doubts;                        /* The fetcher's, when it was last checked. */
    int64_t watched_offset, waits_since_ms; /* 0 unless it has lacked records at that offset since then. */
    int64_t assigned_at_ms;
    int64_t bound;
    int64_t high;       /* The end of the log at the last fetch; -1 if unknown. */
    uint64_t looked_at; /* The fetcher's round in which `high` was read. */
    bool assigned;
    bool parked;
    /* librdkafka's position and watermark belong to this assignment. After an earlier one they are stale
     * until something arrives. */
    bool current;
    bool quiet;    /* Its last fetch came back with all that could be read. */
    bool received; /* A record, in the present burst. */
    bool gap, broken;
} kafka_reader;

struct kafka_fetcher {
    kafka_owner owner;
    rd_kafka_t *client;
    rd_kafka_queue_t *queue;
    rd_kafka_topic_t **topics; /* By source. */
    int source_count;
    kafka_reader *readers;
    rd_kafka_topic_partition_list_t *used; /* All that was ever assigned. */
    neap_buffer headers;

    uint64_t round;
    bool wanted;        /* A reader was peeked at, and had nothing. */
    bool dry;           /* The last pull emptied librdkafka's queue. */
    bool unassigned;    /* Some reader waits for its partition. */
    size_t burst_bytes; /* Pulled since it was last dry. */
    kafka_fetch_size size;
    _Atomic uint64_t doubts; /* Its requests for metadata. */
    uint64_t met_doubts;
    int64_t watch_at_ms, looked_up_at_ms;

    /* For a librdkafka that must be woken to fetch again; `wake_count` is 0 for others. */
    size_t wake_count, wake_bytes, pulled_count, pulled_bytes;
    const char *username, *password;
};

/* Brings `high` up to date, and moves `fetched` past transaction markers. */
void kafka_reader_look(kafka_reader *reader);
/* Notes whether it is waiting for records. True if its leader may have changed. Called about once a second.
 */
bool kafka_reader_watch(kafka_reader *reader, int64_t now_ms);

static inline bool kafka_reader_is_finished(const kafka_reader *reader)
{
    return reader->gap || reader->broken || (reader->fetched >= reader->bound && !reader->check);
}

#endif
