#include "topic_config.h"

#include <stdio.h>
#include <stdlib.h>

#include "admin.h"
#include "client.h"

#define ANSWER_MS 2000
#define UNANSWERED_TRIES 3
/* A rejection after this long has a cause of its own, such as a record that grew too old in an outage. */
#define REPEAT_MS 600000

static const char *config_value(const rd_kafka_ConfigResource_t *resource, const char *name,
                                const char *fallback)
{
    size_t count;
    const rd_kafka_ConfigEntry_t **entries = rd_kafka_ConfigResource_configs(resource, &count);
    for (size_t i = 0; i < count; i++)
        if (strcmp(rd_kafka_ConfigEntry_name(entries[i]), name) == 0 &&
            rd_kafka_ConfigEntry_value(entries[i]))
            return rd_kafka_ConfigEntry_value(entries[i]);
    return fallback;
}

static int64_t config_number(const rd_kafka_ConfigResource_t *resource, const char *name, int64_t fallback)
{
    const char *text = config_value(resource, name, NULL);
    return text ? strtoll(text, NULL, 10) : fallback;
}

/* Before Kafka 3.6 one setting served for both directions. */
static int64_t timestamp_limit_ms(const rd_kafka_ConfigResource_t *resource, const char *name)
{
    int64_t limit_ms = config_number(resource, name, INT64_MAX);
    if (limit_ms == INT64_MAX)
        limit_ms = config_number(resource, "message.timestamp.difference.max.ms", INT64_MAX);
    return limit_ms == INT64_MAX ? 0 : limit_ms > 0 ? limit_ms : 1;
}

static void apply_config(kafka_topic_config *config, const rd_kafka_ConfigResource_t *resource)
{
    const char *policy = config_value(resource, "cleanup.policy", "compact");
    bool deletes = strstr(policy, "delete") != NULL;
    bool producers_time =
        strcmp(config_value(resource, "message.timestamp.type", "CreateTime"), "CreateTime") == 0;
    int64_t retention_ms = config_number(resource, "retention.ms", 0);
    config->compacted = strstr(policy, "compact") != NULL;
    config->expires = deletes && (retention_ms >= 0 || config_number(resource, "retention.bytes", -1) >= 0);
    config->retention_ms = deletes && producers_time && retention_ms > 0 ? retention_ms : 0;
    config->max_ahead_ms =
        producers_time ? timestamp_limit_ms(resource, "message.timestamp.after.max.ms") : 0;
    config->max_behind_ms =
        producers_time ? timestamp_limit_ms(resource, "message.timestamp.before.max.ms") : 0;
    config->max_message_bytes =
        config_number(resource, "max.message.bytes", kafka_default_config.max_message_bytes);
    config->tombstone_retention_ms =
        config->compacted
            ? config_number(resource, "delete.retention.ms", kafka_default_config.tombstone_retention_ms)
            : NEAP_NEVER;
    config->min_in_sync = (int)config_number(resource, "min.insync.replicas", 1);
    config->known = true;
}

/* Takes over `resources`. The caller destroys the answer; NULL if none came. */
static rd_kafka_event_t *describe(kafka_topic_cache *cache, rd_kafka_ConfigResource_t **resources,
                                  size_t count)
{
    kafka_admin_request request = kafka_admin_begin(cache->client, ANSWER_MS);
    rd_kafka_DescribeConfigs(cache->client, resources, count, request.options, request.queue);
    rd_kafka_ConfigResource_destroy_array(resources, count);
    return kafka_admin_finish(&request, cache->context);
}

static const rd_kafka_ConfigResource_t *result_for(rd_kafka_event_t *answer, const char *name)
{
    size_t count = 0;
    const rd_kafka_ConfigResource_t **results =
        answer && !rd_kafka_event_error(answer)
            ? rd_kafka_DescribeConfigs_result_resources(rd_kafka_event_DescribeConfigs_result(answer), &count)
            : NULL;
    for (size_t i = 0; i < count; i++)
        if (strcmp(rd_kafka_ConfigResource_name(results[i]), name) == 0)
            return results[i];
    return NULL;
}

static bool is_unanswered(rd_kafka_resp_err_t code)
{
    return code == RD_KAFKA_RESP_ERR__TIMED_OUT || code == RD_KAFKA_RESP_ERR__TRANSPORT;
}

/* Reads the config of `only`, or with NULL of all those to read for the first time, or else `again`. Leaves
 * what went wrong in each one's `error`. */
