#include "catalog.h"

#include <stdlib.h>

#include "connections.h"
#include "topic_config.h"

#define LOOKUP_MS 2000

static kafka_topic *create_topic(kafka_catalog *catalog, const char *name)
{
    kafka_topic *topic = neap_alloc(1, sizeof *topic);
    topic->name = neap_strdup(name);
    topic->handle = rd_kafka_topic_new(catalog->client, name, NULL);
    topic->state = RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE;
    topic->leaderless = -1;
    kafka_config_assume_defaults(topic);
    return topic;
}

static void destroy_topic(kafka_topic *topic)
{
    if (topic->handle)
        rd_kafka_topic_destroy(topic->handle);
    free(topic->leaders);
    free(topic->name);
    free(topic);
}

static void append(kafka_catalog *catalog, kafka_topic *topic)
{
    kafka_topic *_Atomic *end = &catalog->first;
    for (; *end; end = &(*end)->next)
        topic->index++;
    *end = topic;
}

kafka_topic *kafka_catalog_find(kafka_catalog *catalog, const char *name)
{
    kafka_topic *topic = catalog->first;
    while (topic && strcmp(topic->name, name) != 0)
        topic = topic->next;
    return topic;
}

static kafka_topic *list_stream(kafka_catalog *catalog, const neap_stream *stream)
{
    kafka_topic *topic = kafka_catalog_find(catalog, stream->topic);
    if (!topic)
        append(catalog, topic = create_topic(catalog, stream->topic));
    topic->read |= stream->role != NEAP_STREAM_OUTPUT;
    if (stream->role == NEAP_STREAM_OUTPUT || stream->role == NEAP_STREAM_REPARTITION ||
        stream->role == NEAP_STREAM_CHANGELOG)
        topic->written = true;
    return topic;
}

void kafka_catalog_init(kafka_catalog *catalog, kafka_link *link, rd_kafka_t *client)
{
    const neap_job *job = link->job;
    *catalog = (kafka_catalog){.link = link, .client = client, .silent_broker = -1};
    kafka_monitor_init(&catalog->refreshing);
    catalog->sources = (kafka_topic **)neap_alloc((size_t)job->source_count, sizeof *catalog->sources);
    for (int i = 0; i < job->source_count; i++)
        catalog->sources[i] = list_stream(catalog, &job->sources[i]);
    for (int i = 0; i < job->output_count; i++)
        if (job->outputs[i].topic)
            list_stream(catalog, &job->outputs[i]);
}

void kafka_catalog_free(kafka_catalog *catalog)
{
    while (catalog->first) {
        kafka_topic *topic = catalog->first;
        catalog->first = topic->next;
        destroy_topic(topic);
    }
    free((void *)catalog->sources);
    if (catalog->answer)
        rd_kafka_metadata_destroy(catalog->answer);
    kafka_monitor_free(&catalog->refreshing);
}

static void note_replicas(kafka_topic *topic, const rd_kafka_metadata_topic_t *answer)
{
    topic->leader_count = answer->err ? 0 : answer->partition_cnt;
    topic->leaders = neap_realloc(topic->leaders, (size_t)topic->leader_count * sizeof *topic->leaders);
    topic->leaderless = -1;
    for (int i = 0; i < topic->leader_count; i++)
        topic->leaders[i] = -1;
    for (int i = 0; i < topic->leader_count; i++) {
        const rd_kafka_metadata_partition_t *partition = &answer->partitions[i];
        if (partition->id >= 0 && partition->id < topic->leader_count)
            topic->leaders[partition->id] = partition->leader;
        if (partition->leader < 0)
            topic->leaderless = partition->id;
        if (i == 0 || partition->isr_cnt < topic->in_sync) {
            topic->in_sync = partition->isr_cnt;
            topic->least_in_sync = partition->id;
        }
        /* One that is being reassigned has more. */
        if (i == 0 || partition->replica_cnt < topic->replicas)
            topic->replicas = partition->replica_cnt;
    }
}

