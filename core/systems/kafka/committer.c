#include "committer.h"

#include <assert.h>
#include <stdlib.h>

#include "admin.h"
#include "committed_offsets.h"

#define RETRY_MS 50
#define LONGEST_RETRY_MS 1000
#define OFFSET_FETCH_MS 1000
#define LONGEST_OFFSET_FETCH_MS 4000
#define REBALANCE_POLL_MS 5
/* The brokers take transactions while they wait for a dead member, so those hold off only for a quick round.
 * librdkafka may wait a second before it rejoins. */
#define QUICK_REBALANCE_MS 1500
#define CLOSING_ABORT_MS 1000
#define TRIM_INTERVAL_MS 60000
/* Nothing depends on the answer, but a short run must not end before the request has left. */
#define TRIM_WAIT_MS 200

/* With no valid offset, a transaction would not be fenced. */
static rd_kafka_topic_partition_list_t *list_offsets(const neap_job *job, const neap_commit *commit)
{
    rd_kafka_topic_partition_list_t *offsets = rd_kafka_topic_partition_list_new((int)commit->position_count);
    for (size_t i = 0; i < commit->position_count; i++) {
        const neap_position *position = &commit->positions[i];
        if (position->offset < 0)
            continue;
        rd_kafka_topic_partition_t *entry = rd_kafka_topic_partition_list_add(
            offsets, job->sources[position->source].topic, position->partition);
        entry->offset = position->offset;
        if (position->metadata) {
            entry->metadata_size = strlen(position->metadata);
            entry->metadata = rd_kafka_mem_malloc(NULL, entry->metadata_size + 1);
            memcpy(entry->metadata, position->metadata, entry->metadata_size + 1);
        }
    }
    return offsets;
}

/* A commit that meets a new generation is refused, and before 2.10 a plain one then costs the whole
 * assignment. */
static bool await_generation(const kafka_attempt *attempt, int64_t max_wait_ms)
{
    while (kafka_attempt_may_continue(attempt)) {
        int64_t rebalancing_ms = kafka_group_rebalancing_ms(attempt->group);
        if (rebalancing_ms < 0 || rebalancing_ms > max_wait_ms)
            return true;
        kafka_context_sleep(attempt->context,
                            rebalancing_ms < QUICK_REBALANCE_MS ? REBALANCE_POLL_MS : RETRY_MS);
    }
    return false;
}

static rd_kafka_resp_err_t send_plain(const kafka_attempt *attempt,
                                      const rd_kafka_topic_partition_list_t *offsets)
{
    rd_kafka_consumer_group_metadata_t *group_metadata =
        kafka_group_metadata(attempt->group, attempt->membership);
    if (!group_metadata)
        return RD_KAFKA_RESP_ERR__ASSIGNMENT_LOST;
    rd_kafka_consumer_group_metadata_destroy(group_metadata);
    if (kafka_group_rebalancing_ms(attempt->group) >= 0)
        return RD_KAFKA_RESP_ERR_REBALANCE_IN_PROGRESS;

    rd_kafka_t *client = attempt->group->client;
    rd_kafka_queue_t *queue = rd_kafka_queue_new(client);
    rd_kafka_resp_err_t code = rd_kafka_commit_queue(client, offsets, queue, NULL, NULL);
    rd_kafka_event_t *answer = NULL;
    while (!code && !answer && kafka_attempt_may_continue(attempt))
        answer = rd_kafka_queue_poll(queue, KAFKA_POLL_MS);
    if (!code)
        code = answer ? rd_kafka_event_error(answer) : RD_KAFKA_RESP_ERR__ASSIGNMENT_LOST;
    const rd_kafka_topic_partition_list_t *results =
        answer ? rd_kafka_event_topic_partition_list(answer) : NULL;
    for (int i = 0; results && i < results->cnt && !code; i++)
        code = results->elems[i].err;
    rd_kafka_event_destroy(answer);
    rd_kafka_queue_destroy(queue);
    return code;
}

