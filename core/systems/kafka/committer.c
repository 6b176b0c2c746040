#include "committer.h"

#include <stdlib.h>

#include "offsets.h"

#define RETRY_MS 50
#define LONGEST_RETRY_MS 1000
#define QUESTION_MS 1000
#define LONGEST_QUESTION_MS 4000
#define REBALANCE_GLANCE_MS 5
/* The brokers take transactions while they wait for a dead member, so those hold off only for a quick round.
 * librdkafka may wait a second before it rejoins. */
#define QUICK_REBALANCE_MS 1500
#define PARTING_ABORT_MS 1000
#define TRIM_INTERVAL_MS 60000
/* Nothing depends on the answer, but a short run must not end before the request has left. */
#define TRIM_WAIT_MS 200

struct kafka_committer {
    kafka_link *link;
    kafka_group *group;
    kafka_partitions *partitions;
    kafka_producer *output;
    kafka_producer *transactional; /* `output`, or `changelog`, or NULL. */
    kafka_producer changelog;
    bool changelog_ready;
    pthread_t thread;
    kafka_landing *landings;
    rd_kafka_topic_partition_list_t *trimmable; /* The committed offsets of repartition topics. */
    int64_t trim_ms;
    atomic_bool ready;
    _Atomic int64_t unready_since_ms, transaction_ms;

    kafka_monitor monitor; /* Guards the rest. */
    bool reset_wanted;
    neap_commit *commit;
    int64_t term, output_id;
};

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
static bool await_generation(kafka_attempt *attempt, int64_t patience_ms)
{
    while (kafka_attempt_goes_on(attempt)) {
        int64_t rebalancing_ms = kafka_group_rebalancing_ms(attempt->group);
        if (rebalancing_ms < 0 || rebalancing_ms > patience_ms)
            return true;
        kafka_link_sleep(attempt->link, rebalancing_ms < QUICK_REBALANCE_MS ? REBALANCE_GLANCE_MS : RETRY_MS);
    }
    return false;
}

