/* The committed offsets of this container's tasks, as it last knew them. Safe from any thread.
 *
 * Kafka deletes a topic's committed offsets with it. If the topic is made again while nothing is being
 * fetched, as in a frozen process, that is the only sign. So a commit first looks whether the offsets that it
 * replaces are there. */
#ifndef NEAP_KAFKA_COMMITTED_OFFSETS_H
#define NEAP_KAFKA_COMMITTED_OFFSETS_H

#include "partitions.h"

/* Takes note of a located input's checkpoint. If it has none, it gets the last that was known. */
void kafka_offsets_locate(kafka_partitions *partitions, neap_location *location);
void kafka_offsets_note_commit(kafka_partitions *partitions, const neap_commit *commit, bool transactional);
/* Its task has gone, so another container may now commit. */
void kafka_offsets_forget(kafka_partitions *partitions, kafka_partition *known);
/* NOT_FOUND, with the cause, if the tasks must go back and check their inputs. UNAVAILABLE if the coordinator
 * has not answered in time. */
neap_lookup kafka_offsets_find_replaced(kafka_partitions *partitions, rd_kafka_t *client,
                                        const neap_commit *commit, int timeout_ms, neap_error *cause);

#endif
