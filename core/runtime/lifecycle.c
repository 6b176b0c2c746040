#include "lifecycle.h"

#include <stdlib.h>

#include "effects.h"
#include "policy.h"
#include "timers.h"

static neap_outcome call_container(neap_container *container, neap_call_args *call, neap_call_kind kind)
{
    *call = (neap_call_args){.kind = kind};
    return container->host->methods->call(container->host, call, &container->raised);
}

neap_outcome neap_lifecycle_start_container(neap_container *container, neap_call_args *call)
{
    neap_outcome outcome = call_container(container, call, NEAP_CALL_CONTAINER_START);
    container->code_started = outcome == NEAP_OK;
    return outcome;
}

void neap_lifecycle_stop_container(neap_container *container, bool tolerant)
{
    neap_call_args call;
    if (container->code_started && call_container(container, &call, NEAP_CALL_CONTAINER_STOP) != NEAP_OK)
        neap_policy_note_stop_error(container, &call, tolerant);
    container->code_started = false;
}

neap_outcome neap_lifecycle_start(neap_task *task, neap_call_args *call)
{
    static const neap_call_kind next_call[] = {[STEP_NONE] = NEAP_CALL_CREATE,
                                               [STEP_CREATED] = NEAP_CALL_INIT,
                                               [STEP_INITIALISED] = NEAP_CALL_RELOAD,
                                               [STEP_RELOADED] = NEAP_CALL_START};
    if (!task->timers)
        task->timers = neap_timers_create(task);
    for (; task->step < STEP_STARTED; task->step++) {
        *call = (neap_call_args){.kind = next_call[task->step], .task = task, .saved = &task->saved};
        if (call->kind == NEAP_CALL_RELOAD && !task->reloading)
            continue;
        neap_outcome outcome = neap_effects_call(call);
        if (outcome != NEAP_OK)
            return outcome;
    }
    task->called = false; /* Starting alone gives flush nothing to do. */
    return NEAP_OK;
}

static neap_outcome call_flush(neap_task *task, neap_call_args *call)
{
    *call = (neap_call_args){.kind = NEAP_CALL_FLUSH, .task = task};
    return task->container->job->methods & NEAP_HAS_FLUSH ? neap_effects_call(call) : NEAP_OK;
}

static neap_outcome call_pre_commit(neap_task *task, neap_call_args *call)
{
    const neap_job *job = task->container->job;
    int64_t *offsets = neap_alloc((size_t)job->input_count, sizeof *offsets);
    for (int i = 0; i < job->input_count; i++)
        offsets[i] = task->inputs[i].present ? task->inputs[i].position : NEAP_NO_OFFSET;

    *call = (neap_call_args){.kind = NEAP_CALL_PRE_COMMIT, .task = task, .offsets = offsets};
    neap_outcome outcome = job->methods & NEAP_HAS_PRE_COMMIT ? neap_effects_call(call) : NEAP_OK;
    for (int i = 0; outcome == NEAP_OK && i < job->input_count; i++)
        task->inputs[i].settled = offsets[i];
    call->offsets = NULL;
    free(offsets);
    return outcome;
}

neap_outcome neap_lifecycle_settle(neap_task *task, neap_call_args *call)
{
    neap_flush before = task->container->flush;
    neap_outcome outcome = call_flush(task, call);
    if (outcome == NEAP_OK)
        outcome = call_pre_commit(task, call);
    task->called = outcome != NEAP_OK;
    task->container->flush = before; /* The checkpoint takes what they did, so it is no cause for a flush. */
    return outcome;
}

static neap_outcome settle_step(neap_task *task, neap_outcome (*step)(neap_task *, neap_call_args *),
                                neap_stop_manner manner)
{
    neap_call_args call;
    neap_outcome outcome = step(task, &call);
    if (outcome == NEAP_RETRY && manner == NEAP_STOP_PATIENT)
        neap_policy_retry(task->container, &call);
    else if (outcome == NEAP_RETRY)
        neap_log(NEAP_LOG_WARN,
                 "%s is stopping and cannot wait to retry, so it goes back to its last checkpoint",
                 task->name);
    else if (outcome == NEAP_RAISED)
        neap_policy_note_stop_error(task->container, &call, manner == NEAP_STOP_TOLERANT);
    return outcome;
}

static bool stop_step(neap_task *task, neap_call_kind kind, neap_stop_manner manner)
{
    neap_call_args call = {.kind = kind, .task = task};
    neap_container *container = task->container;
    bool was_faulty = neap_task_has_fault(task);
    neap_effects_begin(&call);
    neap_outcome own = container->host->methods->call(container->host, &call, &container->raised);
    bool succeeded = neap_effects_end(&call, own) == NEAP_OK;
    /* An earlier fault of the state voids the step, but is reported by itself. */
    if (!succeeded && !(was_faulty && own == NEAP_OK))
        neap_policy_note_stop_error(container, &call, manner == NEAP_STOP_TOLERANT);
    return succeeded;
}

neap_stopped neap_lifecycle_stop(neap_task *task, neap_stop_manner manner)
{
    if (!task->timers)
        return NEAP_STOPPED_CLEANLY;
    bool settles = task->phase == TASK_RUNNING && !neap_task_has_fault(task);
    bool settled = !neap_task_has_fault(task);
    bool clean = true;
    static neap_outcome (*const settle_steps[])(neap_task *, neap_call_args *) = {call_flush,
                                                                                  call_pre_commit};
    for (size_t i = 0; settles && i < NEAP_COUNT(settle_steps); i++) {
        neap_outcome outcome = settle_step(task, settle_steps[i], manner);
        if (outcome == NEAP_RETRY && manner == NEAP_STOP_PATIENT)
            return NEAP_STOP_POSTPONED;
        if (outcome == NEAP_RAISED && manner == NEAP_STOP_PATIENT)
            manner = NEAP_STOP_STRICT;
        settled &= outcome == NEAP_OK;
    }
    if (task->step >= STEP_STARTED)
        clean &= stop_step(task, NEAP_CALL_STOP, manner);
    if (task->step >= STEP_INITIALISED)
        clean &= stop_step(task, NEAP_CALL_CLOSE, manner);
    clean &= stop_step(task, NEAP_CALL_DISPOSE, manner);
    neap_lifecycle_forget(task);
    return !settled ? NEAP_STOPPED_UNSETTLED : clean ? NEAP_STOPPED_CLEANLY : NEAP_STOPPED_WITH_ERROR;
}

void neap_lifecycle_forget(neap_task *task)
{
    neap_host *host = task->container->host;
    host->methods->forget_task(host, task);
    neap_timers_destroy(task->timers);
    task->timers = NULL;
    task->step = STEP_NONE;
    task->prompt_retries = task->cut_turns = 0;
    task->called = false;
}
