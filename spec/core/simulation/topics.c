#include "topics.h"

#include <stdlib.h>

#include "cluster.h"

static memory_log *log_of(neap_cluster *cluster, const char *name, int32_t partition)
{
    return neap_memory_topic(cluster, name, partition + 1)->logs[partition];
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
    size_t dropped = 0;
    while (dropped < log->count && log->records[dropped]->offset < log->oldest)
        dropped++;
    log->count -= dropped;
    if (dropped)
        memmove(log->records, log->records + dropped, log->count * sizeof *log->records);
}

void neap_cluster_recreate(neap_cluster *cluster, const char *topic)
{
    memory_topic *found = neap_memory_topic(cluster, topic, 0);
    for (int32_t i = 0; i < found->partition_count; i++) {
        free(found->logs[i]->records);
        free(found->logs[i]->metadata);
        *found->logs[i] = (memory_log){.committed_offset = NEAP_NO_OFFSET};
    }
}

void neap_cluster_reset(neap_cluster *cluster, const char *topic, int32_t partition, int64_t offset)
{
    neap_memory_commit_offset(log_of(cluster, topic, partition), offset, NULL);
}

void neap_cluster_withdraw(neap_cluster *cluster, const char *topic, bool withdrawn)
{
    neap_memory_topic(cluster, topic, 0)->withdrawn = withdrawn;
}
