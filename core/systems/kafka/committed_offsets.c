#include "committed_offsets.h"

#include <stdlib.h>

#include "client.h"

/* A transaction's offsets show only once its markers are written, which is after its answer. */
#define MARKERS_MS 2000

/* With the lock held. */
static void remember(kafka_committed_offset *committed, int64_t offset, const char *metadata,
                     int64_t visible_at_ms)
{
    if (committed->offset == NEAP_NO_OFFSET || committed->visible_at_ms == NEAP_NEVER)
        committed->visible_at_ms = visible_at_ms;
    committed->offset = offset;
    free(committed->metadata);
    committed->metadata = metadata ? neap_strdup(metadata) : NULL;
}

void kafka_offsets_forget(kafka_partitions *partitions, kafka_partition *known)
{
    kafka_lock(&partitions->lock);
    remember(&known->committed, NEAP_NO_OFFSET, NULL, 0);
    kafka_unlock(&partitions->lock);
}

void kafka_offsets_locate(kafka_partitions *partitions, neap_location *location)
{
    kafka_partition *known = kafka_partitions_get(partitions, location->source, location->partition);
    kafka_lock(&partitions->lock);
    if (known->watched && location->checkpoint != NEAP_NO_OFFSET) {
        remember(&known->committed, location->checkpoint, location->metadata, 0);
    } else if (known->watched) {
        location->checkpoint = known->committed.offset;
        location->metadata = known->committed.metadata ? neap_strdup(known->committed.metadata) : NULL;
        known->committed.visible_at_ms = NEAP_NEVER;
    }
    kafka_unlock(&partitions->lock);
}

void kafka_offsets_note_commit(kafka_partitions *partitions, const neap_commit *commit, bool transactional)
{
    int64_t visible_at_ms = transactional ? kafka_now_ms() + MARKERS_MS : 0;
    for (size_t i = 0; i < commit->position_count; i++) {
        const neap_position *position = &commit->positions[i];
        kafka_partition *known = kafka_partitions_get(partitions, position->source, position->partition);
        kafka_lock(&partitions->lock);
        if (position->offset >= 0)
            remember(&known->committed, position->offset, position->metadata, visible_at_ms);
        kafka_unlock(&partitions->lock);
    }
}

neap_lookup kafka_offsets_find_replaced(kafka_partitions *partitions, rd_kafka_t *client,
                                        const neap_commit *commit, int timeout_ms, neap_error *cause)
{
    const neap_job *job = partitions->context->job;
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new((int)commit->position_count);
    int64_t now_ms = kafka_now_ms();
    for (size_t i = 0; i < commit->position_count; i++) {
        const neap_position *position = &commit->positions[i];
        kafka_partition *known = kafka_partitions_get(partitions, position->source, position->partition);
        kafka_lock(&partitions->lock);
        /* A reader that met the gap itself stopped in time. */
        if (known->committed.offset != NEAP_NO_OFFSET && known->committed.visible_at_ms <= now_ms &&
            !known->read.gap)
            rd_kafka_topic_partition_list_add(list, job->sources[position->source].topic,
                                              position->partition);
        kafka_unlock(&partitions->lock);
    }
    rd_kafka_resp_err_t code = list->cnt > 0 ? rd_kafka_committed(client, list, timeout_ms) : 0;
    kafka_fail_if_fatal(partitions->context, code, "Read", "read the checkpoints of the job's inputs");
    neap_lookup result = code ? NEAP_UNAVAILABLE : NEAP_FOUND;
    for (int i = 0; result == NEAP_FOUND && i < list->cnt; i++) {
        if (list->elems[i].err || list->elems[i].offset >= 0)
            continue;
        neap_error_set(cause, "the committed offsets of the topic '%s' are gone, as when it is deleted",
                       list->elems[i].topic);
        result = NEAP_NOT_FOUND;
    }
    rd_kafka_topic_partition_list_destroy(list);
    return result;
}
