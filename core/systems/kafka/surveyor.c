#include "surveyor.h"

#include <stdlib.h>

#include "census.h"
#include "diagnosis.h"
#include "offsets.h"
#include "topic_config.h"

#define FIRST_RETRY_MS 10
#define LONGEST_RETRY_MS 250
#define STALE_ENDS_MS 2000
/* A group shows its assignments only between rebalances, and a rebalance may be waiting for this container.
 */
#define SETTLE_MS 2000
#define CENSUS_GLANCE_MS 250

struct kafka_surveyor {
    kafka_link *link;
    kafka_catalog *catalog;
    kafka_partitions *partitions;
    kafka_group *group;
    rd_kafka_t *fetcher;
    pthread_t thread;
    kafka_census census;
    int64_t counted_rebalances; /* As of the last census. */
    int64_t stale_since_ms;
    bool anchor_unchecked; /* Tasks were started without a look at the other members. */

    kafka_monitor monitor; /* Guards the rest. */
    bool asked;
    int64_t asked_at_ms;
    neap_obstacle obstacle;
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

static rd_kafka_resp_err_t read_checkpoints(kafka_surveyor *surveyor, rd_kafka_topic_partition_list_t *list)
{
    const neap_job *job = surveyor->link->job;
    for (size_t i = 0; i < surveyor->count; i++)
        if (surveyor->locations[i].source < job->input_count)
            entry_for(list, job, &surveyor->locations[i]);
    if (list->cnt == 0)
        return RD_KAFKA_RESP_ERR_NO_ERROR;
    rd_kafka_resp_err_t code = rd_kafka_committed(surveyor->fetcher, list, KAFKA_REQUEST_MS);
    for (int i = 0; i < list->cnt && !code; i++)
        code = list->elems[i].err;
    return code;
}

static rd_kafka_resp_err_t read_edge(kafka_surveyor *surveyor, int64_t edge)
{
    const neap_job *job = surveyor->link->job;
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new((int)surveyor->count);
    for (size_t i = 0; i < surveyor->count; i++)
        entry_for(list, job, &surveyor->locations[i])->offset = edge;
    rd_kafka_resp_err_t code = kafka_catalog_resolve(surveyor->catalog, list);
    for (size_t i = 0; i < surveyor->count && !code; i++) {
        neap_location *location = &surveyor->locations[i];
        *(edge == RD_KAFKA_OFFSET_END ? &location->end : &location->oldest) =
            entry_for(list, job, location)->offset;
    }
    rd_kafka_topic_partition_list_destroy(list);
    return code;
}

static void fill_checkpoint(kafka_surveyor *surveyor, neap_location *location,
                            rd_kafka_topic_partition_list_t *checkpoints)
{
    const neap_job *job = surveyor->link->job;
    location->checkpoint = NEAP_NO_OFFSET;
    location->metadata = NULL;
    location->tombstone_retention_ms = surveyor->catalog->sources[location->source]->tombstone_retention_ms;
    if (location->source >= job->input_count)
        return;
    const rd_kafka_topic_partition_t *entry = entry_for(checkpoints, job, location);
    if (entry->offset >= 0)
        location->checkpoint = entry->offset;
    if (entry->offset >= 0 && entry->metadata_size > 0)
        location->metadata = neap_format("%.*s", (int)entry->metadata_size, (const char *)entry->metadata);
}

static void fill_location(kafka_surveyor *surveyor, neap_location *location,
                          rd_kafka_topic_partition_list_t *checkpoints)
{
    const neap_job *job = surveyor->link->job;
    kafka_partition *known =
        kafka_partitions_get(surveyor->partitions, location->source, location->partition);
    known->oldest = location->oldest;
    known->end = location->end;
    known->end_at_ms = kafka_now_ms();
    if (job->sources[location->source].role == NEAP_STREAM_CHANGELOG && location->end > known->written_end)
        known->written_end = location->end;
    fill_checkpoint(surveyor, location, checkpoints);
    if (location->source < job->input_count) {
        kafka_offsets_locate(surveyor->partitions, location);
        location->replaced = known->replaced;
    }
}

/* A broker that wakes from a freeze answers for a moment as the leader that it no longer is. */
static bool ends_look_stale(kafka_surveyor *surveyor, rd_kafka_topic_partition_list_t *checkpoints)
{
    const neap_job *job = surveyor->link->job;
    for (size_t i = 0; i < surveyor->count; i++) {
        const neap_location *location = &surveyor->locations[i];
        int64_t reached =
            location->source < job->input_count
                ? entry_for(checkpoints, job, location)->offset
                : kafka_partitions_get(surveyor->partitions, location->source, location->partition)
                      ->written_end;
        if (location->end < reached)
            return true;
    }
    return false;
}

/* `why` is set if it fails. */
static bool try_locate(kafka_surveyor *surveyor, int64_t waited_ms, neap_obstacle *why)
{
    /* Every task comes here after a refused record, and so learns of the topic's new limits before it sends
     * again. */
    kafka_config_review_refusals(surveyor->catalog);
    neap_error reason;
    kafka_anchors verdict = kafka_census_take(&surveyor->census, &reason);
    kafka_blame(why, NEAP_WAIT_REBALANCE, "its group: %s", reason.message);
    if (verdict == KAFKA_ANCHORS_DIFFER || (verdict == KAFKA_ANCHORS_UNKNOWN && waited_ms < SETTLE_MS))
        return false;
    surveyor->anchor_unchecked = verdict == KAFKA_ANCHORS_UNKNOWN;
    kafka_census_fence_departed(&surveyor->census);

    /* The ends come last, so that they include all that was committed together with the checkpoints. */
    rd_kafka_topic_partition_list_t *checkpoints = rd_kafka_topic_partition_list_new((int)surveyor->count);
    rd_kafka_resp_err_t code = read_checkpoints(surveyor, checkpoints);
    /* librdkafka asks again by itself until the time is up. */
    bool unstable = code == RD_KAFKA_RESP_ERR_UNSTABLE_OFFSET_COMMIT ||
                    (code == RD_KAFKA_RESP_ERR__TIMED_OUT && verdict == KAFKA_ANCHORS_AGREE);
    if (!code)
        code = read_edge(surveyor, RD_KAFKA_OFFSET_BEGINNING);
    if (!code)
        code = read_edge(surveyor, RD_KAFKA_OFFSET_END);
    if (!code && !ends_look_stale(surveyor, checkpoints))
        surveyor->stale_since_ms = 0;
    else if (!code && surveyor->stale_since_ms == 0)
        surveyor->stale_since_ms = kafka_now_ms();
    if (!code && surveyor->stale_since_ms && kafka_now_ms() - surveyor->stale_since_ms < STALE_ENDS_MS)
        code = RD_KAFKA_RESP_ERR_OFFSET_NOT_AVAILABLE;
    for (size_t i = 0; i < surveyor->count && !code; i++)
        fill_location(surveyor, &surveyor->locations[i], checkpoints);
    rd_kafka_topic_partition_list_destroy(checkpoints);

    kafka_client_give_up(surveyor->link, code, "Read", "read the checkpoints of the job's inputs");
    if (unstable)
        kafka_blame(why, NEAP_WAIT_TRANSACTION,
                    "an open transaction that holds its offsets; one that their last owner "
                    "left ends at its transaction.timeout.ms");
    else
        kafka_blame(why, NEAP_WAIT_BROKER, "a broker to tell its offsets: %s", rd_kafka_err2str(code));
    return !code;
}

/* Members change only in a rebalance. */
static void count_members(kafka_surveyor *surveyor)
{
    kafka_link *link = surveyor->link;
    int64_t rebalances = kafka_group_rebalances(surveyor->group);
    /* A slow one is waiting for a member that may be dead, and is the last chance to learn its name. */
    int64_t rebalancing_ms = kafka_group_rebalancing_ms(surveyor->group);
    if (rebalancing_ms >= 0 ? rebalancing_ms < CENSUS_GLANCE_MS : rebalances == surveyor->counted_rebalances)
        return;
    neap_error why;
    kafka_anchors verdict = kafka_census_take(&surveyor->census, &why);
    if (verdict == KAFKA_ANCHORS_UNKNOWN)
        return;
    surveyor->counted_rebalances = rebalances;
    /* A member that checked before it started its tasks came first, and the other one waits. */
    if (verdict == KAFKA_ANCHORS_DIFFER && surveyor->anchor_unchecked && link->job->store_count > 0)
        kafka_link_fail(link, "%s", why.message);
    else if (verdict == KAFKA_ANCHORS_DIFFER)
        neap_log(NEAP_LOG_WARN, "%s", why.message);
    else
        surveyor->anchor_unchecked = false;
}

/* Returns whether a `locate` waits. */
static bool pause_until(kafka_surveyor *surveyor, int64_t time_ms, bool already_asked)
{
    kafka_lock(&surveyor->monitor);
    if (surveyor->asked == already_asked && !surveyor->link->stopping)
        kafka_wait(&surveyor->monitor, time_ms - kafka_now_ms());
    bool asked = surveyor->asked;
    kafka_unlock(&surveyor->monitor);
    return asked;
}

static void *run(void *argument)
{
    kafka_surveyor *surveyor = argument;
    bool asked = false;
    while (!surveyor->link->stopping) {
        int64_t now_ms = kafka_now_ms();
        if (!asked) {
            asked = pause_until(surveyor, now_ms + CENSUS_GLANCE_MS, false);
            if (!asked && !surveyor->link->stopping)
                count_members(surveyor);
            continue;
        }
        int64_t waited_ms = now_ms - surveyor->asked_at_ms;
        neap_obstacle why;
        bool located = try_locate(surveyor, waited_ms, &why);
        kafka_lock(&surveyor->monitor);
        asked = surveyor->asked = !located;
        surveyor->obstacle = why;
        kafka_unlock(&surveyor->monitor);
        if (located) {
            surveyor->stale_since_ms = 0;
            kafka_link_post(surveyor->link, (neap_event){.kind = NEAP_EVENT_LOCATED});
        } else {
            pause_until(surveyor,
                        kafka_now_ms() + neap_time_earlier(FIRST_RETRY_MS + waited_ms / 4, LONGEST_RETRY_MS),
                        true);
        }
    }
    return NULL;
}

kafka_surveyor *kafka_surveyor_start(kafka_catalog *catalog, kafka_partitions *partitions, kafka_group *group,
                                     rd_kafka_t *fetcher)
{
    kafka_surveyor *surveyor = neap_alloc(1, sizeof *surveyor);
    *surveyor = (kafka_surveyor){.link = catalog->link,
                                 .catalog = catalog,
                                 .partitions = partitions,
                                 .group = group,
                                 .fetcher = fetcher};
    kafka_census_init(&surveyor->census, catalog->link, group);
    kafka_monitor_init(&surveyor->monitor);
    surveyor->thread = kafka_thread_start("neap:survey", run, surveyor);
    return surveyor;
}

void kafka_surveyor_locate(kafka_surveyor *surveyor, neap_location *locations, size_t count)
{
    kafka_lock(&surveyor->monitor);
    surveyor->asked = true;
    surveyor->asked_at_ms = kafka_now_ms();
    surveyor->locations = locations;
    surveyor->count = count;
    kafka_blame(&surveyor->obstacle, NEAP_WAIT_BROKER, "a broker to tell its offsets");
    kafka_unlock_changed(&surveyor->monitor);
}

bool kafka_surveyor_obstacle(kafka_surveyor *surveyor, neap_obstacle *obstacle)
{
    kafka_lock(&surveyor->monitor);
    bool asked = surveyor->asked;
    *obstacle = surveyor->obstacle;
    obstacle->waited_ms = kafka_now_ms() - surveyor->asked_at_ms;
    kafka_unlock(&surveyor->monitor);
    return asked;
}

void kafka_surveyor_destroy(kafka_surveyor *surveyor)
{
    kafka_lock(&surveyor->monitor);
    kafka_unlock_changed(&surveyor->monitor);
    pthread_join(surveyor->thread, NULL);
    kafka_census_free(&surveyor->census);
    kafka_monitor_free(&surveyor->monitor);
    free(surveyor);
}
