/* Topics, their logs and checkpoints, and what retention and operators do to them. */
#include "cluster.h"

#include <stdlib.h>

neap_cluster *neap_cluster_create(int32_t partitions)
{
    neap_cluster *cluster = neap_alloc(1, sizeof *cluster);
    cluster->default_partitions = partitions;
    cluster->tombstone_retention_ms = NEAP_NEVER;
    return cluster;
}

static void destroy_topic(memory_topic *topic)
{
    for (int32_t i = 0; i < topic->partition_count; i++) {
        free(topic->logs[i]->records);
        free(topic->logs[i]->metadata);
        free(topic->logs[i]);
    }
    free(topic->logs);
    free(topic->name);
    free(topic);
}

void neap_cluster_destroy(neap_cluster *cluster)
{
    if (!cluster)
        return;
    while (cluster->topics) {
        memory_topic *topic = cluster->topics;
        cluster->topics = topic->next;
        destroy_topic(topic);
    }
    while (cluster->outlets) {
        memory_outlet *outlet = cluster->outlets;
        cluster->outlets = outlet->next;
        neap_buffer_free(&outlet->arrivals);
        free(outlet->id);
        free(outlet);
    }
    neap_record **records = (void *)cluster->allocations.data;
    for (size_t i = 0; i < cluster->allocations.size / sizeof *records; i++)
        free(records[i]);
    neap_buffer_free(&cluster->allocations);
    free(cluster->seats);
    free(cluster);
}

static memory_topic *find_topic(const neap_cluster *cluster, const char *name)
{
    memory_topic *topic = cluster->topics;
    while (topic && strcmp(topic->name, name) != 0)
        topic = topic->next;
    return topic;
}

void neap_memory_widen(memory_topic *topic, int32_t partitions)
{
    if (partitions <= topic->partition_count)
        return;
    topic->logs = neap_realloc(topic->logs, (size_t)partitions * sizeof *topic->logs);
    while (topic->partition_count < partitions) {
        memory_log *log = neap_alloc(1, sizeof *log);
        log->checkpoint = NEAP_NO_OFFSET;
        topic->logs[topic->partition_count++] = log;
    }
}

memory_topic *neap_memory_topic(neap_cluster *cluster, const char *name)
{
    memory_topic *topic = find_topic(cluster, name);
    if (topic)
        return topic;
    topic = neap_alloc(1, sizeof *topic);
    topic->name = neap_strdup(name);
    topic->next = cluster->topics;
    cluster->topics = topic;
    neap_memory_widen(topic, cluster->default_partitions);
    return topic;
}

static memory_log *log_of(neap_cluster *cluster, const char *name, int32_t partition)
{
    memory_topic *topic = neap_memory_topic(cluster, name);
    neap_memory_widen(topic, partition + 1);
    return topic->logs[partition];
}

memory_outlet *neap_memory_outlet(neap_cluster *cluster, const char *id)
{
    memory_outlet **link = &cluster->outlets;
    while (*link && strcmp((*link)->id, id) != 0)
        link = &(*link)->next;
    if (!*link) {
        *link = neap_alloc(1, sizeof **link);
        (*link)->id = neap_strdup(id);
    }
    return *link;
}

const neap_record *neap_memory_append(neap_cluster *cluster, memory_log *log, const neap_record *record)
{
    neap_record *copy = neap_realloc(NULL, sizeof *copy + neap_record_size(record));
    neap_record_copy(copy, record, (char *)(copy + 1));
    copy->offset = log->end++;
    copy->source = 0;
    neap_buffer_append(&cluster->allocations, &copy, sizeof copy);
    cluster->appends++;

    if (log->count == log->capacity) {
        log->capacity = log->capacity ? log->capacity * 2 : 16;
        log->records = neap_realloc(log->records, log->capacity * sizeof *log->records);
    }
    log->records[log->count++] = copy;
    return copy;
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
    neap_memory_append(cluster, log, record);
}

void neap_cluster_take(neap_cluster *cluster, const char *id,
                       void (*visit)(void *argument, const char *topic, const neap_record *record),
                       void *argument)
{
    memory_outlet *outlet = neap_memory_outlet(cluster, id);
    while (outlet->taken < outlet->arrivals.size / sizeof(memory_arrival)) {
        const memory_arrival *arrivals = (void *)outlet->arrivals.data;
        memory_arrival arrival = arrivals[outlet->taken++];
        visit(argument, arrival.topic, arrival.record);
    }
    outlet->arrivals.size = outlet->taken = 0;
}

int64_t neap_cluster_checkpoint(const neap_cluster *cluster, const char *topic, int32_t partition)
{
    const memory_topic *found = find_topic(cluster, topic);
    if (!found || partition < 0 || partition >= found->partition_count)
        return NEAP_NO_OFFSET;
    return found->logs[partition]->checkpoint;
}

void neap_cluster_end_inputs(neap_cluster *cluster, bool ended)
{
    cluster->inputs_ended = ended;
    cluster->appends++;
    for (memory_topic *topic = cluster->topics; topic; topic = topic->next)
        for (int32_t i = 0; i < topic->partition_count; i++)
            topic->logs[i]->bound = topic->logs[i]->end;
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
    memory_topic *found = neap_memory_topic(cluster, topic);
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
    memory_topic *found = neap_memory_topic(cluster, topic);
    for (int32_t i = 0; i < found->partition_count; i++) {
        free(found->logs[i]->records);
        free(found->logs[i]->metadata);
        *found->logs[i] = (memory_log){.checkpoint = NEAP_NO_OFFSET};
    }
}

void neap_cluster_grow(neap_cluster *cluster, const char *topic, int32_t partitions)
{
    neap_memory_widen(neap_memory_topic(cluster, topic), partitions);
}

void neap_cluster_reset(neap_cluster *cluster, const char *topic, int32_t partition, int64_t offset)
{
    memory_log *log = log_of(cluster, topic, partition);
    free(log->metadata);
    log->metadata = NULL;
    log->checkpoint = offset;
}
