/* The steps of a Kafka transaction. They block, and run on the thread that has the producer. */
#ifndef NEAP_KAFKA_TRANSACTION_H
#define NEAP_KAFKA_TRANSACTION_H

#include "group.h"
#include "partitions.h"
#include "producer.h"

/* One try at a commit. It is given up when the system stops, or the tasks may have another owner. */
typedef struct {
    kafka_context *context;
    kafka_group *group;
    kafka_partitions *partitions;
    int64_t membership;
    neap_error *cause; /* Gets why it failed. */
} kafka_attempt;

/* Where a changelog's last pair went, and the least that this can be if the changelog has lost nothing. */
typedef struct {
    int64_t last_offset, least_offset;
} kafka_changelog_write;

/* False, with the cause, when it should be given up. */
bool kafka_attempt_may_continue(const kafka_attempt *attempt);
/* Waits until the tracker's `id` has all its delivery reports; false if any output was lost. */
bool kafka_attempt_await(const kafka_attempt *attempt, kafka_producer *producer, int64_t id);

/* Leaves `producer` in a new, empty transaction, whatever its state: what was open is aborted, and the
 * handle is replaced. Keeps trying; false if the system is stopping, or the job has failed for it. The
 * brokers hear of a transaction only when something is added to it. */
bool kafka_transaction_restart(kafka_producer *producer);

/* Adds `offsets` and the commit's records and changes to the open transaction, commits it, and opens the
 * next. Writes where each changelog ends to `writes`, which must stay until the next restart if it fails.
 * `stale` says that the brokers refused the generation, and so nothing was committed. */
bool kafka_transaction_commit(kafka_producer *producer, const kafka_attempt *attempt,
                              const rd_kafka_topic_partition_list_t *offsets, const neap_commit *commit,
                              kafka_changelog_write *writes, bool *stale);

#endif
