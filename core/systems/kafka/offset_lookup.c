#include "offset_lookup.h"

#include <stdlib.h>

#include "admin.h"
#include "committed_offsets.h"
#include "diagnosis.h"
#include "members.h"
#include "topic_config.h"

#define FIRST_RETRY_MS 10
#define LONGEST_RETRY_MS 250
#define STALE_ENDS_MS 2000
/* A group shows its assignments only between rebalances, and a rebalance may be waiting for this container.
 */
#define STABLE_GROUP_WAIT_MS 2000
#define MEMBERS_POLL_MS 250

struct kafka_offset_lookup {
    kafka_context *context;
    kafka_topic_cache *cache;
    kafka_partitions *partitions;
    kafka_group *group;
    rd_kafka_t *fetcher;
    pthread_t thread;

    /* Only locate uses these. */
    kafka_members members;
    int64_t checked_rebalances; /* As of the last look at the members. */
    int64_t stale_since_ms;
    bool anchor_unchecked; /* Tasks were started without a look at the other members. */

    kafka_mutex lock;       /* Guards the rest. */
    neap_obstacle obstacle; /* Loop and locate. */
    bool asked; /* The loop sets it with the next three, and locate has those until it clears it. */
    int64_t asked_at_ms;
    neap_location *locations;
    size_t count;
};

/* A topic may be read as two sources, and a request may name a partition only once. */
static rd_kafka_topic_partition_t *entry_for(rd_kafka_topic_partition_list_t *list, const neap_job *job,
                                             const neap_location *location)
{
    const char *topic = job->sources[location->source].topic;
    rd_kafka_topic_partition_t *entry = rd_kafka_topic_partition_list_find(list, topic, location->partition);
    return entry ? entry : rd_kafka_topic_partition_list_add(list, topic, location->partition);
}

static rd_kafka_resp_err_t read_checkpoints(kafka_offset_lookup *lookup,
                                            rd_kafka_topic_partition_list_t *list)
{
    const neap_job *job = lookup->context->job;
    for (size_t i = 0; i < lookup->count; i++)
        if (lookup->locations[i].source < job->input_count)
            entry_for(list, job, &lookup->locations[i]);
    rd_kafka_resp_err_t code =
        list->cnt == 0 ? 0 : rd_kafka_committed(lookup->fetcher, list, KAFKA_REQUEST_MS);
    for (int i = 0; i < list->cnt && !code; i++)
        code = list->elems[i].err;
    return code;
}

static rd_kafka_resp_err_t list_offsets(kafka_offset_lookup *lookup, int64_t which)
{
    const neap_job *job = lookup->context->job;
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new((int)lookup->count);
    for (size_t i = 0; i < lookup->count; i++)
        entry_for(list, job, &lookup->locations[i])->offset = which;
    rd_kafka_resp_err_t code = kafka_admin_list_offsets(lookup->cache->client, list);
    for (size_t i = 0; i < lookup->count && !code; i++) {
        neap_location *location = &lookup->locations[i];
        *(which == RD_KAFKA_OFFSET_END ? &location->end : &location->oldest) =
            entry_for(list, job, location)->offset;
    }
    rd_kafka_topic_partition_list_destroy(list);
    return code;
}

static void fill_location(kafka_offset_lookup *lookup, neap_location *location,
                          rd_kafka_topic_partition_list_t *checkpoints)
{
    const neap_job *job = lookup->context->job;
    kafka_partitions_note_location(lookup->partitions, location);
    location->checkpoint = NEAP_NO_OFFSET;
    location->metadata = NULL;
    location->tombstone_retention_ms =
        lookup->cache->sources[location->source]->config.tombstone_retention_ms;
    if (location->source >= job->input_count)
        return;
    const rd_kafka_topic_partition_t *entry = entry_for(checkpoints, job, location);
    if (entry->offset >= 0)
        location->checkpoint = entry->offset;
    if (entry->offset >= 0 && entry->metadata_size > 0)
        location->metadata = neap_format("%.*s", (int)entry->metadata_size, (const char *)entry->metadata);
    kafka_offsets_locate(lookup->partitions, location);
    location->replaced =
        kafka_partitions_get(lookup->partitions, location->source, location->partition)->read.replaced;
}

