/* Swaps one version of the code for the next between two messages, and goes back if the next does not start.
 * Readers, state and group membership are not touched. */
#include <stdlib.h>

#include "call_text.h"
#include "closing.h"
#include "container.h"
#include "output_schemas.h"

static void destroy_code(const neap_env *env, neap_code code)
{
    code.host->methods->destroy(code.host);
    if (code.job != env->first_job)
        neap_job_destroy(code.job);
    free(code.outputs);
}

static bool lags_position(const neap_task *task)
{
    for (int i = 0; i < task->env->job->input_count; i++)
        if (task->inputs.each[i].present && task->inputs.each[i].committable < task->inputs.each[i].position)
            return true;
    return false;
}

/* What pre_commit kept back is read again, and so is what was gathered for a method that the next code lacks.
 */
static void rewind_if_needed(neap_task *task, const neap_job *next)
{
    size_t unfit = next->methods & NEAP_HAS_PUT ? task->lookahead.count : task->batch.count;
    if (!task->code.reloading || !(lags_position(task) || unfit > 0))
        return;
    neap_lookahead_clear(task);
    neap_batch_discard(task);
    neap_inputs_rewind(task);
}

static void unload(neap_task_set *set, const neap_job *next)
{
    bool *lossy = neap_alloc(set->count, sizeof *lossy);
    for (size_t i = 0; i < set->count; i++) {
        if (set->tasks[i]->phase == TASK_RUNNING)
            lossy[i] = !neap_lifecycle_unload(set->tasks[i]);
        else
            neap_lifecycle_stop(set->tasks[i], NEAP_STOP_TOLERANT);
    }
    for (size_t i = 0; i < set->count; i++) {
        if (lossy[i])
            neap_task_abandon(set->tasks[i]);
        else
            rewind_if_needed(set->tasks[i], next);
    }
    free(lossy);
    neap_lifecycle_stop_container(set, true);
}

static void unwind_task(neap_task *task)
{
    neap_lifecycle_stop(task, NEAP_STOP_TOLERANT);
    neap_stores_end_provisional(&task->stores, false);
}

/* Takes over a call that asked for a retry; what it was starting then starts later, by itself. */
static neap_call *unless_retried(neap_call *failed)
{
    if (!failed || failed->outcome == NEAP_RAISED)
        return failed;
    neap_retry_schedule(failed);
    if (failed->args.task)
        unwind_task(failed->args.task);
    neap_call_free(failed);
    return NULL;
}

/* Returns the call that raised, if one did, and then nothing has started. */
static neap_call *start_all(neap_container *container)
{
    neap_task_set *set = &container->set;
    neap_call *raised =
        container->assignment.assigned ? unless_retried(neap_lifecycle_start_container(set)) : NULL;
    NEAP_EACH_TASK (set, task) {
        if (raised || !set->code.started || !task->code.reloading)
            continue;
        neap_stores_begin_provisional(&task->stores);
        raised = unless_retried(neap_lifecycle_start(task));
    }
    for (size_t i = set->count; i-- > 0;) {
        neap_task *task = set->tasks[i];
        if (raised) {
            unwind_task(task);
        } else if (task->code.step == NEAP_STEP_STARTED) {
            neap_stores_end_provisional(&task->stores, true);
            neap_turn_start(task);
        }
    }
    if (raised)
        neap_lifecycle_stop_container(set, true);
    return raised;
}

static void roll_back(neap_container *container, neap_code previous)
{
    neap_env *env = &container->env;
    destroy_code(env, neap_env_swap_code(env, previous));

    /* The old code's start expects a fresh host. Failing that, the one it has stopped in will do. */
    neap_error error;
    neap_host *fresh = previous.host->methods->respawn(previous.host, &error);
    if (fresh) {
        previous.host->methods->destroy(previous.host);
        neap_env_swap_code(env, (neap_code){previous.job, fresh, previous.outputs});
        fresh->methods->attach(fresh, container, previous.job);
    }
    neap_hold_lift(&container->set.errors.hold);
    neap_call *raised = start_all(container);
    if (raised)
        neap_policy_hold(raised, NULL); /* No task has started, so the whole job waits. */
    neap_call_free(raised);
}

