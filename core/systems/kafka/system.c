/* The Kafka system as the run loop sees it. It joins the other parts of this folder, and never blocks once
 * open. */
#include "system.h"

#include <stdlib.h>
#include <time.h>

#include "oauth.h"
#include "provision.h"

#define CLOSE_MS 3000
#define LONGEST_SEND_RETRY_MS 50
/* Changelogs and tables share consumers apart from the inputs'. */
#define RESTORE_LANE INT64_MIN

static kafka_system *kafka_of(neap_system *system)
{
    return (kafka_system *)system;
}

/* The first of the source's lane that is not reading `partition` already. */
static kafka_fetcher *fetcher_for(kafka_system *kafka, int source, int32_t partition)
{
    const neap_job *job = kafka->link.job;
    const neap_stream *stream = &job->sources[source];
    int64_t priority = source < job->input_count ? stream->priority : RESTORE_LANE;
    lane **slot = &kafka->lanes;
    while (*slot &&
           ((*slot)->priority != priority || kafka_fetcher_holds((*slot)->fetcher, stream->topic, partition)))
        slot = &(*slot)->next;
    if (!*slot) {
        *slot = neap_alloc(1, sizeof **slot);
        **slot = (lane){.priority = priority, .fetcher = kafka_fetcher_create(&kafka->link)};
    }
    return (*slot)->fetcher;
}

static void adopt_partition_counts(kafka_system *kafka)
{
    for (int i = 0; i < kafka->link.job->source_count; i++) {
        int32_t count = kafka->catalog.sources[i]->partition_count;
        if (count != kafka->partition_counts[i])
            kafka_fetcher_prepare(fetcher_for(kafka, i, RD_KAFKA_PARTITION_UA), i);
        kafka->partition_counts[i] = count;
    }
}

static bool is_ours(const kafka_system *kafka, const kafka_partition *known)
{
    return kafka->link.job->sources[known->source].role == NEAP_STREAM_GLOBAL_TABLE ||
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

static void adopt_limits(const kafka_system *kafka, kafka_destination *destination)
{
    const kafka_topic *topic = destination->topic;
    neap_destination *limits = &destination->base;
    limits->partition_count = topic->partition_count;
    limits->max_record_bytes = kafka_producer_limit(&kafka->output, topic);
    limits->retention_ms = topic->retention_ms;
    limits->max_ahead_ms = topic->max_ahead_ms;
    limits->max_behind_ms = topic->max_behind_ms;
    limits->starts_at_1970 = true;
    limits->needs_key = topic->compacted;
    limits->gone = topic->gone;
}

static bool take_event(kafka_system *kafka, neap_event *event)
{
    if (kafka_link_take(&kafka->link, event)) {
        note_ownership(kafka, event);
        if (event->kind == NEAP_EVENT_COMMITTED || event->kind == NEAP_EVENT_COMMIT_FAILED) {
            kafka->committing = false;
            kafka->base.transaction_ms = kafka_committer_transaction_ms(kafka->committer);
        }
        /* The runtime takes that as the loss of the transaction's output, too. */
        if (event->kind == NEAP_EVENT_COMMIT_FAILED && kafka->base.commits_cover_output)
            kafka->loss_announced = true;
        if (event->kind == NEAP_EVENT_RESIZED)
            adopt_partition_counts(kafka);
        return true;
    }
    if (kafka->committing || kafka->loss_announced ||
        !kafka_ledger_is_lost(&kafka->output.ledger, &kafka->loss))
        return false;
    kafka->loss_announced = true;
    *event = (neap_event){.kind = NEAP_EVENT_OUTPUT_LOST, .message = kafka->loss.message};
    return true;
}

static bool poll_events(neap_system *system, neap_event *event)
{
    kafka_system *kafka = kafka_of(system);
    kafka_link_woken(&kafka->link);
    if (take_event(kafka, event))
        return true;

    /* A commit that was still to be sent could otherwise pass under the next generation. */
    if (kafka->releasing && !kafka->committing) {
        kafka->releasing = false;
        for (kafka_partition *known = kafka->partitions.first; known; known = known->next)
            if (!is_ours(kafka, known))
                kafka_partitions_forget(&kafka->partitions, known);
        kafka_group_release(kafka->group);
    }
    if (!kafka->refused)
        kafka->refused_since_ms = 0;
    kafka->refused = false;
    if (kafka->adopted_changes != kafka->catalog.changes) {
        kafka->adopted_changes = kafka->catalog.changes;
        for (kafka_destination *destination = kafka->destinations; destination;
             destination = destination->next)
            adopt_limits(kafka, destination);
    }
    for (lane *each = kafka->lanes; each; each = each->next)
        kafka_fetcher_serve(each->fetcher);
    return false;
}

static int64_t wake_in_ms(neap_system *system)
{
    kafka_system *kafka = kafka_of(system);
    if (kafka->releasing && !kafka->committing)
        return 0;
    for (const lane *each = kafka->lanes; each; each = each->next)
        if (kafka_fetcher_is_due(each->fetcher))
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
    const neap_stream *stream = &kafka->link.job->sources[source];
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
        known->watched = is_ours(kafka, known);
    }
    kafka_surveyor_locate(kafka->surveyor, locations, count);
}

static neap_reader *open_reader(neap_system *system, int source, int32_t partition, int64_t offset)
{
    kafka_system *kafka = kafka_of(system);
    return kafka_fetcher_open(fetcher_for(kafka, source, partition), kafka->catalog.sources[source],
                              kafka_partitions_get(&kafka->partitions, source, partition), offset,
                              bound_of(kafka, source, partition));
}

