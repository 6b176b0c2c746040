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
    _Atomic int32_t partition_count;   /* 0 until it is found. Never shrinks. */
    _Atomic rd_kafka_resp_err_t state; /* Of the last answer. */

    /* Set before other threads see the topic. Where the config cannot be read, a default broker's. */
    bool written;
    int64_t max_message_bytes;
    int64_t tombstone_retention_ms;
    int64_t retention_ms; /* By the timestamps that producers give; 0 if there is none, or it is not known. */
    bool configured;      /* Its config was read. */
    bool compacted;
    bool expires; /* Old records are deleted, whatever their keys. */
} kafka_topic;

typedef struct {
    kafka_link *link;
    rd_kafka_t *client;
    kafka_topic *_Atomic first;
    kafka_topic **sources; /* For each of the job's. */
    kafka_monitor refreshing;
} kafka_catalog;

/* Lists the job's topics, and asks nothing yet. */
void kafka_catalog_init(kafka_catalog *catalog, kafka_link *link, rd_kafka_t *client);
void kafka_catalog_free(kafka_catalog *catalog);

/* NULL if it is not listed. */
kafka_topic *kafka_catalog_find(kafka_catalog *catalog, const char *name);
/* Lists a topic to write to, if the brokers have it. Only the run loop calls it. */
neap_lookup kafka_catalog_add(kafka_catalog *catalog, const char *name, kafka_topic **topic,
                              neap_error *error);

/* Updates every topic's state and partition count. Once the job runs, posts RESIZED if a source has grown. */
rd_kafka_resp_err_t kafka_catalog_refresh(kafka_catalog *catalog, int timeout_ms);
/* Reads the config of the written topics from `first` on. False if it should be tried again. */
bool kafka_catalog_configure(kafka_catalog *catalog, kafka_topic *first);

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