/* A broker that wakes from a freeze answers for a moment as the leader that it no longer is. */
static bool ends_look_stale(kafka_offset_lookup *lookup, rd_kafka_topic_partition_list_t *checkpoints)
{
    const neap_job *job = lookup->context->job;
    for (size_t i = 0; i < lookup->count; i++) {
        const neap_location *location = &lookup->locations[i];
        int64_t reached =
            location->source < job->input_count
                ? entry_for(checkpoints, job, location)->offset
                : kafka_partitions_get(lookup->partitions, location->source, location->partition)
                      ->written_end;
        if (location->end < reached)
            return true;
    }
    return false;
}

/* `why` is set if it fails. */
static bool try_locate(kafka_offset_lookup *lookup, int64_t waited_ms, neap_obstacle *why)
{
    /* Every task comes here after a rejected record, and so learns of the topic's new limits before it sends
     * again. */
    kafka_config_review_rejections(lookup->cache);
    neap_error reason;
    kafka_anchors verdict = kafka_members_refresh(&lookup->members, &reason);
    kafka_set_cause(why, NEAP_WAIT_REBALANCE, "its group: %s", reason.message);
    if (verdict == KAFKA_ANCHORS_DIFFER ||
        (verdict == KAFKA_ANCHORS_UNKNOWN && waited_ms < STABLE_GROUP_WAIT_MS))
        return false;
    lookup->anchor_unchecked = verdict == KAFKA_ANCHORS_UNKNOWN;
    kafka_members_fence_departed(&lookup->members);

    /* The ends come last, so that they include all that was committed together with the checkpoints. */
    rd_kafka_topic_partition_list_t *checkpoints = rd_kafka_topic_partition_list_new((int)lookup->count);
    rd_kafka_resp_err_t code = read_checkpoints(lookup, checkpoints);
    /* librdkafka asks again by itself until the time is up. */
    bool unstable = code == RD_KAFKA_RESP_ERR_UNSTABLE_OFFSET_COMMIT ||
                    (code == RD_KAFKA_RESP_ERR__TIMED_OUT && verdict == KAFKA_ANCHORS_AGREE);
    if (!code)
        code = list_offsets(lookup, RD_KAFKA_OFFSET_BEGINNING);
    if (!code)
        code = list_offsets(lookup, RD_KAFKA_OFFSET_END);
    if (!code && !ends_look_stale(lookup, checkpoints))
        lookup->stale_since_ms = 0;
    else if (!code && lookup->stale_since_ms == 0)
        lookup->stale_since_ms = kafka_now_ms();
    if (!code && lookup->stale_since_ms && kafka_now_ms() - lookup->stale_since_ms < STALE_ENDS_MS)
        code = RD_KAFKA_RESP_ERR_OFFSET_NOT_AVAILABLE;
    for (size_t i = 0; i < lookup->count && !code; i++)
        fill_location(lookup, &lookup->locations[i], checkpoints);
    rd_kafka_topic_partition_list_destroy(checkpoints);

    kafka_fail_if_fatal(lookup->context, code, "Read", "read the checkpoints of the job's inputs");
    if (unstable)
        kafka_set_cause(why, NEAP_WAIT_TRANSACTION,
                        "an open transaction that holds its offsets; one that their last owner "
                        "left ends at its transaction.timeout.ms");
    else
        kafka_set_cause(why, NEAP_WAIT_BROKER, "a broker to return its offsets: %s", rd_kafka_err2str(code));
    return !code;
}

