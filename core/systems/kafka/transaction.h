/* The steps of a Kafka transaction. They block, and run on the thread that has the producer. */
#ifndef NEAP_KAFKA_TRANSACTION_H
#define NEAP_KAFKA_TRANSACTION_H

#include "group.h"
#include "partitions.h"
#include "producer.h"

/* One try at a commit. It is given up when the system stops, or the tasks may have another owner. */
typedef struct {
    kafka_link *link;
    kafka_group *group;
    kafka_partitions *partitions;
    int64_t term;
    neap_error cause; /* Why it failed. */
} kafka_attempt;

/* Where a changelog's last pair went, and the least that this can be if the changelog has lost nothing. */
typedef struct {
    int64_t last_offset, least_offset;
} kafka_landing;

/* False, with the cause, when it should be given up. */
bool kafka_attempt_goes_on(kafka_attempt *attempt);
/* Waits until the ledger's `id` has all its answers; false if any output was lost. */
bool kafka_attempt_await(kafka_attempt *attempt, kafka_producer *producer, int64_t id);

/* Leaves `producer` in a new, empty transaction, whatever its state: what was open is aborted, and the
 * handle is replaced. Keeps trying; false if the link is stopping, or has failed for it. The brokers
 * hear of a transaction only when something is added to it. */
bool kafka_transaction_restart(kafka_producer *producer);

/* Adds `offsets` and the commit's changes to the open transaction, commits it, and opens the next. Writes
 * where each changelog ends to `landings`, which must stay until the next restart if it fails. `stale`
 * says that the brokers refused the generation, and so nothing was committed. */
bool kafka_transaction_commit(kafka_producer *producer, kafka_attempt *attempt,
                              const rd_kafka_topic_partition_list_t *offsets, const neap_commit *commit,
                              kafka_landing *landings, bool *stale);

#endif
