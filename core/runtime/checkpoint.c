#include "checkpoint.h"

#include <assert.h>
#include <stdlib.h>

#include "chooser.h"
#include "closing.h"

/* Brokers expire even a live group's offsets on the topics that it does not subscribe to. */
#define REFRESH_INTERVAL_MS ((int64_t)60 * 60 * 1000)
/* How far the local copy may fall behind, and so how much of the changelog a restart replays. */
#define SAVE_INTERVAL_MS ((int64_t)30000)
#define SLOW_COMMIT_BYTES (256 * NEAP_KIB)
/* How long busy tasks gather repartition records for one commit. */
#define REPARTITION_LINGER_MS 100
#define CALL_PATIENCE_MS 2000

void neap_checkpointer_init(neap_checkpointer *checkpointer, neap_task_set *set)
{
    *checkpointer =
        (neap_checkpointer){.set = set, .refresh_at_ms = set->env->now_ms, .repartition_at_ms = NEAP_NEVER};
    neap_checkpoint_begin_interval(checkpointer, set->env->now_ms);
}

void neap_checkpointer_free(neap_checkpointer *checkpointer)
{
    free(checkpointer->commit.positions);
    free(checkpointer->commit.changes);
    free(checkpointer->commit.records);
    checkpointer->commit = (neap_commit){0};
    checkpointer->commit_bytes = 0;
}

void neap_checkpoint_begin_interval(neap_checkpointer *checkpointer, int64_t now_ms)
{
    checkpointer->interval_at_ms = neap_time_after(now_ms, checkpointer->set->env->job->commit_ms);
}

static bool has_news(const neap_task *task)
{
    return (task->snapshots.flush_due && task->phase == TASK_RUNNING) || neap_snapshot_is_outdated(task);
}

static bool is_mid_call(const neap_task *task)
{
    return task->waiting.call && task->waiting.call->run.state != NEAP_RUN_NONE;
}

/* Its flush would find in Lua what that call has half done. */
static bool must_end_call(const neap_task *task)
{
    return is_mid_call(task) && task->phase == TASK_RUNNING &&
           task->env->job->methods & (NEAP_HAS_FLUSH | NEAP_HAS_PRE_COMMIT) && has_news(task);
}

bool neap_checkpoint_awaits_call(const neap_task *task)
{
    return task->snapshots.requested && must_end_call(task);
}

/* The task then stops after its call. Under exactly_once the open transaction cannot wait for long, and the
 * call is made again after the checkpoint, with the replies that it has. */
static bool hold_for_call(neap_task *task)
{
    neap_env *env = task->env;
    neap_waiting_set_aside(task); /* Its own writes are no news. */
    if (!must_end_call(task))
        return false;
    neap_snapshot_request(task);
    if (!env->job->exactly_once || env->system->replayable ||
        !neap_is_due(env, task->snapshots.requested_ms + CALL_PATIENCE_MS))
        return true;
    neap_waiting_undo(task);
    return false;
}

/* A sink may act on time alone, so it hears of each interval even if no commit comes of it. */
static bool expects_each_interval(const neap_task *task)
{
    const neap_job *job = task->env->job;
    return !job->streams_module && job->methods & (NEAP_HAS_FLUSH | NEAP_HAS_PRE_COMMIT) &&
           task->phase == TASK_RUNNING && !neap_task_is_suspended(task) && !is_mid_call(task);
}

static void refresh_offsets(neap_task_set *set)
{
    NEAP_EACH_TASK (set, task) {
        if (!set->env->system->short_changelogs && task->phase == TASK_RUNNING && !has_news(task)) {
            neap_snapshot_mark_dirty(task);
            neap_snapshot_request(task);
        }
    }
}

void neap_checkpoint_tick(neap_checkpointer *checkpointer)
{
    neap_task_set *set = checkpointer->set;
    neap_env *env = set->env;
    if (neap_is_due(env, checkpointer->refresh_at_ms)) {
        checkpointer->refresh_at_ms = env->now_ms + REFRESH_INTERVAL_MS;
        refresh_offsets(set);
    }
    int64_t interval_ms = env->job->commit_ms;
    if (interval_ms < 0 || env->now_ms < checkpointer->interval_at_ms)
        return;
    int64_t overdue_ms = interval_ms ? (env->now_ms - checkpointer->interval_at_ms) % interval_ms : 0;
    neap_checkpoint_begin_interval(checkpointer, env->now_ms - overdue_ms);
    NEAP_EACH_TASK (set, task)
        if (expects_each_interval(task))
            neap_snapshot_set_flush_due(task, true);
    if (neap_tasks_any(set, has_news))
        neap_snapshots_set_due(set, true);
}

