#include "census.h"

#include <stdlib.h>

/* All of it is spent while any broker is down. */
#define CENSUS_MS 1000

void kafka_census_init(kafka_census *census, kafka_link *link, kafka_group *group)
{
    *census = (kafka_census){.link = link, .group = group};
    if (link->previous_id)
        census->peers[census->peer_count++].transactional_id = neap_strdup(link->previous_id);
}

static void note_peer(kafka_census *census, const char *client_id)
{
    const kafka_link *link = census->link;
    size_t prefix = strlen(link->group);
    if (!client_id || strncmp(client_id, link->group, prefix) != 0 || client_id[prefix] != '-' ||
        strcmp(client_id, link->transactional_id) == 0)
        return;
    size_t i = 0;
    while (i < census->peer_count && strcmp(census->peers[i].transactional_id, client_id) != 0)
        i++;
    if (i == KAFKA_CENSUS_PEERS)
        return;
    if (i == census->peer_count)
        census->peers[census->peer_count++].transactional_id = neap_strdup(client_id);
    census->peers[i].present = true;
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
static neap_bytes held_topic(const struct rd_kafka_group_member_info *member)
{
    neap_bytes rest = {member->member_assignment,
                       member->member_assignment_size > 0 ? (size_t)member->member_assignment_size : 0};
    take_number(&rest, 2);
    size_t size = take_number(&rest, 4) > 0 ? take_number(&rest, 2) : 0;
    return size > 0 && size <= rest.size ? (neap_bytes){rest.data, size} : NEAP_NIL;
}

static kafka_anchors count_members(kafka_census *census, const struct rd_kafka_group_info *group,
                                   neap_error *why)
{
    const neap_job *job = census->link->job;
    const char *anchor = kafka_group_anchor(census->group)->name;
    bool stable = group->state && strcmp(group->state, "Stable") == 0;
    kafka_anchors verdict = stable ? KAFKA_ANCHORS_AGREE : KAFKA_ANCHORS_UNKNOWN;
    for (size_t i = 0; i < census->peer_count; i++)
        census->peers[i].present = false;
    for (int i = 0; i < group->member_cnt; i++) {
        const struct rd_kafka_group_member_info *member = &group->members[i];
        if (job->exactly_once || job->store_count > 0)
            note_peer(census, member->client_id);
        neap_bytes held = stable ? held_topic(member) : NEAP_NIL;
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
kafka_anchors kafka_census_take(kafka_census *census, neap_error *why)
{
    const struct rd_kafka_group_list *list;
    rd_kafka_resp_err_t code =
        rd_kafka_list_groups(kafka_group_client(census->group), census->link->group, &list, CENSUS_MS);
    neap_error_set(why, "%s", code ? rd_kafka_err2str(code) : "the group is rebalancing");
    if (code && code != RD_KAFKA_RESP_ERR__PARTIAL)
        return KAFKA_ANCHORS_UNKNOWN;
    kafka_anchors verdict = list->group_cnt > 0 && !list->groups[0].err
                                ? count_members(census, &list->groups[0], why)
                                : KAFKA_ANCHORS_UNKNOWN;
    rd_kafka_group_list_destroy(list);
    return verdict;
}

/* Should this fail, the transaction only ends later. */
static void fence(kafka_link *link, const char *transactional_id)
{
    kafka_owner owner = {.link = link};
    rd_kafka_conf_t *conf = kafka_settings_create(link, KAFKA_TRANSACTIONAL);
    kafka_settings_put(conf, "transactional.id", transactional_id);
    rd_kafka_t *client = kafka_client_create(&owner, KAFKA_TRANSACTIONAL, conf);
    if (!client)
        return;
    /* With a connection in place, librdkafka asks for the coordinator without waiting for a timer. */
    const rd_kafka_metadata_t *metadata;
    rd_kafka_topic_t *topic = rd_kafka_topic_new(client, link->job->sources[0].topic, NULL);
    if (!rd_kafka_metadata(client, 0, topic, &metadata, KAFKA_REQUEST_MS / 2))
        rd_kafka_metadata_destroy(metadata);
    rd_kafka_topic_destroy(topic);

    rd_kafka_error_t *error = rd_kafka_init_transactions(client, KAFKA_REQUEST_MS / 2);
    neap_log(NEAP_LOG_DEBUG, "fencing '%s', which has left the group: %s", transactional_id,
             error ? rd_kafka_error_string(error) : "done");
    rd_kafka_error_destroy(error);
    rd_kafka_destroy(client);
}

void kafka_census_fence_departed(kafka_census *census)
{
    for (size_t i = census->peer_count; i-- > 0 && !census->link->stopping;) {
        if (census->peers[i].present)
            continue;
        fence(census->link, census->peers[i].transactional_id);
        free(census->peers[i].transactional_id);
        census->peers[i] = census->peers[--census->peer_count];
    }
}

void kafka_census_free(kafka_census *census)
{
    while (census->peer_count > 0)
        free(census->peers[--census->peer_count].transactional_id);
}
