#include "transaction.h"

#include "topic_config.h"

#define RETRY_MS 20
#define QUEUE_RETRY_MS 1

bool kafka_attempt_may_continue(const kafka_attempt *attempt)
{
    if (attempt->context->stopping)
        return neap_fail(attempt->cause, "the container is stopping");
    if (!kafka_group_is_member(attempt->group, attempt->membership))
        return neap_fail(attempt->cause, "this container is no longer a member of the consumer group");
    return true;
}

bool kafka_attempt_await(const kafka_attempt *attempt, kafka_producer *producer, int64_t id)
{
    for (int64_t timeout_ms = 0;; timeout_ms = KAFKA_POLL_MS) {
        /* A loss is recorded before its flush set is complete, so it is looked for after. */
        bool complete = kafka_tracker_await(&producer->tracker, id, timeout_ms);
        if (kafka_tracker_is_lost(&producer->tracker, attempt->cause))
            return false;
        if (complete)
            return true;
        if (!kafka_attempt_may_continue(attempt))
            return false;
    }
}

typedef enum { STEP_DONE, STEP_AGAIN, STEP_FAILED, STEP_FATAL } step_result;

/* Takes over `error`. */
static step_result check_result(kafka_context *context, rd_kafka_error_t *error, neap_error *cause)
{
    if (!error)
        return STEP_DONE;
    rd_kafka_resp_err_t code = rd_kafka_error_code(error);
    neap_error_set(cause, "%s", rd_kafka_error_string(error));
    step_result result = STEP_FAILED;
    if (!kafka_config_explains_rejection(code) &&
        kafka_fail_if_fatal(context, code, "Write (for inputs, Read)", "use a transaction"))
        result = STEP_FATAL;
    else if (rd_kafka_error_is_retriable(error) && code != RD_KAFKA_RESP_ERR__CONFLICT)
        result = STEP_AGAIN;
    rd_kafka_error_destroy(error);
    return result;
}

/* Calls a step that resumes where its last call timed out, until it ends. */
static step_result retry_step(kafka_producer *producer, rd_kafka_error_t *(*step)(rd_kafka_t *, int))
{
    kafka_context *context = producer->callbacks.context;
    for (;;) {
        neap_error cause;
        step_result result = check_result(context, step(producer->client, KAFKA_POLL_MS), &cause);
        if (result != STEP_AGAIN)
            return result;
        if (!kafka_context_sleep(context, 1))
            return STEP_FATAL;
    }
}

/* This frees the transaction's readers sooner than a new handle would. False if there is no use going on. */
static bool abort_open(kafka_producer *producer)
{
    /* This is refused, and so tells what broke the transaction; its records only hear that they were purged.
     */
    neap_error cause;
    step_result begun =
        check_result(producer->callbacks.context, rd_kafka_begin_transaction(producer->client), &cause);
    return retry_step(producer, rd_kafka_abort_transaction) != STEP_FATAL && begun != STEP_FATAL;
}

/* The old handle is never used again. It would give the next records the sequence numbers of aborted ones
 * that it had no answer for, and the broker would drop them as repeats. */
bool kafka_transaction_restart(kafka_producer *producer)
{
    kafka_context *context = producer->callbacks.context;
    if (producer->client && !producer->txn_offsets->overdue && !abort_open(producer))
        return false;
    for (int64_t pause_ms = 0;; pause_ms = neap_time_earlier(pause_ms * 2 + RETRY_MS, 1000)) {
        /* Starting again under the same id makes the brokers finish whatever the old handle left, and refuse
         * its requests that are still on their way. */
        kafka_producer_disconnect(producer);
        if (!kafka_context_sleep(context, pause_ms) || !kafka_producer_connect(producer))
            return false;
        neap_error cause;
        step_result result = retry_step(producer, rd_kafka_init_transactions);
        if (result == STEP_FATAL)
            return false;
        if (result == STEP_DONE &&
            check_result(context, rd_kafka_begin_transaction(producer->client), &cause) == STEP_DONE)
            return true;
    }
}

/* The brokers check the generation here, and nowhere else. From now until the transaction ends, a new owner
 * finds these offsets unstable, and waits. */
static bool add_offsets(kafka_producer *producer, const kafka_attempt *attempt,
                        const rd_kafka_topic_partition_list_t *offsets, bool *stale)
{
    while (kafka_attempt_may_continue(attempt)) {
        rd_kafka_consumer_group_metadata_t *group_metadata =
            kafka_group_metadata(attempt->group, attempt->membership);
        if (group_metadata) {
            rd_kafka_error_t *error =
                kafka_txn_offsets_send(producer->txn_offsets, attempt->context, offsets, group_metadata);
            rd_kafka_resp_err_t code = rd_kafka_error_code(error);
            *stale = code == RD_KAFKA_RESP_ERR_ILLEGAL_GENERATION ||
                     code == RD_KAFKA_RESP_ERR_UNKNOWN_MEMBER_ID ||
                     code == RD_KAFKA_RESP_ERR_REBALANCE_IN_PROGRESS;
            step_result result = check_result(attempt->context, error, attempt->cause);
            if (result != STEP_AGAIN)
                return result == STEP_DONE;
        }
        kafka_context_sleep(attempt->context, RETRY_MS);
    }
    return false;
}