static rd_kafka_resp_err_t send_plain(kafka_attempt *attempt, const rd_kafka_topic_partition_list_t *offsets)
{
    rd_kafka_consumer_group_metadata_t *credentials = kafka_group_credentials(attempt->group, attempt->term);
    if (!credentials)
        return RD_KAFKA_RESP_ERR__ASSIGNMENT_LOST;
    rd_kafka_consumer_group_metadata_destroy(credentials);
    if (kafka_group_rebalancing_ms(attempt->group) >= 0)
        return RD_KAFKA_RESP_ERR_REBALANCE_IN_PROGRESS;

    rd_kafka_t *client = kafka_group_client(attempt->group);
    rd_kafka_queue_t *queue = rd_kafka_queue_new(client);
    rd_kafka_resp_err_t code = rd_kafka_commit_queue(client, offsets, queue, NULL, NULL);
    rd_kafka_event_t *answer = NULL;
    while (!code && !answer && kafka_attempt_goes_on(attempt))
        answer = rd_kafka_queue_poll(queue, KAFKA_GLANCE_MS);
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

/* In a rebalance, the question would wait behind the request to join. */
static bool replaces_own_offsets(kafka_attempt *attempt, const neap_commit *commit)
{
    for (int timeout_ms = QUESTION_MS; kafka_group_rebalancing_ms(attempt->group) < 0;
         timeout_ms = (int)neap_time_earlier((int64_t)timeout_ms * 2, LONGEST_QUESTION_MS)) {
        neap_lookup found = kafka_offsets_find_replaced(
            attempt->partitions, kafka_group_client(attempt->group), commit, timeout_ms, &attempt->cause);
        if (found != NEAP_UNAVAILABLE)
            return found == NEAP_FOUND;
        if (!kafka_attempt_goes_on(attempt) || attempt->link->failed)
            return false;
        kafka_link_sleep(attempt->link, RETRY_MS);
    }
    return true;
}

static bool commit_plain(kafka_attempt *attempt, const rd_kafka_topic_partition_list_t *offsets,
                         const neap_commit *commit)
{
    for (int64_t pause_ms = RETRY_MS;
         await_generation(attempt, NEAP_NEVER) && replaces_own_offsets(attempt, commit);
         pause_ms = neap_time_earlier(pause_ms * 3 / 2, LONGEST_RETRY_MS)) {
        rd_kafka_resp_err_t code = send_plain(attempt, offsets);
        if (!code)
            return true;
        neap_error_set(&attempt->cause, "the offsets were not committed: %s", rd_kafka_err2str(code));
        if (kafka_client_give_up(attempt->link, code, "Read", "commit the inputs' offsets") ||
            attempt->link->failed)
            return false;
        neap_log(NEAP_LOG_DEBUG, "%s", attempt->cause.message);
        kafka_link_sleep(attempt->link, pause_ms);
    }
    return false;
}

static void restart_changelog(kafka_committer *committer)
{
    kafka_ledger_forgive(&committer->changelog.ledger);
    committer->changelog_ready = kafka_transaction_restart(&committer->changelog);
}

static bool commit_transaction(kafka_committer *committer, kafka_attempt *attempt,
                               const rd_kafka_topic_partition_list_t *offsets, neap_commit *commit)
{
    bool separate = committer->transactional == &committer->changelog;
    committer->landings =
        neap_realloc(committer->landings, commit->changes_count * sizeof *committer->landings);
    while (await_generation(attempt, QUICK_REBALANCE_MS) && replaces_own_offsets(attempt, commit)) {
        if (separate ? !committer->changelog_ready : !committer->ready)
            return neap_fail(&attempt->cause, "transactions are not available");
        bool stale;
        int64_t began_ms = kafka_now_ms();
        bool committed = kafka_transaction_commit(committer->transactional, attempt, offsets, commit,
                                                  committer->landings, &stale);
        committer->transaction_ms = kafka_now_ms() - began_ms;
        for (size_t i = 0; committed && i < commit->changes_count; i++) {
            neap_changes *changes = &commit->changes[i];
            changes->last_offset = committer->landings[i].last_offset;
            kafka_partitions_get(committer->partitions, changes->source, changes->partition)->written_end =
                changes->last_offset + 1;
        }
        if (committed)
            return true;
        committer->changelog_ready = false;
        /* Output cannot be sent again from here, but changes can. */
        if (!separate || !stale || !kafka_link_sleep(attempt->link, RETRY_MS) ||
            !kafka_attempt_goes_on(attempt))
            return false;
        restart_changelog(committer);
    }
    return false;
}

/* Repartition topics have no retention. If this is denied, they only grow. */
static void trim_repartitions(kafka_committer *committer, const neap_commit *commit)
{
    const neap_job *job = committer->link->job;
    for (size_t i = 0; i < commit->position_count; i++) {
        const neap_position *position = &commit->positions[i];
        const neap_stream *stream = &job->sources[position->source];
        if (stream->role != NEAP_STREAM_REPARTITION || position->offset <= 0)
            continue;
        rd_kafka_topic_partition_list_del(committer->trimmable, stream->topic, position->partition);
        rd_kafka_topic_partition_list_add(committer->trimmable, stream->topic, position->partition)->offset =
            position->offset;
    }
    if (committer->trimmable->cnt == 0 || kafka_now_ms() < committer->trim_ms)
        return;
    committer->trim_ms = kafka_now_ms() + TRIM_INTERVAL_MS;
    rd_kafka_t *client = kafka_group_client(committer->group);
    rd_kafka_DeleteRecords_t *deletion = rd_kafka_DeleteRecords_new(committer->trimmable);
    kafka_request request = kafka_request_begin(client, KAFKA_REQUEST_MS);
    rd_kafka_DeleteRecords(client, &deletion, 1, request.options, request.queue);
    request.timeout_ms = TRIM_WAIT_MS;
    rd_kafka_event_destroy(kafka_request_finish(&request, committer->link));
    rd_kafka_DeleteRecords_destroy(deletion);
    while (committer->trimmable->cnt > 0)
        rd_kafka_topic_partition_list_del_by_idx(committer->trimmable, committer->trimmable->cnt - 1);
}

static bool write_commit(kafka_committer *committer, kafka_attempt *attempt, neap_commit *commit,
                         int64_t output_id)
{
    const neap_job *job = committer->link->job;
    if (kafka_ledger_is_lost(&committer->output->ledger, &attempt->cause))
        return false;
    /* A transaction that holds the output need not wait for it before it begins. */
    bool only_waits = commit->position_count == 0 && commit->changes_count == 0;
    if ((!job->exactly_once || only_waits) && !kafka_attempt_await(attempt, committer->output, output_id))
        return false;
    if (only_waits)
        return true;

    rd_kafka_topic_partition_list_t *offsets = list_offsets(job, commit);
    bool transactional = job->exactly_once || commit->changes_count > 0;
    bool written = offsets->cnt == 0 ? neap_fail(&attempt->cause, "the checkpoint has no offset")
                   : transactional   ? commit_transaction(committer, attempt, offsets, commit)
                                     : commit_plain(attempt, offsets, commit);
    rd_kafka_topic_partition_list_destroy(offsets);
    if (written) {
        kafka_offsets_note_commit(committer->partitions, commit, transactional);
        trim_repartitions(committer, commit);
    }
    return written;
}

static void want_reset(kafka_committer *committer)
{
    kafka_lock(&committer->monitor);
    if (committer->ready)
        committer->unready_since_ms = kafka_now_ms();
    committer->ready = false;
    committer->reset_wanted = true;
    kafka_unlock_changed(&committer->monitor);
}

static void answer_commit(kafka_committer *committer, neap_commit *commit, int64_t term, int64_t output_id)
{
    kafka_link *link = committer->link;
    kafka_attempt attempt = {
        .link = link, .group = committer->group, .partitions = committer->partitions, .term = term};
    committer->transaction_ms = 0;
    if (write_commit(committer, &attempt, commit, output_id)) {
        committer->changelog_ready &= !committer->changelog.in_doubt;
        if (committer->output->in_doubt)
            want_reset(committer);
        kafka_link_post(link, (neap_event){.kind = NEAP_EVENT_COMMITTED});
        return;
    }
    /* The transaction's output goes with it, so nothing may be committed until `abort`. */
    if (link->job->exactly_once)
        kafka_ledger_lose(&committer->output->ledger, INT64_MAX, attempt.cause.message);
    kafka_link_post(link, (neap_event){.kind = NEAP_EVENT_COMMIT_FAILED, .message = attempt.cause.message});
}

static bool reset_output(kafka_committer *committer)
{
    kafka_producer *output = committer->output;
    if (output == committer->transactional)
        return kafka_transaction_restart(output);
    rd_kafka_resp_err_t fatal = output->client ? rd_kafka_fatal_error(output->client, NULL, 0) : 0;
    if (kafka_client_give_up(committer->link, fatal, "Write", "write the job's output"))
        return false;
    if (fatal)
        kafka_producer_disconnect(output);
    if (!output->client)
        return kafka_producer_connect(output);
    /* A bad record that is still queued would take those that are sent next with it. */
    int64_t id = kafka_producer_flush(output), deadline_ms = kafka_now_ms() + KAFKA_REQUEST_MS;
    while (!kafka_ledger_await(&output->ledger, id, KAFKA_GLANCE_MS) && !committer->link->stopping &&
           kafka_now_ms() < deadline_ms)
        continue;
    return true;
}

static void *run(void *argument)
{
    kafka_committer *committer = argument;
    kafka_link *link = committer->link;
    while (!link->stopping) {
        kafka_lock(&committer->monitor);
        while (!committer->reset_wanted && !committer->commit && !link->stopping)
            kafka_wait(&committer->monitor, NEAP_NEVER);
        bool reset = committer->reset_wanted;
        neap_commit *commit = reset ? NULL : committer->commit;
        int64_t term = committer->term, output_id = committer->output_id;
        committer->reset_wanted = false;
        if (commit)
            committer->commit = NULL;
        kafka_unlock(&committer->monitor);

        if (reset) {
            bool ready = reset_output(committer);
            /* Or the runtime would wait, through all of its stop, for room to send. */
            if (!ready)
                kafka_ledger_lose(&committer->output->ledger, INT64_MAX, "there is no producer");
            kafka_lock(&committer->monitor);
            committer->ready = ready && !committer->reset_wanted;
            kafka_unlock(&committer->monitor);
            kafka_link_wake(link);
        } else if (commit) {
            answer_commit(committer, commit, term, output_id);
        }
        /* At once: an open transaction keeps whoever restores these tasks waiting. */
        if (committer->transactional == &committer->changelog && !committer->changelog_ready &&
            !link->failed && !link->stopping)
            restart_changelog(committer);
    }
    return NULL;
}

kafka_committer *kafka_committer_start(kafka_group *group, kafka_partitions *partitions,
                                       kafka_producer *output)
{
    kafka_committer *committer = neap_alloc(1, sizeof *committer);
    kafka_link *link = committer->link = output->owner.link;
    committer->group = group;
    committer->partitions = partitions;
    committer->output = output;
    committer->unready_since_ms = kafka_now_ms();
    committer->trimmable = rd_kafka_topic_partition_list_new(0);
    committer->reset_wanted = true;
    kafka_producer_init(&committer->changelog, output->catalog, KAFKA_TRANSACTIONAL);
    if (link->job->exactly_once || link->job->store_count > 0)
        committer->transactional = link->job->exactly_once ? output : &committer->changelog;
    kafka_monitor_init(&committer->monitor);
    committer->thread = kafka_thread_start("neap:commit", run, committer);
    return committer;
}

bool kafka_committer_is_ready(const kafka_committer *committer)
{
    return committer->ready;
}

int64_t kafka_committer_unready_ms(const kafka_committer *committer)
{
    return committer->ready ? -1 : kafka_now_ms() - committer->unready_since_ms;
}

void kafka_committer_commit(kafka_committer *committer, neap_commit *commit)
{
    int64_t output_id = kafka_producer_flush(committer->output);
    int64_t term = kafka_group_term(committer->group);
    kafka_lock(&committer->monitor);
    committer->commit = commit;
    committer->term = term;
    committer->output_id = output_id;
    kafka_unlock_changed(&committer->monitor);
}

int64_t kafka_committer_transaction_ms(const kafka_committer *committer)
{
    return committer->transaction_ms;
}

void kafka_committer_abort(kafka_committer *committer)
{
    kafka_ledger_forgive(&committer->output->ledger);
    want_reset(committer);
}

void kafka_committer_stop(kafka_committer *committer)
{
    kafka_lock(&committer->monitor);
    kafka_unlock_changed(&committer->monitor);
    pthread_join(committer->thread, NULL);
}

void kafka_committer_disconnect(kafka_committer *committer)
{
    /* A transaction that is left open holds up its topics' readers until it times out. */
    if (committer->transactional && committer->transactional->client)
        rd_kafka_error_destroy(
            rd_kafka_abort_transaction(committer->transactional->client, PARTING_ABORT_MS));
    kafka_producer_disconnect(committer->output);
    kafka_producer_disconnect(&committer->changelog);
}

void kafka_committer_destroy(kafka_committer *committer)
{
    kafka_producer_free(&committer->changelog);
    rd_kafka_topic_partition_list_destroy(committer->trimmable);
    kafka_monitor_free(&committer->monitor);
    free(committer->landings);
    free(committer);
}