/* With the lock held. True if it grew. */
static bool update(kafka_topic *topic, const rd_kafka_metadata_topic_t *answer)
{
    topic->state = answer->err;
    note_replicas(topic, answer);
    bool missing = answer->err == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART ||
                   (!answer->err && answer->partition_cnt < topic->partition_count);
    if (!missing || topic->missing_since_ms == 0)
        topic->missing_since_ms = missing ? kafka_now_ms() : 0;
    if (answer->err || answer->partition_cnt <= topic->partition_count)
        return false;
    topic->partition_count = answer->partition_cnt;
    return true;
}

int32_t kafka_catalog_leader(kafka_catalog *catalog, const kafka_topic *topic, int32_t partition)
{
    kafka_lock(&catalog->refreshing);
    int32_t leader = partition < topic->leader_count ? topic->leaders[partition] : -1;
    kafka_unlock(&catalog->refreshing);
    return leader;
}

static bool lists_broker(const rd_kafka_metadata_t *answer, int32_t id)
{
    for (int i = 0; i < answer->broker_cnt; i++)
        if (answer->brokers[i].id == id)
            return true;
    return false;
}

/* With the lock held. A broker that the controller has fenced is no longer listed. */
static void replace_answer(kafka_catalog *catalog, const rd_kafka_metadata_t *answer)
{
    const rd_kafka_metadata_t *previous = catalog->answer;
    catalog->answer = answer;
    if (!previous)
        return;
    for (int i = 0; i < previous->broker_cnt; i++) {
        if (!lists_broker(answer, previous->brokers[i].id)) {
            neap_log(NEAP_LOG_INFO, "Kafka: broker %d has left the cluster", previous->brokers[i].id);
            kafka_connections_hang_up(catalog->link, &previous->brokers[i]);
        }
    }
    rd_kafka_metadata_destroy(previous);
}