/* A commit may have far more than the producer's queue holds. */
static bool add_record(kafka_producer *producer, const kafka_attempt *attempt, const kafka_topic *topic,
                       const neap_record *record)
{
    while (!kafka_producer_send(producer, topic, record)) {
        if (!kafka_attempt_may_continue(attempt))
            return false;
        kafka_context_sleep(attempt->context, QUEUE_RETRY_MS);
    }
    return true;
}

static bool add_records(kafka_producer *producer, const kafka_attempt *attempt, const neap_commit *commit)
{
    const kafka_topic *topic = NULL;
    for (size_t i = 0; i < commit->record_count; i++) {
        const neap_commit_record *each = &commit->records[i];
        if (i == 0 || each->destination != each[-1].destination)
            topic = kafka_topics_find(producer->cache, each->destination->topic);
        if (!add_record(producer, attempt, topic, each->record))
            return false;
    }
    return true;
}

static kafka_partition *changelog_of(const kafka_attempt *attempt, const neap_changes *changes)
{
    return kafka_partitions_get(attempt->partitions, changes->source, changes->partition);
}

static bool add_changes(kafka_producer *producer, const kafka_attempt *attempt, const neap_changes *changes,
                        kafka_changelog_write *written)
{
    written->least_offset = changelog_of(attempt, changes)->written_end;
    const kafka_topic *topic = producer->cache->sources[changes->source];
    kafka_delivery_tracker *tracker = &producer->tracker;
    neap_record record = {.partition = changes->partition, .timestamp_ms = -1};
    neap_bytes pairs = changes->pairs;
    for (; neap_pairs_next(&pairs, &record.key, &record.value) && pairs.size > 0; written->least_offset++)
        if (!add_record(producer, attempt, topic, &record))
            return false;

    /* The last pair has a flush set to itself, which notes its offset. */
    written->last_offset = NEAP_NO_OFFSET;
    kafka_tracker_close_set(tracker, &written->last_offset);
    bool added = add_record(producer, attempt, topic, &record);
    kafka_tracker_close_set(tracker, NULL);
    return added && !kafka_tracker_is_lost(tracker, attempt->cause);
}

static bool check_write(const kafka_attempt *attempt, const neap_changes *changes,
                        const kafka_changelog_write *written)
{
    if (written->last_offset < 0)
        return neap_fail(attempt->cause, "the broker did not say where the changelog ends");
    if (written->last_offset >= written->least_offset)
        return true;
    kafka_partitions_lose_changelog(attempt->partitions, changelog_of(attempt, changes));
    return neap_fail(attempt->cause, "a changelog has lost records");
}

bool kafka_transaction_commit(kafka_producer *producer, const kafka_attempt *attempt,
                              const rd_kafka_topic_partition_list_t *offsets, const neap_commit *commit,
                              kafka_changelog_write *writes, bool *stale)
{
    *stale = false;
    for (size_t i = 0; i < commit->changes_count; i++)
        if (changelog_of(attempt, &commit->changes[i])->lost)
            return neap_fail(attempt->cause, "a changelog has lost records");
    if (!add_offsets(producer, attempt, offsets, stale) || !add_records(producer, attempt, commit))
        return false;
    for (size_t i = 0; i < commit->changes_count; i++)
        if (!add_changes(producer, attempt, &commit->changes[i], &writes[i]))
            return false;
    if (!kafka_attempt_await(attempt, producer, kafka_producer_flush(producer)))
        return false;
    for (size_t i = 0; i < commit->changes_count; i++)
        if (!check_write(attempt, &commit->changes[i], &writes[i]))
            return false;

    /* After a timeout the outcome is unknown, and only calling again tells it. */
    step_result result;
    do
        result = check_result(attempt->context, rd_kafka_commit_transaction(producer->client, KAFKA_POLL_MS),
                              attempt->cause);
    while (result == STEP_AGAIN && kafka_attempt_may_continue(attempt) &&
           kafka_context_sleep(attempt->context, 1));
    if (result != STEP_DONE)
        return false;
    /* Should this fail, so does the next use of the producer. */
    rd_kafka_error_destroy(rd_kafka_begin_transaction(producer->client));
    return true;
}