/* Members change only in a rebalance. */
static void check_members(kafka_offset_lookup *lookup)
{
    kafka_context *context = lookup->context;
    int64_t rebalances = lookup->group->rebalances;
    /* A slow one is waiting for a member that may be dead, and is the last chance to learn its name. */
    int64_t rebalancing_ms = kafka_group_rebalancing_ms(lookup->group);
    if (rebalancing_ms >= 0 ? rebalancing_ms < MEMBERS_POLL_MS : rebalances == lookup->checked_rebalances)
        return;
    neap_error why;
    kafka_anchors verdict = kafka_members_refresh(&lookup->members, &why);
    if (verdict == KAFKA_ANCHORS_UNKNOWN)
        return;
    lookup->checked_rebalances = rebalances;
    /* A member that checked before it started its tasks came first, and the other one waits. */
    if (verdict == KAFKA_ANCHORS_DIFFER && lookup->anchor_unchecked && context->job->store_count > 0)
        kafka_context_fail(context, "%s", why.message);
    else if (verdict == KAFKA_ANCHORS_DIFFER)
        neap_log(NEAP_LOG_WARN, "%s", why.message);
    else
        lookup->anchor_unchecked = false;
}

static void serve_request(kafka_offset_lookup *lookup)
{
    int64_t waited_ms = kafka_now_ms() - lookup->asked_at_ms;
    neap_obstacle why;
    bool located = try_locate(lookup, waited_ms, &why);
    kafka_lock(&lookup->lock);
    lookup->asked = !located;
    lookup->obstacle = why;
    kafka_unlock(&lookup->lock);
    if (located) {
        lookup->stale_since_ms = 0;
        kafka_events_post(&lookup->context->events, (neap_event){.kind = NEAP_EVENT_LOCATED});
    } else {
        kafka_context_sleep(lookup->context,
                            neap_time_earlier(FIRST_RETRY_MS + waited_ms / 4, LONGEST_RETRY_MS));
    }
}

static void *run(void *argument)
{
    kafka_offset_lookup *lookup = argument;
    while (!lookup->context->stopping) {
        kafka_lock(&lookup->lock);
        if (!lookup->asked && !lookup->context->stopping)
            kafka_wait(&lookup->lock, MEMBERS_POLL_MS);
        bool asked = lookup->asked;
        kafka_unlock(&lookup->lock);
        if (!lookup->context->stopping)
            (asked ? serve_request : check_members)(lookup);
    }
    return NULL;
}

kafka_offset_lookup *kafka_offset_lookup_start(kafka_topic_cache *cache, kafka_partitions *partitions,
                                               kafka_group *group, rd_kafka_t *fetcher)
{
    kafka_offset_lookup *lookup = neap_alloc(1, sizeof *lookup);
    *lookup = (kafka_offset_lookup){cache->context, cache, partitions, group, fetcher, .asked = false};
    kafka_members_init(&lookup->members, cache->context, group);
    lookup->thread = kafka_thread_start("neap:locate", run, lookup);
    return lookup;
}

void kafka_offset_lookup_request(kafka_offset_lookup *lookup, neap_location *locations, size_t count)
{
    kafka_lock(&lookup->lock);
    lookup->asked = true;
    lookup->asked_at_ms = kafka_now_ms();
    lookup->locations = locations;
    lookup->count = count;
    kafka_set_cause(&lookup->obstacle, NEAP_WAIT_BROKER, "a broker to return its offsets");
    kafka_unlock_changed(&lookup->lock);
}

bool kafka_offset_lookup_obstacle(kafka_offset_lookup *lookup, neap_obstacle *obstacle)
{
    kafka_lock(&lookup->lock);
    bool asked = lookup->asked;
    *obstacle = lookup->obstacle;
    obstacle->waited_ms = kafka_now_ms() - lookup->asked_at_ms;
    kafka_unlock(&lookup->lock);
    return asked;
}

void kafka_offset_lookup_destroy(kafka_offset_lookup *lookup)
{
    kafka_lock(&lookup->lock);
    kafka_unlock_changed(&lookup->lock);
    pthread_join(lookup->thread, NULL);
    kafka_members_free(&lookup->members);
    free(lookup);
}
