#include "producer.h"

#include <stdlib.h>
#include <sys/param.h>

#include "topic_config.h"

/* A request holds one batch, and costs several thread switches. */
#define BATCH_BYTES ((int64_t)1000000)
#define QUEUE_BYTES ((int64_t)(16 * NEAP_MIB))
#define USUAL_MESSAGE_BYTES ((int64_t)(1 * NEAP_MIB))
#define LARGEST_MESSAGE_BYTES ((int64_t)(64 * NEAP_MIB))
/* The headers of a batch and of its one record. */
#define FRAMING_BYTES 128
#define LEADERS_MS 1000
#define MAX_TIMEOUT_FACTOR 64

/* Set while this thread is inside `produce`, which reports a refusal twice: by callback too. */
static _Thread_local bool producing;

size_t kafka_producer_limit(const kafka_producer *producer, const kafka_topic *topic)
{
    int64_t topic_bytes = topic->config.max_message_bytes;
    return (size_t)MAX(MIN(topic_bytes, MIN(producer->message_bytes, producer->queue_bytes)) - FRAMING_BYTES,
                       0);
}

static void note_loss(kafka_producer *producer, const kafka_flush_set *set, const char *topic,
                      rd_kafka_resp_err_t code)
{
    kafka_context *context = producer->callbacks.context;
    if (context->stopping || set->id <= producer->tracker.aborted_through)
        return;
    /* From 2.4, reports of the records that shared a bad one's batch can come before its own. */
    bool explicable = kafka_config_explains_rejection(code);
    if (explicable)
        kafka_config_note_rejection(kafka_topics_find(producer->cache, topic), code);
    if (producer->tracker.lost)
        return;
    if (!explicable)
        kafka_fail_if_fatal(context, code, "Write", "write to the topic '%s'", topic);
    neap_error cause;
    neap_error_set(&cause, "a record for the topic '%s' was not delivered: %s", topic,
                   rd_kafka_err2str(code));
    kafka_tracker_note_loss(&producer->tracker, set->id, cause.message);
    kafka_events_wake(&context->events);
}