/* In a rebalance, the OffsetFetch would wait behind the request to join. */
static bool replaces_own_offsets(const kafka_attempt *attempt, const neap_commit *commit)
{
    for (int timeout_ms = OFFSET_FETCH_MS; kafka_group_rebalancing_ms(attempt->group) < 0;
         timeout_ms = (int)neap_time_earlier((int64_t)timeout_ms * 2, LONGEST_OFFSET_FETCH_MS)) {
        neap_lookup found = kafka_offsets_find_replaced(attempt->partitions, attempt->group->client, commit,
                                                        timeout_ms, attempt->cause);
        if (found != NEAP_UNAVAILABLE)
            return found == NEAP_FOUND;
        if (!kafka_attempt_may_continue(attempt) || attempt->context->failed)
            return false;
        kafka_context_sleep(attempt->context, RETRY_MS);
    }
    return true;
}

static bool commit_plain(const kafka_attempt *attempt, const rd_kafka_topic_partition_list_t *offsets,
                         const neap_commit *commit)
{
    for (int64_t pause_ms = RETRY_MS;
         await_generation(attempt, NEAP_NEVER) && replaces_own_offsets(attempt, commit);
         pause_ms = neap_time_earlier(pause_ms * 3 / 2, LONGEST_RETRY_MS)) {
        rd_kafka_resp_err_t code = send_plain(attempt, offsets);
        if (!code)
            return true;
        neap_error_set(attempt->cause, "the offsets were not committed: %s", rd_kafka_err2str(code));
        if (kafka_fail_if_fatal(attempt->context, code, "Read", "commit the inputs' offsets") ||
            attempt->context->failed)
            return false;
        neap_log(NEAP_LOG_DEBUG, "%s", attempt->cause->message);
        kafka_context_sleep(attempt->context, pause_ms);
    }
    return false;
}

static void restart_changelog(kafka_committer *committer)
{
    kafka_tracker_abort(&committer->changelog.tracker);
    committer->changelog_ready = kafka_transaction_restart(&committer->changelog);
}

static bool commit_transaction(kafka_committer *committer, const kafka_attempt *attempt,
                               const rd_kafka_topic_partition_list_t *offsets, neap_commit *commit)
{
    bool separate = committer->transactional == &committer->changelog;
    committer->writes = neap_realloc(committer->writes, commit->changes_count * sizeof *committer->writes);
    while (await_generation(attempt, QUICK_REBALANCE_MS) && replaces_own_offsets(attempt, commit)) {
        if (separate ? !committer->changelog_ready : !committer->ready)
            return neap_fail(attempt->cause, "transactions are not available");
        bool stale;
        int64_t began_ms = kafka_now_ms();
        bool committed = kafka_transaction_commit(committer->transactional, attempt, offsets, commit,
                                                  committer->writes, &stale);
        committer->transaction_ms = kafka_now_ms() - began_ms;
        for (size_t i = 0; committed && i < commit->changes_count; i++) {
            neap_changes *changes = &commit->changes[i];
            changes->last_offset = committer->writes[i].last_offset;
            kafka_partitions_note_changes(committer->partitions, changes);
        }
        if (committed)
            return true;
        committer->changelog_ready = false;
        /* Output cannot be sent again from here, but all that is in the commit can. */
        if (!separate || !stale || !kafka_context_sleep(attempt->context, RETRY_MS) ||
            !kafka_attempt_may_continue(attempt))
            return false;
        restart_changelog(committer);
    }
    return false;
}

/* Repartition topics have no retention. If this is denied, they only grow. */
static void trim_repartitions(kafka_committer *committer)
{
    if (committer->trimmable->cnt == 0)
        return;
    committer->trim_ms = kafka_now_ms() + TRIM_INTERVAL_MS;
    rd_kafka_t *client = committer->group->client;
    rd_kafka_DeleteRecords_t *deletion = rd_kafka_DeleteRecords_new(committer->trimmable);
    kafka_admin_request request = kafka_admin_begin(client, KAFKA_REQUEST_MS);
    rd_kafka_DeleteRecords(client, &deletion, 1, request.options, request.queue);
    rd_kafka_event_destroy(rd_kafka_queue_poll(request.queue, TRIM_WAIT_MS)); /* Even at a stop. */
    kafka_admin_abandon(&request);
    rd_kafka_DeleteRecords_destroy(deletion);
    while (committer->trimmable->cnt > 0)
        rd_kafka_topic_partition_list_del_by_idx(committer->trimmable, committer->trimmable->cnt - 1);
}

