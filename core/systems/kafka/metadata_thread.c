#include "metadata_thread.h"

#include <stdlib.h>
#include <utlist.h>

#include "diagnosis.h"
#include "topic_config.h"

/* Lag may be 10 s old, and a round with a silent broker in it takes twice this. */
#define ROUND_MS 3000
#define CONFIG_MS 30000
#define LOOKUP_RETRY_MS 100
#define NOT_FOUND_MS 1000
#define UNCLAIMED_MS 60000
/* A broker that has just started may not know a topic yet. */
#define MISSING_REFRESHES 3
#define LONGEST_REFRESH_MS 300000
#define LONGEST_NAME 249

typedef struct lookup {
    struct lookup *next;
    int64_t asked_ms;
    int tries;
    char *error; /* NULL while it has no answer. One that succeeds leaves the list. */
    bool given;
    int64_t expires_ms;
    char name[];
} lookup;

struct kafka_metadata_thread {
    kafka_context *context;
    kafka_topic_cache *cache;
    kafka_partitions *partitions;
    kafka_group *group;
    rd_kafka_t *fetcher;
    pthread_t thread;

    kafka_mutex lock;
    lookup *lookups; /* Loop and metadata, under `lock`. Only the latter uses their `tries`. */
};

static void drop_lookup(lookup **slot)
{
    lookup *dropped = *slot;
    *slot = dropped->next;
    free(dropped->error);
    free(dropped);
}

/* With the lock held. Gives where the lookup of `name` is, or would go, and drops errors that are out of
 * date. */
static lookup **find_lookup(kafka_metadata_thread *thread, const char *name)
{
    int64_t now_ms = kafka_now_ms();
    lookup **slot = &thread->lookups;
    while (*slot) {
        if ((*slot)->error && now_ms >= (*slot)->expires_ms)
            drop_lookup(slot);
        else if (strcmp((*slot)->name, name) != 0)
            slot = &(*slot)->next;
        else
            break;
    }
    return slot;
}

neap_lookup kafka_metadata_look_up(kafka_metadata_thread *thread, const char *name, kafka_topic **topic,
                                   neap_error *error)
{
    if ((*topic = kafka_topics_find_output(thread->cache, name)))
        return NEAP_FOUND;
    size_t size = strlen(name);
    if (size == 0 || size > LONGEST_NAME) {
        neap_error_set(error, "a topic's name has 1 to %d characters", LONGEST_NAME);
        return NEAP_NOT_FOUND;
    }

    kafka_lock(&thread->lock);
    lookup **slot = find_lookup(thread, name);
    bool asking = !*slot;
    if (asking) {
        *slot = neap_alloc(1, sizeof **slot + size + 1);
        (*slot)->asked_ms = kafka_now_ms();
        memcpy((*slot)->name, name, size + 1);
    }
    lookup *found = *slot;
    neap_lookup result = found->error ? NEAP_NOT_FOUND : NEAP_UNAVAILABLE;
    if (found->error && !found->given) {
        found->given = true;
        found->expires_ms = kafka_now_ms() + NOT_FOUND_MS;
    }
    if (found->error)
        neap_error_set(error, "%s", found->error);
    else
        neap_error_set(error, "the brokers have not answered about the topic '%s'", name);
    (asking ? kafka_unlock_changed : kafka_unlock)(&thread->lock);
    return result;
}

/* With the lock held. Only this thread removes one that has no answer, so it stays valid. */
static lookup *next_unanswered(lookup *first)
{
    while (first && first->error)
        first = first->next;
    return first;
}

bool kafka_metadata_obstacle(kafka_metadata_thread *thread, neap_obstacle *obstacle)
{
    kafka_lock(&thread->lock);
    const lookup *oldest = next_unanswered(thread->lookups);
    if (oldest) {
        obstacle->waited_ms = kafka_now_ms() - oldest->asked_ms;
        kafka_set_cause(obstacle, NEAP_WAIT_BROKER, "a broker to describe the topic '%s'", oldest->name);
    }
    kafka_unlock(&thread->lock);
    return oldest != NULL;
}

static neap_lookup add_topic(kafka_topic_cache *cache, lookup *request, neap_error *error)
{
    kafka_topic *topic;
    neap_lookup result = kafka_topics_add(cache, request->name, &topic, error);
    if (result != NEAP_FOUND || !topic->gone)
        return result;
    if (!kafka_config_read(cache, topic, &request->tries))
        return NEAP_UNAVAILABLE;
    kafka_topics_set_gone(cache, topic, false);
    return NEAP_FOUND;
}

