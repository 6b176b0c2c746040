/* Swaps one generation of code for the next between two messages, and goes back if the next does not start.
 * Readers, state and group membership are not touched. */
#include <stdlib.h>

#include "batch.h"
#include "closing.h"
#include "destinations.h"
#include "effects.h"
#include "inputs.h"
#include "lifecycle.h"
#include "monitor.h"
#include "outbox.h"
#include "policy.h"
#include "startup.h"

typedef struct {
    neap_job *job;
    neap_host *host;
    container_output *outputs;
} generation;

static void destroy_generation(const neap_container *container, generation code)
{
    code.host->methods->destroy(code.host);
    if (code.job != container->first_job)
        neap_job_destroy(code.job);
    free(code.outputs);
}

static generation swap_generation(neap_container *container, generation next)
{
    generation previous = {container->job, container->host, container->outputs};
    container->job = next.job;
    container->host = next.host;
    container->outputs = next.outputs;
    return previous;
}

static bool is_held_back(const neap_task *task)
{
    for (int i = 0; i < task->container->job->input_count; i++)
        if (task->inputs[i].present && task->inputs[i].settled < task->inputs[i].position)
            return true;
    return false;
}

/* What pre_commit held back is read again, and so is a batch that the next code has no `put` for. */
static void rewind_if_needed(neap_task *task, const neap_job *next)
{
    if (!task->reloading || !(is_held_back(task) || (task->batched && !(next->methods & NEAP_HAS_PUT))))
        return;
    neap_batch_discard(task);
    neap_inputs_rewind(task);
}

/* False if what the old code buffered may be lost, so that the task must go back to its checkpoint. */
static bool unload_task(neap_task *task)
{
    neap_container *container = task->container;
    if (task->phase != TASK_RUNNING) {
        neap_lifecycle_stop(task, NEAP_STOP_TOLERANT);
        return true;
    }
    neap_effects_accept_open_call(task); /* The next code could not make that call again. */
    neap_call_args call = {.kind = NEAP_CALL_UNLOAD, .task = task, .saved = &task->saved};
    if (neap_effects_call(&call) != NEAP_OK) {
        neap_policy_note_stop_error(container, &call, true);
        task->saved.size = 0;
    }
    bool settled = neap_lifecycle_stop(task, NEAP_STOP_TOLERANT) != NEAP_STOPPED_UNSETTLED;
    task->phase = TASK_STARTING;
    task->reloading = true;
    task->flush_retries = false;

    for (int i = 0; i < container->job->input_count; i++)
        task->inputs[i].end_announced = false;
    task->ended = false;
    return settled;
}

static void unload(neap_container *container, const neap_job *next)
{
    bool *settled = neap_alloc(container->task_count, sizeof *settled);
    for (size_t i = 0; i < container->task_count; i++)
        settled[i] = unload_task(container->tasks[i]);
    for (size_t i = 0; i < container->task_count; i++) {
        if (settled[i])
            rewind_if_needed(container->tasks[i], next);
        else
            neap_task_abandon(container->tasks[i]);
    }
    free(settled);
    neap_lifecycle_stop_container(container, true);
}

static void unwind_task(neap_task *task)
{
    neap_lifecycle_stop(task, NEAP_STOP_TOLERANT);
    if (task->state)
        neap_state_undo(task->state);
}

/* A task that asks for a retry starts later, by itself. False if `call` raised, and then nothing has started.
 */
static bool start_all(neap_container *container, neap_call_args *call)
{
    neap_outcome outcome = container->assigned ? neap_lifecycle_start_container(container, call) : NEAP_OK;
    if (outcome == NEAP_RETRY)
        neap_policy_retry(container, call);

    container->provisional = true;
    for (size_t i = 0; i < container->task_count && container->code_started && outcome != NEAP_RAISED; i++) {
        neap_task *task = container->tasks[i];
        outcome = task->reloading ? neap_lifecycle_start(task, call) : NEAP_OK;
        if (outcome == NEAP_RETRY) {
            neap_policy_retry(container, call);
            unwind_task(task);
        }
    }
    neap_raised raised = container->raised; /* The stop steps may raise too. */
    for (size_t i = container->task_count; i-- > 0;) {
        neap_task *task = container->tasks[i];
        if (outcome == NEAP_RAISED) {
            unwind_task(task);
        } else if (task->step == STEP_STARTED) {
            if (task->state)
                neap_state_accept(task->state);
            neap_startup_complete(task);
        }
    }
    container->provisional = false;
    if (outcome == NEAP_RAISED)
        neap_lifecycle_stop_container(container, true);
    container->raised = raised;
    return outcome != NEAP_RAISED;
}

