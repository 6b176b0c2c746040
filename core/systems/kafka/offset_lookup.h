/* The locate thread. It answers `locate` with the committed offsets and each log's start and end, and after
 * each rebalance checks that all members subscribe to the same anchor. The run loop calls these. */
#ifndef NEAP_KAFKA_OFFSET_LOOKUP_H
#define NEAP_KAFKA_OFFSET_LOOKUP_H

#include "group.h"
#include "partitions.h"

typedef struct kafka_offset_lookup kafka_offset_lookup;

/* `fetcher` is a read_committed consumer, which sees only offsets that no open transaction may still change.
 */
kafka_offset_lookup *kafka_offset_lookup_start(kafka_topic_cache *cache, kafka_partitions *partitions,
                                               kafka_group *group, rd_kafka_t *fetcher);
/* Fills `locations` in, and posts LOCATED. */
void kafka_offset_lookup_request(kafka_offset_lookup *lookup, neap_location *locations, size_t count);
/* False unless a `locate` waits. */
bool kafka_offset_lookup_obstacle(kafka_offset_lookup *lookup, neap_obstacle *obstacle);
/* Once the system is stopping. */
void kafka_offset_lookup_destroy(kafka_offset_lookup *lookup);

#endif
