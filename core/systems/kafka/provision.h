/* The start of a job: reaches the brokers, creates the topics that are Neap's own, and checks the rest. */
#ifndef NEAP_KAFKA_PROVISION_H
#define NEAP_KAFKA_PROVISION_H

#include "topic_cache.h"

/* Both block, for a bounded time from `began_ms`. On failure they fail the job. */

/* `create_partitions` is the size of the user's missing topics; 0 makes those an error. */
bool kafka_provision_topics(kafka_topic_cache *cache, int32_t create_partitions, int64_t began_ms);
/* Where the user's inputs end now. The caller destroys the list; NULL on failure. */
rd_kafka_topic_partition_list_t *kafka_provision_ends(kafka_topic_cache *cache, int64_t began_ms);

#endif
