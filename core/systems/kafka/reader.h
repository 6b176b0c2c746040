/* What a fetcher and its readers know of each other. */
#ifndef NEAP_KAFKA_READER_H
#define NEAP_KAFKA_READER_H

#include "fetcher.h"

typedef struct kafka_reader {
    neap_queue queue;
    bool popped; /* Since the fetcher was last served. */
    kafka_fetcher *fetcher;
    struct kafka_reader *next;
    const char *topic;
    int source;
    int32_t partition;

    int64_t fetched; /* All before this offset is queued, popped, or no record. */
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
    bool wanted;              /* A reader was peeked at, and had nothing. */
    bool dry;                 /* The last pull emptied librdkafka's queue. */
    bool unassigned;          /* Some reader waits for its partition. */
    size_t burst_bytes;       /* Pulled since it was last dry. */
    size_t small_burst_bytes; /* So little that no size limit can have cut the fetch short. */

    /* For a librdkafka that must be woken to fetch again; `wake_count` is 0 for others. */
    size_t wake_count, wake_bytes, pulled_count, pulled_bytes;
    const char *username, *password;
};

/* Brings `high` up to date, and moves `fetched` past transaction markers. */
void kafka_reader_look(kafka_reader *reader);

#endif
