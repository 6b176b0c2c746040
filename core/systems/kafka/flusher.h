/* The thread that makes a producer's partial batches leave: on request, when its queue is full, and at
 * linger.ms.
 *
 * librdkafka ignores its linger only while some thread is inside rd_kafka_flush. But an idempotent producer
 * has one batch of a partition under way at a time, and its broker thread spins for as long as the next one
 * is overdue. So librdkafka gets a long linger, and this thread flushes in short pulses, if it can while
 * nothing is under way. */
#ifndef NEAP_KAFKA_FLUSHER_H
#define NEAP_KAFKA_FLUSHER_H

#include "client.h"
#include "delivery_tracker.h"

/* Zeroed is stopped. */
typedef struct {
    /* The thread that has the producer (the "sender") writes these, while the flusher is stopped. */
    kafka_delivery_tracker *tracker;
    rd_kafka_t *client;
    pthread_t thread;
    int64_t linger_ms; /* NEAP_NEVER if it is left to librdkafka. */
    int64_t least_backoff_ms;
    int64_t backoff_ms; /* Flush too. Between retries; it grows while flushed records have no answer. */

    kafka_mutex lock;      /* Guards the rest. */
    atomic_bool idle;      /* Flush and sender. The queue was empty, so whoever sends must call `wake`. */
    int64_t linger_at_ms;  /* Flush and sender. */
    int64_t pulse_by_ms;   /* Likewise. When a wanted pulse stops waiting for answers; else NEAP_NEVER. */
    int64_t flush_through; /* Sender. */
    bool stopping;         /* Sender. */
    int64_t requests, unanswered; /* Broker and flush. */
} kafka_flusher;

/* Prepares the config of the handle that `start` will get. */
void kafka_flusher_configure(kafka_flusher *flusher, rd_kafka_conf_t *conf);
void kafka_flusher_start(kafka_flusher *flusher, rd_kafka_t *client, kafka_delivery_tracker *tracker);
/* Drops whatever is not delivered, and ends the thread. */
void kafka_flusher_stop(kafka_flusher *flusher);

/* From a broker's thread: a produce request has left, or been answered. */
void kafka_flusher_count_request(kafka_flusher *flusher, bool answered);
/* Starts a linger, after a record was sent while the flusher was idle. */
void kafka_flusher_wake(kafka_flusher *flusher);
/* Flushes until the tracker's `id` has all its delivery reports. */
void kafka_flusher_flush(kafka_flusher *flusher, int64_t id);
/* The queue is full, and with many partitions no batch may be. */
void kafka_flusher_make_room(kafka_flusher *flusher);

#endif
