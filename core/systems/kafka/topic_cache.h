/* The topics that the job uses, and what the brokers last said about them.
 *
 * Safe from any thread. Requests block, and go through the group member's handle. A topic stays at its
 * address until the cache is freed. */
#ifndef NEAP_KAFKA_TOPIC_CACHE_H
#define NEAP_KAFKA_TOPIC_CACHE_H

#include "context.h"

/* topic_config.c owns this. The loop writes it at the start, and then the metadata and locate threads do. */
typedef struct {
    _Atomic int64_t max_message_bytes, tombstone_retention_ms;
    _Atomic int64_t retention_ms, max_ahead_ms, max_behind_ms; /* As in neap_destination. */
    atomic_int min_in_sync;
    atomic_bool known; /* It was read from the brokers. */
    atomic_bool compacted;
    atomic_bool expires; /* Old records are deleted, whatever their keys. */
    _Atomic rd_kafka_resp_err_t error;
    _Atomic rd_kafka_resp_err_t rejection; /* Any thread sets it, and the locate thread takes it. */
    uint64_t rejected_limits;              /* Locate. A hash of the limits at the last rejection. */
    int64_t rejected_at_ms;                /* Locate. */
} kafka_topic_config;

/* Kafka's own, assumed where the brokers will not tell. */
static const kafka_topic_config kafka_default_config = {.max_message_bytes = 1048588,
                                                        .tombstone_retention_ms = 86400000,
                                                        .max_ahead_ms = 3600000,
                                                        .min_in_sync = 2};

typedef struct kafka_topic {
    struct kafka_topic *_Atomic next; /* Metadata. */
    char *name;
    size_t index; /* From 0, in order of addition. */
    rd_kafka_topic_t *handle;
    const neap_stream *stream; /* For the start: the first that uses it, sources before outputs. */
    bool read;                 /* It is one of the job's sources. */
    atomic_bool written;       /* Loop and metadata. */
    atomic_bool gone; /* Metadata and locate. It is only written, and must be looked up before it is used. */
    kafka_topic_config config;

    /* From the last answer. Whichever thread asked writes them, under the cache's lock. */
    _Atomic int32_t partition_count; /* 0 until it is found. Shrinks only when it is added again. */
    _Atomic rd_kafka_resp_err_t state;
    _Atomic int64_t missing_since_ms; /* Since when it, or some of its partitions, did not exist; else 0. */
    int32_t *leaders;                 /* By partition; -1 for none. */
    int32_t leader_count;
    int32_t leaderless;    /* A partition, or -1. */
    int32_t least_in_sync; /* The partition that has fewest in-sync replicas. */
    int in_sync, replicas; /* That many; and the fewest that any has in all. */
} kafka_topic;

typedef struct {
    kafka_context *context;
    rd_kafka_t *client;
    kafka_topic *_Atomic first;
    kafka_topic **sources;    /* For each of the job's. */
    _Atomic uint64_t changes; /* Any thread. Counts those to the topics' partitions, config and existence. */

    kafka_mutex lock;                  /* Whichever thread asked writes the rest under it. */
    const rd_kafka_metadata_t *answer; /* The latest. */
    _Atomic int64_t answered_at_ms;
    _Atomic int32_t answering_broker;
} kafka_topic_cache;

/* Lists the job's topics, and asks nothing yet. */
void kafka_topics_init(kafka_topic_cache *cache, kafka_context *context, rd_kafka_t *client);
void kafka_topics_free(kafka_topic_cache *cache);

/* NULL if it is not listed. */
kafka_topic *kafka_topics_find(kafka_topic_cache *cache, const char *name);
/* Likewise, and NULL if it is gone. Marks it as written. */
kafka_topic *kafka_topics_find_output(kafka_topic_cache *cache, const char *name);
/* Lists a topic to write to, if the brokers have it. A new one counts as gone until the caller, which is the
 * metadata thread, has read its config. */
neap_lookup kafka_topics_add(kafka_topic_cache *cache, const char *name, kafka_topic **topic,
                             neap_error *error);
void kafka_topics_set_gone(kafka_topic_cache *cache, kafka_topic *topic, bool gone);
void kafka_topics_note_change(kafka_topic_cache *cache);

/* Updates every topic's state and partitions. Once the job runs, posts RESIZED if a source has grown. */
rd_kafka_resp_err_t kafka_topics_refresh(kafka_topic_cache *cache, int timeout_ms);

/* The input whose partitions stand for the tasks: the widest, and of those the first by name. */
const kafka_topic *kafka_topics_anchor(const kafka_topic_cache *cache);

#endif
