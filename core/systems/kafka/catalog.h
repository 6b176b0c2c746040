/* The topics that the job uses, and what the brokers last said about them.
 *
 * Safe from any thread. Requests block, and go through the member's handle, which never waits in a fetch. A
 * topic stays at its address until the catalog is destroyed. */
#ifndef NEAP_KAFKA_CATALOG_H
#define NEAP_KAFKA_CATALOG_H

#include "client.h"

typedef struct kafka_topic {
    struct kafka_topic *_Atomic next;
    char *name;
    size_t index; /* From 0, in order of addition. */
    rd_kafka_topic_t *handle;
    _Atomic int32_t partition_count;   /* 0 until it is found. Shrinks only when it is added again. */
    _Atomic rd_kafka_resp_err_t state; /* Of the last answer. */
    _Atomic int64_t missing_since_ms;  /* Since when it, or some of its partitions, did not exist; else 0. */
    bool read;                         /* It is one of the job's sources. */
    atomic_bool written, gone;

    /* From the last answer, under the catalog's `refreshing`. */
    int32_t *leaders; /* By partition; -1 for none. */
    int32_t leader_count;
    int32_t leaderless;    /* A partition, or -1. */
    int32_t least_in_sync; /* The partition that has fewest in-sync replicas. */
    int in_sync, replicas; /* That many; and the fewest that any has in all. */

    /* From its config; see topic_config.h. */
    _Atomic int64_t max_message_bytes, tombstone_retention_ms;
    _Atomic int64_t retention_ms, max_ahead_ms, max_behind_ms; /* As in neap_destination. */
    atomic_int min_in_sync;
    atomic_bool configured; /* Its config was read. */
    atomic_bool compacted;
    atomic_bool expires; /* Old records are deleted, whatever their keys. */
    _Atomic rd_kafka_resp_err_t config_error, refusal;

    /* The surveyor's. */
    uint64_t refused_under;
    int64_t refused_at_ms;
} kafka_topic;

typedef struct {
    kafka_link *link;
    rd_kafka_t *client;
    kafka_topic *_Atomic first;
    kafka_topic **sources; /* For each of the job's. */
    kafka_monitor refreshing;
    const rd_kafka_metadata_t *answer; /* The latest, under that lock. */
    _Atomic uint64_t changes;          /* Counts those to the topics' partitions, config and existence. */
    _Atomic int64_t answered_at_ms;
    _Atomic int32_t answering_broker;
    _Atomic int32_t silent_broker; /* A leader that did not say where its partitions end, or -1. */
} kafka_catalog;

/* Lists the job's topics, and asks nothing yet. */
void kafka_catalog_init(kafka_catalog *catalog, kafka_link *link, rd_kafka_t *client);
void kafka_catalog_free(kafka_catalog *catalog);

/* NULL if it is not listed. */
kafka_topic *kafka_catalog_find(kafka_catalog *catalog, const char *name);
/* Lists a topic to write to, if the brokers have it. After UNAVAILABLE it is called again, with the same
 * `tries`, which starts at 0. Only the metadata thread calls it. */
neap_lookup kafka_catalog_add(kafka_catalog *catalog, const char *name, int *tries, neap_error *error);
/* A topic that is only written was deleted, and must be added again before it is used. */
void kafka_catalog_note_gone(kafka_catalog *catalog, kafka_topic *topic);
void kafka_catalog_note_change(kafka_catalog *catalog);

/* Updates every topic's state and partitions. Once the job runs, posts RESIZED if a source has grown. */
rd_kafka_resp_err_t kafka_catalog_refresh(kafka_catalog *catalog, int timeout_ms);
/* -1 for none. */
int32_t kafka_catalog_leader(kafka_catalog *catalog, const kafka_topic *topic, int32_t partition);

/* The input whose partitions stand for the tasks: the widest, and of those the first by name. */
const kafka_topic *kafka_catalog_anchor(const kafka_catalog *catalog);

/* One admin request: pass `options` and `queue` to librdkafka, and then finish. */
typedef struct {
    rd_kafka_AdminOptions_t *options;
    rd_kafka_queue_t *queue;
    int timeout_ms;
} kafka_request;

kafka_request kafka_request_begin(rd_kafka_t *client, int timeout_ms);
/* Waits for the answer, which the caller destroys. NULL if none came, or the link is stopping. */
rd_kafka_event_t *kafka_request_finish(kafka_request *request, const kafka_link *link);

/* Replaces each RD_KAFKA_OFFSET_BEGINNING or _END in `list` with the offset that it stands for. */
rd_kafka_resp_err_t kafka_catalog_resolve(kafka_catalog *catalog, rd_kafka_topic_partition_list_t *list);

#endif
