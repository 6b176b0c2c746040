#include "assignment.h"

#include <stdio.h>
#include <stdlib.h>

#include "checkpoint.h"
#include "closing.h"
#include "inputs.h"
#include "snapshot.h"
#include "tables.h"

#define PROMPT_RESTARTS 3
#define RESTART_BACKOFF_MS 200
#define LONGEST_RESTART_BACKOFF_MS 5000

static neap_task *create_task(neap_container *container, int32_t partition)
{
    const neap_job *job = container->job;
    neap_task *task = neap_alloc(1, sizeof *task);
    task->container = container;
    task->partition = partition;
    task->ended_ms = -1;
    (void)snprintf(task->name, sizeof task->name, "Partition %d", partition);
    task->locations = neap_alloc((size_t)job->source_count, sizeof *task->locations);
    task->inputs = neap_alloc((size_t)job->input_count, sizeof *task->inputs);
    task->tables = (neap_table_copy **)neap_alloc((size_t)job->table_count, sizeof(void *));
    task->changelog_offsets = neap_alloc((size_t)job->store_count, sizeof *task->changelog_offsets);
    return task;
}

void neap_task_destroy(neap_task *task)
{
    for (int i = 0; i < task->container->job->input_count; i++)
        if (task->inputs[i].lag)
            neap_metric_set(task->inputs[i].lag, NEAP_METRIC_UNKNOWN);
    neap_task_forget_sends(task);
    neap_snapshot_drop(task, &task->pending);
    if (task->state)
        neap_state_close(task->state);
    json_decref(task->stamp);
    json_decref(task->located_stamp);
    free(task->wait);
    free(task->held);
    free(task->locations);
    free(task->inputs);
    free((void *)task->tables);
    free(task->changelog_offsets);
    free(task);
}

/* Where the task is in the container's list, or would go. */
static size_t index_of(const neap_container *container, int32_t partition, bool *found)
{
    size_t index = 0;
    while (index < container->task_count && container->tasks[index]->partition < partition)
        index++;
    *found = index < container->task_count && container->tasks[index]->partition == partition;
    return index;
}

static void insert_task(neap_container *container, size_t index, neap_task *task)
{
    container->tasks =
        (neap_task **)neap_realloc((void *)container->tasks, (container->task_count + 1) * sizeof(void *));
    for (size_t i = container->task_count++; i > index; i--)
        container->tasks[i] = container->tasks[i - 1];
    container->tasks[index] = task;
}

static void log_change(const neap_container *container, const neap_event *event)
{
    if (event->partition_count == 0) {
        if (!container->assigned)
            neap_log(NEAP_LOG_INFO, "joined the group, and has no task yet");
        return;
    }
    neap_buffer list = {0};
    for (size_t i = 0; i < event->partition_count; i++)
        neap_buffer_printf(&list, "%s%d", i ? ", " : "", event->partitions[i]);
    const char *plural = event->partition_count > 1 ? "s" : "";
    if (event->kind == NEAP_EVENT_LOST)
        neap_log(NEAP_LOG_WARN, "lost partition%s %s; work since the last checkpoint will be done again",
                 plural, list.data);
    else
        neap_log(container->system->replayable ? NEAP_LOG_DEBUG : NEAP_LOG_INFO, "%s partition%s %s",
                 event->kind == NEAP_EVENT_ASSIGNED ? "assigned" : "handing over", plural, list.data);
    neap_buffer_free(&list);
}

void neap_assignment_change(neap_container *container, const neap_event *event)
{
    log_change(container, event);
    container->assigned = true;
    container->must_release = event->kind != NEAP_EVENT_ASSIGNED;
    for (size_t i = 0; i < event->partition_count; i++) {
        bool found;
        size_t index = index_of(container, event->partitions[i], &found);
        if (event->kind == NEAP_EVENT_ASSIGNED && !found)
            insert_task(container, index, create_task(container, event->partitions[i]));
        if (event->kind == NEAP_EVENT_ASSIGNED || !found)
            continue;
        neap_task *task = container->tasks[index];
        task->leaving = true;
        (event->kind == NEAP_EVENT_LOST ? neap_task_abandon : neap_task_close)(task);
    }
}

void neap_assignment_restart_all(neap_container *container)
{
    for (size_t i = 0; i < container->task_count; i++)
        neap_task_restart(container->tasks[i]);
    neap_tables_close(container, container->global_tables);
}

static void check_table_partitions(neap_container *container, int source)
{
    const neap_job *job = container->job;
    int32_t count = container->partition_counts[source];
    bool matched = count == 0;
    for (int i = 0; i < job->input_count; i++)
        matched |= container->partition_counts[i] == count;
    if (!matched)
        neap_container_fail(
            container,
            "table '%s' has %d partitions, and no input has that many, so tasks would not find "
            "their keys in it. Partition it like the input, or declare it with global = true",
            job->sources[source].id, count);
}

void neap_assignment_resize(neap_container *container)
{
    const neap_job *job = container->job;
    bool changed = false;
    for (int source = 0; source < job->source_count; source++) {
        int32_t before = container->partition_counts[source];
        int32_t now = container->io->partition_count(container->system, source);
        if (now == before)
            continue;
        if (before > 0 && source < job->input_count && job->store_count > 0) {
            neap_inputs_refuse_resize(container, source, before, now);
            return;
        }
        if (before > 0)
            neap_log(NEAP_LOG_INFO, "topic '%s' now has %d partitions", job->sources[source].topic, now);
        changed = true;
    }
    if (!changed)
        return;

    neap_assignment_restart_all(container);
    for (int source = 0; source < job->source_count; source++)
        container->partition_counts[source] = container->io->partition_count(container->system, source);
    for (int source = 0; source < job->source_count; source++)
        if (job->sources[source].role == NEAP_STREAM_TABLE)
            check_table_partitions(container, source);
}

static void restart(neap_task *task)
{
    task->phase = TASK_LOCATING;
    task->restarting = task->positioned = task->must_snapshot = false;
    task->spilled_bytes = 0;
    if (task->restarts > PROMPT_RESTARTS)
        task->retry_at_ms =
            task->container->now_ms +
            neap_time_earlier((int64_t)(task->restarts - PROMPT_RESTARTS) * RESTART_BACKOFF_MS,
                              LONGEST_RESTART_BACKOFF_MS);
    neap_count(task->container, "neap_task_restarts_total", NULL, NULL);
}

void neap_assignment_advance(neap_container *container)
{
    size_t kept = 0;
    bool leaving = false;
    for (size_t i = 0; i < container->task_count; i++) {
        neap_task *task = container->tasks[i];
        bool idle = !neap_task_is_checkpointing(task);
        task->awaits_checkpoint &= !idle;
        if (task->phase == TASK_CLOSING && idle && !task->wants_save) {
            task->phase = TASK_CLOSED;
            neap_wake_at_once(container);
        }
        bool closed = task->phase == TASK_CLOSED && idle;
        if (closed)
            neap_tables_note_closed(task);
        if (closed && task->leaving) {
            neap_task_destroy(task);
            continue;
        }
        if (closed && task->restarting && !container->stopping) {
            restart(task);
            neap_wake_at_once(container);
        }
        leaving |= task->leaving;
        container->tasks[kept++] = task;
    }
    container->task_count = kept;

    if (container->must_release && !leaving) {
        container->must_release = false;
        container->io->release(container->system);
        neap_wake_at_once(container);
    }
}