/* Runs on a broker's thread, so deliveries cost the loop nothing and go on while a script blocks. */
static rd_kafka_resp_err_t on_acknowledgement(rd_kafka_t *client, rd_kafka_message_t *message, void *argument)
{
    kafka_producer *producer = argument;
    kafka_flush_set *set = message->_private;
    /* An abandoned handle was purged, and its flush sets are freed. */
    if (message->err && (producing || client != producer->client))
        return RD_KAFKA_RESP_ERR_NO_ERROR;
    if (message->err)
        note_loss(producer, set, rd_kafka_topic_name(message->rkt), message->err);
    else if (set->last_offset)
        *set->last_offset = message->offset;
    kafka_tracker_count_report(&producer->tracker, set);
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

static void on_request(kafka_callbacks *callbacks, int16_t kind)
{
    if (kind == KAFKA_PRODUCE)
        kafka_flusher_count_request(&((kafka_producer *)callbacks)->flusher, false);
}

static void on_response(kafka_callbacks *callbacks, rd_kafka_t *client, int16_t kind, size_t size,
                        rd_kafka_resp_err_t code)
{
    (void)size;
    kafka_producer *producer = (kafka_producer *)callbacks;
    if (kind == KAFKA_PRODUCE)
        kafka_flusher_count_request(&producer->flusher, true);
    /* Records have sequence numbers, but nothing ties these two requests to one transaction. */
    if (code && (kind == KAFKA_END_TXN || kind == KAFKA_TXN_OFFSET_COMMIT) && client == producer->client)
        producer->in_doubt = true;
}

void kafka_producer_init(kafka_producer *producer, kafka_topic_cache *cache, kafka_role role)
{
    const neap_job *job = cache->context->job;
    int64_t batch_bytes = kafka_settings_given_number(job, role, "batch.size", BATCH_BYTES);
    int64_t message_bytes = USUAL_MESSAGE_BYTES;
    for (const kafka_topic *topic = cache->first; topic; topic = topic->next)
        if (topic->written)
            message_bytes = MAX(message_bytes, MIN(topic->config.max_message_bytes, LARGEST_MESSAGE_BYTES));
    message_bytes = kafka_settings_given_number(job, role, "message.max.bytes", message_bytes);
    int64_t queue_kib = kafka_settings_given_number(job, role, "queue.buffering.max.kbytes",
                                                    MAX(QUEUE_BYTES, message_bytes) / 1024 + 1);
    *producer = (kafka_producer){.cache = cache,
                                 .batch_bytes = batch_bytes,
                                 .message_bytes = message_bytes,
                                 .queue_bytes = queue_kib * 1024};
    kafka_callbacks_init(&producer->callbacks,
                         (kafka_callbacks){cache->context, role, .on_request = on_request,
                                           .on_response = on_response,
                                           .on_acknowledgement = on_acknowledgement});
    kafka_tracker_init(&producer->tracker);
}

void kafka_producer_free(kafka_producer *producer)
{
    kafka_producer_disconnect(producer);
    kafka_txn_offsets_join(&producer->abandoned, true);
    kafka_tracker_free(&producer->tracker);
}

static rd_kafka_topic_t *add_handle(kafka_producer *producer, const kafka_topic *topic)
{
    while (producer->topic_count <= topic->index) {
        producer->topics = (rd_kafka_topic_t **)neap_realloc((void *)producer->topics,
                                                             (topic->index + 1) * sizeof *producer->topics);
        producer->topics[producer->topic_count++] = NULL;
    }
    return producer->topics[topic->index] = rd_kafka_topic_new(producer->client, topic->name, NULL);
}

bool kafka_producer_connect(kafka_producer *producer)
{
    rd_kafka_conf_t *conf = kafka_settings_create(producer->callbacks.context, producer->callbacks.role);
    kafka_settings_put_number(conf, "batch.size", producer->batch_bytes);
    kafka_settings_put_number(conf, "message.max.bytes", producer->message_bytes);
    kafka_settings_put_number(conf, "queue.buffering.max.kbytes", producer->queue_bytes / 1024);
    kafka_flusher_configure(&producer->flusher, conf);
    /* Under a quota, what one call sends or changes may not fit in any transaction of the usual length. */
    producer->timeout_factor = kafka_connections_are_throttled(&producer->callbacks.context->connections)
                                   ? MIN(MAX(producer->timeout_factor, 1) * 2, MAX_TIMEOUT_FACTOR)
                                   : 1;
    if (producer->callbacks.role == KAFKA_TRANSACTIONAL)
        kafka_settings_put_transaction_timeout(conf, producer->callbacks.context->job,
                                               producer->timeout_factor);
    producer->client = kafka_client_create(&producer->callbacks, conf);
    if (!producer->client)
        return false;

    if (producer->callbacks.role == KAFKA_TRANSACTIONAL)
        producer->txn_offsets = kafka_txn_offsets_start(producer->client);
    kafka_flusher_start(&producer->flusher, producer->client, &producer->tracker);

    /* Otherwise the first record for each topic, and the first transaction, would wait for a timer. */
    for (const kafka_topic *topic = producer->cache->first; topic; topic = topic->next)
        if (topic->written && !topic->gone)
            add_handle(producer, topic);
    if (producer->topic_count > 0)
        kafka_client_request_metadata(producer->client, NULL, LEADERS_MS);
    return true;
}

void kafka_producer_disconnect(kafka_producer *producer)
{
    if (!producer->client)
        return;
    kafka_flusher_stop(&producer->flusher);

    for (size_t i = 0; i < producer->topic_count; i++)
        if (producer->topics[i])
            rd_kafka_topic_destroy(producer->topics[i]);
    free((void *)producer->topics);
    producer->topics = NULL;
    producer->topic_count = 0;
    if (producer->txn_offsets)
        kafka_txn_offsets_destroy(producer->txn_offsets, &producer->abandoned);
    else
        rd_kafka_destroy(producer->client);
    producer->txn_offsets = NULL;
    producer->client = NULL;
    producer->in_doubt = false;
    kafka_tracker_abandon(&producer->tracker);
}

/* Passed as one list: older versions free headers that were passed one by one twice, if the send is refused.
 */
static rd_kafka_headers_t *unpack_headers(neap_bytes pairs)
{
    if (pairs.size == 0)
        return NULL;
    rd_kafka_headers_t *headers = rd_kafka_headers_new(4);
    for (neap_bytes name, value; neap_pairs_next(&pairs, &name, &value);)
        rd_kafka_header_add(headers, name.data ? name.data : "", (ssize_t)name.size, value.data,
                            (ssize_t)value.size);
    return headers;
}

static rd_kafka_resp_err_t produce(kafka_producer *producer, rd_kafka_topic_t *handle,
                                   const neap_record *record)
{
    rd_kafka_headers_t *headers = unpack_headers(record->headers);
    /* To librdkafka a timestamp of 0 means now, which suits a record that has none. 1 is the nearest to 0. */
    int64_t timestamp_ms = record->timestamp_ms < 0 ? 0 : MAX(record->timestamp_ms, 1);
    producing = true;
    rd_kafka_resp_err_t code = rd_kafka_producev(
        producer->client, RD_KAFKA_V_RKT(handle), RD_KAFKA_V_PARTITION(record->partition),
        RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY), RD_KAFKA_V_KEY(record->key.data, record->key.size),
        RD_KAFKA_V_VALUE((void *)record->value.data, record->value.size), RD_KAFKA_V_TIMESTAMP(timestamp_ms),
        RD_KAFKA_V_OPAQUE(producer->tracker.open), RD_KAFKA_V_HEADERS(headers), RD_KAFKA_V_END);
    producing = false;
    if (code && headers)
        rd_kafka_headers_destroy(headers);
    return code;
}

