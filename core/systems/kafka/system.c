/* The Kafka system's methods. They join the other parts of this folder, and never block once it is open. Its
 * structs are the loop's until `destroy` gives them to the close thread. */
#include <assert.h>
#include <stdlib.h>
#include <time.h>

#include "committed_offsets.h"
#include "committer.h"
#include "diagnosis.h"
#include "fetcher.h"
#include "metadata_thread.h"
#include "offset_lookup.h"
#include "provision.h"

#define CLOSE_MS 3000
#define LONGEST_SEND_RETRY_MS 50
#define COORDINATOR_ADVICE " (on a small cluster, check transaction.state.log.replication.factor)"

typedef struct kafka_destination {
    neap_destination base;
    struct kafka_destination *next;
    const kafka_topic *topic;
} kafka_destination;

typedef struct {
    neap_system base;
    kafka_context context;
    kafka_group *group;
    kafka_topic_cache cache;
    kafka_partitions partitions;
    kafka_metadata_thread *metadata;
    kafka_offset_lookup *offset_lookup;
    kafka_producer output;
    kafka_committer *committer;
    kafka_fetcher *fetchers;
    kafka_destination *destinations;
    int32_t *partition_counts;             /* By source, as last announced. */
    rd_kafka_topic_partition_list_t *ends; /* Of a bounded run. */
    neap_buffer owned;                     /* By task, a byte that says whether it is this container's. */
    uint64_t seen_changes;                 /* The topic cache's, as the destinations have them. */

    bool committing, releasing;
    int64_t committing_since_ms;
    bool loss_announced;
    neap_error loss;
    int64_t refused_since_ms; /* When sends began to find no room; 0 if none has in this step. */
    bool refused;
} kafka_system;

static kafka_system *kafka_of(neap_system *system)
{
    return (kafka_system *)system;
}

static void copy_partition_counts(kafka_system *kafka)
{
    for (int i = 0; i < kafka->context.job->source_count; i++) {
        int32_t count = kafka->cache.sources[i]->partition_count;
        if (count != kafka->partition_counts[i])
            kafka_fetcher_prepare(
                kafka_fetcher_for(&kafka->fetchers, &kafka->context, i, RD_KAFKA_PARTITION_UA), i);
        kafka->partition_counts[i] = count;
    }
}

static bool is_ours(const kafka_system *kafka, const kafka_partition *known)
{
    return kafka->context.job->sources[known->source].role == NEAP_STREAM_GLOBAL_TABLE ||
           ((size_t)known->partition < kafka->owned.size && kafka->owned.data[known->partition]);
}

static void note_ownership(kafka_system *kafka, const neap_event *event)
{
    for (size_t i = 0; i < event->partition_count; i++) {
        while (kafka->owned.size <= (size_t)event->partitions[i])
            neap_buffer_append_byte(&kafka->owned, false);
        kafka->owned.data[event->partitions[i]] = (char)(event->kind == NEAP_EVENT_ASSIGNED);
    }
}

static void copy_limits(const kafka_system *kafka, kafka_destination *destination)
{
    const kafka_topic *topic = destination->topic;
    neap_destination *limits = &destination->base;
    limits->partition_count = topic->partition_count;
    limits->max_record_bytes = kafka_producer_limit(&kafka->output, topic);
    limits->retention_ms = topic->config.retention_ms;
    limits->max_ahead_ms = topic->config.max_ahead_ms;
    limits->max_behind_ms = topic->config.max_behind_ms;
    limits->starts_at_1970 = true;
    limits->needs_key = topic->config.compacted;
    limits->gone = topic->gone;
}

