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

static void empty_topic(memory_topic *topic)
{
    for (int32_t i = 0; i < topic->partition_count; i++) {
        free(topic->logs[i]->records);
        free(topic->logs[i]->metadata);
        *topic->logs[i] = (memory_log){.committed_offset = NEAP_NO_OFFSET};
    }
}

void neap_cluster_destroy(neap_cluster *cluster)
{
    if (!cluster)
        return;
    for (memory_topic *topic = cluster->topics, *next; topic; topic = next) {
        next = topic->next;
        empty_topic(topic);
        for (int32_t i = 0; i < topic->partition_count; i++)
            free(topic->logs[i]);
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

static memory_log *log_of(neap_cluster *cluster, const char *name, int32_t partition)
{
    return neap_memory_topic(cluster, name, partition + 1)->logs[partition];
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

size_t neap_memory_seek(const memory_log *log, int64_t offset)
{
    size_t low = 0, high = log->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (log->records[middle]->offset < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void neap_cluster_append(neap_cluster *cluster, const char *topic, const neap_record *record)
{
    memory_log *log = log_of(cluster, topic, record->partition);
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

void neap_cluster_expire_tombstones(neap_cluster *cluster, const neap_clock *clock, int64_t retention_ms)
{
    cluster->clock = clock;
    cluster->tombstone_retention_ms = retention_ms;
}

static int by_offset(const void *left, const void *right)
{
    const neap_record *a = *(neap_record *const *)left, *b = *(neap_record *const *)right;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

static int by_key_then_offset(const void *left, const void *right)
{
    int order = neap_bytes_compare((*(neap_record *const *)left)->key, (*(neap_record *const *)right)->key);
    return order ? order : by_offset(left, right);
}

static bool has_expired(const neap_cluster *cluster, const neap_record *record)
{
    return !record->value.data && cluster->clock &&
           neap_clock_wall_ms(cluster->clock) >
               neap_time_after(record->timestamp_ms, cluster->tombstone_retention_ms);
}

static void compact_log(const neap_cluster *cluster, memory_log *log)
{
    if (log->count == 0)
        return;
    qsort(log->records, log->count, sizeof *log->records, by_key_then_offset);
    size_t kept = 0;
    for (size_t i = 0; i < log->count; i++) {
        neap_record *record = log->records[i];
        bool replaced = i + 1 < log->count && neap_bytes_equal(record->key, log->records[i + 1]->key);
        if (!replaced && !has_expired(cluster, record))
            log->records[kept++] = record;
    }
    log->count = kept;
    qsort(log->records, log->count, sizeof *log->records, by_offset);
}

void neap_cluster_compact(neap_cluster *cluster, const char *topic)
{
    memory_topic *found = neap_memory_topic(cluster, topic, 0);
    for (int32_t i = 0; i < found->partition_count; i++)
        compact_log(cluster, found->logs[i]);
}

void neap_cluster_truncate(neap_cluster *cluster, const char *topic, int32_t partition, int64_t offset)
{
    memory_log *log = log_of(cluster, topic, partition);
    if (offset > log->oldest)
        log->oldest = offset < log->end ? offset : log->end;
    size_t dropped = neap_memory_seek(log, log->oldest);
    log->count -= dropped;
    if (dropped)
        memmove(log->records, log->records + dropped, log->count * sizeof *log->records);
}

void neap_cluster_recreate(neap_cluster *cluster, const char *topic)
{
    empty_topic(neap_memory_topic(cluster, topic, 0));
}

void neap_cluster_grow(neap_cluster *cluster, const char *topic, int32_t partitions)
{
    neap_memory_topic(cluster, topic, partitions);
}

void neap_cluster_reset(neap_cluster *cluster, const char *topic, int32_t partition, int64_t offset)
{
    neap_memory_commit_offset(log_of(cluster, topic, partition), offset, NULL);
}

void neap_cluster_withdraw(neap_cluster *cluster, const char *topic, bool withdrawn)
{
    neap_memory_topic(cluster, topic, 0)->withdrawn = withdrawn;
}