static int64_t end_of(neap_system *system, int source, int32_t partition)
{
    kafka_system *kafka = kafka_of(system);
    const kafka_partition *known = kafka_partitions_get(&kafka->partitions, source, partition);
    int64_t asked = known->end, fetched = known->high;
    return neap_time_earlier(asked > fetched ? asked : fetched, bound_of(kafka, source, partition));
}

static neap_fingerprint fingerprint(neap_system *system, int source, int32_t partition, int64_t offset)
{
    return kafka_partition_fingerprint(kafka_partitions_get(&kafka_of(system)->partitions, source, partition),
                                       offset);
}

static neap_lookup find_destination(neap_system *system, const neap_stream *output, const char *name,
                                    neap_destination **found, neap_error *error)
{
    (void)output;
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
        adopt_limits(kafka, destination);
    }
    *found = &destination->base;
    return NEAP_FOUND;
}

static bool has_producer(const kafka_system *kafka)
{
    return !(kafka->committing && kafka->base.commits_cover_output) &&
           kafka_committer_is_ready(kafka->committer);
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
    kafka->committing = true;
    kafka->committing_since_ms = kafka_now_ms();
    kafka_committer_commit(kafka->committer, checkpoint);
}

static void abort_output(neap_system *system)
{
    kafka_system *kafka = kafka_of(system);
    kafka->loss_announced = false;
    kafka_committer_abort(kafka->committer);
}

/* Uses nothing of the runtime's, as it may outlast the system. */
static void *close_handles(void *argument)
{
    kafka_system *kafka = argument;
    if (kafka->committer)
        kafka_committer_disconnect(kafka->committer);
    bool closed = true;
    if (kafka->group) {
        kafka_catalog_free(&kafka->catalog);
        closed = kafka_group_destroy(kafka->group);
    }
    while (kafka->lanes) {
        lane *next = kafka->lanes->next;
        kafka_fetcher_destroy(kafka->lanes->fetcher);
        free(kafka->lanes);
        kafka->lanes = next;
    }
    if (kafka->committer) {
        kafka_committer_destroy(kafka->committer);
        kafka_producer_free(&kafka->output);
    }
    if (closed) {
        kafka_oauth_destroy(kafka->link.oauth);
        kafka_link_free(&kafka->link);
        free(kafka);
    }
    return NULL;
}

static void destroy(neap_system *system)
{
    kafka_system *kafka = kafka_of(system);
    kafka_link_stop(&kafka->link);
    if (kafka->metadata)
        kafka_metadata_destroy(kafka->metadata);
    if (kafka->surveyor)
        kafka_surveyor_destroy(kafka->surveyor);
    if (kafka->committer)
        kafka_committer_stop(kafka->committer);
    if (kafka->group)
        kafka_group_stop(kafka->group);
    while (kafka->destinations) {
        kafka_destination *next = kafka->destinations->next;
        free(kafka->destinations);
        kafka->destinations = next;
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
    .close = kafka_reader_close,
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
    .obstacle = kafka_system_obstacle,
    .expect = kafka_reader_expect,
    .fingerprint = fingerprint,
};

static bool start(kafka_system *kafka, const neap_kafka_options *options)
{
    const neap_job *job = kafka->link.job;
    int64_t began_ms = kafka_now_ms();
    kafka->group = kafka_group_create(&kafka->link);
    if (!kafka->group)
        return false;
    kafka_catalog_init(&kafka->catalog, &kafka->link, kafka_group_client(kafka->group));
    /* The consumers connect while the topics are checked. */
    for (int i = 0; i < job->source_count && !kafka->link.failed; i++)
        fetcher_for(kafka, i, RD_KAFKA_PARTITION_UA);
    if (kafka->link.failed || !kafka_provision_topics(&kafka->catalog, options->create_topics, began_ms))
        return false;

    kafka_producer_init(&kafka->output, &kafka->catalog,
                        job->exactly_once ? KAFKA_TRANSACTIONAL : KAFKA_PRODUCER);
    kafka->committer = kafka_committer_start(kafka->group, &kafka->partitions, &kafka->output);
    kafka->partition_counts = neap_alloc((size_t)job->source_count, sizeof *kafka->partition_counts);
    adopt_partition_counts(kafka);
    if (options->bounded && !(kafka->ends = kafka_provision_ends(&kafka->catalog, began_ms)))
        return false;

    kafka->link.started = true;
    kafka_group_join(kafka->group, &kafka->catalog);
    rd_kafka_t *fetcher = kafka_fetcher_client(kafka->lanes->fetcher);
    kafka->surveyor = kafka_surveyor_start(&kafka->catalog, &kafka->partitions, kafka->group, fetcher);
    kafka->metadata = kafka_metadata_start(&kafka->catalog, &kafka->partitions, kafka->group, fetcher);
    return !kafka->link.failed;
}

neap_system *neap_kafka_open(const neap_job *job, const neap_kafka_options *options, neap_error *error)
{
    if (!neap_kafka_check(job, error))
        return NULL;
    kafka_system *kafka = neap_alloc(1, sizeof *kafka);
    kafka_link_init(&kafka->link, job, options);
    kafka->link.oauth = kafka_oauth_create(job);
    kafka_partitions_init(&kafka->partitions, &kafka->link);
    kafka->base = (neap_system){
        .methods = &methods, .descriptor = kafka->link.descriptor, .commits_cover_output = job->exactly_once};
    if (start(kafka, options))
        return &kafka->base;
    *error = kafka->link.failure;
    destroy(&kafka->base);
    return NULL;
}
