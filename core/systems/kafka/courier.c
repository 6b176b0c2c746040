#include "courier.h"

#include <stdlib.h>

#define PATIENCE_MS (KAFKA_REQUEST_MS + 1000)
/* If the brokers are there, a stop had better wait, as it can then abort the transaction. */
#define STOPPING_PATIENCE_MS 500

struct kafka_courier {
    kafka_courier *next;
    rd_kafka_t *client;
    pthread_t thread;
    bool overdue;
    atomic_bool gone;

    kafka_monitor monitor; /* Guards the rest. */
    bool busy, dismissed;
    rd_kafka_topic_partition_list_t *offsets;
    rd_kafka_consumer_group_metadata_t *credentials;
    rd_kafka_error_t *result;
};

/* False when it is dismissed and has nothing left to send. */
static bool await_errand(kafka_courier *courier)
{
    kafka_lock(&courier->monitor);
    while (!courier->busy && !courier->dismissed)
        kafka_wait(&courier->monitor, NEAP_NEVER);
    bool busy = courier->busy;
    kafka_unlock(&courier->monitor);
    return busy;
}

static void *run(void *argument)
{
    kafka_courier *courier = argument;
    while (await_errand(courier)) {
        rd_kafka_error_t *result = rd_kafka_send_offsets_to_transaction(
            courier->client, courier->offsets, courier->credentials, KAFKA_REQUEST_MS);
        rd_kafka_topic_partition_list_destroy(courier->offsets);
        rd_kafka_consumer_group_metadata_destroy(courier->credentials);
        kafka_lock(&courier->monitor);
        courier->result = result;
        courier->busy = false;
        kafka_unlock_changed(&courier->monitor);
    }
    rd_kafka_error_destroy(courier->result);
    rd_kafka_destroy(courier->client);
    courier->gone = true;
    return NULL;
}

kafka_courier *kafka_courier_start(rd_kafka_t *client)
{
    kafka_courier *courier = neap_alloc(1, sizeof *courier);
    courier->client = client;
    kafka_monitor_init(&courier->monitor);
    courier->thread = kafka_thread_start("neap:offsets", run, courier);
    return courier;
}

rd_kafka_error_t *kafka_courier_send(kafka_courier *courier, const kafka_link *link,
                                     const rd_kafka_topic_partition_list_t *offsets,
                                     rd_kafka_consumer_group_metadata_t *credentials)
{
    kafka_lock(&courier->monitor);
    courier->offsets = rd_kafka_topic_partition_list_copy(offsets);
    courier->credentials = credentials;
    courier->busy = true;
    kafka_unlock_changed(&courier->monitor);

    /* Glances are counted, so that a process that was frozen gets that time back. */
    kafka_lock(&courier->monitor);
    for (int64_t left_ms = PATIENCE_MS; courier->busy && left_ms > 0; left_ms -= KAFKA_GLANCE_MS) {
        kafka_wait(&courier->monitor, KAFKA_GLANCE_MS);
        if (link->stopping)
            left_ms = neap_time_earlier(left_ms, STOPPING_PATIENCE_MS);
    }
    courier->overdue = courier->busy;
    rd_kafka_error_t *result = courier->result;
    courier->result = NULL;
    kafka_unlock(&courier->monitor);
    return courier->overdue
               ? rd_kafka_error_new(RD_KAFKA_RESP_ERR__TIMED_OUT, "the group's coordinator did not answer")
               : result;
}

bool kafka_courier_is_overdue(const kafka_courier *courier)
{
    return courier->overdue;
}

/* Takes the first off the list. */
static void reap(kafka_courier **list)
{
    kafka_courier *courier = *list;
    *list = courier->next;
    pthread_join(courier->thread, NULL);
    kafka_monitor_free(&courier->monitor);
    free(courier);
}

void kafka_courier_dismiss(kafka_courier *courier, kafka_courier **stragglers)
{
    kafka_lock(&courier->monitor);
    courier->dismissed = true;
    kafka_unlock_changed(&courier->monitor);
    courier->next = *stragglers;
    *stragglers = courier;
    while (*stragglers) {
        if ((*stragglers)->overdue && !(*stragglers)->gone)
            stragglers = &(*stragglers)->next;
        else
            reap(stragglers);
    }
}

void kafka_courier_await(kafka_courier **stragglers)
{
    while (*stragglers)
        reap(stragglers);
}