static bool take_event(kafka_system *kafka, neap_event *event)
{
    if (kafka_events_take(&kafka->context.events, event)) {
        note_ownership(kafka, event);
        if (event->kind == NEAP_EVENT_COMMITTED || event->kind == NEAP_EVENT_COMMIT_FAILED) {
            kafka->committing = false;
            kafka->base.transaction_ms = kafka->committer->transaction_ms;
        }
        /* The runtime takes that as the loss of the transaction's output, too. */
        if (event->kind == NEAP_EVENT_COMMIT_FAILED && kafka->base.commits_cover_output)
            kafka->loss_announced = true;
        if (event->kind == NEAP_EVENT_RESIZED)
            copy_partition_counts(kafka);
        return true;
    }
    if (kafka->committing || kafka->loss_announced ||
        !kafka_tracker_is_lost(&kafka->output.tracker, &kafka->loss))
        return false;
    kafka->loss_announced = true;
    *event = (neap_event){.kind = NEAP_EVENT_OUTPUT_LOST, .message = kafka->loss.message};
    return true;
}

static bool poll_events(neap_system *system, neap_event *event)
{
    kafka_system *kafka = kafka_of(system);
    kafka_events_woken(&kafka->context.events);
    if (take_event(kafka, event))
        return true;

    /* A commit that was still to be sent could otherwise pass under the next generation. */
    if (kafka->releasing && !kafka->committing) {
        kafka->releasing = false;
        for (kafka_partition *known = kafka->partitions.first; known; known = known->next) {
            if (is_ours(kafka, known))
                continue;
            kafka_partition_watch(known, false);
            kafka_offsets_forget(&kafka->partitions, known);
            kafka_reader_forget(known);
        }
        kafka_group_release(kafka->group);
    }
    if (!kafka->refused)
        kafka->refused_since_ms = 0;
    kafka->refused = false;
    if (kafka->seen_changes != kafka->cache.changes) {
        kafka->seen_changes = kafka->cache.changes;
        for (kafka_destination *destination = kafka->destinations; destination;
             destination = destination->next)
            copy_limits(kafka, destination);
    }
    for (kafka_fetcher *each = kafka->fetchers; each; each = each->next)
        kafka_fetcher_serve(each);
    return false;
}

static int64_t wake_in_ms(neap_system *system)
{
    kafka_system *kafka = kafka_of(system);
    if (kafka->releasing && !kafka->committing)
        return 0;
    for (const kafka_fetcher *each = kafka->fetchers; each; each = each->next)
        if (kafka_fetcher_is_due(each))
            return 0;
    /* librdkafka does not say when its queue has room again. */
    if (kafka->refused)
        return neap_time_earlier(1 + (kafka_now_ms() - kafka->refused_since_ms) / 8, LONGEST_SEND_RETRY_MS);
    return NEAP_NEVER;
}

static void release(neap_system *system)
{
    kafka_of(system)->releasing = true;
}

static int32_t partition_count(neap_system *system, int source)
{
    return kafka_of(system)->partition_counts[source];
}

/* A partition that was added after the start had nothing then. */
static int64_t bound_of(kafka_system *kafka, int source, int32_t partition)
{
    const neap_stream *stream = &kafka->context.job->sources[source];
    if (!kafka->ends || stream->role != NEAP_STREAM_INPUT)
        return NEAP_UNKNOWN_END;
    const rd_kafka_topic_partition_t *end =
        rd_kafka_topic_partition_list_find(kafka->ends, stream->topic, partition);
    return end ? end->offset : 0;
}

static int64_t horizon(neap_system *system, int32_t partition)
{
    kafka_system *kafka = kafka_of(system);
    if (!kafka->ends)
        return NEAP_UNKNOWN_END;
    int64_t sum = 0;
    for (int i = 0; i < kafka->ends->cnt; i++)
        sum += kafka->ends->elems[i].partition == partition ? kafka->ends->elems[i].offset : 0;
    return sum;
}

static void locate(neap_system *system, neap_location *locations, size_t count)
{
    kafka_system *kafka = kafka_of(system);
    for (size_t i = 0; i < count; i++) {
        kafka_partition *known =
            kafka_partitions_get(&kafka->partitions, locations[i].source, locations[i].partition);
        kafka_partition_watch(known, is_ours(kafka, known));
    }
    kafka_offset_lookup_request(kafka->offset_lookup, locations, count);
}

