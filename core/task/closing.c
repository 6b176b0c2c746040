#include "closing.h"

static void release(neap_task *task)
{
    neap_calls_undo_parked(task);
    neap_waiting_cancel(task);
    neap_lookahead_clear(task);
    neap_drain_end(task);
    neap_lifecycle_release(task);
    neap_batch_discard(task);
    neap_inputs_close(task);
    neap_restore_end(&task->restore);
    neap_bad_rows_close_tables(&task->bad_rows, &task->tables);
    neap_backoff_reset(&task->backoff);
    neap_task_transition(task, TASK_CLOSING);
    neap_env_interrupt(task->env);
    neap_wake_at_once(task->env);
}

void neap_tasks_release_all(neap_task_set *set)
{
    NEAP_EACH_TASK (set, task)
        release(task);
    neap_bad_rows_close_tables(&set->bad_rows, &set->global_tables);
}

/* Returns whether the task leaves output that no commit covers. */
static bool discard(neap_task *task)
{
    neap_calls_undo_parked(task);
    neap_lifecycle_stop(task, neap_task_has_fault(task) ? NEAP_STOP_TOLERANT : NEAP_STOP_STRICT);
    release(task);
    neap_parking_discard(&task->parking);
    neap_inputs_forget_positions(task);
    neap_stores_cancel_save(&task->stores);
    neap_task_mark_restarting(task, true);
    return neap_snapshots_discard(task);
}

void neap_tasks_abandon_all(neap_task_set *set)
{
    neap_outbox_begin_abort(&set->outbox); /* First, so that what their stop steps send goes nowhere. */
    NEAP_EACH_TASK (set, task)
        discard(task);
}

void neap_task_abandon(neap_task *task)
{
    if (discard(task) && task->env->atomic_output)
        neap_tasks_abandon_all(task->set);
}

bool neap_step_succeeded(neap_call *failed)
{
    if (!failed)
        return true;
    neap_task *task = failed->args.task;
    if (failed->outcome == NEAP_RETRY) {
        neap_retry_schedule(failed);
    } else if (failed->outcome == NEAP_RAISED && (!task || !neap_task_has_fault(task))) {
        neap_policy_halt(failed);
        if (task)
            neap_task_abandon(task);
    }
    neap_call_free(failed);
    return false;
}

static void close_task(neap_task *task, neap_stop_manner manner)
{
    const neap_env *env = task->env;
    if (task->phase >= TASK_CLOSING)
        return;
    neap_error error;
    if (task->restore.active && env->state_folder && !env->failure &&
        !neap_restore_save(&task->restore, &error))
        neap_log(NEAP_LOG_WARN, "%s: cannot keep what it has restored so far: %s", task->name, error.message);

    neap_calls_accept_parked(task); /* Its sends stay parked, and its last checkpoint waits for them. */
    bool faulty = neap_task_has_fault(task);
    neap_stopped stopped = neap_lifecycle_stop(task, faulty ? NEAP_STOP_TOLERANT : manner);
    if (stopped == NEAP_STOP_POSTPONED)
        return;
    release(task);
    if (stopped != NEAP_STOPPED_CLEANLY || faulty) {
        neap_task_abandon(task);
    } else if (task->inputs.positioned) {
        if (neap_checkpoints_are_automatic(env) || task->snapshots.repartitioned.bytes.size > 0)
            neap_snapshot_request(task);
        if (env->state_folder)
            neap_stores_request_save(&task->stores, false);
    }
}

void neap_task_close(neap_task *task)
{
    close_task(task, NEAP_STOP_STRICT);
}

void neap_task_close_at_end(neap_task *task)
{
    if (!neap_task_is_parked(task) && !neap_backoff_blocks_checkpoint(&task->backoff, task->env))
        close_task(task, NEAP_STOP_PATIENT);
}

void neap_task_restart(neap_task *task)
{
    neap_task_close(task);
    neap_task_mark_restarting(task, false);
}

void neap_tasks_restart_all(neap_task_set *set)
{
    NEAP_EACH_TASK (set, task)
        neap_task_restart(task);
    neap_bad_rows_close_tables(&set->bad_rows, &set->global_tables);
}
