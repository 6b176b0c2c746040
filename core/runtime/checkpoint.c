#include "checkpoint.h"

#include <stdlib.h>

#include "chooser.h"
#include "closing.h"
#include "effects.h"
#include "lifecycle.h"
#include "outbox.h"
#include "policy.h"
#include "snapshot.h"
#include "tables.h"

/* Brokers expire even a live group's offsets on the topics that it does not subscribe to. */
#define REFRESH_INTERVAL_MS ((int64_t)60 * 60 * 1000)
/* How far the local copy may fall behind, and so how much of the changelog a restart replays. */
#define SAVE_INTERVAL_MS 30000

typedef struct neap_commit_round {
    neap_commit request;
    neap_position *positions;
    int64_t began_us;
} neap_commit_round;

static bool has_news(const neap_task *task)
{
    return (task->called && task->phase == TASK_RUNNING) || neap_snapshot_is_outdated(task);
}

/* A sink may act on time alone, so it hears of each interval even if no commit comes of it. */
static bool expects_each_interval(const neap_task *task)
{
    const neap_job *job = task->container->job;
    return !job->streams_module && job->methods & (NEAP_HAS_FLUSH | NEAP_HAS_PRE_COMMIT) &&
           task->phase == TASK_RUNNING && !task->held && !task->retry_at_ms;
}

static void refresh_offsets(neap_container *container)
{
    container->refresh_at_ms = container->now_ms + REFRESH_INTERVAL_MS;
    if (container->system->short_changelogs)
        return;
    for (size_t i = 0; i < container->task_count; i++) {
        neap_task *task = container->tasks[i];
        if (task->phase == TASK_RUNNING && !has_news(task))
            task->must_snapshot = task->wants_checkpoint = true;
    }
}

void neap_checkpoint_tick(neap_container *container)
{
    if (neap_is_due(container, container->refresh_at_ms))
        refresh_offsets(container);
    int64_t interval_ms = container->job->commit_ms;
    if (interval_ms < 0 || container->now_ms < container->commit_at_ms)
        return;
    int64_t overdue_ms = interval_ms ? (container->now_ms - container->commit_at_ms) % interval_ms : 0;
    container->commit_at_ms = neap_time_after(container->now_ms - overdue_ms, interval_ms);
    for (size_t i = 0; i < container->task_count; i++)
        container->tasks[i]->called |= expects_each_interval(container->tasks[i]);
    container->checkpoint_due |= neap_any_task(container, has_news);
}

/* False if the task must try again later, or is abandoned. */
static bool settle(neap_task *task)
{
    if (task->parking)
        return false;
    if (task->phase != TASK_RUNNING || !has_news(task))
        return true;
    neap_supply ignored;
    neap_chooser_peek(task, &ignored); /* Moves its positions past transaction markers. */

    neap_call_args call;
    neap_outcome outcome = neap_lifecycle_settle(task, &call);
    if (outcome == NEAP_RETRY) {
        neap_policy_retry(task->container, &call);
    } else if (outcome == NEAP_RAISED && !neap_task_has_fault(task)) {
        neap_policy_halt(task->container, &call);
        neap_task_abandon(task);
    }
    return outcome == NEAP_OK && !task->parking;
}

static void take_snapshot(neap_task *task)
{
    neap_container *container = task->container;
    task->wants_checkpoint = false;
    neap_wake_at_once(container);
    if (neap_task_has_fault(task) || !neap_snapshot_take(task))
        return;
    if (task->state && task->pending)
        task->wants_save |=
            container->system->short_changelogs || task->spilled_bytes > 0 ||
            (container->state_folder && container->now_ms - task->saved_at_ms >= SAVE_INTERVAL_MS);
}

static bool holds_up_commit(const neap_task *task)
{
    return task->parking && !neap_task_sits_out(task);
}

/* Returns whether the pending snapshots match the output that a commit would seal. */
static bool take_together(neap_container *container)
{
    if (!container->checkpoint_due && !neap_any_task(container, neap_task_joins_next_checkpoint))
        return true;
    if (neap_any_task(container, holds_up_commit))
        return false;
    for (size_t i = 0; i < container->task_count; i++) {
        if (!neap_policy_waits_to_flush(container->tasks[i]))
            continue;
        if (!container->must_release)
            return false;
        neap_task_restart(container->tasks[i]); /* Or the whole group would wait with it. */
    }
    for (size_t i = 0; i < container->task_count; i++)
        if (!settle(container->tasks[i]) && !neap_task_sits_out(container->tasks[i]))
            return false;
    for (size_t i = 0; i < container->task_count; i++)
        if (!container->tasks[i]->parking)
            take_snapshot(container->tasks[i]);
    container->checkpoint_due = false;
    return true;
}

static void take_separately(neap_container *container)
{
    bool all = container->checkpoint_due && !container->commit;
    container->checkpoint_due &= !all;
    for (size_t i = 0; i < container->task_count; i++) {
        neap_task *task = container->tasks[i];
        task->wants_checkpoint |= all && has_news(task);
        if (task->wants_checkpoint && !neap_policy_waits_to_flush(task) && settle(task))
            take_snapshot(task);
    }
}