static neap_reader *open_reader(neap_system *system, int source, int32_t partition, int64_t offset)
{
    kafka_system *kafka = kafka_of(system);
    return kafka_fetcher_open(kafka_fetcher_for(&kafka->fetchers, &kafka->context, source, partition),
                              kafka->cache.sources[source],
                              kafka_partitions_get(&kafka->partitions, source, partition), offset,
                              bound_of(kafka, source, partition));
}

static int64_t end_of(neap_system *system, int source, int32_t partition)
{
    kafka_system *kafka = kafka_of(system);
    const kafka_partition *known = kafka_partitions_get(&kafka->partitions, source, partition);
    int64_t asked = known->end, fetched = known->read.high;
    return neap_time_earlier(asked > fetched ? asked : fetched, bound_of(kafka, source, partition));
}

static neap_fingerprint fingerprint(neap_system *system, int source, int32_t partition, int64_t offset)
{
    return kafka_reader_fingerprint(kafka_partitions_get(&kafka_of(system)->partitions, source, partition),
                                    offset);
}

static neap_lookup find_destination(neap_system *system, const neap_stream *output, const char *name,
                                    neap_destination **found, neap_error *error)
{
    kafka_system *kafka = kafka_of(system);
    kafka_destination *destination = kafka->destinations;
    while (destination && strcmp(destination->topic->name, name) != 0)
        destination = destination->next;
    if (!destination || destination->base.gone) {
        kafka_topic *topic;
        neap_lookup result = kafka_metadata_look_up(kafka->metadata, name, &topic, error);
        if (result != NEAP_FOUND)
            return result;
        if (!destination) {
            destination = neap_alloc(1, sizeof *destination);
            *destination = (kafka_destination){{.topic = topic->name}, kafka->destinations, topic};
            kafka->destinations = destination;
        }
        copy_limits(kafka, destination);
    }
    destination->base.written_by_commit |=
        system->commits_write_repartitions && output->role == NEAP_STREAM_REPARTITION;
    *found = &destination->base;
    return NEAP_FOUND;
}

static bool has_producer(const kafka_system *kafka)
{
    return !(kafka->committing && kafka->base.commits_cover_output) && kafka->committer->ready;
}

static bool send_record(neap_system *system, neap_destination *destination, const neap_record *record)
{
    kafka_system *kafka = kafka_of(system);
    if (!has_producer(kafka))
        return false;
    if (kafka_producer_send(&kafka->output, ((kafka_destination *)destination)->topic, record)) {
        kafka->refused_since_ms = 0;
        return true;
    }
    kafka->refused = true;
    if (kafka->refused_since_ms == 0)
        kafka->refused_since_ms = kafka_now_ms();
    return false;
}

static void flush(neap_system *system)
{
    kafka_system *kafka = kafka_of(system);
    if (has_producer(kafka))
        kafka_producer_flush(&kafka->output);
}

static void commit(neap_system *system, neap_commit *checkpoint)
{
    kafka_system *kafka = kafka_of(system);
    assert(!kafka->committing);
    kafka->committing = true;
    kafka->committing_since_ms = kafka_now_ms();
    kafka_committer_commit(kafka->committer, checkpoint);
}

static void abort_output(neap_system *system)
{
    kafka_system *kafka = kafka_of(system);
    assert(!kafka->committing);
    kafka->loss_announced = false;
    kafka_committer_abort(kafka->committer);
}