static bool has_repartitioned(const neap_task *task)
{
    return neap_checkpoint_repartitioned_bytes(task) > 0;
}

void neap_checkpoint_pass_on_repartitioned(neap_checkpointer *checkpointer, neap_supply supply)
{
    neap_task_set *set = checkpointer->set;
    neap_env *env = set->env;
    if (!env->system->commits_write_repartitions || !neap_tasks_any(set, has_repartitioned)) {
        checkpointer->repartition_at_ms = NEAP_NEVER;
        return;
    }
    if (checkpointer->repartition_at_ms == NEAP_NEVER)
        checkpointer->repartition_at_ms = env->now_ms + REPARTITION_LINGER_MS;
    /* A task with a pending snapshot would stand still until the commit in flight is answered. */
    if (set->outbox.committing || (supply != NEAP_SUPPLY_EMPTY && neap_checkpoint_limit_has_room(set) &&
                                   !neap_is_due(env, checkpointer->repartition_at_ms)))
        return;
    checkpointer->repartition_at_ms = NEAP_NEVER;
    NEAP_EACH_TASK (set, task)
        if (has_repartitioned(task))
            neap_snapshot_request(task);
}

static bool is_pending(const neap_task *task)
{
    return task->snapshots.pending != NULL;
}

/* Where commits cover output, a parked task holds up the others only if the commit would cover some of its
 * own. Otherwise it keeps the checkpoint that it has. */
static bool sits_out(const neap_task *task)
{
    return neap_task_is_parked(task) && !task->snapshots.dirty;
}

static bool has_uncovered_output(const neap_task *task)
{
    return task->inputs.positioned && task->snapshots.dirty;
}

static bool holds_up_commit(const neap_task *task)
{
    return neap_task_is_parked(task) && !sits_out(task);
}

static bool joins_next_checkpoint(const neap_task *task)
{
    return task->snapshots.requested && !sits_out(task);
}

/* Where commits cover output, none may be sent between a request or a snapshot and its commit. Elsewhere a
 * commit begins only with an empty outbox, which busy tasks would fill again each time that it has room. */
bool neap_checkpoint_stops_tasks(const neap_task_set *set)
{
    if (set->env->atomic_output)
        return (neap_tasks_any(set, joins_next_checkpoint) &&
                !neap_tasks_any(set, neap_checkpoint_awaits_call)) ||
               neap_tasks_any(set, is_pending);
    return !set->outbox.committing && neap_tasks_any(set, is_pending);
}

/* False if the task must try again later, or is abandoned. */
static bool prepare(neap_task *task)
{
    if (neap_task_is_parked(task) || hold_for_call(task))
        return false;
    if (task->phase != TASK_RUNNING || !has_news(task))
        return true;
    neap_supply ignored;
    if (!task->waiting.call)
        neap_chooser_peek(task, &ignored); /* Moves its positions past transaction markers. */
    return neap_step_succeeded(neap_lifecycle_prepare_checkpoint(task)) && !neap_task_is_parked(task);
}

static size_t bytes_to_commit(const neap_task *task)
{
    return neap_stores_changed_bytes(&task->stores) + neap_checkpoint_repartitioned_bytes(task);
}

/* A task stands still from a snapshot that it is to save until the commit is answered. So one with a small
 * share of a large commit, which has `total_bytes`, waits a while for a quicker one. */
static bool is_save_due(const neap_task *task, size_t total_bytes)
{
    const neap_env *env = task->env;
    bool is_slow =
        task->set->outbox.committing ||
        (total_bytes > SLOW_COMMIT_BYTES && bytes_to_commit(task) < total_bytes / task->set->count / 8);
    return env->state_folder &&
           env->now_ms - task->stores.saved_at_ms >= (is_slow ? 2 : 1) * SAVE_INTERVAL_MS;
}

