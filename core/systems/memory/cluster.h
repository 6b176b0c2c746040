/* The inside of the memory system: cluster.c keeps the topics, group.c decides who owns which task, reader.c
 * reads, destinations.c finds topics to write, and member.c is the system that one container sees. */
#ifndef NEAP_MEMORY_CLUSTER_H
#define NEAP_MEMORY_CLUSTER_H

#include "faults.h"

/* One partition. Records are in order of offset, with gaps where markers or compacted records would be. */
typedef struct {
    neap_record **records;
    size_t count, capacity;
    int64_t oldest, end;
    int64_t bound; /* Where it ends for an input, while the cluster's inputs are ended. */
    int64_t checkpoint;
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
typedef struct memory_outlet {
    struct memory_outlet *next;
    char *id;
    neap_buffer arrivals; /* Of memory_arrival. */
    size_t taken;
} memory_outlet;

typedef struct {
    const char *topic;
    const neap_record *record;
} memory_arrival;

typedef struct memory_member memory_member;

typedef struct {
    memory_member *owner; /* Until it releases the task, or is expelled. */
    memory_member *heir;  /* Who should have it. */
} memory_seat;

struct neap_cluster {
    int32_t default_partitions;
    memory_topic *topics;
    memory_outlet *outlets;
    memory_member *members;
    memory_seat *seats;
    int32_t seat_count;
    neap_buffer allocations; /* Every record ever appended: readers and outlets may outlast its removal. */
    uint64_t appends;
    bool inputs_ended;
    const neap_clock *clock;
    int64_t tombstone_retention_ms;
};

typedef struct {
    memory_topic *topic;
    neap_stream_role role;
    int32_t partition_count; /* As last announced. */
} memory_source;

typedef struct {
    neap_destination base;
    memory_topic *topic;
    memory_outlet *outlet;
    int16_t index;
} memory_destination;

/* A slow lookup. */
typedef struct memory_lookup {
    struct memory_lookup *next;
    const memory_topic *topic;
    bool answered;
} memory_lookup;

struct memory_member {
    neap_system base;
    memory_member *next;
    neap_cluster *cluster;
    neap_faults faults;
    memory_source *sources;
    int source_count;
    uint64_t appends_seen;

    neap_buffer tasks;  /* Of int32_t: those that it has been told it has. */
    neap_buffer moving; /* Of int32_t: those of the last event. */
    bool greeted;       /* It has had its first assignment. */
    bool releasing;     /* `moving` is on its way out. */
    bool fenced;        /* Expelled, and has not released its tasks yet. */

    memory_destination **destinations;
    size_t destination_count;
    memory_lookup *lookups;
    neap_queue unsent; /* A record's `source` is its destination's index. */
    bool output_lost, loss_unreported;

    neap_location *locations;
    size_t location_count;
    bool locating;
    neap_commit *commit;
    bool commit_settled;
    const char *commit_failure;
};

memory_topic *neap_memory_topic(neap_cluster *cluster, const char *name);
/* Adds partitions if there are fewer. */
void neap_memory_widen(memory_topic *topic, int32_t partitions);
memory_outlet *neap_memory_outlet(neap_cluster *cluster, const char *id);
/* Returns the copy, which lives as long as the cluster. */
const neap_record *neap_memory_append(neap_cluster *cluster, memory_log *log, const neap_record *record);
/* The index of the first record at or after `offset`. */
size_t neap_memory_seek(const memory_log *log, int64_t offset);

void neap_memory_join(memory_member *member);
void neap_memory_leave(memory_member *member);
/* Whether an ASSIGNED, REVOKED or LOST event is due; with `event`, also gives it. */
bool neap_memory_rebalance(memory_member *member, neap_event *event);
void neap_memory_release(neap_system *system);
/* As many as its widest input has partitions. */
int32_t neap_memory_task_count(const memory_member *member);

neap_lookup neap_memory_destination(neap_system *system, const neap_stream *output, const char *topic,
                                    neap_destination **destination, neap_error *error);
/* At each poll: answers lookups, and brings the destinations up to date. */
void neap_memory_refresh_destinations(memory_member *member);
bool neap_memory_can_answer_lookup(const memory_member *member);
void neap_memory_free_destinations(memory_member *member);

neap_reader *neap_memory_open(neap_system *system, int source, int32_t partition, int64_t offset);
void neap_memory_close(neap_system *system, neap_reader *handle);
neap_read neap_memory_peek(neap_reader *handle, const neap_record **record);
void neap_memory_pop(neap_reader *handle);
int64_t neap_memory_position(neap_reader *handle);
int64_t neap_memory_lag(neap_reader *handle);

#endif
