#include "partitions.h"

#include <stdlib.h>

void kafka_partitions_init(kafka_partitions *partitions, kafka_link *link)
{
    *partitions = (kafka_partitions){.link = link};
    partitions->index = neap_alloc((size_t)link->job->source_count, sizeof *partitions->index);
    kafka_monitor_init(&partitions->monitor);
}

void kafka_partitions_free(kafka_partitions *partitions)
{
    while (partitions->first) {
        kafka_partition *known = partitions->first;
        partitions->first = known->next;
        free(known->metadata);
        free(known);
    }
    for (int i = 0; i < partitions->link->job->source_count; i++)
        neap_buffer_free(&partitions->index[i]);
    free(partitions->index);
    kafka_monitor_free(&partitions->monitor);
}

static void clear(kafka_partition *known)
{
    known->watched = known->stuck = known->gap = known->replaced = false;
    known->high = known->end = known->stable_end = known->checkpoint = NEAP_NO_OFFSET;
    known->popped = known->given = known->ahead = NEAP_NO_FINGERPRINT;
    free(known->metadata);
    known->metadata = NULL;
}

kafka_partition *kafka_partitions_get(kafka_partitions *partitions, int source, int32_t partition)
{
    kafka_lock(&partitions->monitor);
    neap_buffer *index = &partitions->index[source];
    while (index->size / sizeof(void *) <= (size_t)partition)
        neap_buffer_append(index, (const void *)&(void *){NULL}, sizeof(void *));
    kafka_partition **slot = (kafka_partition **)(void *)index->data + partition;
    if (!*slot) {
        *slot = neap_alloc(1, sizeof **slot);
        **slot = (kafka_partition){.next = partitions->first, .source = source, .partition = partition};
        clear(*slot);
        partitions->first = *slot;
    }
    kafka_partition *known = *slot;
    kafka_unlock(&partitions->monitor);
    return known;
}

void kafka_partitions_forget(kafka_partitions *partitions, kafka_partition *known)
{
    kafka_lock(&partitions->monitor);
    clear(known);
    kafka_unlock(&partitions->monitor);
}

void kafka_partitions_lose_changelog(kafka_partitions *partitions, kafka_partition *known)
{
    const neap_stream *changelog = &partitions->link->job->sources[known->source];
    known->lost = true;
    kafka_link_fail(
        partitions->link,
        "the changelog '%s' has lost records of partition %d while the job ran: it was deleted and made "
        "again, or truncated, so store '%s' could not be restored from it. Bring the topic back, or start "
        "afresh with a new job.id",
        changelog->topic, known->partition, changelog->id);
}

/* A checkpoint may stay behind what was popped, as for a batch. A record that is ahead of one serves a later
 * one. */
neap_fingerprint kafka_partition_fingerprint(kafka_partition *known, int64_t offset)
{
    if (known->popped.offset < offset)
        return known->given = known->popped;
    if (known->ahead.offset < offset) {
        if (known->ahead.offset > known->given.offset)
            known->given = known->ahead;
        known->ahead = known->popped;
    }
    return known->given.offset < offset ? known->given : NEAP_NO_FINGERPRINT;
}