rd_kafka_resp_err_t kafka_catalog_refresh(kafka_catalog *catalog, int timeout_ms)
{
    const rd_kafka_metadata_t *metadata;
    rd_kafka_resp_err_t code = rd_kafka_metadata(catalog->client, 0, NULL, &metadata, timeout_ms);
    if (code)
        return code;

    /* Whoever sees a new count after this lock knows that its RESIZED is in the mailbox. */
    kafka_lock(&catalog->refreshing);
    bool resized = false;
    for (int i = 0; i < metadata->topic_cnt; i++) {
        kafka_topic *topic = kafka_catalog_find(catalog, metadata->topics[i].topic);
        if (topic && update(topic, &metadata->topics[i])) {
            resized |= topic->read;
            kafka_catalog_note_change(catalog);
        }
    }
    catalog->answered_at_ms = kafka_now_ms();
    catalog->answering_broker = metadata->orig_broker_id >= 0 || metadata->broker_cnt == 0
                                    ? metadata->orig_broker_id
                                    : metadata->brokers[0].id;
    if (resized && catalog->link->started)
        kafka_link_post(catalog->link, (neap_event){.kind = NEAP_EVENT_RESIZED});
    replace_answer(catalog, metadata);
    kafka_unlock(&catalog->refreshing);
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

kafka_request kafka_request_begin(rd_kafka_t *client, int timeout_ms)
{
    char ignored[128];
    kafka_request request = {rd_kafka_AdminOptions_new(client, RD_KAFKA_ADMIN_OP_ANY),
                             rd_kafka_queue_new(client), timeout_ms};
    rd_kafka_AdminOptions_set_request_timeout(request.options, timeout_ms, ignored, sizeof ignored);
    return request;
}

rd_kafka_event_t *kafka_request_finish(kafka_request *request, const kafka_link *link)
{
    rd_kafka_event_t *answer = NULL;
    int64_t deadline_ms = kafka_now_ms() + request->timeout_ms;
    while (!answer && !link->stopping && kafka_now_ms() < deadline_ms)
        answer = rd_kafka_queue_poll(request->queue, KAFKA_GLANCE_MS);
    rd_kafka_AdminOptions_destroy(request->options);
    rd_kafka_queue_destroy(request->queue);
    return answer;
}

/* Asks about a topic that is not listed, or is gone. */
static neap_lookup look_up(kafka_catalog *catalog, kafka_topic *topic, int *tries, neap_error *error)
{
    const rd_kafka_metadata_t *metadata;
    rd_kafka_resp_err_t code =
        topic->handle ? rd_kafka_metadata(catalog->client, 0, topic->handle, &metadata, LOOKUP_MS)
                      : RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION;
    if (!code) {
        code = metadata->topic_cnt == 1 ? metadata->topics[0].err : RD_KAFKA_RESP_ERR__BAD_MSG;
        kafka_lock(&catalog->refreshing);
        if (!code && metadata->topics[0].partition_cnt > 0) {
            topic->partition_count = metadata->topics[0].partition_cnt;
            update(topic, &metadata->topics[0]);
        }
        kafka_unlock(&catalog->refreshing);
        rd_kafka_metadata_destroy(metadata);
    }
    if (code == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART || code == RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION) {
        neap_error_set(error, "the topic '%s' does not exist", topic->name);
        return NEAP_NOT_FOUND;
    }
    if (code == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED) {
        neap_error_set(error, "the topic '%s' is denied: grant this user the Write permission on it",
                       topic->name);
        return NEAP_NOT_FOUND;
    }
    return !code && topic->partition_count > 0 && kafka_config_read(catalog, topic, tries) ? NEAP_FOUND
                                                                                           : NEAP_UNAVAILABLE;
}

neap_lookup kafka_catalog_add(kafka_catalog *catalog, const char *name, int *tries, neap_error *error)
{
    kafka_topic *listed = kafka_catalog_find(catalog, name);
    if (listed && !listed->gone)
        return NEAP_FOUND;
    kafka_topic *topic = listed ? listed : create_topic(catalog, name);
    topic->written = true;
    neap_lookup result = look_up(catalog, topic, tries, error);
    topic->gone = result != NEAP_FOUND;
    if (!listed && topic->gone)
        destroy_topic(topic);
    else if (!listed)
        append(catalog, topic);
    kafka_catalog_note_change(catalog);
    return result;
}

void kafka_catalog_note_gone(kafka_catalog *catalog, kafka_topic *topic)
{
    topic->gone = true;
    kafka_catalog_note_change(catalog);
}

void kafka_catalog_note_change(kafka_catalog *catalog)
{
    catalog->changes++;
    kafka_link_wake(catalog->link);
}

const kafka_topic *kafka_catalog_anchor(const kafka_catalog *catalog)
{
    const neap_job *job = catalog->link->job;
    const kafka_topic *anchor = catalog->sources[0];
    for (int i = 1; i < job->input_count && job->sources[i].role == NEAP_STREAM_INPUT; i++) {
        const kafka_topic *topic = catalog->sources[i];
        int32_t wider = topic->partition_count - anchor->partition_count;
        if (wider > 0 || (wider == 0 && strcmp(topic->name, anchor->name) < 0))
            anchor = topic;
    }
    return anchor;
}

rd_kafka_resp_err_t kafka_catalog_resolve(kafka_catalog *catalog, rd_kafka_topic_partition_list_t *list)
{
    if (list->cnt == 0)
        return RD_KAFKA_RESP_ERR_NO_ERROR;
    rd_kafka_resp_err_t code = rd_kafka_offsets_for_times(catalog->client, list, KAFKA_REQUEST_MS);
    for (int i = 0; i < list->cnt && !code; i++)
        code = list->elems[i].err          ? list->elems[i].err
               : list->elems[i].offset < 0 ? RD_KAFKA_RESP_ERR_OFFSET_NOT_AVAILABLE
                                           : RD_KAFKA_RESP_ERR_NO_ERROR;
    return code;
}
