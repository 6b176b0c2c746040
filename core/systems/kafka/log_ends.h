/* Asks the brokers where the watched partitions end. Fetches tell that only of partitions that are being
 * read, and lag matters most for those that are not. It also finds changelogs that have lost records. */
#ifndef NEAP_KAFKA_LOG_ENDS_H
#define NEAP_KAFKA_LOG_ENDS_H

#include "catalog.h"
#include "partitions.h"

/* Blocks. `fetcher` is a read_committed consumer, whose ends stop at open transactions. */
void kafka_log_ends_refresh(kafka_partitions *partitions, kafka_catalog *catalog, rd_kafka_t *fetcher);

#endif
