/* One producer. Its handle can be replaced after a fatal error.
 *
 * One thread at a time has the producer, to send, flush, connect or disconnect; its callers hand it over. */
#ifndef NEAP_KAFKA_PRODUCER_H
#define NEAP_KAFKA_PRODUCER_H

#include "flusher.h"
#include "topic_cache.h"
#include "txn_offsets.h"

typedef struct {
    kafka_callbacks callbacks;
    kafka_topic_cache *cache;
    int64_t message_bytes, queue_bytes;
    kafka_delivery_tracker tracker;
    kafka_flusher flusher;
    /* Broker sets it: a request had no answer, and could yet arrive during a later transaction. */
    atomic_bool in_doubt;

    /* The thread that has the producer (loop or commit) writes the rest. */
    rd_kafka_t *_Atomic client;     /* NULL while disconnected. */
    kafka_txn_offsets *txn_offsets; /* Of a transactional client. */
    kafka_txn_offsets *abandoned;   /* Those of earlier clients that have yet to return. */
    int64_t batch_bytes;
    int64_t timeout_factor;    /* Of its transactions. */
    rd_kafka_topic_t **topics; /* By the topic's index. */
    size_t topic_count;
} kafka_producer;

/* Sizes its batches and its queue for the cache's topics. */
void kafka_producer_init(kafka_producer *producer, kafka_topic_cache *cache, kafka_role role);
/* Waits for its abandoned handles, which may take until the brokers are back. */
void kafka_producer_free(kafka_producer *producer);

/* Makes a handle, and waits a while for it to learn its topics' leaders. On failure it fails the job. */
bool kafka_producer_connect(kafka_producer *producer);
/* Drops whatever is not delivered. */
void kafka_producer_disconnect(kafka_producer *producer);

/* The largest record that is sure to be accepted. */
size_t kafka_producer_limit(const kafka_producer *producer, const kafka_topic *topic);
/* False when it should be tried again. A record that is refused for good is a loss in the tracker. */
bool kafka_producer_send(kafka_producer *producer, const kafka_topic *topic, const neap_record *record);
/* Makes all that was sent leave now, without waiting. Returns the tracker's id for it. */
int64_t kafka_producer_flush(kafka_producer *producer);

#endif
