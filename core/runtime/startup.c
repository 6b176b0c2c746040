#include "startup.h"

#include <stdlib.h>

#include "closing.h"
#include "effects.h"
#include "inputs.h"
#include "lifecycle.h"
#include "policy.h"
#include "restore.h"
#include "stamp.h"
#include "tables.h"

static void add_location(neap_buffer *lookup, int source, int32_t partition)
{
    neap_location location = {.source = source,
                              .partition = partition,
                              .checkpoint = NEAP_NO_OFFSET,
                              .tombstone_retention_ms = NEAP_NEVER};
    neap_buffer_append(lookup, &location, sizeof location);
}

static bool is_global(const neap_job *job, int source)
{
    return job->sources[source].role == NEAP_STREAM_GLOBAL_TABLE;
}

static void add_task(neap_buffer *lookup, neap_task *task)
{
    const neap_job *job = task->container->job;
    task->being_located = true;
    for (int source = 0; source < job->source_count; source++)
        if (job->sources[source].role == NEAP_STREAM_CHANGELOG ||
            (!is_global(job, source) && neap_task_reads(task, source)))
            add_location(lookup, source, task->partition);
}

static bool has_location(const neap_buffer *lookup, int source, int32_t partition)
{
    const neap_location *locations = (const neap_location *)(void *)lookup->data;
    for (size_t i = 0; i < lookup->size / sizeof *locations; i++)
        if (locations[i].source == source && locations[i].partition == partition)
            return true;
    return false;
}

/* Partition 0's checkpoint says which of an input's partitions are newer than the job. */
static void add_first_partitions(neap_buffer *lookup, const neap_container *container)
{
    for (int source = 0; source < container->job->input_count && !container->system->replayable; source++)
        if (container->job->sources[source].offset_default == NEAP_RESET_UPCOMING &&
            container->partition_counts[source] > 0 && !has_location(lookup, source, 0))
            add_location(lookup, source, 0);
}

static bool lacks_global_table(const neap_container *container, int table)
{
    const neap_table_spec *spec = &container->job->tables[table];
    return spec->kind == NEAP_TABLE_TOPIC && is_global(container->job, spec->source) &&
           !container->global_tables[table];
}

static void begin_lookup(neap_container *container)
{
    neap_buffer lookup = {0};
    for (size_t i = 0; i < container->task_count; i++) {
        neap_task *task = container->tasks[i];
        if (task->phase == TASK_LOCATING && !task->held &&
            neap_policy_wait_is_over(container, &task->retry_at_ms))
            add_task(&lookup, task);
    }
    if (lookup.size == 0)
        return;
    add_first_partitions(&lookup, container);
    for (int table = 0; table < container->job->table_count; table++) {
        int source = container->job->tables[table].source;
        for (int32_t i = 0; lacks_global_table(container, table) && i < container->partition_counts[source];
             i++)
            add_location(&lookup, source, i);
    }
    container->lookup = (neap_location *)(void *)lookup.data;
    container->lookup_count = lookup.size / sizeof *container->lookup;
    container->io->locate(container->system, container->lookup, container->lookup_count);
    neap_wake_at_once(container);
}

static void open_global_table(neap_container *container, int table)
{
    int source = container->job->tables[table].source;
    size_t first = 0;
    size_t count = 0;
    for (size_t i = 0; i < container->lookup_count; i++)
        if (container->lookup[i].source == source && count++ == 0)
            first = i;
    if (count ==
        (size_t)container->partition_counts[source]) /* Else it grew meanwhile, and all start again. */
        container->global_tables[table] = neap_table_open(container, table, container->lookup + first, count);
}

static void open_tables(neap_task *task)
{
    const neap_job *job = task->container->job;
    for (int table = 0; table < job->table_count; table++) {
        int source = job->tables[table].source;
        if (job->tables[table].kind == NEAP_TABLE_TOPIC && !is_global(job, source))
            task->tables[table] = neap_table_open(task->container, table, &task->locations[source],
                                                  neap_task_reads(task, source) ? 1 : 0);
    }
}

/* Whether the partition was added after the job first read the input, so that all its records are upcoming.
 */
static bool is_newer_than_job(const neap_container *container, const neap_location *location)
{
    const neap_stream *stream = &container->job->sources[location->source];
    if (stream->offset_default != NEAP_RESET_UPCOMING || location->checkpoint != NEAP_NO_OFFSET ||
        container->system->replayable)
        return false;
    const neap_location *first = container->lookup;
    while (first->source != location->source || first->partition != 0)
        first++;
    json_t *stamp;
    neap_error ignored; /* Task 0 reports it. */
    bool newer = first->checkpoint != NEAP_NO_OFFSET &&
                 neap_stamp_parse(neap_bytes_of(first->metadata), &stamp, &ignored);
    if (newer) {
        newer = location->partition >= neap_stamp_first_partitions(stamp, stream->topic);
        json_decref(stamp);
    }
    return newer;
}