bool kafka_producer_send(kafka_producer *producer, const kafka_topic *topic, const neap_record *record)
{
    rd_kafka_topic_t *handle = topic->index < producer->topic_count ? producer->topics[topic->index] : NULL;
    if (!handle) {
        handle = add_handle(producer, topic);
        kafka_client_request_metadata(producer->client, handle, 0);
    }
    /* The topic's limit is on whole batches. */
    if (topic->config.max_message_bytes < producer->batch_bytes) {
        producer->batch_bytes = MAX(topic->config.max_message_bytes, 1);
        kafka_client_tune(producer->client, "batch.size", producer->batch_bytes);
    }
    rd_kafka_resp_err_t code = produce(producer, handle, record);
    if (!code) {
        kafka_tracker_count_send(&producer->tracker);
        if (producer->flusher.idle)
            kafka_flusher_wake(&producer->flusher);
        return true;
    }
    if (code == RD_KAFKA_RESP_ERR__QUEUE_FULL) {
        kafka_flusher_make_room(&producer->flusher);
        return false;
    }
    if (code == RD_KAFKA_RESP_ERR__UNKNOWN_PARTITION || code == RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC) {
        /* The topic may have grown, or been made again, and this handle has not heard. */
        kafka_client_request_metadata(producer->client, handle, 0);
        if (!topic->missing_since_ms && !topic->gone && record->partition < topic->partition_count)
            return false;
    }
    if (code == RD_KAFKA_RESP_ERR__FATAL)
        code = rd_kafka_fatal_error(producer->client, NULL, 0);
    note_loss(producer, producer->tracker.open, topic->name, code);
    return true;
}

int64_t kafka_producer_flush(kafka_producer *producer)
{
    int64_t id = kafka_tracker_close_set(&producer->tracker, NULL);
    kafka_flusher_flush(&producer->flusher, id);
    return id;
}
