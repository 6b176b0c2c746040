/* The system that one container sees: its events, its producer and its commits. */
#include <assert.h>
#include <stdlib.h>

#include "reader.h"

#define MAX_RECORD_BYTES NEAP_MIB
#define BATCH_RECORDS 10000
#define BATCH_BYTES (4 * NEAP_MIB)

typedef struct {
    memory_topic *topic;
    neap_stream_role role;
    int32_t partition_count; /* As last announced. */
} memory_source;

typedef struct {
    neap_destination base;
    memory_topic *topic;
    memory_output *output;
    int16_t index;
    enum { NOT_ASKED, ASKED, ANSWERED } lookup; /* Only under the faults that make lookups slow. */
} memory_destination;

typedef struct {
    neap_system base;
    neap_cluster *cluster;
    neap_faults faults;
    memory_source *sources;
    int source_count;
    uint64_t appends_seen;
    memory_member member;

    memory_destination **destinations;
    size_t destination_count;
    neap_queue unsent; /* A record's `source` is its destination's index. */
    bool output_lost, loss_unreported;

    neap_location *locations; /* NULL unless a request waits for its answer. */
    size_t location_count;
    neap_commit *commit;
    bool commit_applied;
    const char *commit_failure;
} memory_client;

static memory_log *log_at(const memory_client *client, int source, int32_t partition)
{
    const memory_topic *topic = client->sources[source].topic;
    assert(partition >= 0 && partition < topic->partition_count);
    return topic->logs[partition];
}

/* A new one is gone until a lookup has found its topic. NULL if there is no index left for it. */
static memory_destination *destination_for(memory_client *client, memory_topic *topic, memory_output *output)
{
    for (size_t i = 0; i < client->destination_count; i++)
        if (client->destinations[i]->output == output && client->destinations[i]->topic == topic)
            return client->destinations[i];
    if (client->destination_count == INT16_MAX)
        return NULL;
    memory_destination *added = neap_alloc(1, sizeof *added);
    *added = (memory_destination){
        .base = {.topic = topic->name, .max_record_bytes = MAX_RECORD_BYTES, .gone = true},
        .topic = topic,
        .output = output,
        .index = (int16_t)client->destination_count++};
    added->base.partition_count = topic->partition_count;
    client->destinations = neap_realloc(client->destinations, client->destination_count * sizeof added);
    return client->destinations[added->index] = added;
}

static neap_lookup find_destination(neap_system *system, const neap_stream *stream, const char *topic,
                                    neap_destination **destination, neap_error *error)
{
    memory_client *client = (memory_client *)system;
    memory_destination *found = destination_for(client, neap_memory_topic(client->cluster, topic, 0),
                                                neap_memory_output(client->cluster, stream->id));
    if (!found) {
        neap_error_set(error, "topic '%s' is one too many: a spec can write to %d topics", topic, INT16_MAX);
        return NEAP_NOT_FOUND;
    }
    bool slow = (client->faults.slow_lookups || client->faults.hold_lookups) &&
                stream->role != NEAP_STREAM_CHANGELOG && found->base.gone;
    if (slow && found->lookup != ANSWERED) {
        found->lookup = ASKED;
        neap_error_set(error, "the cluster has not answered about the topic '%s'", topic);
        return NEAP_UNAVAILABLE;
    }
    found->lookup = NOT_ASKED;
    if (found->topic->withdrawn) {
        neap_error_set(error, "the topic '%s' does not exist", topic);
        return NEAP_NOT_FOUND;
    }
    found->base.gone = false;
    found->base.written_by_commit =
        system->commits_write_repartitions && stream->role == NEAP_STREAM_REPARTITION;
    *destination = &found->base;
    return NEAP_FOUND;
}

static void refresh_destinations(memory_client *client)
{
    for (size_t i = 0; i < client->destination_count; i++) {
        memory_destination *destination = client->destinations[i];
        destination->base.partition_count = destination->topic->partition_count;
        destination->base.gone |= destination->topic->withdrawn;
        if (destination->lookup == ASKED && !client->faults.hold_lookups)
            destination->lookup = ANSWERED;
    }
}

static bool can_answer_lookup(const memory_client *client)
{
    for (size_t i = 0; i < client->destination_count; i++)
        if (client->destinations[i]->lookup == ASKED)
            return !client->faults.hold_lookups;
    return false;
}

static void deliver(memory_client *client)
{
    if (client->unsent.count > 0 && client->faults.lose_delivery) {
        client->faults.lose_delivery = false;
        client->output_lost = client->loss_unreported = true;
        neap_queue_clear(&client->unsent);
    }
    for (const neap_record *record; (record = neap_queue_front(&client->unsent));) {
        const memory_destination *destination = client->destinations[record->source];
        neap_memory_produce(client->cluster, destination->topic, destination->output, record);
        neap_queue_pop(&client->unsent);
    }
}