/* False if some have no answer yet. */
static bool answer_lookups(kafka_metadata_thread *thread)
{
    bool complete = true;
    kafka_lock(&thread->lock);
    for (lookup *each = next_unanswered(thread->lookups); each && !thread->context->stopping;) {
        kafka_unlock(&thread->lock);
        neap_error error;
        neap_lookup result = add_topic(thread->cache, each, &error);
        kafka_lock(&thread->lock);
        lookup *next = next_unanswered(each->next);
        if (result == NEAP_FOUND) {
            LL_DELETE(thread->lookups, each);
            free(each);
        }
        if (result == NEAP_NOT_FOUND) {
            each->error = neap_strdup(error.message);
            each->expires_ms = kafka_now_ms() + UNCLAIMED_MS;
        }
        if (result != NEAP_UNAVAILABLE)
            kafka_events_wake(&thread->context->events);
        complete &= result != NEAP_UNAVAILABLE;
        each = next;
    }
    kafka_unlock(&thread->lock);
    return complete;
}

/* A topic that is only written matters again when something is sent to it. */
static void note_deletions(kafka_metadata_thread *thread, int64_t max_wait_ms)
{
    for (kafka_topic *topic = thread->cache->first; topic; topic = topic->next) {
        int64_t since_ms = topic->missing_since_ms;
        if (since_ms == 0 || topic->gone || kafka_now_ms() - since_ms < max_wait_ms)
            continue;
        if (topic->read)
            kafka_context_fail(thread->context, "the topic '%s' was deleted while the job ran", topic->name);
        else
            kafka_topics_set_gone(thread->cache, topic, true);
    }
}

static void *run(void *argument)
{
    kafka_metadata_thread *thread = argument;
    kafka_topic_cache *cache = thread->cache;
    int64_t refresh_ms =
        kafka_settings_number(rd_kafka_conf(cache->client), "topic.metadata.refresh.interval.ms");
    refresh_ms = refresh_ms > 0 ? neap_time_earlier(refresh_ms, LONGEST_REFRESH_MS) : LONGEST_REFRESH_MS;
    int64_t round_ms = neap_time_earlier(refresh_ms, ROUND_MS);
    int64_t round_at_ms = kafka_now_ms() + round_ms, config_at_ms = kafka_now_ms() + CONFIG_MS;
    while (!thread->context->stopping) {
        bool answered = answer_lookups(thread);
        if (kafka_now_ms() >= round_at_ms) {
            round_at_ms = kafka_now_ms() + round_ms;
            if (!kafka_topics_refresh(cache, ROUND_MS)) {
                note_deletions(thread, MISSING_REFRESHES * refresh_ms);
                /* A job with state stops when an input grows. */
                if (thread->context->job->store_count == 0)
                    kafka_group_join(thread->group, cache);
            }
            kafka_partitions_refresh_ends(thread->partitions, cache, thread->fetcher);
        }
        if (kafka_now_ms() >= config_at_ms) {
            config_at_ms = kafka_now_ms() + CONFIG_MS;
            kafka_config_refresh(cache);
        }
        kafka_lock(&thread->lock);
        if (!thread->context->stopping && (!answered || !next_unanswered(thread->lookups)))
            kafka_wait(&thread->lock, answered ? round_at_ms - kafka_now_ms() : LOOKUP_RETRY_MS);
        kafka_unlock(&thread->lock);
    }
    return NULL;
}

kafka_metadata_thread *kafka_metadata_start(kafka_topic_cache *cache, kafka_partitions *partitions,
                                            kafka_group *group, rd_kafka_t *fetcher)
{
    kafka_metadata_thread *thread = neap_alloc(1, sizeof *thread);
    *thread = (kafka_metadata_thread){cache->context, cache, partitions, group, fetcher, .lookups = NULL};
    thread->thread = kafka_thread_start("neap:metadata", run, thread);
    return thread;
}

void kafka_metadata_destroy(kafka_metadata_thread *thread)
{
    kafka_lock(&thread->lock);
    kafka_unlock_changed(&thread->lock);
    pthread_join(thread->thread, NULL);
    while (thread->lookups)
        drop_lookup(&thread->lookups);
    free(thread);
}