static void add_snapshot(neap_commit_round *round, neap_task *task)
{
    const neap_job *job = task->container->job;
    neap_commit *request = &round->request;
    const neap_snapshot *snapshot = task->in_flight = task->pending;
    task->pending = NULL;
    task->in_flight_sequence = task->sequence;
    /* All its offsets, moved or not: a transaction without offsets would not be fenced. */
    for (int i = 0; i < job->input_count; i++)
        if (task->inputs[i].present)
            round->positions[request->position_count++] =
                (neap_position){i, task->partition, snapshot->offsets[i], snapshot->metadata};
    for (int i = 0; i < job->store_count; i++)
        request->changes[request->changes_count++] = (neap_changes){
            job->stores[i].source, task->partition, neap_buffer_bytes(&snapshot->changes[i]), NEAP_NO_OFFSET};
}

static void submit(neap_container *container)
{
    const neap_job *job = container->job;
    neap_commit_round *round = neap_alloc(1, sizeof *round);
    round->request.positions = round->positions =
        neap_alloc(container->task_count * (size_t)job->input_count, sizeof *round->positions);
    round->request.changes =
        neap_alloc(container->task_count * (size_t)job->store_count, sizeof(neap_changes));
    for (size_t i = 0; i < container->task_count; i++)
        if (container->tasks[i]->pending)
            add_snapshot(round, container->tasks[i]);

    round->began_us = neap_real_us();
    container->commit = round;
    container->unconfirmed_output = false;
    container->io->commit(container->system, &round->request);
    neap_wake_at_once(container);
}

static bool has_pending(const neap_task *task)
{
    return task->pending != NULL;
}

/* Its snapshot may be half taken. The loop abandons it at its next step. */
static bool is_faulty(const neap_task *task)
{
    return task->positioned && neap_task_has_fault(task);
}

bool neap_checkpoint_advance(neap_container *container)
{
    if (container->must_abort && !container->commit) {
        container->io->abort(container->system);
        container->must_abort = container->unconfirmed_output = false;
        neap_wake_at_once(container);
    }

    bool consistent = true;
    if (!container->atomic)
        take_separately(container);
    else if (!container->commit)
        consistent = take_together(container);

    if (neap_checkpoints_are_automatic(container) && !container->checkpoint_due &&
        (neap_any_task(container, has_news) || neap_any_task(container, expects_each_interval)))
        neap_wake_at(container, container->commit_at_ms);
    if (neap_any_task(container, is_faulty)) {
        neap_wake_at_once(container);
        return false;
    }
    if (!consistent || container->commit || container->must_abort || neap_outbox_backlog(container) > 0 ||
        !neap_any_task(container, has_pending))
        return false;
    submit(container);
    return true;
}

void neap_checkpoint_confirm_output(neap_container *container)
{
    submit(container);
}

/* `changes` are the task's own, and are returned moved on to the next task's. */
static const neap_changes *note_committed(neap_task *task, const neap_changes *changes)
{
    const neap_job *job = task->container->job;
    for (int i = 0; i < job->input_count; i++)
        task->inputs[i].checkpoint = task->in_flight->offsets[i];
    for (int i = 0; i < job->store_count; i++)
        task->changelog_offsets[i] = changes++->last_offset;
    json_decref(task->stamp);
    task->stamp = task->state ? json_incref(task->in_flight->stamp) : NULL;
    task->restarts = 0;
    neap_tables_note_commit(task, task->in_flight_sequence);
    return changes;
}

static void note_success(neap_container *container)
{
    const neap_changes *changes = container->commit->request.changes;
    for (size_t i = 0; i < container->task_count; i++)
        if (container->tasks[i]->in_flight)
            changes = note_committed(container->tasks[i], changes);
    if (container->commit->request.position_count == 0)
        return;
    neap_count(container, "neap_checkpoints_total", NULL, NULL);
    neap_metric_observe(neap_metrics_builtin(container->metrics, NEAP_HISTOGRAM,
                                             "neap_checkpoint_duration_seconds",
                                             "Time from the start of a commit to its answer.", NULL),
                        (double)(neap_real_us() - container->commit->began_us) / 1e6);
}

static void note_failure(neap_container *container, const char *failure)
{
    if (container->commit->request.position_count == 0) {
        if (!container->failure)
            neap_container_fail(container, "some output was not delivered: %s", failure);
        return;
    }
    neap_count(container, "neap_checkpoint_failures_total", NULL, NULL);
    if (failure[0])
        neap_log(NEAP_LOG_WARN, "a checkpoint failed, and its tasks go back to the last one that did not: %s",
                 failure);
    if (container->atomic) {
        neap_tasks_abandon_all(container);
        return;
    }
    for (size_t i = 0; i < container->task_count; i++)
        if (container->tasks[i]->in_flight)
            neap_task_abandon(container->tasks[i]);
}

void neap_checkpoint_finish(neap_container *container, const char *failure)
{
    if (failure)
        note_failure(container, failure);
    else
        note_success(container);
    neap_checkpoint_discard(container);
}

void neap_checkpoint_discard(neap_container *container)
{
    if (!container->commit)
        return;
    for (size_t i = 0; i < container->task_count; i++)
        neap_snapshot_drop(container->tasks[i], &container->tasks[i]->in_flight);
    free(container->commit->positions);
    free(container->commit->request.changes);
    free(container->commit);
    container->commit = NULL;
}
