/* The system that one container sees: its events, its producer and its commits. */
#include "cluster.h"

#include <assert.h>
#include <stdlib.h>

#define BATCH_RECORDS 10000
#define BATCH_BYTES (4 * NEAP_MIB)

static memory_log *log_at(const memory_member *member, int source, int32_t partition)
{
    const memory_topic *topic = member->sources[source].topic;
    assert(partition >= 0 && partition < topic->partition_count);
    return topic->logs[partition];
}

static void deliver(memory_member *member)
{
    if (member->unsent.count > 0 && member->faults.lose_delivery) {
        member->faults.lose_delivery = false;
        member->output_lost = member->loss_unreported = true;
        neap_queue_clear(&member->unsent);
    }
    for (const neap_record *record; (record = neap_queue_front(&member->unsent));) {
        const memory_destination *destination = member->destinations[record->source];
        memory_log *log = destination->topic->logs[record->partition];
        memory_arrival arrival = {destination->topic->name, neap_memory_append(member->cluster, log, record)};
        neap_buffer_append(&destination->outlet->arrivals, &arrival, sizeof arrival);
        neap_queue_pop(&member->unsent);
    }
}

/* An aborted transaction uses up offsets too, and each transaction ends in a marker. */
static void write_changes(memory_member *member, neap_changes *changes, bool aborted)
{
    neap_cluster *cluster = member->cluster;
    memory_log *log = log_at(member, changes->source, changes->partition);
    neap_record record = {.partition = changes->partition,
                          .timestamp_ms = cluster->clock ? neap_clock_wall_ms(cluster->clock) : 0};
    for (neap_bytes pairs = changes->pairs; neap_pairs_next(&pairs, &record.key, &record.value);) {
        if (aborted)
            log->end++;
        else
            changes->last_offset = neap_memory_append(cluster, log, &record)->offset;
    }
    log->end++;
}

static bool has_concrete_offset(const neap_commit *commit)
{
    for (size_t i = 0; i < commit->position_count; i++)
        if (commit->positions[i].offset >= 0)
            return true;
    return false;
}

static void write_positions(memory_member *member, const neap_commit *commit)
{
    for (size_t i = 0; i < commit->position_count; i++) {
        const neap_position *position = &commit->positions[i];
        if (position->offset < 0)
            continue;
        memory_log *log = log_at(member, position->source, position->partition);
        log->checkpoint = position->offset;
        free(log->metadata);
        log->metadata = position->metadata ? neap_strdup(position->metadata) : NULL;
    }
}

/* Returns the cause of its failure, or NULL. As on Kafka, only an offset gives the group a chance to fence.
 */
static const char *settle_commit(memory_member *member)
{
    neap_commit *commit = member->commit;
    bool transactional = member->base.commits_cover_output;
    neap_commit_fate fate = member->faults.next_commit;
    member->faults.next_commit = NEAP_COMMIT_SUCCEEDS;

    const char *failure = NULL;
    if (member->fenced && has_concrete_offset(commit))
        failure = "this container is no longer in the group";
    else if (fate == NEAP_COMMIT_ABORTS)
        failure = "the cluster refused the commit";
    if (!transactional || (!failure && !member->output_lost && commit->position_count > 0))
        deliver(member);
    if (member->output_lost)
        failure = "earlier output was lost";

    for (size_t i = 0; i < commit->changes_count; i++)
        write_changes(member, &commit->changes[i], failure != NULL);
    if (failure) {
        if (transactional)
            neap_queue_clear(&member->unsent);
        return failure;
    }
    write_positions(member, commit);
    return fate == NEAP_COMMIT_UNKNOWN ? "the commit timed out" : NULL;
}

static void answer_locate(memory_member *member)
{
    for (size_t i = 0; i < member->location_count; i++) {
        neap_location *location = &member->locations[i];
        const memory_log *log = log_at(member, location->source, location->partition);
        location->oldest = log->oldest;
        location->end = log->end;
        location->checkpoint = log->checkpoint;
        location->metadata = log->metadata ? neap_strdup(log->metadata) : NULL;
        location->tombstone_retention_ms = member->cluster->tombstone_retention_ms;
    }
    member->locating = false;
}

static memory_source *resized_source(const memory_member *member)
{
    for (int i = 0; i < member->source_count; i++)
        if (member->sources[i].partition_count != member->sources[i].topic->partition_count)
            return &member->sources[i];
    return NULL;
}

static bool can_settle(const memory_member *member)
{
    return member->commit && !member->commit_settled && !member->faults.hold_commit;
}

static bool can_answer(const memory_member *member)
{
    return member->commit && member->commit_settled && !member->faults.hold_answer;
}

static bool can_locate(const memory_member *member)
{
    return member->locating && !member->faults.hold_locate;
}

static bool announce(neap_event *event, neap_event_kind kind, const char *message)
{
    *event = (neap_event){.kind = kind, .message = message};
    return true;
}