static void take_snapshot(neap_task *task, size_t total_bytes)
{
    bool saves = task->env->system->short_changelogs || is_save_due(task, total_bytes);
    neap_wake_at_once(task->env);
    if (neap_snapshot_take(task) && task->snapshots.pending && (saves || task->stores.spilled_bytes > 0))
        neap_stores_request_save(&task->stores, false);
}

/* Returns whether the pending snapshots match the output that a commit would cover. */
static bool take_together(neap_task_set *set, bool rebalancing)
{
    /* A reload, or the end of a parking, can send after the snapshots were taken. */
    bool outdated = neap_tasks_any(set, is_pending) && neap_tasks_any(set, has_uncovered_output);
    if (!set->checkpoint.due && !outdated && !neap_tasks_any(set, joins_next_checkpoint))
        return true;
    bool is_held_up = neap_tasks_any(set, holds_up_commit);
    NEAP_EACH_TASK (set, task)
        is_held_up |= hold_for_call(task);
    if (is_held_up)
        return false;
    NEAP_EACH_TASK (set, task) {
        if (!neap_backoff_blocks_checkpoint(&task->backoff, set->env))
            continue;
        if (!rebalancing)
            return false;
        neap_task_restart(task); /* Or the whole group would wait with it. */
    }
    NEAP_EACH_TASK (set, task)
        if (!prepare(task) && !sits_out(task))
            return false;
    NEAP_EACH_TASK (set, task)
        if (!neap_task_is_parked(task))
            take_snapshot(task, 0); /* All wait for this commit in any case. */
    neap_snapshots_set_due(set, false);
    return true;
}

static void take_separately(neap_task_set *set)
{
    bool all = set->checkpoint.due && !set->outbox.committing;
    if (all)
        neap_snapshots_set_due(set, false);
    size_t total_bytes = 0;
    NEAP_EACH_TASK (set, task) {
        if (all && has_news(task))
            neap_snapshot_request(task);
        total_bytes += task->snapshots.requested ? bytes_to_commit(task) : 0;
    }
    NEAP_EACH_TASK (set, task)
        if (task->snapshots.requested && !neap_backoff_blocks_checkpoint(&task->backoff, set->env) &&
            prepare(task))
            take_snapshot(task, total_bytes);
}

static void add_records(neap_buffer *records, neap_send_buffer *sends)
{
    const neap_buffered_send *send;
    for (size_t at = 0; (send = neap_send_buffer_next(sends, &at));) {
        neap_commit_record record = {send->destination, &send->record};
        neap_buffer_append(records, &record, sizeof record);
        neap_metric_add(send->messages, 1);
    }
}

static void add_snapshot(neap_checkpointer *checkpointer, neap_task *task, neap_buffer *records)
{
    const neap_job *job = task->env->job;
    neap_commit *commit = &checkpointer->commit;
    neap_snapshot *snapshot = neap_snapshot_submit(task);
    /* All its offsets, moved or not: a transaction without offsets would not be fenced. */
    for (int i = 0; i < job->input_count; i++)
        if (task->inputs.each[i].present)
            commit->positions[commit->position_count++] =
                (neap_position){i, task->partition, snapshot->offsets[i], snapshot->offset_metadata};
    for (int i = 0; i < job->store_count; i++) {
        commit->changes[commit->changes_count++] = (neap_changes){
            job->stores[i].source, task->partition, neap_buffer_bytes(&snapshot->changes[i]), NEAP_NO_OFFSET};
        checkpointer->commit_bytes += snapshot->changes[i].size;
    }
    add_records(records, &snapshot->repartitioned);
    checkpointer->commit_bytes += snapshot->repartitioned.bytes.size;
}

