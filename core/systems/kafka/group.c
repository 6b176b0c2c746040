#include "group.h"

#include <stdlib.h>

#define SAFE_EARLY_CLOSE_VERSION 0x02030000
#define FIRST_ASSIGNMENT_MS 1000
#define NO_TERM (-1)

typedef struct {
    bool granted;   /* By the group. */
    bool announced; /* To the runtime. */
} task_claim;

struct kafka_group {
    kafka_owner owner;
    rd_kafka_t *client;
    rd_kafka_queue_t *queue;
    pthread_t thread;
    kafka_catalog *_Atomic catalog;
    const kafka_topic *_Atomic anchor;
    atomic_bool released;
    _Atomic int64_t rebalances;
    _Atomic int64_t rebalancing_since_ms; /* 0 when not. */

    /* Only the polling thread uses these. */
    task_claim *tasks;
    int32_t task_count;
    bool ever_assigned;
    rd_kafka_resp_err_t unanswered; /* The callback that waits for `release`, if any. */

    kafka_monitor monitor; /* Guards the rest. */
    int64_t term;
    bool lost;
    char *member_id; /* Under which the announced tasks were granted. */
};

static void grow_tasks(kafka_group *group, int32_t count)
{
    if (count <= group->task_count)
        return;
    group->tasks = neap_realloc(group->tasks, (size_t)count * sizeof *group->tasks);
    while (group->task_count < count)
        group->tasks[group->task_count++] = (task_claim){0};
}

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
        kafka_link_post(group->owner.link, (neap_event){kind, partitions, count, NULL});
    free(partitions);
    return count > 0;
}

static void answer(kafka_group *group)
{
    bool assigning = group->unanswered == RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;
    group->unanswered = RD_KAFKA_RESP_ERR_NO_ERROR;
    kafka_lock(&group->monitor);
    group->lost = false;
    kafka_unlock(&group->monitor);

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
    kafka_lock(&group->monitor);
    bool lost = rd_kafka_assignment_lost(group->client) || !member_id ||
                (group->member_id && strcmp(group->member_id, member_id) != 0);
    free(group->member_id);
    group->member_id = member_id ? neap_strdup(member_id) : NULL;
    group->term += lost;
    group->lost = lost;
    kafka_unlock(&group->monitor);
    rd_kafka_mem_free(group->client, member_id);
    return lost;
}

/* The runtime must hear that an input has grown before it is given one of the new tasks. */
static void await_partitions(kafka_group *group)
{
    kafka_catalog *catalog = group->catalog;
    for (;;) {
        kafka_lock(&catalog->refreshing);
        bool known = kafka_catalog_anchor(catalog)->partition_count >= group->task_count;
        kafka_unlock(&catalog->refreshing);
        if (known || (kafka_catalog_refresh(catalog, KAFKA_REQUEST_MS),
                      !kafka_link_sleep(group->owner.link, KAFKA_GLANCE_MS)))
            return;
    }
}

static void on_rebalance(rd_kafka_t *client, rd_kafka_resp_err_t change,
                         rd_kafka_topic_partition_list_t *list, void *argument)
{
    (void)client;
    kafka_group *group = argument;
    group->unanswered = change;
    group->rebalances++;
    for (int i = 0; i < list->cnt; i++) {
        grow_tasks(group, list->elems[i].partition + 1);
        group->tasks[list->elems[i].partition].granted = change == RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;
    }
    if (group->owner.link->stopping) {
        answer(group);
        return;
    }
    if (!announce(group, note_loss(group) ? NEAP_EVENT_LOST : NEAP_EVENT_REVOKED, false)) {
        await_partitions(group);
        answer(group);
    }
}

/* librdkafka tells that it is about to rejoin only in its debug log. An interceptor sees the request later,
 * when a commit may already be queued behind it. */
static void on_debug(kafka_owner *owner, const char *facility, const char *text)
{
    kafka_group *group = (kafka_group *)owner;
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
    kafka_link *link = group->owner.link;
    rd_kafka_message_t *message = rd_kafka_consumer_poll(group->client, timeout_ms);
    if (message) {
        if (!kafka_client_give_up(link, message->err, "Read", "join the group '%s'", link->group))
            neap_log(NEAP_LOG_DEBUG, "the group '%s': %s", link->group, rd_kafka_message_errstr(message));
        rd_kafka_message_destroy(message);
    }
    char reason[512];
    rd_kafka_resp_err_t fatal = rd_kafka_fatal_error(group->client, reason, sizeof reason);
    if (fatal && !kafka_client_give_up(link, fatal, "Read", "stay in the group '%s'", link->group))
        kafka_link_fail(link, "cannot stay in the group '%s': %s", link->group, reason);
}

