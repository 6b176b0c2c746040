/* The parts of the Kafka system. It belongs to the run loop's thread, and only system.c changes it. */
#ifndef NEAP_KAFKA_SYSTEM_H
#define NEAP_KAFKA_SYSTEM_H

#include "committer.h"
#include "fetcher.h"
#include "metadata_thread.h"
#include "surveyor.h"

/* Each priority has consumers of its own, so that an urgent record never queues behind prefetched ones. */
typedef struct lane {
    struct lane *next;
    int64_t priority;
    kafka_fetcher *fetcher;
} lane;

typedef struct kafka_destination {
    neap_destination base;
    struct kafka_destination *next;
    const kafka_topic *topic;
} kafka_destination;

typedef struct {
    neap_system base;
    kafka_link link;
    kafka_group *group;
    kafka_catalog catalog;
    kafka_partitions partitions;
    kafka_metadata_thread *metadata;
    kafka_surveyor *surveyor;
    kafka_producer output;
    kafka_committer *committer;
    lane *lanes;
    kafka_destination *destinations;
    int32_t *partition_counts;             /* By source, as last announced. */
    rd_kafka_topic_partition_list_t *ends; /* Of a bounded run. */
    neap_buffer owned;                     /* By task, a byte that says whether it is this container's. */
    uint64_t adopted_changes;              /* The catalog's, as the destinations have them. */

    bool committing, releasing;
    int64_t committing_since_ms;
    bool loss_announced;
    neap_error loss;
    int64_t refused_since_ms; /* When sends began to find no room; 0 if none has in this step. */
    bool refused;
} kafka_system;

/* The system's `obstacle`. */
bool kafka_system_obstacle(neap_system *system, neap_work work, int source, int32_t partition,
                           neap_obstacle *obstacle);

#endif
