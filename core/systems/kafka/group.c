#include "group.h"

#include <stdlib.h>

#define SAFE_EARLY_CLOSE_VERSION 0x02030000
#define FIRST_ASSIGNMENT_MS 1000
#define NO_MEMBERSHIP (-1)

typedef struct task_claim {
    bool granted;   /* By the group. */
    bool announced; /* To the runtime. */
} task_claim;

/* Tells the runtime of the tasks that `kind` applies to. False if there are none. */
static bool announce(kafka_group *group, neap_event_kind kind, bool even_none)
{
    int32_t *partitions = neap_alloc((size_t)group->task_count, sizeof *partitions);
    size_t count = 0;
    for (int32_t i = 0; i < group->task_count; i++) {
        task_claim *task = &group->tasks[i];
        bool ours = task->granted && kind != NEAP_EVENT_LOST;
        if (ours != task->announced && ours == (kind == NEAP_EVENT_ASSIGNED)) {
            task->announced = ours;
            partitions[count++] = i;
        }
    }
    if (count > 0 || even_none)
        kafka_events_post(&group->callbacks.context->events, (neap_event){kind, partitions, count, NULL});
    free(partitions);
    return count > 0;
}

static void complete_rebalance(kafka_group *group)
{
    bool assigning = group->pending_change == RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;
    group->pending_change = RD_KAFKA_RESP_ERR_NO_ERROR;
    kafka_lock(&group->lock);
    group->lost = false;
    kafka_unlock(&group->lock);

    rd_kafka_topic_partition_list_t *none = rd_kafka_topic_partition_list_new(0);
    rd_kafka_error_destroy(assigning ? rd_kafka_incremental_assign(group->client, none)
                                     : rd_kafka_incremental_unassign(group->client, none));
    rd_kafka_topic_partition_list_destroy(none);
    if (assigning) {
        announce(group, NEAP_EVENT_ASSIGNED, !group->ever_assigned);
        group->ever_assigned = true;
    }
}

/* librdkafka misses a loss that happens in the middle of a rebalance, but the member then has a new id. */
static bool note_loss(kafka_group *group)
{
    char *member_id = rd_kafka_memberid(group->client);
    kafka_lock(&group->lock);
    bool lost = rd_kafka_assignment_lost(group->client) || !member_id ||
                (group->member_id && strcmp(group->member_id, member_id) != 0);
    free(group->member_id);
    group->member_id = member_id ? neap_strdup(member_id) : NULL;
    group->membership += lost;
    group->lost = lost;
    kafka_unlock(&group->lock);
    rd_kafka_mem_free(group->client, member_id);
    return lost;
}

/* The runtime must hear that an input has grown before it is given one of the new tasks. */
static void await_partitions(kafka_group *group)
{
    kafka_topic_cache *cache = group->cache;
    for (;;) {
        kafka_lock(&cache->lock);
        bool known = kafka_topics_anchor(cache)->partition_count >= group->task_count;
        kafka_unlock(&cache->lock);
        if (known || (kafka_topics_refresh(cache, KAFKA_REQUEST_MS),
                      !kafka_context_sleep(group->callbacks.context, KAFKA_POLL_MS)))
            return;
    }
}

static void on_rebalance(rd_kafka_t *client, rd_kafka_resp_err_t change,
                         rd_kafka_topic_partition_list_t *list, void *argument)
{
    (void)client;
    kafka_group *group = argument;
    group->pending_change = change;
    group->rebalances++;
    for (int i = 0; i < list->cnt; i++) {
        while (group->task_count <= list->elems[i].partition) {
            group->tasks = neap_realloc(group->tasks, (size_t)(group->task_count + 1) * sizeof *group->tasks);
            group->tasks[group->task_count++] = (task_claim){0};
        }
        group->tasks[list->elems[i].partition].granted = change == RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;
    }
    if (group->callbacks.context->stopping) {
        complete_rebalance(group);
    } else if (!announce(group, note_loss(group) ? NEAP_EVENT_LOST : NEAP_EVENT_REVOKED, false)) {
        await_partitions(group);
        complete_rebalance(group);
    }
}