static void roll_back(neap_container *container, generation previous)
{
    destroy_generation(container, swap_generation(container, previous));

    /* A fresh state is what the old code's start expects. Failing that, the state it has stopped in will do.
     */
    neap_error error;
    neap_host *fresh = previous.host->methods->respawn(previous.host, &error);
    if (fresh) {
        previous.host->methods->destroy(previous.host);
        container->host = fresh;
        fresh->methods->attach(fresh, container, container->job);
    }
    free(container->held);
    container->held = NULL;
    neap_call_args call;
    if (!start_all(container, &call)) {
        call.task = NULL; /* No task has started, so the whole job waits. */
        neap_policy_hold(container, &call);
    }
}

static void lift_holds(neap_container *container)
{
    free(container->held);
    container->held = NULL;
    for (size_t i = 0; i < container->task_count; i++) {
        free(container->tasks[i]->held);
        container->tasks[i]->held = NULL;
        neap_destinations_forget(container->tasks[i], !container->tasks[i]->parking);
    }
}

static bool swap_in(neap_container *container, generation next, neap_error *error)
{
    unload(container, next.job);
    generation previous = swap_generation(container, next);
    next.host->methods->attach(next.host, container, next.job);
    container->retry_at_ms = 0;
    for (size_t i = 0; i < container->task_count; i++)
        container->tasks[i]->retry_at_ms = 0;

    neap_call_args call;
    if (!start_all(container, &call)) {
        char *cause = neap_policy_describe(container, &call);
        neap_error_set(error, "%s", cause);
        free(cause);
        roll_back(container, previous);
        return false;
    }
    int64_t now_ms = neap_clock_monotonic_ms(container->clock);
    if (next.job->commit_ms != previous.job->commit_ms)
        container->commit_at_ms = neap_time_after(now_ms, next.job->commit_ms);
    container->probation_until_ms = neap_time_after(now_ms, next.job->probation_ms);
    destroy_generation(container, previous);
    lift_holds(container);
    return true;
}

static double pause_since_ms(int64_t began_us)
{
    return (double)(neap_real_us() - began_us) / 1000;
}

void neap_container_refuse_reload(neap_container *container, const char *reason, int64_t began_us)
{
    double pause_ms = pause_since_ms(began_us);
    neap_log(NEAP_LOG_ERROR, "reload failed, and the old code runs on (paused %.2f ms): %s", pause_ms,
             reason);
    neap_monitor_note_reload(container, reason, pause_ms);
}

bool neap_container_awaits_outputs(neap_container *container, const neap_job *job)
{
    neap_error ignored;
    if (container->stopping || !neap_job_can_reload(container->job, job, &ignored))
        return false;
    bool waits = false;
    for (const neap_stream *output = job->outputs; output < job->outputs + job->output_count; output++) {
        if (!output->topic)
            continue;
        neap_destination *destination;
        neap_lookup found =
            container->io->destination(container->system, output, output->topic, &destination, &ignored);
        if (found == NEAP_NOT_FOUND)
            return false;
        waits |= found == NEAP_UNAVAILABLE;
    }
    return waits;
}

bool neap_container_reload(neap_container *container, neap_job *job, neap_host *host, int64_t began_us,
                           neap_error *error)
{
    generation next = {job, host, NULL};
    bool admitted = (!container->stopping && !container->done) || neap_fail(error, "the job is stopping");
    admitted = admitted && neap_job_can_reload(container->job, job, error) &&
               (next.outputs = neap_outbox_resolve(container, job, error));
    if (!admitted)
        destroy_generation(container, next);
    if (!admitted || !swap_in(container, next, error)) {
        neap_container_refuse_reload(container, error->message, began_us);
        return false;
    }
    double pause_ms = pause_since_ms(began_us);
    neap_log(NEAP_LOG_INFO, "reloaded: now running code %s (paused %.2f ms)", host->methods->code_hash(host),
             pause_ms);
    neap_monitor_note_reload(container, NULL, pause_ms);
    return true;
}
