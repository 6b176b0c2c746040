/* Reads topics' config into the topic cache. Requests block, and all is safe from any thread. */
#ifndef NEAP_KAFKA_TOPIC_CONFIG_H
#define NEAP_KAFKA_TOPIC_CONFIG_H

#include "topic_cache.h"

/* For `only`, or at the start with NULL for all. False if it should be called again, with the same `tries`,
 * which starts at 0. */
bool kafka_config_read(kafka_topic_cache *cache, const kafka_topic *only, int *tries);
/* Reads again those that could be read before. */
void kafka_config_refresh(kafka_topic_cache *cache);
/* The brokers' default.replication.factor; 0 if they will not tell. */
int kafka_config_default_replicas(kafka_topic_cache *cache);

/* Whether a change to a topic could be why a broker rejected a record. */
bool kafka_config_explains_rejection(rd_kafka_resp_err_t code);
void kafka_config_note_rejection(kafka_topic *topic, rd_kafka_resp_err_t code);
/* Learns what has changed about such topics, so that the send raises when it is made again. A second
 * rejection under the same limits would only be followed by a third, so the job fails. */
void kafka_config_review_rejections(kafka_topic_cache *cache);

#endif
