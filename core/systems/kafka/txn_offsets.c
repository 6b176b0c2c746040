#include "txn_offsets.h"

#include <stdlib.h>

#define MAX_WAIT_MS (KAFKA_REQUEST_MS + 1000)
/* If the brokers are there, a stop had better wait, as it can then abort the transaction. */
#define STOPPING_WAIT_MS 500

static void *run(void *argument)
{
    kafka_txn_offsets *sender = argument;
    kafka_lock(&sender->lock);
    while (sender->busy || !sender->stopping) {
        if (!sender->busy) {
            kafka_wait(&sender->lock, NEAP_NEVER);
            continue;
        }
        kafka_unlock(&sender->lock);
        rd_kafka_error_t *result = rd_kafka_send_offsets_to_transaction(
            sender->client, sender->offsets, sender->group_metadata, KAFKA_REQUEST_MS);
        rd_kafka_topic_partition_list_destroy(sender->offsets);
        rd_kafka_consumer_group_metadata_destroy(sender->group_metadata);
        kafka_lock(&sender->lock);
        sender->result = result;
        sender->busy = false;
        pthread_cond_broadcast(&sender->lock.changed);
    }
    kafka_unlock(&sender->lock);
    rd_kafka_error_destroy(sender->result);
    rd_kafka_destroy(sender->client);
    sender->gone = true;
    return NULL;
}

kafka_txn_offsets *kafka_txn_offsets_start(rd_kafka_t *client)
{
    kafka_txn_offsets *sender = neap_alloc(1, sizeof *sender);
    sender->client = client;
    sender->thread = kafka_thread_start("neap:txn-offset", run, sender);
    return sender;
}

rd_kafka_error_t *kafka_txn_offsets_send(kafka_txn_offsets *sender, const kafka_context *context,
                                         const rd_kafka_topic_partition_list_t *offsets,
                                         rd_kafka_consumer_group_metadata_t *group_metadata)
{
    kafka_lock(&sender->lock);
    sender->offsets = rd_kafka_topic_partition_list_copy(offsets);
    sender->group_metadata = group_metadata;
    sender->busy = true;
    pthread_cond_broadcast(&sender->lock.changed);

    /* Count polls, not clock time, so that a freeze does not use up the time-out. */
    for (int64_t left_ms = MAX_WAIT_MS; sender->busy && left_ms > 0; left_ms -= KAFKA_POLL_MS) {
        kafka_wait(&sender->lock, KAFKA_POLL_MS);
        if (context->stopping)
            left_ms = neap_time_earlier(left_ms, STOPPING_WAIT_MS);
    }
    sender->overdue = sender->busy;
    rd_kafka_error_t *result = sender->result;
    sender->result = NULL;
    kafka_unlock(&sender->lock);
    return sender->overdue
               ? rd_kafka_error_new(RD_KAFKA_RESP_ERR__TIMED_OUT, "the group's coordinator did not answer")
               : result;
}

void kafka_txn_offsets_destroy(kafka_txn_offsets *sender, kafka_txn_offsets **abandoned)
{
    kafka_lock(&sender->lock);
    sender->stopping = true;
    kafka_unlock_changed(&sender->lock);
    sender->next = *abandoned;
    *abandoned = sender;
    kafka_txn_offsets_join(abandoned, false);
}

void kafka_txn_offsets_join(kafka_txn_offsets **abandoned, bool all)
{
    for (kafka_txn_offsets *sender; (sender = *abandoned);) {
        if (!all && sender->overdue && !sender->gone) {
            abandoned = &sender->next;
            continue;
        }
        *abandoned = sender->next;
        pthread_join(sender->thread, NULL);
        free(sender);
    }
}
