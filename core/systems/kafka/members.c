#include "members.h"

#include <stdlib.h>

/* All of it is spent while any broker is down. */
#define LIST_GROUPS_MS 1000

void kafka_members_init(kafka_members *members, kafka_context *context, kafka_group *group)
{
    *members = (kafka_members){.context = context, .group = group};
    if (context->previous_id)
        members->peers[members->peer_count++].transactional_id = neap_strdup(context->previous_id);
}

static void note_peer(kafka_members *members, const char *client_id)
{
    const kafka_context *context = members->context;
    size_t prefix = strlen(context->group);
    if (!client_id || strncmp(client_id, context->group, prefix) != 0 || client_id[prefix] != '-' ||
        strcmp(client_id, context->transactional_id) == 0)
        return;
    size_t i = 0;
    while (i < members->peer_count && strcmp(members->peers[i].transactional_id, client_id) != 0)
        i++;
    if (i == KAFKA_MAX_PEERS)
        return;
    if (i == members->peer_count)
        members->peers[members->peer_count++].transactional_id = neap_strdup(client_id);
    members->peers[i].present = true;
}

/* Takes a big-endian number off `bytes`; 0 if it is cut short. */
static size_t take_number(neap_bytes *bytes, size_t width)
{
    size_t number = 0;
    for (; width > 0 && bytes->size > 0; width--, bytes->size--)
        number = number << 8 | (unsigned char)*bytes->data++;
    return width == 0 ? number : 0;
}

/* An assignment is a version and a list of topics, each with its partitions. A member here holds one topic.
 */
static neap_bytes assigned_topic(const struct rd_kafka_group_member_info *member)
{
    neap_bytes rest = {member->member_assignment,
                       member->member_assignment_size > 0 ? (size_t)member->member_assignment_size : 0};
    take_number(&rest, 2);
    size_t size = take_number(&rest, 4) > 0 ? take_number(&rest, 2) : 0;
    return size > 0 && size <= rest.size ? (neap_bytes){rest.data, size} : NEAP_NIL;
}

static kafka_anchors check_members(kafka_members *members, const struct rd_kafka_group_info *group,
                                   neap_error *why)
{
    const neap_job *job = members->context->job;
    const char *anchor = members->group->anchor->name;
    bool stable = group->state && strcmp(group->state, "Stable") == 0;
    kafka_anchors verdict = stable ? KAFKA_ANCHORS_AGREE : KAFKA_ANCHORS_UNKNOWN;
    for (size_t i = 0; i < members->peer_count; i++)
        members->peers[i].present = false;
    for (int i = 0; i < group->member_cnt; i++) {
        const struct rd_kafka_group_member_info *member = &group->members[i];
        if (job->exactly_once || job->store_count > 0)
            note_peer(members, member->client_id);
        neap_bytes held = stable ? assigned_topic(member) : NEAP_NIL;
        if (!held.data || neap_bytes_equal(held, neap_bytes_of(anchor)))
            continue;
        verdict = KAFKA_ANCHORS_DIFFER;
        neap_error_set(
            why,
            "the member '%s' takes its tasks from the topic '%.*s', and this container from '%s', so a "
            "task could have two owners; stop the containers whose inputs are out of date",
            member->member_id, (int)held.size, held.data, anchor);
    }
    return verdict;
}

/* This asks every broker. rd_kafka_DescribeConsumerGroups would ask only the coordinator, but it aborts the
 * process if that comes back after the request has timed out. */
kafka_anchors kafka_members_refresh(kafka_members *members, neap_error *why)
{
    const struct rd_kafka_group_list *list;
    rd_kafka_resp_err_t code =
        rd_kafka_list_groups(members->group->client, members->context->group, &list, LIST_GROUPS_MS);
    neap_error_set(why, "%s", code ? rd_kafka_err2str(code) : "the group is rebalancing");
    if (code && code != RD_KAFKA_RESP_ERR__PARTIAL)
        return KAFKA_ANCHORS_UNKNOWN;
    kafka_anchors verdict = list->group_cnt > 0 && !list->groups[0].err
                                ? check_members(members, &list->groups[0], why)
                                : KAFKA_ANCHORS_UNKNOWN;
    rd_kafka_group_list_destroy(list);
    return verdict;
}

/* Should this fail, the transaction only ends later. */
static void fence(kafka_context *context, const char *transactional_id)
{
    kafka_callbacks callbacks;
    kafka_callbacks_init(&callbacks, (kafka_callbacks){.context = context, .role = KAFKA_TRANSACTIONAL});
    rd_kafka_conf_t *conf = kafka_settings_create(context, KAFKA_TRANSACTIONAL);
    kafka_settings_put(conf, "transactional.id", transactional_id);
    rd_kafka_t *client = kafka_client_create(&callbacks, conf);
    if (!client)
        return;
    /* With a connection in place, librdkafka asks for the coordinator without waiting for a timer. */
    rd_kafka_topic_t *topic = rd_kafka_topic_new(client, context->job->sources[0].topic, NULL);
    kafka_client_request_metadata(client, topic, KAFKA_REQUEST_MS / 2);
    rd_kafka_topic_destroy(topic);

    rd_kafka_error_t *error = rd_kafka_init_transactions(client, KAFKA_REQUEST_MS / 2);
    neap_log(NEAP_LOG_DEBUG, "fencing '%s', which has left the group: %s", transactional_id,
             error ? rd_kafka_error_string(error) : "done");
    rd_kafka_error_destroy(error);
    rd_kafka_destroy(client);
}

void kafka_members_fence_departed(kafka_members *members)
{
    for (size_t i = members->peer_count; i-- > 0 && !members->context->stopping;) {
        if (members->peers[i].present)
            continue;
        fence(members->context, members->peers[i].transactional_id);
        free(members->peers[i].transactional_id);
        members->peers[i] = members->peers[--members->peer_count];
    }
}

void kafka_members_free(kafka_members *members)
{
    while (members->peer_count > 0)
        free(members->peers[--members->peer_count].transactional_id);
}
