/* The sockets that librdkafka has open, for all handles. A frozen broker keeps its connections, so each
 * handle would wait out a time-out of its own, and one after another as a task recovers. Safe from any
 * thread. */
#ifndef NEAP_KAFKA_CONNECTIONS_H
#define NEAP_KAFKA_CONNECTIONS_H

#include "link.h"

/* The config's opaque must be a `kafka_owner`. */
void kafka_connections_track(rd_kafka_conf_t *conf);
/* Hangs up on a broker. Handles that were connected to it then ask another for its partitions' leaders. */
void kafka_connections_hang_up(kafka_link *link, const rd_kafka_metadata_broker_t *broker);

#endif
