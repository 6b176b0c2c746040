#include "diagnosis.h"

#include <stdio.h>

/* librdkafka repeats an error only every 30 s. */
#define RECENT_MS 45000
#define FRESH_METADATA_MS 10000

void kafka_blame(neap_obstacle *obstacle, neap_wait_cause cause, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(obstacle->detail, sizeof obstacle->detail, format, arguments);
    va_end(arguments);
    obstacle->cause = cause;
}

/* A reader needs only the leader of its `partition`, which is -1 for other work. */
static bool blame_topic(const kafka_topic *topic, int32_t partition, neap_obstacle *obstacle)
{
    int32_t leaderless = partition < 0 ? topic->leaderless
                         : partition < topic->leader_count && topic->leaders[partition] < 0 ? partition
                                                                                            : -1;
    int needed = topic->min_in_sync < topic->replicas ? topic->min_in_sync : topic->replicas;
    if (topic->missing_since_ms)
        kafka_blame(obstacle, NEAP_WAIT_BROKER, "the topic '%s', which the brokers no longer have",
                    topic->name);
    else if (leaderless >= 0)
        kafka_blame(obstacle, NEAP_WAIT_BROKER, "a broker to lead partition %d of the topic '%s'", leaderless,
                    topic->name);
    else if (partition < 0 && topic->in_sync < needed)
        kafka_blame(obstacle, NEAP_WAIT_REPLICAS,
                    "in-sync replicas: partition %d of the topic '%s' has %d, and needs %d",
                    topic->least_in_sync, topic->name, topic->in_sync, needed);
    else
        return false;
    return true;
}

static bool blame_topics(kafka_catalog *catalog, const kafka_topic *read, int32_t partition,
                         neap_obstacle *obstacle)
{
    kafka_lock(&catalog->refreshing);
    bool blamed = read && blame_topic(read, partition, obstacle);
    for (const kafka_topic *topic = catalog->first; topic && !read && !blamed; topic = topic->next)
        blamed = topic->written && !topic->missing_since_ms && blame_topic(topic, -1, obstacle);
    for (const kafka_topic *topic = catalog->first; topic && !read && !blamed; topic = topic->next)
        blamed = topic->read && topic->missing_since_ms && blame_topic(topic, -1, obstacle);
    kafka_unlock(&catalog->refreshing);
    return blamed;
}

void kafka_diagnose(kafka_catalog *catalog, const kafka_topic *read, int32_t partition,
                    neap_obstacle *obstacle)
{
    kafka_link *link = catalog->link;
    int64_t now_ms = kafka_now_ms();
    kafka_lock(&link->monitor);
    bool refused = link->refused_at_ms && now_ms - link->refused_at_ms < RECENT_MS;
    bool troubled = link->trouble_at_ms && now_ms - link->trouble_at_ms < RECENT_MS;
    neap_error last = refused ? link->refusal : link->trouble;
    kafka_unlock(&link->monitor);

    bool answering = now_ms - catalog->answered_at_ms < FRESH_METADATA_MS;
    if (refused) {
        kafka_blame(obstacle, NEAP_WAIT_SIGN_IN, "sign-in to Kafka, which fails: %s", last.message);
    } else if (!answering) {
        kafka_blame(obstacle, NEAP_WAIT_BROKER, "a broker: none answers%s%s", troubled ? ". Last: " : "",
                    troubled ? last.message : "");
    } else if (obstacle->cause == NEAP_WAIT_TRANSACTION || blame_topics(catalog, read, partition, obstacle) ||
               obstacle->cause != NEAP_WAIT_BROKER) {
        return;
    } else if (kafka_link_is_throttled(link)) {
        kafka_blame(obstacle, NEAP_WAIT_QUOTA, "a quota: the brokers are throttling this client");
    } else if (catalog->silent_broker >= 0) {
        kafka_blame(obstacle, NEAP_WAIT_BROKER, "broker %d, which does not answer", catalog->silent_broker);
    }
}
