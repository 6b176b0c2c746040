/* One assign-only consumer, and the readers that it feeds. Only the run loop calls it.
 *
 * librdkafka prefetches all partitions into one queue. The fetcher takes from it a little at a time, when a
 * reader has run dry, and copies each record to its reader. A reader that nobody empties is parked: its
 * partition is unassigned until it is read again. Offsets are tracked here, never by librdkafka. */
#ifndef NEAP_KAFKA_FETCHER_H
#define NEAP_KAFKA_FETCHER_H

#include "catalog.h"
#include "partitions.h"

typedef struct kafka_fetcher kafka_fetcher;

/* If it gets no handle, it fails the link and its readers stay empty. */
kafka_fetcher *kafka_fetcher_create(kafka_link *link);
/* All its readers are closed first. */
void kafka_fetcher_destroy(kafka_fetcher *fetcher);
rd_kafka_t *kafka_fetcher_client(const kafka_fetcher *fetcher);

/* Starts to look for a source's leaders, ahead of `open`. */
void kafka_fetcher_prepare(kafka_fetcher *fetcher, int source);
/* A consumer can read a partition only once at a time. */
bool kafka_fetcher_holds(const kafka_fetcher *fetcher, const char *topic, int32_t partition);
/* The reader ends at `bound`, which may be NEAP_UNKNOWN_END. */
neap_reader *kafka_fetcher_open(kafka_fetcher *fetcher, const kafka_topic *topic, kafka_partition *known,
                                int64_t offset, int64_t bound);

/* Once in each step of the loop. */
void kafka_fetcher_serve(kafka_fetcher *fetcher);
/* Whether serving it again would get further. */
bool kafka_fetcher_is_due(const kafka_fetcher *fetcher);

/* These are the system's methods of the same names. */
void kafka_reader_close(neap_system *system, neap_reader *opaque);
neap_read kafka_reader_peek(neap_reader *opaque, const neap_record **record);
void kafka_reader_pop(neap_reader *opaque);
int64_t kafka_reader_position(neap_reader *opaque);
int64_t kafka_reader_lag(neap_reader *opaque);
void kafka_reader_expect(neap_reader *opaque, neap_fingerprint record);
/* What the partition's reader itself can tell of its wait; false if it has none. */
bool kafka_reader_obstacle(const kafka_partition *known, neap_obstacle *obstacle);

#endif