static bool poll_events(neap_system *system, neap_event *event)
{
    memory_member *member = (memory_member *)system;
    if (can_settle(member)) {
        member->commit_failure = settle_commit(member);
        member->commit_settled = true;
    }
    member->appends_seen = member->cluster->appends;
    neap_memory_refresh_destinations(member);

    if (member->loss_unreported) {
        member->loss_unreported = false;
        return announce(event, NEAP_EVENT_OUTPUT_LOST, "a record was not delivered");
    }
    if (can_answer(member)) {
        member->commit = NULL;
        return announce(event, member->commit_failure ? NEAP_EVENT_COMMIT_FAILED : NEAP_EVENT_COMMITTED,
                        member->commit_failure);
    }
    if (can_locate(member)) {
        answer_locate(member);
        return announce(event, NEAP_EVENT_LOCATED, NULL);
    }
    memory_source *resized = resized_source(member);
    if (resized) {
        resized->partition_count = resized->topic->partition_count;
        return announce(event, NEAP_EVENT_RESIZED, NULL);
    }
    return neap_memory_rebalance(member, event);
}

static int64_t wake_in_ms(neap_system *system)
{
    memory_member *member = (memory_member *)system;
    bool due = member->appends_seen != member->cluster->appends || member->loss_unreported ||
               can_settle(member) || can_answer(member) || can_locate(member) || resized_source(member) ||
               neap_memory_can_answer_lookup(member) || neap_memory_rebalance(member, NULL);
    return due ? 0 : NEAP_NEVER;
}

static int32_t partition_count(neap_system *system, int source)
{
    return ((memory_member *)system)->sources[source].partition_count;
}

static int64_t horizon(neap_system *system, int32_t partition)
{
    const memory_member *member = (memory_member *)system;
    if (!member->cluster->inputs_ended)
        return INT64_MAX;
    int64_t reach = 0;
    for (int i = 0; i < member->source_count; i++) {
        if (member->sources[i].role != NEAP_STREAM_INPUT || partition >= member->sources[i].partition_count)
            continue;
        reach = neap_time_after(reach, log_at(member, i, partition)->bound);
    }
    return reach;
}

static void locate(neap_system *system, neap_location *locations, size_t count)
{
    memory_member *member = (memory_member *)system;
    assert(!member->locating);
    member->locating = true;
    member->locations = locations;
    member->location_count = count;
}

static void flush(neap_system *system)
{
    if (!system->commits_cover_output)
        deliver((memory_member *)system);
}

static bool send_record(neap_system *system, neap_destination *destination, const neap_record *record)
{
    memory_member *member = (memory_member *)system;
    assert(record->partition >= 0 && record->partition < destination->partition_count);
    if (member->faults.producer_full || (member->commit && system->commits_cover_output))
        return false;

    neap_queue_push(&member->unsent, record)->source = ((memory_destination *)destination)->index;
    size_t batch_records = member->faults.batch_records ? member->faults.batch_records : BATCH_RECORDS;
    if (member->unsent.count >= batch_records || member->unsent.bytes >= BATCH_BYTES)
        flush(system);
    return true;
}

static void start_commit(neap_system *system, neap_commit *commit)
{
    memory_member *member = (memory_member *)system;
    assert(!member->commit);
    member->commit = commit;
    member->commit_settled = false;
}

static void abort_output(neap_system *system)
{
    memory_member *member = (memory_member *)system;
    assert(!member->commit);
    neap_queue_clear(&member->unsent);
    member->output_lost = member->loss_unreported = false;
}

static void destroy(neap_system *system)
{
    memory_member *member = (memory_member *)system;
    neap_memory_leave(member);
    neap_queue_clear(&member->unsent);
    neap_memory_free_destinations(member);
    free(member->sources);
    free(member);
}

static const neap_system_methods methods = {
    .poll = poll_events,
    .wake_in_ms = wake_in_ms,
    .release = neap_memory_release,
    .partition_count = partition_count,
    .horizon = horizon,
    .locate = locate,
    .open = neap_memory_open,
    .close = neap_memory_close,
    .peek = neap_memory_peek,
    .pop = neap_memory_pop,
    .position = neap_memory_position,
    .lag = neap_memory_lag,
    .destination = neap_memory_destination,
    .send = send_record,
    .flush = flush,
    .commit = start_commit,
    .abort = abort_output,
    .destroy = destroy,
};

neap_system *neap_cluster_connect(neap_cluster *cluster, const neap_job *job)
{
    memory_member *member = neap_alloc(1, sizeof *member);
    member->base =
        (neap_system){.methods = &methods, .descriptor = -1, .commits_cover_output = job->exactly_once};
    member->cluster = cluster;
    member->sources = neap_alloc((size_t)job->source_count, sizeof *member->sources);

    /* Users' inputs come first, so the task count is known by the time Neap's own topics need it. */
    for (int i = 0; i < job->source_count; i++) {
        neap_stream_role role = job->sources[i].role;
        memory_topic *topic = neap_memory_topic(cluster, job->sources[i].topic);
        if (role == NEAP_STREAM_REPARTITION || role == NEAP_STREAM_CHANGELOG)
            neap_memory_widen(topic, neap_memory_task_count(member));
        member->sources[member->source_count++] = (memory_source){topic, role, topic->partition_count};
    }
    neap_memory_join(member);
    return &member->base;
}

neap_faults *neap_cluster_faults(neap_system *system)
{
    return &((memory_member *)system)->faults;
}

bool neap_cluster_is_committing(const neap_system *system)
{
    return ((const memory_member *)system)->commit != NULL;
}