/* An aborted record uses up its offset too. */
static void write_records(memory_client *client, bool aborted)
{
    for (size_t i = 0; i < client->commit->record_count; i++) {
        const memory_destination *to = (const memory_destination *)client->commit->records[i].destination;
        const neap_record *record = client->commit->records[i].record;
        if (aborted)
            neap_memory_skip_offset(client->cluster, to->topic->logs[record->partition]);
        else
            neap_memory_produce(client->cluster, to->topic, to->output, record);
    }
}

/* Returns the cause of its failure, or NULL. As on Kafka, only a commit with an offset can be fenced. */
static const char *apply_commit(memory_client *client)
{
    neap_commit *commit = client->commit;
    bool transactional = client->base.commits_cover_output;
    neap_commit_fate fate = client->faults.next_commit;
    client->faults.next_commit = NEAP_COMMIT_SUCCEEDS;

    bool has_offset = false;
    for (size_t i = 0; i < commit->position_count; i++)
        has_offset |= commit->positions[i].offset >= 0;
    const char *failure = NULL;
    if (client->member.fenced && has_offset)
        failure = "this container is no longer in the group";
    else if (fate == NEAP_COMMIT_ABORTS)
        failure = "the cluster refused the commit";
    if (!transactional || (!failure && !client->output_lost && commit->position_count > 0))
        deliver(client);
    if (client->output_lost)
        failure = "earlier output was lost";

    write_records(client, failure != NULL);
    for (size_t i = 0; i < commit->changes_count; i++) {
        neap_changes *changes = &commit->changes[i];
        neap_memory_write_changes(client->cluster, log_at(client, changes->source, changes->partition),
                                  changes, failure != NULL);
    }
    if (failure) {
        if (transactional)
            neap_queue_clear(&client->unsent);
        return failure;
    }
    for (size_t i = 0; i < commit->position_count; i++) {
        const neap_position *at = &commit->positions[i];
        if (at->offset >= 0)
            neap_memory_commit_offset(log_at(client, at->source, at->partition), at->offset, at->metadata);
    }
    return fate == NEAP_COMMIT_UNKNOWN ? "the commit timed out" : NULL;
}

static void answer_locate(memory_client *client)
{
    for (size_t i = 0; i < client->location_count; i++) {
        neap_location *location = &client->locations[i];
        const memory_log *log = log_at(client, location->source, location->partition);
        location->oldest = log->oldest;
        location->end = log->end;
        location->checkpoint = log->committed_offset;
        location->metadata = log->metadata ? neap_strdup(log->metadata) : NULL;
        location->tombstone_retention_ms = client->cluster->tombstone_retention_ms;
    }
    client->locations = NULL;
}

static memory_source *resized_source(const memory_client *client)
{
    for (int i = 0; i < client->source_count; i++)
        if (client->sources[i].partition_count != client->sources[i].topic->partition_count)
            return &client->sources[i];
    return NULL;
}

static bool can_apply_commit(const memory_client *client)
{
    return client->commit && !client->commit_applied && !client->faults.hold_commit;
}

static bool can_answer_commit(const memory_client *client)
{
    return client->commit && client->commit_applied && !client->faults.hold_answer;
}

static bool can_locate(const memory_client *client)
{
    return client->locations && !client->faults.hold_locate;
}

/* As many as its widest input has partitions. */
static int32_t task_count(const memory_client *client)
{
    int32_t count = 0;
    for (int i = 0; i < client->source_count; i++)
        if (client->sources[i].role == NEAP_STREAM_INPUT && client->sources[i].partition_count > count)
            count = client->sources[i].partition_count;
    return count;
}

static bool rebalance(memory_client *client, neap_event *event)
{
    return !client->faults.hold_assignment &&
           neap_memory_rebalance(&client->member, task_count(client), event);
}

static bool announce(neap_event *event, neap_event_kind kind, const char *message)
{
    *event = (neap_event){.kind = kind, .message = message};
    return true;
}

static bool poll_events(neap_system *system, neap_event *event)
{
    memory_client *client = (memory_client *)system;
    if (can_apply_commit(client)) {
        client->commit_failure = apply_commit(client);
        client->commit_applied = true;
    }
    client->appends_seen = client->cluster->appends;
    refresh_destinations(client);

    if (client->loss_unreported) {
        client->loss_unreported = false;
        return announce(event, NEAP_EVENT_OUTPUT_LOST, "a record was not delivered");
    }
    if (can_answer_commit(client)) {
        client->commit = NULL;
        return announce(event, client->commit_failure ? NEAP_EVENT_COMMIT_FAILED : NEAP_EVENT_COMMITTED,
                        client->commit_failure);
    }
    if (can_locate(client)) {
        answer_locate(client);
        return announce(event, NEAP_EVENT_LOCATED, NULL);
    }
    memory_source *resized = resized_source(client);
    if (resized) {
        resized->partition_count = resized->topic->partition_count;
        return announce(event, NEAP_EVENT_RESIZED, NULL);
    }
    return rebalance(client, event);
}

static int64_t wake_in_ms(neap_system *system)
{
    memory_client *client = (memory_client *)system;
    bool due = client->appends_seen != client->cluster->appends || client->loss_unreported ||
               can_apply_commit(client) || can_answer_commit(client) || can_locate(client) ||
               resized_source(client) || can_answer_lookup(client) || rebalance(client, NULL);
    return due ? 0 : NEAP_NEVER;
}