static void read_topics(kafka_topic_cache *cache, const kafka_topic *only, bool again)
{
    neap_buffer list = {0};
    for (kafka_topic *topic = cache->first; topic; topic = topic->next) {
        bool due = again ? topic->config.known || is_unanswered(topic->config.error) : !topic->config.known;
        if (only ? topic == only : due && !topic->gone)
            neap_buffer_append(&list, (const void *)&topic, sizeof(void *));
    }
    kafka_topic **topics = (kafka_topic **)(void *)list.data;
    size_t count = list.size / sizeof(void *);
    if (count == 0)
        return;
    rd_kafka_ConfigResource_t **wanted = (rd_kafka_ConfigResource_t **)neap_alloc(count, sizeof *wanted);
    for (size_t i = 0; i < count; i++)
        wanted[i] = rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, topics[i]->name);
    rd_kafka_event_t *answer = describe(cache, wanted, count);
    free((void *)wanted);
    for (size_t i = 0; i < count; i++) {
        const rd_kafka_ConfigResource_t *result = result_for(answer, topics[i]->name);
        topics[i]->config.error = result ? rd_kafka_ConfigResource_error(result)
                                  : answer && rd_kafka_event_error(answer) ? rd_kafka_event_error(answer)
                                                                           : RD_KAFKA_RESP_ERR__TIMED_OUT;
        if (result && !topics[i]->config.error)
            apply_config(&topics[i]->config, result);
    }
    rd_kafka_event_destroy(answer);
    neap_buffer_free(&list);
    kafka_topics_note_change(cache);
}

static bool is_transient(rd_kafka_resp_err_t code, int tries)
{
    /* A topic may be so new that this broker has not heard of it. */
    return code == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART ||
           (is_unanswered(code) && tries < UNANSWERED_TRIES);
}

bool kafka_config_read(kafka_topic_cache *cache, const kafka_topic *only, int *tries)
{
    read_topics(cache, only, false);
    ++*tries;
    const kafka_topic *first = only ? only : cache->first;
    for (const kafka_topic *topic = first; topic; topic = only ? NULL : topic->next)
        if (is_transient(topic->config.error, *tries))
            return false;
    for (const kafka_topic *topic = first; topic; topic = only ? NULL : topic->next)
        if (topic->config.error && topic->written)
            neap_log(NEAP_LOG_WARN,
                     "cannot read the config of topic '%s' (%s), so Kafka's defaults are assumed%s",
                     topic->name, rd_kafka_err2str(topic->config.error),
                     topic->config.error == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED
                         ? "; grant the DescribeConfigs permission on it"
                         : "");
    return true;
}

void kafka_config_refresh(kafka_topic_cache *cache)
{
    read_topics(cache, NULL, true);
}

int kafka_config_default_replicas(kafka_topic_cache *cache)
{
    char broker[16];
    (void)snprintf(broker, sizeof broker, "%d", cache->answering_broker);
    rd_kafka_ConfigResource_t *wanted = rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_BROKER, broker);
    rd_kafka_event_t *answer = describe(cache, &wanted, 1);
    const rd_kafka_ConfigResource_t *result = result_for(answer, broker);
    int replicas = result ? (int)config_number(result, "default.replication.factor", 0) : 0;
    rd_kafka_event_destroy(answer);
    return replicas;
}

static bool is_deletion(rd_kafka_resp_err_t code)
{
    return code == RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC || code == RD_KAFKA_RESP_ERR__UNKNOWN_PARTITION ||
           code == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART;
}

bool kafka_config_explains_rejection(rd_kafka_resp_err_t code)
{
    return code == RD_KAFKA_RESP_ERR_INVALID_RECORD || code == RD_KAFKA_RESP_ERR_INVALID_TIMESTAMP ||
           code == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE || code == RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE ||
           is_deletion(code);
}

void kafka_config_note_rejection(kafka_topic *topic, rd_kafka_resp_err_t code)
{
    topic->config.rejection = code;
}

/* Changes with any limit that a send is checked against. */
static uint64_t limits_of(const kafka_topic *topic)
{
    uint64_t sum = topic->config.compacted;
    const int64_t limits[] = {topic->config.max_message_bytes, topic->config.max_ahead_ms,
                              topic->config.max_behind_ms};
    for (size_t i = 0; i < NEAP_COUNT(limits); i++)
        sum = sum * 1000003 + (uint64_t)limits[i];
    return sum;
}

static void review(kafka_topic_cache *cache, kafka_topic *topic, rd_kafka_resp_err_t code)
{
    if (is_deletion(code)) {
        if (!kafka_topics_refresh(cache, ANSWER_MS) && topic->missing_since_ms && !topic->read)
            kafka_topics_set_gone(cache, topic, true);
        return;
    }
    read_topics(cache, topic, true);
    if (topic->config.known && topic->config.error)
        return; /* It is asked again if it is refused again. */
    if (!topic->config.known && code == RD_KAFKA_RESP_ERR_INVALID_RECORD) {
        topic->config.compacted = true;
        kafka_topics_note_change(cache);
    }
    if (topic->config.rejected_limits == limits_of(topic) &&
        kafka_now_ms() - topic->config.rejected_at_ms < REPEAT_MS)
        kafka_fail_if_fatal(cache->context, code, "Write", "write to the topic '%s'", topic->name);
    topic->config.rejected_limits = limits_of(topic);
    topic->config.rejected_at_ms = kafka_now_ms();
}

void kafka_config_review_rejections(kafka_topic_cache *cache)
{
    for (kafka_topic *topic = cache->first; topic; topic = topic->next) {
        rd_kafka_resp_err_t code = atomic_exchange(&topic->config.rejection, RD_KAFKA_RESP_ERR_NO_ERROR);
        if (code)
            review(cache, topic, code);
    }
}
