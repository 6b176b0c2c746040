#include "resume.h"

#include "batch.h"
#include "closing.h"
#include "destinations.h"
#include "effects.h"
#include "parking.h"
#include "policy.h"

#define HANDOVER_PATIENCE_MS 10000 /* The whole group waits for a task that is handed over. */

/* A graph keeps part of its state in Lua, and has let go of what it needs to undo that. */
static bool can_undo_alone(const neap_task *task)
{
    return task->open_call && !(task->container->job->streams_module && task->state);
}

/* False if it did not send the same again, as when the first call emptied a buffer in `self`. */
static bool redo(neap_task *task)
{
    neap_container *container = task->container;
    const neap_record *record = task->open_call->record;
    neap_call_args call = task->open_call->call;
    call.records = &record;
    neap_effects_undo_open_call(task);

    container->refusal_is_owed = true;
    if (call.kind == NEAP_CALL_PUT)
        neap_batch_deliver(task);
    else
        neap_policy_call(&call);
    bool met = !container->refusal_is_owed;
    container->refusal_is_owed = false;
    if (met && !task->parking)
        neap_destinations_forget(task, false);
    return met;
}

static void go_back(neap_task *task, const char *cause)
{
    neap_log(NEAP_LOG_WARN,
             "%s goes back to its last checkpoint, because a send that waited for its topic %s", task->name,
             cause);
    neap_destinations_keep_for_replay(task);
    neap_task_abandon(task);
}

static bool has_pending(const neap_task *task)
{
    return task->pending != NULL;
}

static void resume(neap_task *task)
{
    neap_container *container = task->container;
    neap_error error;
    neap_parking_result result = neap_parking_resolve(task, &error);
    if (result == NEAP_PARKING_WAITS) {
        bool holds_up_group = task->leaving || (container->atomic && container->must_release);
        if (holds_up_group && neap_is_due(container, neap_parking_since_ms(task) + HANDOVER_PATIENCE_MS))
            go_back(task, "has had no answer");
        return;
    }
    neap_wake_at_once(container);
    /* What it sends now would be sealed by a commit whose snapshots were taken without it. */
    container->checkpoint_due |= container->atomic && neap_any_task(container, has_pending);

    if (result == NEAP_PARKING_STAGED) {
        if (task->open_call)
            neap_effects_accept_open_call(task);
        else
            neap_effects_accept_sends(task);
    } else if (result == NEAP_PARKING_REFUSED_AT_STOP && container->stopping) {
        neap_container_fail(container, "%s: a send failed as the task stopped: %s", task->name,
                            error.message);
        neap_task_abandon(task);
    } else if (!can_undo_alone(task) || !redo(task)) {
        neap_error_set(&error, "was refused: %s", error.message);
        go_back(task, error.message);
    }
}

void neap_resume_parked_tasks(neap_container *container)
{
    for (size_t i = 0; i < container->task_count; i++)
        if (container->tasks[i]->parking)
            resume(container->tasks[i]);
}
