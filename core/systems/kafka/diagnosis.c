#include "diagnosis.h"

#include <stdio.h>

/* librdkafka repeats an error only every 30 s. */
#define RECENT_MS 45000
#define FRESH_METADATA_MS 10000

void kafka_set_cause(neap_obstacle *obstacle, neap_wait_cause cause, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(obstacle->detail, sizeof obstacle->detail, format, arguments);
    va_end(arguments);
    obstacle->cause = cause;
}

/* A reader needs only the leader of its `partition`, which is -1 for other work. */
static bool diagnose_topic(const kafka_topic *topic, int32_t partition, neap_obstacle *obstacle)
{
    int32_t leaderless = partition < 0 ? topic->leaderless
                         : partition < topic->leader_count && topic->leaders[partition] < 0 ? partition
                                                                                            : -1;
    int needed = topic->config.min_in_sync < topic->replicas ? topic->config.min_in_sync : topic->replicas;
    if (topic->missing_since_ms)
        kafka_set_cause(obstacle, NEAP_WAIT_BROKER, "the topic '%s', which the brokers no longer have",
                        topic->name);
    else if (leaderless >= 0)
        kafka_set_cause(obstacle, NEAP_WAIT_BROKER, "a broker to lead partition %d of the topic '%s'",
                        leaderless, topic->name);
    else if (partition < 0 && topic->in_sync < needed)
        kafka_set_cause(obstacle, NEAP_WAIT_REPLICAS,
                        "in-sync replicas: partition %d of the topic '%s' has %d, and needs %d",
                        topic->least_in_sync, topic->name, topic->in_sync, needed);
    else
        return false;
    return true;
}

static bool diagnose_topics(kafka_topic_cache *cache, const kafka_topic *read, int32_t partition,
                            neap_obstacle *obstacle)
{
    kafka_lock(&cache->lock);
    bool found = read && diagnose_topic(read, partition, obstacle);
    for (const kafka_topic *topic = cache->first; topic && !read && !found; topic = topic->next)
        found = topic->written && !topic->missing_since_ms && diagnose_topic(topic, -1, obstacle);
    for (const kafka_topic *topic = cache->first; topic && !read && !found; topic = topic->next)
        found = topic->read && topic->missing_since_ms && diagnose_topic(topic, -1, obstacle);
    kafka_unlock(&cache->lock);
    return found;
}

void kafka_diagnose(kafka_topic_cache *cache, int32_t silent_broker, const kafka_topic *read,
                    int32_t partition, neap_obstacle *obstacle)
{
    kafka_connections *connections = &cache->context->connections;
    int64_t now_ms = kafka_now_ms();
    kafka_lock(&connections->lock);
    bool refused = connections->auth_error_at_ms && now_ms - connections->auth_error_at_ms < RECENT_MS;
    bool failing = connections->error_at_ms && now_ms - connections->error_at_ms < RECENT_MS;
    neap_error last = refused ? connections->auth_error : connections->error;
    kafka_unlock(&connections->lock);

    bool answering = now_ms - cache->answered_at_ms < FRESH_METADATA_MS;
    if (refused) {
        kafka_set_cause(obstacle, NEAP_WAIT_SIGN_IN, "sign-in to Kafka, which fails: %s", last.message);
    } else if (!answering) {
        kafka_set_cause(obstacle, NEAP_WAIT_BROKER, "a broker: none answers%s%s", failing ? ". Last: " : "",
                        failing ? last.message : "");
    } else if (obstacle->cause == NEAP_WAIT_TRANSACTION ||
               diagnose_topics(cache, read, partition, obstacle) || obstacle->cause != NEAP_WAIT_BROKER) {
        return;
    } else if (kafka_connections_are_throttled(connections)) {
        kafka_set_cause(obstacle, NEAP_WAIT_QUOTA, "a quota: the brokers are throttling this client");
    } else if (silent_broker >= 0) {
        kafka_set_cause(obstacle, NEAP_WAIT_BROKER, "broker %d, which does not answer", silent_broker);
    }
}