static bool output_obstacle(kafka_system *kafka, neap_obstacle *obstacle)
{
    if (!kafka->committer->ready) {
        obstacle->waited_ms = kafka_now_ms() - kafka->committer->unready_since_ms;
        kafka_set_cause(obstacle, NEAP_WAIT_BROKER, "%s",
                        kafka->base.commits_cover_output
                            ? "the broker that coordinates its transactions" COORDINATOR_ADVICE
                            : "a broker to take its output");
        return true;
    }
    obstacle->waited_ms = kafka_tracker_waited_ms(&kafka->output.tracker);
    if (kafka->refused_since_ms && kafka_now_ms() - kafka->refused_since_ms > obstacle->waited_ms)
        obstacle->waited_ms = kafka_now_ms() - kafka->refused_since_ms;
    kafka_set_cause(obstacle, NEAP_WAIT_BROKER, "a broker to acknowledge its output");
    return obstacle->waited_ms >= 0;
}

/* What the work itself can tell. */
static bool first_obstacle(kafka_system *kafka, neap_work work, int source, int32_t partition,
                           neap_obstacle *obstacle)
{
    switch (work) {
    case NEAP_WORK_MEMBERSHIP:
        obstacle->waited_ms = kafka_group_rebalancing_ms(kafka->group);
        kafka_set_cause(obstacle, NEAP_WAIT_REBALANCE,
                        "the broker that coordinates its group to complete a rebalance");
        return obstacle->waited_ms >= 0;
    case NEAP_WORK_LOCATE:
        return kafka_offset_lookup_obstacle(kafka->offset_lookup, obstacle);
    case NEAP_WORK_READ:
        return kafka_reader_obstacle(kafka_partitions_get(&kafka->partitions, source, partition), obstacle);
    case NEAP_WORK_OUTPUT:
        return output_obstacle(kafka, obstacle);
    case NEAP_WORK_COMMIT:
        obstacle->waited_ms = kafka_now_ms() - kafka->committing_since_ms;
        if (kafka_group_rebalancing_ms(kafka->group) >= 0)
            kafka_set_cause(obstacle, NEAP_WAIT_REBALANCE, "a rebalance to end, so that it can commit");
        else
            kafka_set_cause(obstacle, NEAP_WAIT_BROKER, "a broker to commit its checkpoint%s",
                            kafka->context.job->store_count > 0 ? COORDINATOR_ADVICE : "");
        return kafka->committing;
    case NEAP_WORK_DESTINATION:
        return kafka_metadata_obstacle(kafka->metadata, obstacle);
    }
    return false;
}

static bool find_obstacle(neap_system *system, neap_work work, int source, int32_t partition,
                          neap_obstacle *obstacle)
{
    kafka_system *kafka = kafka_of(system);
    if (!first_obstacle(kafka, work, source, partition, obstacle))
        return false;
    kafka_diagnose(&kafka->cache, kafka->partitions.silent_broker,
                   work == NEAP_WORK_READ ? kafka->cache.sources[source] : NULL, partition, obstacle);
    return true;
}

/* Uses nothing of the runtime's, as it may outlast the system. */
static void *close_handles(void *argument)
{
    kafka_system *kafka = argument;
    if (kafka->committer)
        kafka_committer_disconnect(kafka->committer);
    bool closed = true;
    if (kafka->group) {
        kafka_topics_free(&kafka->cache);
        closed = kafka_group_destroy(kafka->group);
    }
    while (kafka->fetchers)
        kafka->fetchers = kafka_fetcher_destroy(kafka->fetchers);
    if (kafka->committer) {
        kafka_committer_destroy(kafka->committer);
        kafka_producer_free(&kafka->output);
    }
    if (closed) {
        kafka_context_free(&kafka->context);
        free(kafka);
    }
    return NULL;
}