/* Takes the task's locations, and gives the newest stamp among its offsets' metadata. */
static bool read_lookup(neap_task *task, json_t **newest, neap_error *error)
{
    const neap_container *container = task->container;
    for (size_t i = 0; i < container->lookup_count; i++) {
        const neap_location *location = &container->lookup[i];
        if (location->partition != task->partition || is_global(container->job, location->source))
            continue;
        task->locations[location->source] = *location;
        task->locations[location->source].metadata = NULL;
        if (is_newer_than_job(container, location))
            task->locations[location->source].checkpoint = location->oldest;

        json_t *stamp;
        if (!neap_stamp_parse(neap_bytes_of(location->metadata), &stamp, error))
            return false;
        bool newer = !*newest || neap_stamp_sequence(stamp) > neap_stamp_sequence(*newest);
        json_decref(newer ? *newest : stamp);
        *newest = newer ? stamp : *newest;
    }
    return true;
}

/* A task that reached the end in this run, perhaps in another container, must not announce it twice. */
static int64_t earlier_end_ms(const neap_container *container, const json_t *checkpoint)
{
    int64_t ended_ms = neap_stamp_ended_ms(checkpoint);
    return container->system->replayable || ended_ms > container->started_ms ? ended_ms : -1;
}

static void begin_restore(neap_task *task)
{
    neap_container *container = task->container;
    json_t *checkpoint = NULL;
    neap_error error;
    task->being_located = false;
    if (!read_lookup(task, &checkpoint, &error)) {
        neap_container_fail(container, "%s: %s", task->name, error.message);
        json_decref(checkpoint);
        return;
    }
    json_decref(task->stamp);
    task->stamp = NULL;
    task->phase = TASK_RESTORING;
    json_decref(task->located_stamp);
    task->located_stamp = checkpoint;
    task->located_sequence = neap_stamp_sequence(checkpoint);
    task->ended_ms = earlier_end_ms(container, checkpoint);
    task->window_at_ms = NEAP_NEVER;
    neap_inputs_reset(task);
    open_tables(task);
    if (container->job->store_count > 0 && neap_restore_begin(task, checkpoint) == NEAP_RESTORE_FAILED)
        neap_restore_end(task);
}

void neap_startup_located(neap_container *container)
{
    for (int table = 0; table < container->job->table_count && !container->stopping; table++)
        if (lacks_global_table(container, table))
            open_global_table(container, table);
    for (size_t i = 0; i < container->task_count && !container->stopping; i++)
        if (container->tasks[i]->being_located)
            begin_restore(container->tasks[i]);
    neap_startup_discard_lookup(container);
}

void neap_startup_discard_lookup(neap_container *container)
{
    for (size_t i = 0; i < container->lookup_count; i++)
        free(container->lookup[i].metadata);
    free(container->lookup);
    container->lookup = NULL;
    container->lookup_count = 0;
}

static void advance_restore(neap_task *task)
{
    neap_restore_result result = task->restore ? neap_restore_advance(task) : NEAP_RESTORE_DONE;
    if (result == NEAP_RESTORE_BUSY)
        return;
    neap_restore_end(task);
    if (result == NEAP_RESTORE_AGAIN)
        neap_task_abandon(task);
    else if (result == NEAP_RESTORE_DONE && neap_inputs_match_state(task) && neap_tables_are_caught_up(task))
        task->phase = TASK_STARTING;
}

void neap_startup_complete(neap_task *task)
{
    neap_container *container = task->container;
    int64_t window_ms = container->job->window_ms;
    int64_t next_window_ms = neap_time_after(neap_clock_monotonic_ms(container->clock), window_ms);
    bool windows = window_ms > 0 && container->job->methods & NEAP_HAS_WINDOW;
    task->window_at_ms = windows ? neap_time_earlier(task->window_at_ms, next_window_ms) : NEAP_NEVER;
    task->phase = TASK_RUNNING;
    task->reloading = false;
    neap_buffer_free(&task->saved);
    neap_wake_at_once(container);
}

static void start_code(neap_task *task)
{
    neap_container *container = task->container;
    neap_call_args call;
    neap_outcome outcome = neap_lifecycle_start(task, &call);
    if (neap_task_has_fault(task))
        return;
    if (outcome == NEAP_RETRY) {
        neap_policy_retry(container, &call);
    } else if (outcome == NEAP_RAISED) {
        neap_policy_halt(container, &call);
        neap_task_abandon(task);
    } else if (task->positioned || neap_inputs_open(task)) {
        neap_log(NEAP_LOG_DEBUG, "%s is running", task->name);
        neap_startup_complete(task);
    }
}

static void start_container_code(neap_container *container)
{
    neap_call_args call;
    neap_outcome outcome = neap_lifecycle_start_container(container, &call);
    if (outcome == NEAP_RETRY)
        neap_policy_retry(container, &call);
    else if (outcome == NEAP_RAISED)
        neap_policy_halt(container, &call);
}

void neap_startup_advance(neap_container *container)
{
    if (container->stopping || !container->assigned)
        return;
    if (!container->lookup && !container->must_abort)
        begin_lookup(container);
    if (!container->code_started && !container->held &&
        neap_policy_wait_is_over(container, &container->retry_at_ms))
        start_container_code(container);

    for (size_t i = 0; i < container->task_count && !container->stopping; i++) {
        neap_task *task = container->tasks[i];
        if (task->phase == TASK_RUNNING || neap_task_has_fault(task))
            continue;
        if (task->phase == TASK_RESTORING)
            advance_restore(task);
        if (task->phase == TASK_STARTING && container->code_started &&
            neap_policy_wait_is_over(container, &task->retry_at_ms))
            start_code(task);
    }
}
