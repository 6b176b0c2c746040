#include "closing.h"

#include "batch.h"
#include "destinations.h"
#include "effects.h"
#include "inputs.h"
#include "lifecycle.h"
#include "outbox.h"
#include "parking.h"
#include "policy.h"
#include "restore.h"
#include "snapshot.h"
#include "tables.h"

void neap_task_release(neap_task *task)
{
    neap_effects_undo_open_call(task);
    neap_lifecycle_forget(task);
    neap_batch_discard(task);
    neap_inputs_close(task);
    neap_restore_end(task);
    neap_tables_close(task->container, task->tables);
    neap_buffer_free(&task->saved);
    task->being_located = task->reloading = task->flush_retries = false;
    task->retry_at_ms = 0;
    task->phase = TASK_CLOSING;
    task->container->interrupted = true;
    neap_wake_at_once(task->container);
}

void neap_task_forget_sends(neap_task *task)
{
    neap_parking_discard(task);
    neap_destinations_forget(task, true);
}

/* Returns whether the task leaves output that no commit covers. */
static bool discard(neap_task *task)
{
    neap_effects_undo_open_call(task);
    if (task->phase < TASK_CLOSING)
        neap_lifecycle_stop(task, neap_task_has_fault(task) ? NEAP_STOP_TOLERANT : NEAP_STOP_STRICT);
    neap_task_release(task);
    neap_parking_discard(task);
    bool uncommitted = task->must_snapshot || task->pending;
    neap_snapshot_drop(task, &task->pending);
    task->restarts += !task->restarting;
    task->restarting = true;
    task->positioned = task->must_snapshot = task->wants_checkpoint = task->awaits_checkpoint = false;
    task->wants_save = task->wants_shrink = false;
    return uncommitted;
}

void neap_tasks_abandon_all(neap_container *container)
{
    container->must_abort = true; /* First, so that what their stop steps send goes nowhere. */
    for (size_t i = 0; i < container->task_count; i++)
        discard(container->tasks[i]);
    neap_outbox_clear(container);
}

void neap_task_abandon(neap_task *task)
{
    if (discard(task) && task->container->atomic)
        neap_tasks_abandon_all(task->container);
}

static void close_task(neap_task *task, neap_stop_manner manner)
{
    neap_container *container = task->container;
    if (task->phase >= TASK_CLOSING)
        return;
    neap_error error;
    if (task->restore && container->state_folder && !container->failure && !neap_restore_save(task, &error))
        neap_log(NEAP_LOG_WARN, "%s: cannot keep what it has restored so far: %s", task->name, error.message);

    neap_effects_accept_open_call(task); /* Its sends stay parked, and its last checkpoint waits for them. */
    bool faulty = neap_task_has_fault(task);
    neap_stopped stopped = neap_lifecycle_stop(task, faulty ? NEAP_STOP_TOLERANT : manner);
    if (stopped == NEAP_STOP_POSTPONED)
        return;
    neap_task_release(task);
    if (stopped != NEAP_STOPPED_CLEANLY || faulty) {
        neap_task_abandon(task);
    } else if (task->positioned) {
        task->wants_checkpoint |= neap_checkpoints_are_automatic(container);
        task->wants_save |= task->state && container->state_folder;
    }
}

void neap_task_close(neap_task *task)
{
    close_task(task, NEAP_STOP_STRICT);
}

void neap_task_close_at_end(neap_task *task)
{
    if (!task->parking && !neap_policy_waits_to_flush(task))
        close_task(task, NEAP_STOP_PATIENT);
}

void neap_task_restart(neap_task *task)
{
    neap_task_close(task);
    task->restarting = true;
}
