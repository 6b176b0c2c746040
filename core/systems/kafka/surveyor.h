/* The thread that asks the brokers questions. It answers `locate`, and now and then looks for new partitions,
 * deleted topics, and containers that share tasks by another anchor. */
#ifndef NEAP_KAFKA_SURVEYOR_H
#define NEAP_KAFKA_SURVEYOR_H

#include "group.h"

typedef struct kafka_surveyor kafka_surveyor;

/* `fetcher` is a read_committed consumer, which sees only offsets that no open transaction may still change.
 */
kafka_surveyor *kafka_surveyor_start(kafka_catalog *catalog, kafka_group *group, rd_kafka_t *fetcher);
/* Fills `locations` in, and posts LOCATED. */
void kafka_surveyor_locate(kafka_surveyor *surveyor, neap_location *locations, size_t count);
/* Once the link is stopping. */
void kafka_surveyor_destroy(kafka_surveyor *surveyor);

#endif
