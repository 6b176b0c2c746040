/* One producer. Its handle can be replaced after a fatal error.
 *
 * One thread at a time has the producer, to send, flush, connect or disconnect; its callers hand it over. */
#ifndef NEAP_KAFKA_PRODUCER_H
#define NEAP_KAFKA_PRODUCER_H

#include "catalog.h"
#include "courier.h"
#include "flusher.h"

typedef struct {
    kafka_owner owner;
    kafka_catalog *catalog;
    kafka_role role;
    int64_t batch_bytes, message_bytes, queue_bytes;
    int64_t stretch;            /* Of its transactions' timeout. */
    rd_kafka_t *_Atomic client; /* NULL while disconnected. */
    kafka_courier *courier;     /* Of a transactional client. */
    kafka_courier *stragglers;
    /* One of its requests had no answer, and could yet arrive during a later transaction. */
    atomic_bool in_doubt;
    rd_kafka_topic_t **topics; /* By the catalog's index. */
    size_t topic_count;
    kafka_ledger ledger;
    kafka_flusher flusher;
} kafka_producer;

/* Sizes its batches and its queue for the catalog's topics. */
void kafka_producer_init(kafka_producer *producer, kafka_catalog *catalog, kafka_role role);
/* Waits for its stragglers, which may take until the brokers are back. */
void kafka_producer_free(kafka_producer *producer);

/* Makes a handle, and waits a while for it to learn its topics' leaders. On failure it fails the link. */
bool kafka_producer_connect(kafka_producer *producer);
/* Drops whatever is not delivered. */
void kafka_producer_disconnect(kafka_producer *producer);

/* The largest record that is sure to be accepted. */
size_t kafka_producer_limit(const kafka_producer *producer, const kafka_topic *topic);
/* False when it should be tried again. A record that is refused for good is a loss in the ledger. */
bool kafka_producer_send(kafka_producer *producer, const kafka_topic *topic, const neap_record *record);
/* Makes all that was sent leave now, without waiting. Returns the ledger's id for it. */
int64_t kafka_producer_flush(kafka_producer *producer);

#endif
