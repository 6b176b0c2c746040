#include "census.h"

#include <stdlib.h>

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

static const char *other_anchor(const rd_kafka_MemberDescription_t *member, const char *anchor)
{
    const rd_kafka_topic_partition_list_t *held =
        rd_kafka_MemberAssignment_partitions(rd_kafka_MemberDescription_assignment(member));
    for (int i = 0; held && i < held->cnt; i++)
        if (strcmp(held->elems[i].topic, anchor) != 0)
            return held->elems[i].topic;
    return NULL;
}

static kafka_anchors count_members(kafka_census *census,
                                   const rd_kafka_ConsumerGroupDescription_t *description, neap_error *why)
{
    const neap_job *job = census->link->job;
    const char *anchor = kafka_group_anchor(census->group)->name;
    bool stable =
        rd_kafka_ConsumerGroupDescription_state(description) == RD_KAFKA_CONSUMER_GROUP_STATE_STABLE;
    kafka_anchors verdict = stable ? KAFKA_ANCHORS_AGREE : KAFKA_ANCHORS_UNKNOWN;
    for (size_t i = 0; i < census->peer_count; i++)
        census->peers[i].present = false;
    for (size_t i = 0; i < rd_kafka_ConsumerGroupDescription_member_count(description); i++) {
        const rd_kafka_MemberDescription_t *member = rd_kafka_ConsumerGroupDescription_member(description, i);
        if (job->exactly_once || job->store_count > 0)
            note_peer(census, rd_kafka_MemberDescription_client_id(member));
        const char *other = stable ? other_anchor(member, anchor) : NULL;
        if (!other)
            continue;
        verdict = KAFKA_ANCHORS_DIFFER;
        neap_error_set(
            why,
            "the member '%s' takes its tasks from the topic '%s', and this container from '%s', so a "
            "task could have two owners; stop the containers whose inputs are out of date",
            rd_kafka_MemberDescription_client_id(member), other, anchor);
    }
    return verdict;
}

kafka_anchors kafka_census_take(kafka_census *census, neap_error *why)
{
    rd_kafka_t *client = kafka_group_client(census->group);
    const char *name = census->link->group;
    kafka_request request = kafka_request_begin(client, KAFKA_REQUEST_MS);
    rd_kafka_DescribeConsumerGroups(client, &name, 1, request.options, request.queue);
    rd_kafka_event_t *answer = kafka_request_finish(&request, census->link);

    kafka_anchors verdict = KAFKA_ANCHORS_UNKNOWN;
    neap_error_set(why, "the group is rebalancing");
    if (answer && !rd_kafka_event_error(answer)) {
        size_t count;
        const rd_kafka_ConsumerGroupDescription_t **groups = rd_kafka_DescribeConsumerGroups_result_groups(
            rd_kafka_event_DescribeConsumerGroups_result(answer), &count);
        if (count == 1 && !rd_kafka_ConsumerGroupDescription_error(groups[0]))
            verdict = count_members(census, groups[0], why);
    }
    rd_kafka_event_destroy(answer);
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