void neap_checkpoint_commit(neap_checkpointer *checkpointer)
{
    neap_task_set *set = checkpointer->set;
    neap_env *env = set->env;
    neap_outbox_note_commit(&set->outbox, true);
    checkpointer->commit.positions =
        neap_alloc(set->count * (size_t)env->job->input_count, sizeof(neap_position));
    checkpointer->commit.changes =
        neap_alloc(set->count * (size_t)env->job->store_count, sizeof(neap_changes));
    neap_buffer records = {0};
    NEAP_EACH_TASK (set, task)
        if (task->snapshots.pending)
            add_snapshot(checkpointer, task, &records);
    checkpointer->commit.records = (neap_commit_record *)(void *)records.data;
    checkpointer->commit.record_count = records.size / sizeof(neap_commit_record);
    checkpointer->began_us = neap_real_us();
    env->io->commit(env->system, &checkpointer->commit);
    neap_wake_at_once(env);
}

/* Its snapshot may be half taken. The loop abandons it at its next step. */
static bool is_faulty(const neap_task *task)
{
    return task->inputs.positioned && neap_task_has_fault(task);
}

bool neap_checkpoint_advance(neap_checkpointer *checkpointer, bool rebalancing)
{
    neap_task_set *set = checkpointer->set;
    neap_outbox *outbox = &set->outbox;
    if (outbox->aborting && !outbox->committing)
        neap_outbox_abort(outbox);

    bool consistent = true;
    if (!set->env->atomic_output)
        take_separately(set);
    else if (!outbox->committing)
        consistent = take_together(set, rebalancing);

    if (neap_checkpoints_are_automatic(set->env) && !set->checkpoint.due &&
        (neap_tasks_any(set, has_news) || neap_tasks_any(set, expects_each_interval)))
        neap_wake_at(set->env, checkpointer->interval_at_ms);
    if (neap_tasks_any(set, is_faulty)) {
        neap_wake_at_once(set->env);
        return false;
    }
    if (!consistent || outbox->committing || outbox->aborting || neap_outbox_backlog(outbox) > 0 ||
        !neap_tasks_any(set, is_pending))
        return false;
    assert(!set->env->atomic_output || !neap_tasks_any(set, has_uncovered_output));
    neap_checkpoint_commit(checkpointer);
    return true;
}

static void note_success(const neap_checkpointer *checkpointer)
{
    neap_env *env = checkpointer->set->env;
    const neap_changes *changes = checkpointer->commit.changes;
    NEAP_EACH_TASK (checkpointer->set, task) {
        if (!task->snapshots.in_flight)
            continue;
        assert(env->job->store_count == 0 || changes->partition == task->partition);
        neap_task_note_commit(task);
        neap_bad_rows_note_commit(task, task->snapshots.in_flight->sequence);
        neap_snapshot_finish(task, changes);
        changes += env->job->store_count;
    }
    if (checkpointer->commit.position_count == 0)
        return;
    neap_env_count(env, "neap_checkpoints_total", NULL, NULL);
    neap_metric_observe(neap_metrics_builtin(env->metrics, NEAP_HISTOGRAM, "neap_checkpoint_duration_seconds",
                                             "Time from the start of a commit to its answer.", NULL),
                        (double)(neap_real_us() - checkpointer->began_us) / 1e6);
}

static void note_failure(const neap_checkpointer *checkpointer, const char *failure)
{
    neap_task_set *set = checkpointer->set;
    if (checkpointer->commit.position_count == 0) {
        if (!set->env->failure)
            neap_env_fail(set->env, "some output was not delivered: %s", failure);
        return;
    }
    neap_env_count(set->env, "neap_checkpoint_failures_total", NULL, NULL);
    if (failure[0])
        neap_log(NEAP_LOG_WARN, "a checkpoint failed, and its tasks go back to the last one that did not: %s",
                 failure);
    if (set->env->atomic_output) {
        neap_tasks_abandon_all(set);
        return;
    }
    NEAP_EACH_TASK (set, task)
        if (task->snapshots.in_flight)
            neap_task_abandon(task);
}

void neap_checkpoint_finish(neap_checkpointer *checkpointer, const char *failure)
{
    neap_task_set *set = checkpointer->set;
    assert(set->outbox.committing);
    neap_checkpoint_limit_note_commit(set, checkpointer->commit_bytes, !failure);
    if (failure)
        note_failure(checkpointer, failure);
    else
        note_success(checkpointer);
    NEAP_EACH_TASK (set, task)
        neap_snapshot_finish(task, NULL);
    neap_outbox_note_commit(&set->outbox, false);
    neap_checkpointer_free(checkpointer);
}
