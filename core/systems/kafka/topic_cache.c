#include "topic_cache.h"

#include <stdlib.h>

#define LOOKUP_MS 2000

static kafka_topic *create_topic(kafka_topic_cache *cache, const char *name, const neap_stream *stream)
{
    kafka_topic *topic = neap_alloc(1, sizeof *topic);
    *topic = (kafka_topic){.name = neap_strdup(name),
                           .handle = rd_kafka_topic_new(cache->client, name, NULL),
                           .stream = stream,
                           .state = RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE,
                           .leaderless = -1,
                           .config = kafka_default_config};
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

static void append(kafka_topic_cache *cache, kafka_topic *topic)
{
    kafka_topic *_Atomic *end = &cache->first;
    for (; *end; end = &(*end)->next)
        topic->index++;
    *end = topic;
}

kafka_topic *kafka_topics_find(kafka_topic_cache *cache, const char *name)
{
    kafka_topic *topic = cache->first;
    while (topic && strcmp(topic->name, name) != 0)
        topic = topic->next;
    return topic;
}

static kafka_topic *list_stream(kafka_topic_cache *cache, const neap_stream *stream)
{
    kafka_topic *topic = kafka_topics_find(cache, stream->topic);
    if (!topic)
        append(cache, topic = create_topic(cache, stream->topic, stream));
    topic->read |= stream->role != NEAP_STREAM_OUTPUT;
    if (stream->role == NEAP_STREAM_OUTPUT || stream->role == NEAP_STREAM_REPARTITION ||
        stream->role == NEAP_STREAM_CHANGELOG)
        topic->written = true;
    return topic;
}

void kafka_topics_init(kafka_topic_cache *cache, kafka_context *context, rd_kafka_t *client)
{
    const neap_job *job = context->job;
    *cache = (kafka_topic_cache){.context = context, .client = client};
    cache->sources = (kafka_topic **)neap_alloc((size_t)job->source_count, sizeof *cache->sources);
    for (int i = 0; i < job->source_count; i++)
        cache->sources[i] = list_stream(cache, &job->sources[i]);
    for (int i = 0; i < job->output_count; i++)
        if (job->outputs[i].topic)
            list_stream(cache, &job->outputs[i]);
}

void kafka_topics_free(kafka_topic_cache *cache)
{
    while (cache->first) {
        kafka_topic *topic = cache->first;
        cache->first = topic->next;
        destroy_topic(topic);
    }
    free((void *)cache->sources);
    if (cache->answer)
        rd_kafka_metadata_destroy(cache->answer);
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

/* With the lock held. A broker that the controller has fenced is no longer listed. */
static void replace_answer(kafka_topic_cache *cache, const rd_kafka_metadata_t *answer)
{
    const rd_kafka_metadata_t *previous = cache->answer;
    cache->answer = answer;
    if (!previous)
        return;
    for (int i = 0; i < previous->broker_cnt; i++) {
        bool listed = false;
        for (int j = 0; j < answer->broker_cnt; j++)
            listed |= answer->brokers[j].id == previous->brokers[i].id;
        if (!listed) {
            neap_log(NEAP_LOG_INFO, "Kafka: broker %d has left the cluster", previous->brokers[i].id);
            kafka_connections_shut_down(&cache->context->connections, &previous->brokers[i]);
        }
    }
    rd_kafka_metadata_destroy(previous);
}

rd_kafka_resp_err_t kafka_topics_refresh(kafka_topic_cache *cache, int timeout_ms)
{
    const rd_kafka_metadata_t *metadata;
    rd_kafka_resp_err_t code = rd_kafka_metadata(cache->client, 0, NULL, &metadata, timeout_ms);
    if (code)
        return code;

    /* Whoever sees a new count after this lock knows that its RESIZED is queued. */
    kafka_lock(&cache->lock);
    bool resized = false;
    for (int i = 0; i < metadata->topic_cnt; i++) {
        kafka_topic *topic = kafka_topics_find(cache, metadata->topics[i].topic);
        if (topic && update(topic, &metadata->topics[i])) {
            resized |= topic->read;
            kafka_topics_note_change(cache);
        }
    }
    cache->answered_at_ms = kafka_now_ms();
    cache->answering_broker = metadata->orig_broker_id >= 0 || metadata->broker_cnt == 0
                                  ? metadata->orig_broker_id
                                  : metadata->brokers[0].id;
    if (resized && cache->context->started)
        kafka_events_post(&cache->context->events, (neap_event){.kind = NEAP_EVENT_RESIZED});
    replace_answer(cache, metadata);
    kafka_unlock(&cache->lock);
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

/* Asks about a topic that is not listed, or is gone. */
static neap_lookup look_up(kafka_topic_cache *cache, kafka_topic *topic, neap_error *error)
{
    const rd_kafka_metadata_t *metadata;
    rd_kafka_resp_err_t code = topic->handle
                                   ? rd_kafka_metadata(cache->client, 0, topic->handle, &metadata, LOOKUP_MS)
                                   : RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION;
    if (!code) {
        code = metadata->topic_cnt == 1 ? metadata->topics[0].err : RD_KAFKA_RESP_ERR__BAD_MSG;
        kafka_lock(&cache->lock);
        if (!code && metadata->topics[0].partition_cnt > 0) {
            topic->partition_count = metadata->topics[0].partition_cnt;
            update(topic, &metadata->topics[0]);
        }
        kafka_unlock(&cache->lock);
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
    return !code && topic->partition_count > 0 ? NEAP_FOUND : NEAP_UNAVAILABLE;
}

neap_lookup kafka_topics_add(kafka_topic_cache *cache, const char *name, kafka_topic **topic,
                             neap_error *error)
{
    if ((*topic = kafka_topics_find(cache, name)))
        return (*topic)->gone ? look_up(cache, *topic, error) : NEAP_FOUND;
    *topic = create_topic(cache, name, NULL);
    (*topic)->written = (*topic)->gone = true;
    neap_lookup result = look_up(cache, *topic, error);
    if (result == NEAP_FOUND)
        append(cache, *topic);
    else
        destroy_topic(*topic);
    return result;
}

kafka_topic *kafka_topics_find_output(kafka_topic_cache *cache, const char *name)
{
    kafka_topic *topic = kafka_topics_find(cache, name);
    if (topic)
        topic->written = true;
    return topic && !topic->gone ? topic : NULL;
}

void kafka_topics_set_gone(kafka_topic_cache *cache, kafka_topic *topic, bool gone)
{
    topic->gone = gone;
    kafka_topics_note_change(cache);
}

void kafka_topics_note_change(kafka_topic_cache *cache)
{
    cache->changes++;
    kafka_events_wake(&cache->context->events);
}

const kafka_topic *kafka_topics_anchor(const kafka_topic_cache *cache)
{
    const neap_job *job = cache->context->job;
    const kafka_topic *anchor = cache->sources[0];
    for (int i = 1; i < job->input_count && job->sources[i].role == NEAP_STREAM_INPUT; i++) {
        const kafka_topic *topic = cache->sources[i];
        int32_t wider = topic->partition_count - anchor->partition_count;
        if (wider > 0 || (wider == 0 && strcmp(topic->name, anchor->name) < 0))
            anchor = topic;
    }
    return anchor;
}
