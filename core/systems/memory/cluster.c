#include "cluster.h"

#include <stdlib.h>

typedef struct {
    const char *topic;
    const neap_record *record;
} memory_arrival;

neap_cluster *neap_cluster_create(int32_t partitions)
{
    neap_cluster *cluster = neap_alloc(1, sizeof *cluster);
    *cluster = (neap_cluster){.default_partitions = partitions, .tombstone_retention_ms = NEAP_NEVER};
    return cluster;
}

void neap_cluster_destroy(neap_cluster *cluster)
{
    if (!cluster)
        return;
    for (memory_topic *topic = cluster->topics, *next; topic; topic = next) {
        next = topic->next;
        for (int32_t i = 0; i < topic->partition_count; i++) {
            free(topic->logs[i]->records);
            free(topic->logs[i]->metadata);
            free(topic->logs[i]);
        }
        free(topic->logs);
        free(topic->name);
        free(topic);
    }
    for (memory_output *output = cluster->outputs, *next; output; output = next) {
        next = output->next;
        neap_buffer_free(&output->arrivals);
        free(output->id);
        free(output);
    }
    neap_record **records = (void *)cluster->allocations.data;
    for (size_t i = 0; i < cluster->allocations.size / sizeof *records; i++)
        free(records[i]);
    neap_buffer_free(&cluster->allocations);
    free(cluster->group.assignments);
    free(cluster);
}

static memory_topic *find_topic(const neap_cluster *cluster, const char *name)
{
    memory_topic *topic = cluster->topics;
    while (topic && strcmp(topic->name, name) != 0)
        topic = topic->next;
    return topic;
}

memory_topic *neap_memory_topic(neap_cluster *cluster, const char *name, int32_t least_partitions)
{
    memory_topic *topic = find_topic(cluster, name);
    if (!topic) {
        topic = neap_alloc(1, sizeof *topic);
        *topic = (memory_topic){.next = cluster->topics, .name = neap_strdup(name)};
        cluster->topics = topic;
    }
    while (topic->partition_count < cluster->default_partitions ||
           topic->partition_count < least_partitions) {
        memory_log *log = neap_alloc(1, sizeof *log);
        log->committed_offset = NEAP_NO_OFFSET;
        topic->logs = neap_realloc(topic->logs, (topic->partition_count + 1U) * sizeof *topic->logs);
        topic->logs[topic->partition_count++] = log;
    }
    return topic;
}

memory_output *neap_memory_output(neap_cluster *cluster, const char *id)
{
    for (memory_output *output = cluster->outputs; output; output = output->next)
        if (strcmp(output->id, id) == 0)
            return output;
    memory_output *added = neap_alloc(1, sizeof *added);
    *added = (memory_output){.next = cluster->outputs, .id = neap_strdup(id)};
    return cluster->outputs = added;
}

/* Returns the copy, which lives as long as the cluster. */
static const neap_record *append(neap_cluster *cluster, memory_log *log, const neap_record *record)
{
    neap_record *copy = neap_realloc(NULL, sizeof *copy + neap_record_size(record));
    neap_record_copy(copy, record, (char *)(copy + 1));
    copy->offset = log->end++;
    copy->source = 0;
    neap_buffer_append(&cluster->allocations, &copy, sizeof copy);
    cluster->appends++;

    if ((log->count & (log->count - 1)) == 0) /* It always has room up to the next power of two. */
        log->records = neap_realloc(log->records, (log->count ? log->count * 2 : 1) * sizeof *log->records);
    log->records[log->count++] = copy;
    return copy;
}

void neap_memory_produce(neap_cluster *cluster, const memory_topic *topic, memory_output *output,
                         const neap_record *record)
{
    memory_arrival arrival = {topic->name, append(cluster, topic->logs[record->partition], record)};
    neap_buffer_append(&output->arrivals, &arrival, sizeof arrival);
}

void neap_memory_skip_offset(neap_cluster *cluster, memory_log *log)
{
    log->end++;
    cluster->appends++;
}

void neap_memory_write_changes(neap_cluster *cluster, memory_log *log, neap_changes *changes, bool aborted)
{
    neap_record record = {.partition = changes->partition,
                          .timestamp_ms = cluster->clock ? neap_clock_wall_ms(cluster->clock) : 0};
    for (neap_bytes pairs = changes->pairs; neap_pairs_next(&pairs, &record.key, &record.value);) {
        if (aborted)
            log->end++;
        else
            changes->last_offset = append(cluster, log, &record)->offset;
    }
    log->end++;
}

void neap_memory_commit_offset(memory_log *log, int64_t offset, const char *metadata)
{
    free(log->metadata);
    log->metadata = metadata ? neap_strdup(metadata) : NULL;
    log->committed_offset = offset;
}

void neap_cluster_append(neap_cluster *cluster, const char *topic, const neap_record *record)
{
    memory_log *log = neap_memory_topic(cluster, topic, record->partition + 1)->logs[record->partition];
    if (record->offset > log->end)
        log->end = record->offset;
    append(cluster, log, record);
}

void neap_cluster_take(neap_cluster *cluster, const char *id,
                       void (*visit)(void *argument, const char *topic, const neap_record *record),
                       void *argument)
{
    memory_output *output = neap_memory_output(cluster, id);
    while (output->taken < output->arrivals.size / sizeof(memory_arrival)) {
        const memory_arrival *arrivals = (void *)output->arrivals.data;
        memory_arrival arrival = arrivals[output->taken++];
        visit(argument, arrival.topic, arrival.record);
    }
    output->arrivals.size = output->taken = 0;
}

int64_t neap_cluster_checkpoint(const neap_cluster *cluster, const char *topic, int32_t partition)
{
    const memory_topic *found = find_topic(cluster, topic);
    bool exists = found && partition >= 0 && partition < found->partition_count;
    return exists ? found->logs[partition]->committed_offset : NEAP_NO_OFFSET;
}

void neap_cluster_end_inputs(neap_cluster *cluster, bool ended)
{
    cluster->inputs_ended = ended;
    cluster->appends++;
    for (memory_topic *topic = cluster->topics; topic; topic = topic->next)
        for (int32_t i = 0; i < topic->partition_count; i++)
            topic->logs[i]->input_end = topic->logs[i]->end;
}

void neap_cluster_grow(neap_cluster *cluster, const char *topic, int32_t partitions)
{
    neap_memory_topic(cluster, topic, partitions);
}
