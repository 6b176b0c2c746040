/* The thread that asks the brokers questions. It answers `locate`, and after each rebalance looks for
 * containers that share tasks by another anchor. */
#ifndef NEAP_KAFKA_SURVEYOR_H
#define NEAP_KAFKA_SURVEYOR_H

#include "group.h"
#include "partitions.h"

typedef struct kafka_surveyor kafka_surveyor;

/* `fetcher` is a read_committed consumer, which sees only offsets that no open transaction may still change.
 */
kafka_surveyor *kafka_surveyor_start(kafka_catalog *catalog, kafka_partitions *partitions, kafka_group *group,
                                     rd_kafka_t *fetcher);
/* Fills `locations` in, and posts LOCATED. */
void kafka_surveyor_locate(kafka_surveyor *surveyor, neap_location *locations, size_t count);
/* False unless a `locate` waits. */
bool kafka_surveyor_obstacle(kafka_surveyor *surveyor, neap_obstacle *obstacle);
/* Once the link is stopping. */
void kafka_surveyor_destroy(kafka_surveyor *surveyor);

#endif