static void destroy(neap_system *system)
{
    kafka_system *kafka = kafka_of(system);
    kafka_context_stop(&kafka->context);
    if (kafka->metadata)
        kafka_metadata_destroy(kafka->metadata);
    if (kafka->offset_lookup)
        kafka_offset_lookup_destroy(kafka->offset_lookup);
    if (kafka->committer)
        kafka_committer_stop(kafka->committer);
    if (kafka->group)
        kafka_group_stop(kafka->group);
    for (kafka_destination *each = kafka->destinations, *next; each; each = next) {
        next = each->next;
        free(each);
    }
    if (kafka->ends)
        rd_kafka_topic_partition_list_destroy(kafka->ends);
    free(kafka->partition_counts);
    neap_buffer_free(&kafka->owned);
    kafka_partitions_free(&kafka->partitions);

    /* With the brokers away, librdkafka waits out a session before it lets go. */
    pthread_t closer = kafka_thread_start("neap:close", close_handles, kafka);
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += CLOSE_MS / 1000;
    if (pthread_timedjoin_np(closer, NULL, &deadline) != 0) {
        neap_log(
            NEAP_LOG_WARN,
            "gave up waiting for Kafka's client to close; the tasks may move only when the session ends");
        pthread_detach(closer);
    }
}

static const neap_system_methods methods = {
    .poll = poll_events,
    .wake_in_ms = wake_in_ms,
    .release = release,
    .partition_count = partition_count,
    .horizon = horizon,
    .locate = locate,
    .open = open_reader,
    .close = kafka_fetcher_close,
    .peek = kafka_reader_peek,
    .pop = kafka_reader_pop,
    .position = kafka_reader_position,
    .lag = kafka_reader_lag,
    .destination = find_destination,
    .send = send_record,
    .flush = flush,
    .commit = commit,
    .abort = abort_output,
    .destroy = destroy,
    .end = end_of,
    .obstacle = find_obstacle,
    .expect = kafka_reader_expect,
    .fingerprint = fingerprint,
};

static bool start(kafka_system *kafka, const neap_kafka_options *options)
{
    const neap_job *job = kafka->context.job;
    int64_t began_ms = kafka_now_ms();
    kafka->group = kafka_group_create(&kafka->context);
    if (!kafka->group)
        return false;
    kafka_topics_init(&kafka->cache, &kafka->context, kafka->group->client);
    /* The consumers connect while the topics are checked. */
    for (int i = 0; i < job->source_count && !kafka->context.failed; i++)
        kafka_fetcher_for(&kafka->fetchers, &kafka->context, i, RD_KAFKA_PARTITION_UA);
    if (kafka->context.failed || !kafka_provision_topics(&kafka->cache, options->create_topics, began_ms))
        return false;

    kafka_producer_init(&kafka->output, &kafka->cache,
                        job->exactly_once ? KAFKA_TRANSACTIONAL : KAFKA_PRODUCER);
    kafka->committer = kafka_committer_start(kafka->group, &kafka->partitions, &kafka->output);
    kafka->partition_counts = neap_alloc((size_t)job->source_count, sizeof *kafka->partition_counts);
    copy_partition_counts(kafka);
    if (options->bounded && !(kafka->ends = kafka_provision_ends(&kafka->cache, began_ms)))
        return false;

    kafka_context_start(&kafka->context);
    kafka_group_join(kafka->group, &kafka->cache);
    rd_kafka_t *fetcher = kafka->fetchers->consumer.client;
    kafka->offset_lookup =
        kafka_offset_lookup_start(&kafka->cache, &kafka->partitions, kafka->group, fetcher);
    kafka->metadata = kafka_metadata_start(&kafka->cache, &kafka->partitions, kafka->group, fetcher);
    return !kafka->context.failed;
}

neap_system *neap_kafka_open(const neap_job *job, const neap_kafka_options *options, neap_error *error)
{
    if (!neap_kafka_check(job, error))
        return NULL;
    kafka_system *kafka = neap_alloc(1, sizeof *kafka);
    kafka_context_init(&kafka->context, job, options);
    kafka_partitions_init(&kafka->partitions, &kafka->context);
    kafka->base = (neap_system){.methods = &methods,
                                .descriptor = kafka->context.events.descriptor,
                                .commits_cover_output = job->exactly_once,
                                .commits_write_repartitions = neap_repartitions_need_commits(job)};
    if (start(kafka, options))
        return &kafka->base;
    *error = kafka->context.failure;
    destroy(&kafka->base);
    return NULL;
}
