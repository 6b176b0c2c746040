/* Creates the job's missing topics, with its topic.* settings. */
#ifndef NEAP_KAFKA_CREATE_TOPICS_H
#define NEAP_KAFKA_CREATE_TOPICS_H

#include "topic_cache.h"

typedef struct {
    const neap_stream *stream;
    int32_t partitions;
    unsigned omitted; /* Starts at 0. Each bit leaves one of Neap's settings out, the lowest the last. */
    bool exists;
} kafka_new_topic;

/* Blocks until the deadline at most. On failure it fails the job. */
bool kafka_create_topics(kafka_topic_cache *cache, kafka_new_topic *topics, size_t count,
                         int64_t deadline_ms);

#endif