static void note_trimmable(kafka_committer *committer, const neap_commit *commit)
{
    const neap_job *job = committer->context->job;
    for (size_t i = 0; i < commit->position_count; i++) {
        const neap_position *position = &commit->positions[i];
        const neap_stream *stream = &job->sources[position->source];
        if (stream->role != NEAP_STREAM_REPARTITION || position->offset <= 0)
            continue;
        rd_kafka_topic_partition_list_del(committer->trimmable, stream->topic, position->partition);
        rd_kafka_topic_partition_list_add(committer->trimmable, stream->topic, position->partition)->offset =
            position->offset;
    }
}

static bool write_commit(kafka_committer *committer, const kafka_attempt *attempt, neap_commit *commit)
{
    const neap_job *job = committer->context->job;
    if (kafka_tracker_is_lost(&committer->output->tracker, attempt->cause))
        return false;
    /* A transaction that holds the output need not wait for it before it begins. */
    bool only_waits = commit->position_count == 0 && commit->changes_count == 0;
    if ((!job->exactly_once || only_waits) &&
        !kafka_attempt_await(attempt, committer->output, committer->output_id))
        return false;
    if (only_waits)
        return true;

    rd_kafka_topic_partition_list_t *offsets = list_offsets(job, commit);
    bool transactional = job->exactly_once || commit->changes_count > 0;
    bool written = offsets->cnt == 0 ? neap_fail(attempt->cause, "the checkpoint has no offset")
                   : transactional   ? commit_transaction(committer, attempt, offsets, commit)
                                     : commit_plain(attempt, offsets, commit);
    rd_kafka_topic_partition_list_destroy(offsets);
    if (written) {
        kafka_offsets_note_commit(committer->partitions, commit, transactional);
        note_trimmable(committer, commit);
        if (kafka_now_ms() >= committer->trim_ms)
            trim_repartitions(committer);
    }
    return written;
}

static void want_reset(kafka_committer *committer)
{
    kafka_lock(&committer->lock);
    if (committer->ready)
        committer->unready_since_ms = kafka_now_ms();
    committer->ready = false;
    committer->reset_wanted = true;
    kafka_unlock_changed(&committer->lock);
}

static void run_commit(kafka_committer *committer, neap_commit *commit)
{
    kafka_context *context = committer->context;
    neap_error cause = {""};
    kafka_attempt attempt = {context, committer->group, committer->partitions, committer->membership, &cause};
    committer->transaction_ms = 0;
    if (write_commit(committer, &attempt, commit)) {
        committer->changelog_ready &= !committer->changelog.in_doubt;
        if (committer->output->in_doubt)
            want_reset(committer);
        kafka_events_post(&context->events, (neap_event){.kind = NEAP_EVENT_COMMITTED});
        return;
    }
    /* The transaction's output goes with it, so nothing may be committed until `abort`. */
    if (context->job->exactly_once)
        kafka_tracker_note_loss(&committer->output->tracker, INT64_MAX, cause.message);
    kafka_events_post(&context->events,
                      (neap_event){.kind = NEAP_EVENT_COMMIT_FAILED, .message = cause.message});
}

