#include "partitions.h"

#include <stdlib.h>

#define ANSWER_MS 2500
/* A broker that wakes from a freeze answers for a moment as the leader that it no longer is. */
#define SHORT_MS 5000

void kafka_partitions_init(kafka_partitions *partitions, kafka_context *context)
{
    *partitions = (kafka_partitions){.context = context, .silent_broker = -1};
    partitions->index = neap_alloc((size_t)context->job->source_count, sizeof *partitions->index);
}

void kafka_partitions_free(kafka_partitions *partitions)
{
    while (partitions->first) {
        kafka_partition *known = partitions->first;
        partitions->first = known->next;
        free(known->committed.metadata);
        free(known);
    }
    for (int i = 0; i < partitions->context->job->source_count; i++)
        neap_buffer_free(&partitions->index[i]);
    free(partitions->index);
}

kafka_partition *kafka_partitions_get(kafka_partitions *partitions, int source, int32_t partition)
{
    kafka_lock(&partitions->lock);
    neap_buffer *index = &partitions->index[source];
    while (index->size / sizeof(void *) <= (size_t)partition)
        neap_buffer_append(index, (const void *)&(void *){NULL}, sizeof(void *));
    kafka_partition **slot = (kafka_partition **)(void *)index->data + partition;
    if (!*slot) {
        *slot = neap_alloc(1, sizeof **slot);
        **slot = (kafka_partition){.next = partitions->first,
                                   .source = source,
                                   .partition = partition,
                                   .read = {.high = NEAP_NO_OFFSET,
                                            .popped = NEAP_NO_FINGERPRINT,
                                            .given = NEAP_NO_FINGERPRINT,
                                            .ahead = NEAP_NO_FINGERPRINT},
                                   .committed.offset = NEAP_NO_OFFSET,
                                   .end = NEAP_NO_OFFSET,
                                   .stable_end = NEAP_NO_OFFSET};
        partitions->first = *slot;
    }
    kafka_partition *known = *slot;
    kafka_unlock(&partitions->lock);
    return known;
}

void kafka_partition_watch(kafka_partition *known, bool watched)
{
    known->watched = watched;
    if (!watched)
        known->end = known->stable_end = NEAP_NO_OFFSET;
}

void kafka_partitions_note_location(kafka_partitions *partitions, const neap_location *location)
{
    kafka_partition *known = kafka_partitions_get(partitions, location->source, location->partition);
    known->oldest = location->oldest;
    known->end = location->end;
    known->end_at_ms = kafka_now_ms();
    if (partitions->context->job->sources[location->source].role == NEAP_STREAM_CHANGELOG &&
        location->end > known->written_end)
        known->written_end = location->end;
}

void kafka_partitions_note_changes(kafka_partitions *partitions, const neap_changes *changes)
{
    kafka_partitions_get(partitions, changes->source, changes->partition)->written_end =
        changes->last_offset + 1;
}

void kafka_partitions_lose_changelog(kafka_partitions *partitions, kafka_partition *known)
{
    const neap_stream *changelog = &partitions->context->job->sources[known->source];
    known->lost = true;
    kafka_context_fail(
        partitions->context,
        "the changelog '%s' has lost records of partition %d while the job ran: it was deleted and made "
        "again, or truncated, so store '%s' could not be restored from it. Bring the topic back, or start "
        "afresh with a new job.id",
        changelog->topic, known->partition, changelog->id);
}

typedef struct {
    kafka_partition *known;
    int32_t leader;
    int64_t written_end; /* From before the request. */
} end_query;

static int by_leader(const void *a, const void *b)
{
    return ((const end_query *)a)->leader - ((const end_query *)b)->leader;
}

static void note_end(kafka_partitions *partitions, const end_query *asked, int64_t end)
{
    kafka_partition *known = asked->known;
    known->end = end;
    known->end_at_ms = kafka_now_ms();
    if (end >= asked->written_end)
        known->short_since_ms = 0;
    else if (known->short_since_ms == 0)
        known->short_since_ms = known->end_at_ms;
    else if (known->end_at_ms - known->short_since_ms >= SHORT_MS)
        kafka_partitions_lose_changelog(partitions, known);
}

/* False if the leader did not answer. */
static bool ask(kafka_partitions *partitions, rd_kafka_t *client, const end_query *queries, size_t count,
                bool stable)
{
    const neap_job *job = partitions->context->job;
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new((int)count);
    for (size_t i = 0; i < count; i++) {
        const kafka_partition *known = queries[i].known;
        const char *topic = job->sources[known->source].topic;
        /* A topic may be read as two sources, and a request may name a partition only once. */
        if ((!stable || known->read.stuck) &&
            !rd_kafka_topic_partition_list_find(list, topic, known->partition))
            rd_kafka_topic_partition_list_add(list, topic, known->partition)->offset = RD_KAFKA_OFFSET_END;
    }
    rd_kafka_resp_err_t code = list->cnt > 0 ? rd_kafka_offsets_for_times(client, list, ANSWER_MS) : 0;
    for (size_t i = 0; i < count; i++) {
        kafka_partition *known = queries[i].known;
        const rd_kafka_topic_partition_t *entry =
            rd_kafka_topic_partition_list_find(list, job->sources[known->source].topic, known->partition);
        bool answered = !code && entry && !entry->err && entry->offset >= 0;
        if (stable && (answered || !entry))
            known->stable_end = answered ? entry->offset : NEAP_NO_OFFSET;
        else if (answered)
            note_end(partitions, &queries[i], entry->offset);
        else if (!stable)
            known->short_since_ms = 0;
    }
    rd_kafka_topic_partition_list_destroy(list);
    return code != RD_KAFKA_RESP_ERR__TIMED_OUT && code != RD_KAFKA_RESP_ERR__TRANSPORT;
}

/* One leader at a time, since librdkafka gives no answer at all if one of those that it asks is silent. */
void kafka_partitions_refresh_ends(kafka_partitions *partitions, kafka_topic_cache *cache,
                                   rd_kafka_t *fetcher)
{
    neap_buffer all = {0};
    kafka_lock(&cache->lock);
    for (kafka_partition *known = partitions->first; known; known = known->next) {
        const kafka_topic *topic = cache->sources[known->source];
        int32_t leader = known->partition < topic->leader_count ? topic->leaders[known->partition] : -1;
        if (known->watched && leader >= 0)
            neap_buffer_append(&all, &(end_query){known, leader, known->written_end}, sizeof(end_query));
    }
    kafka_unlock(&cache->lock);
    end_query *queries = (end_query *)(void *)all.data;
    size_t count = all.size / sizeof *queries;
    if (count > 0)
        qsort(queries, count, sizeof *queries, by_leader);

    int32_t silent = -1;
    for (size_t first = 0, end = 0; first < count && !cache->context->stopping; first = end) {
        while (end < count && queries[end].leader == queries[first].leader)
            end++;
        if (ask(partitions, cache->client, queries + first, end - first, false))
            ask(partitions, fetcher, queries + first, end - first, true);
        else
            silent = queries[first].leader;
    }
    partitions->silent_broker = silent;
    neap_buffer_free(&all);
}