static void release(neap_system *system)
{
    neap_memory_release(&((memory_client *)system)->member);
}

static int32_t partition_count(neap_system *system, int source)
{
    return ((memory_client *)system)->sources[source].partition_count;
}

static int64_t horizon(neap_system *system, int32_t partition)
{
    const memory_client *client = (memory_client *)system;
    if (!client->cluster->inputs_ended)
        return INT64_MAX;
    int64_t reach = 0;
    for (int i = 0; i < client->source_count; i++)
        if (client->sources[i].role == NEAP_STREAM_INPUT && partition < client->sources[i].partition_count)
            reach = neap_time_after(reach, log_at(client, i, partition)->input_end);
    return reach;
}

static void locate(neap_system *system, neap_location *locations, size_t count)
{
    memory_client *client = (memory_client *)system;
    assert(locations && !client->locations);
    client->locations = locations;
    client->location_count = count;
}

static neap_reader *open_reader(neap_system *system, int source, int32_t partition, int64_t offset)
{
    const memory_client *client = (memory_client *)system;
    return neap_memory_open(client->cluster, &client->faults, log_at(client, source, partition), source,
                            client->sources[source].role == NEAP_STREAM_INPUT, offset);
}

static void flush(neap_system *system)
{
    if (!system->commits_cover_output)
        deliver((memory_client *)system);
}

static bool send_record(neap_system *system, neap_destination *destination, const neap_record *record)
{
    memory_client *client = (memory_client *)system;
    assert(record->partition >= 0 && record->partition < destination->partition_count);
    assert(!destination->written_by_commit);
    if (client->faults.producer_full || (client->commit && system->commits_cover_output))
        return false;

    neap_queue_push(&client->unsent, record)->source = ((memory_destination *)destination)->index;
    size_t batch_records = client->faults.batch_records ? client->faults.batch_records : BATCH_RECORDS;
    if (client->unsent.count >= batch_records || client->unsent.bytes >= BATCH_BYTES)
        flush(system);
    return true;
}

static void start_commit(neap_system *system, neap_commit *commit)
{
    memory_client *client = (memory_client *)system;
    assert(!client->commit);
    client->commit = commit;
    client->commit_applied = false;
}

static void abort_output(neap_system *system)
{
    memory_client *client = (memory_client *)system;
    assert(!client->commit);
    neap_queue_clear(&client->unsent);
    client->output_lost = client->loss_unreported = false;
}

static void destroy(neap_system *system)
{
    memory_client *client = (memory_client *)system;
    neap_memory_leave(&client->member);
    neap_queue_clear(&client->unsent);
    for (size_t i = 0; i < client->destination_count; i++)
        free(client->destinations[i]);
    free(client->destinations);
    free(client->sources);
    free(client);
}

static const neap_system_methods methods = {
    .poll = poll_events,
    .wake_in_ms = wake_in_ms,
    .release = release,
    .partition_count = partition_count,
    .horizon = horizon,
    .locate = locate,
    .open = open_reader,
    .close = neap_memory_close,
    .peek = neap_memory_peek,
    .pop = neap_memory_pop,
    .position = neap_memory_position,
    .lag = neap_memory_lag,
    .destination = find_destination,
    .send = send_record,
    .flush = flush,
    .commit = start_commit,
    .abort = abort_output,
    .destroy = destroy,
};

neap_system *neap_cluster_connect(neap_cluster *cluster, const neap_job *job)
{
    memory_client *client = neap_alloc(1, sizeof *client);
    client->base = (neap_system){.methods = &methods,
                                 .descriptor = -1,
                                 .commits_cover_output = job->exactly_once,
                                 .commits_write_repartitions = neap_repartitions_need_commits(job)};
    client->cluster = cluster;
    client->sources = neap_alloc((size_t)job->source_count, sizeof *client->sources);

    /* Users' inputs come first, so the task count is known by the time Neap's own topics need it. */
    for (int i = 0; i < job->source_count; i++) {
        const neap_stream *stream = &job->sources[i];
        memory_topic *topic = neap_memory_topic(cluster, stream->topic,
                                                neap_stream_is_internal(stream) ? task_count(client) : 0);
        client->sources[client->source_count++] =
            (memory_source){topic, stream->role, topic->partition_count};
    }
    neap_memory_join(&client->member, &cluster->group, task_count(client));
    return &client->base;
}

neap_faults *neap_cluster_faults(neap_system *system)
{
    return &((memory_client *)system)->faults;
}

bool neap_cluster_is_committing(const neap_system *system)
{
    return ((const memory_client *)system)->commit != NULL;
}

void neap_cluster_expel(neap_system *system)
{
    neap_memory_expel(&((memory_client *)system)->member);
}

void neap_cluster_assign(neap_system *system, const int32_t *partitions, size_t count)
{
    neap_memory_assign(&((memory_client *)system)->member, partitions, count);
}
