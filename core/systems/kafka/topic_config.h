/* Reads topics' config into the catalog. Where the brokers will not tell it, Kafka's defaults are assumed.
 * These block, and are safe from any thread. */
#ifndef NEAP_KAFKA_TOPIC_CONFIG_H
#define NEAP_KAFKA_TOPIC_CONFIG_H

#include "catalog.h"

void kafka_config_assume_defaults(kafka_topic *topic);
/* For `topic`, or with NULL for all. False if it should be called again, with the same `tries`, which starts
 * at 0. */
bool kafka_config_read(kafka_catalog *catalog, kafka_topic *topic, int *tries);
/* Reads again those that could be read before. */
void kafka_config_refresh(kafka_catalog *catalog);
/* The brokers' default.replication.factor; 0 if they will not tell. */
int kafka_config_default_replicas(kafka_catalog *catalog);

/* Whether a change to a topic could be why a broker refused a record. If so, `code` goes into its `refusal`.
 */
bool kafka_config_may_explain(rd_kafka_resp_err_t code);
/* Learns what has changed about such topics, so that the send raises when it is made again. A second refusal
 * under the same limits would only be followed by a third, so the link fails. */
void kafka_config_review_refusals(kafka_catalog *catalog);

#endif
