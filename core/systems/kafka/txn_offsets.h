/* Adds offsets to a transaction from a thread of its own, so that the caller can stop waiting. librdkafka
 * overlooks that call's timeout while it seeks the group's coordinator, and nothing can interrupt it.
 *
 * One thread at a time uses it: the "caller". */
#ifndef NEAP_KAFKA_TXN_OFFSETS_H
#define NEAP_KAFKA_TXN_OFFSETS_H

#include "context.h"

typedef struct kafka_txn_offsets {
    rd_kafka_t *client;
    pthread_t thread;
    struct kafka_txn_offsets *next; /* Caller. */
    bool overdue; /* Caller. A send was given up. It may still succeed, so the client must begin nothing new.
                   */
    atomic_bool gone; /* Txn-offset. */

    kafka_mutex lock; /* Guards the rest. */
    bool stopping;    /* Caller. */
    bool busy;        /* The caller sets it, and txn-offset has the next two until it clears it. */
    rd_kafka_topic_partition_list_t *offsets;
    rd_kafka_consumer_group_metadata_t *group_metadata;
    rd_kafka_error_t *result; /* Txn-offset, and the caller takes it. */
} kafka_txn_offsets;

/* Takes over `client`, which others may use until `destroy`. */
kafka_txn_offsets *kafka_txn_offsets_start(rd_kafka_t *client);

/* Takes over `group_metadata`. Gives up soon after KAFKA_REQUEST_MS, or when the system stops. */
rd_kafka_error_t *kafka_txn_offsets_send(kafka_txn_offsets *sender, const kafka_context *context,
                                         const rd_kafka_topic_partition_list_t *offsets,
                                         rd_kafka_consumer_group_metadata_t *group_metadata);

/* Destroys it and its client. One that is overdue joins the list `abandoned`, and goes when it returns. */
void kafka_txn_offsets_destroy(kafka_txn_offsets *sender, kafka_txn_offsets **abandoned);
/* Frees those that have returned, or waits for `all`. */
void kafka_txn_offsets_join(kafka_txn_offsets **abandoned, bool all);

#endif