/* librdkafka tells that it is about to rejoin only in its debug log. An interceptor sees the request later,
 * when a commit may already be queued behind it. */
static void on_debug(kafka_callbacks *callbacks, const char *facility, const char *text)
{
    kafka_group *group = (kafka_group *)callbacks;
    const char *state = strcmp(facility, "CGRPJOINSTATE") == 0 ? strstr(text, " -> ") : NULL;
    if (!state)
        return;
    if (strstr(state, " -> steady ") || strstr(state, " -> wait-unassign-call "))
        group->rebalancing_since_ms = 0;
    else if (group->rebalancing_since_ms == 0)
        group->rebalancing_since_ms = kafka_now_ms();
}

static void poll_once(kafka_group *group, int timeout_ms)
{
    kafka_context *context = group->callbacks.context;
    rd_kafka_message_t *message = rd_kafka_consumer_poll(group->client, timeout_ms);
    if (message) {
        if (!kafka_fail_if_fatal(context, message->err, "Read", "join the group '%s'", context->group))
            neap_log(NEAP_LOG_DEBUG, "the group '%s': %s", context->group, rd_kafka_message_errstr(message));
        rd_kafka_message_destroy(message);
    }
    char reason[512];
    rd_kafka_resp_err_t fatal = rd_kafka_fatal_error(group->client, reason, sizeof reason);
    if (fatal && !kafka_fail_if_fatal(context, fatal, "Read", "stay in the group '%s'", context->group))
        kafka_context_fail(context, "cannot stay in the group '%s': %s", context->group, reason);
}

static void *run(void *argument)
{
    kafka_group *group = argument;
    int64_t heartbeat_ms = kafka_settings_number(rd_kafka_conf(group->client), "heartbeat.interval.ms");
    while (!group->callbacks.context->stopping) {
        poll_once(group, (int)neap_time_earlier(heartbeat_ms / 2 + 1, 1000));
        if (atomic_exchange(&group->released, false) && group->pending_change) {
            await_partitions(group);
            complete_rebalance(group);
        }
        /* librdkafka checks whether a heartbeat is due only once a second, or when it is asked something. */
        rd_kafka_mem_free(group->client, rd_kafka_memberid(group->client));
    }
    return NULL;
}

kafka_group *kafka_group_create(kafka_context *context)
{
    kafka_group *group = neap_alloc(1, sizeof *group);
    kafka_callbacks_init(&group->callbacks, (kafka_callbacks){context, KAFKA_MEMBER, .on_debug = on_debug});
    rd_kafka_conf_t *conf = kafka_settings_create(context, KAFKA_MEMBER);
    rd_kafka_conf_set_rebalance_cb(conf, on_rebalance);
    const char *debug = kafka_settings_given(context->job, KAFKA_MEMBER, "debug");
    char *contexts = neap_format("cgrp%s%s", debug ? "," : "", debug ? debug : "");
    kafka_settings_put(conf, "debug", contexts);
    free(contexts);
    group->client = kafka_client_create(&group->callbacks, conf);
    if (!group->client) {
        free(group);
        return NULL;
    }
    group->queue = rd_kafka_queue_get_consumer(group->client);
    group->thread = kafka_thread_start("neap:group", run, group);
    return group;
}

void kafka_group_join(kafka_group *group, kafka_topic_cache *cache)
{
    const kafka_topic *anchor = kafka_topics_anchor(cache);
    group->cache = cache;
    const kafka_topic *before = atomic_exchange(&group->anchor, anchor);
    if (before == anchor)
        return;
    if (!before)
        group->rebalancing_since_ms = kafka_now_ms();
    rd_kafka_topic_partition_list_t *topics = rd_kafka_topic_partition_list_new(1);
    rd_kafka_topic_partition_list_add(topics, anchor->name, RD_KAFKA_PARTITION_UA);
    rd_kafka_resp_err_t code = rd_kafka_subscribe(group->client, topics);
    rd_kafka_topic_partition_list_destroy(topics);
    if (code)
        kafka_context_fail(group->callbacks.context, "cannot subscribe to '%s': %s", anchor->name,
                           rd_kafka_err2str(code));
}