static bool reset_output(kafka_committer *committer)
{
    kafka_producer *output = committer->output;
    if (output == committer->transactional)
        return kafka_transaction_restart(output);
    rd_kafka_resp_err_t fatal = output->client ? rd_kafka_fatal_error(output->client, NULL, 0) : 0;
    if (kafka_fail_if_fatal(committer->context, fatal, "Write", "write the job's output"))
        return false;
    if (fatal)
        kafka_producer_disconnect(output);
    if (!output->client)
        return kafka_producer_connect(output);
    /* A bad record that is still queued would take those that are sent next with it. */
    int64_t id = kafka_producer_flush(output), deadline_ms = kafka_now_ms() + KAFKA_REQUEST_MS;
    while (!kafka_tracker_await(&output->tracker, id, KAFKA_POLL_MS) && !committer->context->stopping &&
           kafka_now_ms() < deadline_ms)
        continue;
    return true;
}

static void *run(void *argument)
{
    kafka_committer *committer = argument;
    kafka_context *context = committer->context;
    while (!context->stopping) {
        kafka_lock(&committer->lock);
        while (!committer->reset_wanted && !committer->commit && !context->stopping)
            kafka_wait(&committer->lock, NEAP_NEVER);
        bool reset = committer->reset_wanted;
        neap_commit *commit = reset ? NULL : committer->commit;
        committer->reset_wanted = false;
        if (commit)
            committer->commit = NULL;
        kafka_unlock(&committer->lock);

        if (reset) {
            bool ready = reset_output(committer);
            /* Or the runtime would wait, through all of its stop, for room to send. */
            if (!ready)
                kafka_tracker_note_loss(&committer->output->tracker, INT64_MAX, "there is no producer");
            kafka_lock(&committer->lock);
            committer->ready = ready && !committer->reset_wanted;
            kafka_unlock(&committer->lock);
            kafka_events_wake(&context->events);
        } else if (commit) {
            run_commit(committer, commit);
        }
        /* At once: an open transaction keeps whoever restores these tasks waiting. */
        if (committer->transactional == &committer->changelog && !committer->changelog_ready &&
            !context->failed && !context->stopping)
            restart_changelog(committer);
    }
    trim_repartitions(committer);
    return NULL;
}

kafka_committer *kafka_committer_start(kafka_group *group, kafka_partitions *partitions,
                                       kafka_producer *output)
{
    kafka_committer *committer = neap_alloc(1, sizeof *committer);
    kafka_context *context = committer->context = output->callbacks.context;
    committer->group = group;
    committer->partitions = partitions;
    committer->output = output;
    committer->unready_since_ms = kafka_now_ms();
    committer->trimmable = rd_kafka_topic_partition_list_new(0);
    committer->reset_wanted = true;
    kafka_producer_init(&committer->changelog, output->cache, KAFKA_TRANSACTIONAL);
    if (context->job->exactly_once || context->job->store_count > 0)
        committer->transactional = context->job->exactly_once ? output : &committer->changelog;
    committer->thread = kafka_thread_start("neap:commit", run, committer);
    return committer;
}

void kafka_committer_commit(kafka_committer *committer, neap_commit *commit)
{
    committer->output_id = kafka_producer_flush(committer->output);
    committer->membership = kafka_group_membership(committer->group);
    kafka_lock(&committer->lock);
    assert(!committer->commit);
    committer->commit = commit;
    kafka_unlock_changed(&committer->lock);
}

void kafka_committer_abort(kafka_committer *committer)
{
    kafka_tracker_abort(&committer->output->tracker);
    want_reset(committer);
}

void kafka_committer_stop(kafka_committer *committer)
{
    kafka_lock(&committer->lock);
    kafka_unlock_changed(&committer->lock);
    pthread_join(committer->thread, NULL);
}

void kafka_committer_disconnect(kafka_committer *committer)
{
    /* A transaction that is left open holds up its topics' readers until it times out. */
    if (committer->transactional && committer->transactional->client)
        rd_kafka_error_destroy(
            rd_kafka_abort_transaction(committer->transactional->client, CLOSING_ABORT_MS));
    kafka_producer_disconnect(committer->output);
    kafka_producer_disconnect(&committer->changelog);
}

void kafka_committer_destroy(kafka_committer *committer)
{
    kafka_producer_free(&committer->changelog);
    rd_kafka_topic_partition_list_destroy(committer->trimmable);
    free(committer->writes);
    free(committer);
}
