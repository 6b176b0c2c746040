/* One assign-only consumer, and the readers that it fetches for. Only the run loop calls it.
 *
 * librdkafka prefetches all partitions into one queue. The fetcher takes from it a little at a time, when a
 * reader is empty, and copies each record to its reader. A reader that nobody empties is paused: its
 * partition is unassigned until it is read again. Offsets are tracked here, never by librdkafka. */
#ifndef NEAP_KAFKA_FETCHER_H
#define NEAP_KAFKA_FETCHER_H

#include "partitions.h"
#include "reader.h"

typedef struct kafka_fetcher {
    kafka_consumer consumer;
    struct kafka_fetcher *next;
    int64_t priority;
    rd_kafka_queue_t *queue;
    rd_kafka_topic_t **topics; /* By source. */
    int source_count;
    struct assignment *first;
    rd_kafka_topic_partition_list_t *used; /* All that was ever assigned. */
    neap_buffer headers;
    size_t burst_bytes;     /* Pulled since the queue was last drained. */
    uint64_t seen_requests; /* Of the consumer's `metadata_requests`. */
    int64_t watch_at_ms, looked_up_at_ms;

    /* For a librdkafka that must be woken to fetch again; `wake_count` is 0 for others. */
    size_t wake_count, wake_bytes, pulled_count, pulled_bytes;
    const char *username, *password;
} kafka_fetcher;

/* The first in `list` that can read this partition, or else a new one. Each priority has consumers of its
 * own, so that an urgent record never queues behind prefetched ones, and a consumer can read a partition only
 * once at a time. One that gets no handle fails the job, and its readers stay empty. */
kafka_fetcher *kafka_fetcher_for(kafka_fetcher **list, kafka_context *context, int source, int32_t partition);
/* All its readers are closed first. Returns the next in its list. */
kafka_fetcher *kafka_fetcher_destroy(kafka_fetcher *fetcher);

/* Starts to look for a source's leaders, ahead of `open`. */
void kafka_fetcher_prepare(kafka_fetcher *fetcher, int source);
/* The reader ends at `bound`, which may be NEAP_UNKNOWN_END. */
neap_reader *kafka_fetcher_open(kafka_fetcher *fetcher, const kafka_topic *topic, kafka_partition *known,
                                int64_t offset, int64_t bound);
void kafka_fetcher_close(neap_system *system, neap_reader *opaque);

/* Once in each step of the loop. */
void kafka_fetcher_serve(kafka_fetcher *fetcher);
/* Whether serving it again would get further. */
bool kafka_fetcher_is_due(const kafka_fetcher *fetcher);

#endif