static bool swap_in(neap_container *container, neap_code next, neap_error *error)
{
    neap_task_set *set = &container->set;
    unload(set, next.job);
    neap_code previous = neap_env_swap_code(set->env, next);
    next.host->methods->attach(next.host, container, next.job);
    neap_backoff_reset(&set->retries.backoff);
    NEAP_EACH_TASK (set, task)
        neap_backoff_reset(&task->backoff);

    neap_call *raised = start_all(container);
    if (raised) {
        neap_buffer cause = neap_call_describe_failure(raised);
        neap_call_free(raised);
        neap_error_set(error, "%s", cause.data);
        neap_buffer_free(&cause);
        roll_back(container, previous);
        return false;
    }
    if (next.job->commit_ms != previous.job->commit_ms)
        neap_checkpoint_begin_interval(&container->checkpointer, neap_clock_monotonic_ms(set->env->clock));
    neap_policy_begin_probation(set);
    neap_services_probe_again(&set->futures.services);
    destroy_code(set->env, previous);
    neap_hold_lift(&set->errors.hold);
    NEAP_EACH_TASK (set, task) {
        neap_hold_lift(&task->hold);
        neap_missing_topics_forget(&task->missing_topics, !neap_task_is_parked(task));
    }
    return true;
}

static double pause_since_ms(int64_t began_us)
{
    return (double)(neap_real_us() - began_us) / 1000;
}

bool neap_container_drain(neap_container *container)
{
    return neap_drain_advance_all(&container->set);
}

static void end_reload(neap_container *container)
{
    neap_env_release_subjects(&container->env);
    NEAP_EACH_TASK (&container->set, task)
        if (!task->leaving && !container->is_asked_to_stop)
            neap_drain_end(task);
    neap_wake_at_once(&container->env);
}

void neap_container_refuse_reload(neap_container *container, const char *reason, int64_t began_us)
{
    end_reload(container);
    double pause_ms = pause_since_ms(began_us);
    neap_log(NEAP_LOG_ERROR, "reload failed, and the old code runs on (paused %.2f ms): %s", pause_ms,
             reason);
    neap_publisher_note_reload(container->publisher, reason, pause_ms);
}

void neap_container_forget_refusals(neap_container *container)
{
    end_reload(container);
    if (container->env.registry)
        neap_schema_registry_forget_refusals(container->env.registry);
}

bool neap_container_needs_step(const neap_container *container)
{
    return container->env.registry && neap_schema_registry_needs_poll(container->env.registry);
}

bool neap_container_awaits_outputs(neap_container *container, const neap_job *job)
{
    const neap_env *env = &container->env;
    neap_error ignored;
    if (env->stopping || !neap_job_can_reload(env->job, job, &ignored))
        return false;
    bool waits = false;
    for (const neap_stream *output = job->outputs; output < job->outputs + job->output_count; output++) {
        if (!output->topic)
            continue;
        neap_destination *destination;
        neap_lookup found = env->io->destination(env->system, output, output->topic, &destination, &ignored);
        if (found == NEAP_NOT_FOUND)
            return false;
        waits |= found == NEAP_UNAVAILABLE;
    }
    return waits || neap_output_schemas_resolve(env, job, &ignored) == NEAP_UNAVAILABLE;
}

bool neap_container_reload(neap_container *container, neap_job *job, neap_host *host, int64_t began_us,
                           neap_error *error)
{
    neap_env *env = &container->env;
    neap_code next = {job, host, NULL};
    bool admitted = (!env->stopping && !env->done && !container->is_asked_to_stop) ||
                    neap_fail(error, "the job is stopping");
    admitted = admitted && neap_job_can_reload(env->job, job, error) &&
               (next.outputs = neap_destinations_resolve(env, job, error)) &&
               neap_output_schemas_resolve(env, job, error) == NEAP_FOUND;
    if (!admitted)
        destroy_code(env, next);
    if (!admitted || !swap_in(container, next, error)) {
        neap_container_refuse_reload(container, error->message, began_us);
        return false;
    }
    end_reload(container);
    double pause_ms = pause_since_ms(began_us);
    neap_log(NEAP_LOG_INFO, "reloaded: now running code %s (paused %.2f ms)", host->methods->code_hash(host),
             pause_ms);
    neap_publisher_note_reload(container->publisher, NULL, pause_ms);
    return true;
}
