/* The thread that keeps the topic cache and the partitions' ends current, and looks up the topics that sends
 * name. It notices new partitions and deleted topics. The run loop calls these. */
#ifndef NEAP_KAFKA_METADATA_THREAD_H
#define NEAP_KAFKA_METADATA_THREAD_H

#include "group.h"
#include "partitions.h"

typedef struct kafka_metadata_thread kafka_metadata_thread;

/* `fetcher` is a read_committed consumer. */
kafka_metadata_thread *kafka_metadata_start(kafka_topic_cache *cache, kafka_partitions *partitions,
                                            kafka_group *group, rd_kafka_t *fetcher);
/* Once the system is stopping. */
void kafka_metadata_destroy(kafka_metadata_thread *thread);

/* Finds a topic to write to, as the system's `destination` does. */
neap_lookup kafka_metadata_look_up(kafka_metadata_thread *thread, const char *name, kafka_topic **topic,
                                   neap_error *error);
/* False unless a lookup waits for its answer. */
bool kafka_metadata_obstacle(kafka_metadata_thread *thread, neap_obstacle *obstacle);

#endif
