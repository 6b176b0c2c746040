/* The topics of a memory cluster: their logs and committed offsets. client.c is the system that one container
 * sees. */
#ifndef NEAP_MEMORY_CLUSTER_H
#define NEAP_MEMORY_CLUSTER_H

#include "faults.h"
#include "group.h"

/* One partition. Records are in order of offset, with gaps where markers or compacted records would be. */
typedef struct {
    neap_record **records;
    size_t count;
    int64_t oldest, end;
    int64_t input_end; /* Where it ends for an input, while the cluster's inputs are ended. */
    int64_t committed_offset;
    char *metadata;
} memory_log;

typedef struct memory_topic {
    struct memory_topic *next;
    char *name;
    memory_log **logs;
    int32_t partition_count;
    bool withdrawn;
} memory_topic;

/* What became visible on one output, for neap_cluster_take. */
typedef struct memory_output {
    struct memory_output *next;
    char *id;
    neap_buffer arrivals; /* Each a topic and a record. */
    size_t taken;
} memory_output;

struct neap_cluster {
    int32_t default_partitions;
    memory_topic *topics;
    memory_output *outputs;
    memory_group group;
    neap_buffer allocations; /* Every record ever appended: readers and outputs may outlast its removal. */
    uint64_t appends;
    bool inputs_ended;
    const neap_clock *clock;
    int64_t tombstone_retention_ms;
};

/* Both create what is missing. */
memory_topic *neap_memory_topic(neap_cluster *cluster, const char *name, int32_t least_partitions);
memory_output *neap_memory_output(neap_cluster *cluster, const char *id);
void neap_memory_produce(neap_cluster *cluster, const memory_topic *topic, memory_output *output,
                         const neap_record *record);
void neap_memory_skip_offset(neap_cluster *cluster, memory_log *log);
/* An aborted transaction uses up offsets too, and each transaction ends in a marker. */
void neap_memory_write_changes(neap_cluster *cluster, memory_log *log, neap_changes *changes, bool aborted);
void neap_memory_commit_offset(memory_log *log, int64_t offset, const char *metadata);

#endif