void kafka_group_release(kafka_group *group)
{
    group->released = true;
    rd_kafka_queue_yield(group->queue);
}

int64_t kafka_group_membership(kafka_group *group)
{
    kafka_lock(&group->lock);
    int64_t membership = group->lost ? NO_MEMBERSHIP : group->membership;
    kafka_unlock(&group->lock);
    return membership;
}

bool kafka_group_is_member(kafka_group *group, int64_t membership)
{
    return membership != NO_MEMBERSHIP && membership == kafka_group_membership(group) &&
           !rd_kafka_assignment_lost(group->client) && !rd_kafka_fatal_error(group->client, NULL, 0);
}

/* Older librdkafkas show the fields only in their serialized form: a tag, the generation, and then the
 * group's id and the member's, each ending in a NUL. A negative generation, or no member id, would pass
 * unfenced. */
static bool names_owner(kafka_group *group, const rd_kafka_consumer_group_metadata_t *group_metadata)
{
    static const char tag[] = "CGMDv2:";
    void *serialized = NULL;
    size_t size = 0;
    rd_kafka_error_destroy(rd_kafka_consumer_group_metadata_write(group_metadata, &serialized, &size));
    int32_t generation = -1;
    const char *member_id = "";
    if (size > strlen(tag) + sizeof generation && memcmp(serialized, tag, strlen(tag)) == 0) {
        const char *fields = (const char *)serialized + strlen(tag);
        memcpy(&generation, fields, sizeof generation);
        member_id = strchr(fields + sizeof generation, '\0') + 1;
    } else {
        kafka_context_fail(group->callbacks.context,
                           "librdkafka %s describes its group in a way that Neap does not know",
                           rd_kafka_version_str());
    }
    kafka_lock(&group->lock);
    bool same =
        generation >= 0 && member_id[0] && group->member_id && strcmp(member_id, group->member_id) == 0;
    kafka_unlock(&group->lock);
    rd_kafka_mem_free(group->client, serialized);
    return same;
}

rd_kafka_consumer_group_metadata_t *kafka_group_metadata(kafka_group *group, int64_t membership)
{
    /* The membership is checked last: if it still holds, the generation was taken from within it. */
    rd_kafka_consumer_group_metadata_t *group_metadata = rd_kafka_consumer_group_metadata(group->client);
    if (!group_metadata || (names_owner(group, group_metadata) && kafka_group_is_member(group, membership)))
        return group_metadata;
    rd_kafka_consumer_group_metadata_destroy(group_metadata);
    return NULL;
}

int64_t kafka_group_rebalancing_ms(kafka_group *group)
{
    int64_t since_ms = group->rebalancing_since_ms;
    return since_ms ? kafka_now_ms() - since_ms : -1;
}

void kafka_group_stop(kafka_group *group)
{
    rd_kafka_queue_yield(group->queue);
    pthread_join(group->thread, NULL);
}

bool kafka_group_destroy(kafka_group *group)
{
    if (group->pending_change)
        complete_rebalance(group);
    /* An older librdkafka aborts if it is closed between joining and the first assignment. */
    if (group->anchor && rd_kafka_version() < SAFE_EARLY_CLOSE_VERSION) {
        int64_t deadline_ms = kafka_now_ms() + FIRST_ASSIGNMENT_MS;
        while (!group->ever_assigned && kafka_now_ms() < deadline_ms)
            poll_once(group, 10);
        if (!group->ever_assigned)
            return false;
    }
    rd_kafka_queue_destroy(group->queue);
    rd_kafka_consumer_close(group->client);
    rd_kafka_destroy(group->client);
    free(group->member_id);
    free(group->tasks);
    free(group);
    return true;
}