static void *run(void *argument)
{
    kafka_group *group = argument;
    int64_t heartbeat_ms = kafka_settings_number(rd_kafka_conf(group->client), "heartbeat.interval.ms");
    while (!group->owner.link->stopping) {
        poll_once(group, (int)neap_time_earlier(heartbeat_ms / 2 + 1, 1000));
        if (atomic_exchange(&group->released, false) && group->unanswered) {
            await_partitions(group);
            answer(group);
        }
        /* librdkafka looks whether a heartbeat is due only once a second, or when it is asked something. */
        rd_kafka_mem_free(group->client, rd_kafka_memberid(group->client));
    }
    return NULL;
}

kafka_group *kafka_group_create(kafka_link *link)
{
    kafka_group *group = neap_alloc(1, sizeof *group);
    group->owner = (kafka_owner){.link = link, .on_debug = on_debug};
    rd_kafka_conf_t *conf = kafka_settings_create(link, KAFKA_MEMBER);
    rd_kafka_conf_set_rebalance_cb(conf, on_rebalance);
    const char *debug = kafka_settings_given(link->job, KAFKA_MEMBER, "debug");
    char *contexts = neap_format("cgrp%s%s", debug ? "," : "", debug ? debug : "");
    kafka_settings_put(conf, "debug", contexts);
    free(contexts);
    group->client = kafka_client_create(&group->owner, KAFKA_MEMBER, conf);
    if (!group->client) {
        free(group);
        return NULL;
    }
    kafka_monitor_init(&group->monitor);
    group->queue = rd_kafka_queue_get_consumer(group->client);
    group->thread = kafka_thread_start("neap:group", run, group);
    return group;
}

rd_kafka_t *kafka_group_client(const kafka_group *group)
{
    return group->client;
}

void kafka_group_join(kafka_group *group, kafka_catalog *catalog)
{
    const kafka_topic *anchor = kafka_catalog_anchor(catalog);
    group->catalog = catalog;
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
        kafka_link_fail(group->owner.link, "cannot subscribe to '%s': %s", anchor->name,
                        rd_kafka_err2str(code));
}

const kafka_topic *kafka_group_anchor(kafka_group *group)
{
    return group->anchor;
}

void kafka_group_release(kafka_group *group)
{
    group->released = true;
    rd_kafka_queue_yield(group->queue);
}

int64_t kafka_group_term(kafka_group *group)
{
    kafka_lock(&group->monitor);
    int64_t term = group->lost ? NO_TERM : group->term;
    kafka_unlock(&group->monitor);
    return term;
}

bool kafka_group_holds(kafka_group *group, int64_t term)
{
    return term != NO_TERM && term == kafka_group_term(group) && !rd_kafka_assignment_lost(group->client) &&
           !rd_kafka_fatal_error(group->client, NULL, 0);
}

/* Older librdkafkas show the fields only in their serialized form: a tag, the generation, and then the
 * group's id and the member's, each ending in a NUL. A negative generation, or no member id, would pass
 * unfenced. */
static bool names_owner(kafka_group *group, const rd_kafka_consumer_group_metadata_t *credentials)
{
    static const char tag[] = "CGMDv2:";
    void *serialized = NULL;
    size_t size = 0;
    rd_kafka_error_destroy(rd_kafka_consumer_group_metadata_write(credentials, &serialized, &size));
    int32_t generation = -1;
    const char *member_id = "";
    if (size > strlen(tag) + sizeof generation && memcmp(serialized, tag, strlen(tag)) == 0) {
        const char *fields = (const char *)serialized + strlen(tag);
        memcpy(&generation, fields, sizeof generation);
        member_id = strchr(fields + sizeof generation, '\0') + 1;
    } else {
        kafka_link_fail(group->owner.link,
                        "librdkafka %s describes its group in a way that Neap does not know",
                        rd_kafka_version_str());
    }
    kafka_lock(&group->monitor);
    bool same =
        generation >= 0 && member_id[0] && group->member_id && strcmp(member_id, group->member_id) == 0;
    kafka_unlock(&group->monitor);
    rd_kafka_mem_free(group->client, serialized);
    return same;
}

rd_kafka_consumer_group_metadata_t *kafka_group_credentials(kafka_group *group, int64_t term)
{
    /* The term is checked last: if it still holds, the generation was taken from within it. */
    rd_kafka_consumer_group_metadata_t *credentials = rd_kafka_consumer_group_metadata(group->client);
    if (!credentials || (names_owner(group, credentials) && kafka_group_holds(group, term)))
        return credentials;
    rd_kafka_consumer_group_metadata_destroy(credentials);
    return NULL;
}

int64_t kafka_group_rebalances(kafka_group *group)
{
    return group->rebalances;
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
    if (group->unanswered)
        answer(group);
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
    kafka_monitor_free(&group->monitor);
    free(group->member_id);
    free(group->tasks);
    free(group);
    return true;
}
