/* Creates the job's missing topics, with its topic.* settings. */
#ifndef NEAP_KAFKA_CREATE_TOPICS_H
#define NEAP_KAFKA_CREATE_TOPICS_H

#include "catalog.h"

typedef struct {
    const neap_stream *stream;
    int32_t partitions;
} kafka_new_topic;

/* Blocks until the deadline at most. On failure it fails the link. */
bool kafka_create_topics(kafka_catalog *catalog, const kafka_new_topic *topics, size_t count,
                         int64_t deadline_ms);

#endif
