#include "lifecycle.h"

#include <stdlib.h>

#include "task.h"

static neap_outcome run(neap_call *call, neap_task_set *set, neap_call_args args)
{
    neap_call_init(call, set, args, NULL);
    return neap_call_run(call, NULL);
}

neap_outcome neap_lifecycle_start_container(neap_task_set *set, neap_call *call)
{
    set->code.started = run(call, set, (neap_call_args){.kind = NEAP_CALL_CONTAINER_START}) == NEAP_OK;
    return call->outcome;
}

void neap_lifecycle_stop_container(neap_task_set *set, bool tolerant)
{
    neap_call call;
    if (set->code.started && run(&call, set, (neap_call_args){.kind = NEAP_CALL_CONTAINER_STOP}) != NEAP_OK)
        neap_policy_note_stop_error(&call, tolerant);
    set->code.started = false;
}

neap_outcome neap_lifecycle_start(neap_task *task, neap_call *call)
{
    static const neap_call_kind next_call[] = {[NEAP_STEP_NONE] = NEAP_CALL_CREATE,
                                               [NEAP_STEP_CREATED] = NEAP_CALL_INIT,
                                               [NEAP_STEP_INITIALISED] = NEAP_CALL_RELOAD,
                                               [NEAP_STEP_RELOADED] = NEAP_CALL_START};
    neap_lifecycle *code = &task->code;
    if (!code->timers)
        code->timers = neap_timers_create(task);
    for (; code->step < NEAP_STEP_STARTED; code->step++) {
        neap_call_args args = {.kind = next_call[code->step], .task = task, .saved = &code->saved};
        if ((args.kind != NEAP_CALL_RELOAD || code->reloading) && run(call, task->set, args) != NEAP_OK)
            return call->outcome;
    }
    neap_snapshot_set_flush_due(task, false); /* Starting alone gives flush nothing to do. */
    return NEAP_OK;
}

static void end_reload(neap_lifecycle *code)
{
    code->reloading = false;
    neap_buffer_free(&code->saved);
}

void neap_lifecycle_run(neap_task *task)
{
    neap_task_transition(task, TASK_RUNNING);
    neap_turn_reset(task, task->code.reloading);
    end_reload(&task->code);
    neap_wake_at_once(task->env);
}

static neap_outcome call_flush(neap_task *task, neap_call *call)
{
    neap_call_args args = {.kind = NEAP_CALL_FLUSH, .task = task};
    return task->env->job->methods & NEAP_HAS_FLUSH ? run(call, task->set, args) : NEAP_OK;
}

static neap_outcome call_pre_commit(neap_task *task, neap_call *call)
{
    const neap_job *job = task->env->job;
    int64_t *offsets = neap_alloc((size_t)job->input_count, sizeof *offsets);
    for (int i = 0; i < job->input_count; i++)
        offsets[i] = task->inputs.each[i].present ? task->inputs.each[i].position : NEAP_NO_OFFSET;

    neap_call_args args = {.kind = NEAP_CALL_PRE_COMMIT, .task = task, .offsets = offsets};
    neap_outcome outcome = job->methods & NEAP_HAS_PRE_COMMIT ? run(call, task->set, args) : NEAP_OK;
    if (outcome == NEAP_OK)
        neap_inputs_set_committable(task, offsets);
    free(offsets);
    return outcome;
}

neap_outcome neap_lifecycle_prepare_checkpoint(neap_task *task, neap_call *call)
{
    neap_outcome outcome = call_flush(task, call);
    if (outcome == NEAP_OK)
        outcome = call_pre_commit(task, call);
    neap_snapshot_set_flush_due(task, outcome != NEAP_OK);
    return outcome;
}

static neap_outcome flush_step(neap_task *task, neap_outcome (*step)(neap_task *, neap_call *),
                               neap_stop_manner manner)
{
    neap_call call;
    neap_outcome outcome = step(task, &call);
    if (outcome == NEAP_RETRY && manner == NEAP_STOP_PATIENT)
        neap_retry_schedule(&call);
    else if (outcome == NEAP_RETRY)
        neap_log(NEAP_LOG_WARN,
                 "%s is stopping and cannot wait to retry, so it goes back to its last checkpoint",
                 task->name);
    else if (outcome == NEAP_RAISED)
        neap_policy_note_stop_error(&call, manner == NEAP_STOP_TOLERANT);
    return outcome;
}

static bool stop_step(neap_task *task, neap_call_kind kind, neap_stop_manner manner)
{
    bool was_faulty = neap_task_has_fault(task);
    neap_call call;
    neap_call_init(&call, task->set, (neap_call_args){.kind = kind, .task = task}, NULL);
    neap_call_begin(&call, NULL);
    neap_outcome returned = neap_call_enter_host(&call);
    bool succeeded = neap_call_end(&call, returned) == NEAP_OK;
    /* An earlier fault of the state voids the step, but is reported by itself. */
    if (!succeeded && !(was_faulty && returned == NEAP_OK))
        neap_policy_note_stop_error(&call, manner == NEAP_STOP_TOLERANT);
    return succeeded;
}

static void forget(neap_task *task)
{
    task->env->host->methods->forget_task(task->env->host, task);
    neap_timers_destroy(task->code.timers);
    task->code.timers = NULL;
    task->code.step = NEAP_STEP_NONE;
    neap_snapshot_set_flush_due(task, false);
}

neap_stopped neap_lifecycle_stop(neap_task *task, neap_stop_manner manner)
{
    if (!task->code.timers)
        return NEAP_STOPPED_CLEANLY;
    bool flushed = !neap_task_has_fault(task);
    bool flushes = flushed && task->phase == TASK_RUNNING;
    bool clean = true;
    static neap_outcome (*const flush_steps[])(neap_task *, neap_call *) = {call_flush, call_pre_commit};
    for (size_t i = 0; flushes && i < NEAP_COUNT(flush_steps); i++) {
        neap_outcome outcome = flush_step(task, flush_steps[i], manner);
        if (outcome == NEAP_RETRY && manner == NEAP_STOP_PATIENT)
            return NEAP_STOP_POSTPONED;
        if (outcome == NEAP_RAISED && manner == NEAP_STOP_PATIENT)
            manner = NEAP_STOP_STRICT;
        flushed &= outcome == NEAP_OK;
    }
    if (task->code.step >= NEAP_STEP_STARTED)
        clean &= stop_step(task, NEAP_CALL_STOP, manner);
    if (task->code.step >= NEAP_STEP_INITIALISED)
        clean &= stop_step(task, NEAP_CALL_CLOSE, manner);
    clean &= stop_step(task, NEAP_CALL_DISPOSE, manner);
    forget(task);
    return !flushed ? NEAP_STOPPED_UNFLUSHED : clean ? NEAP_STOPPED_CLEANLY : NEAP_STOPPED_WITH_ERROR;
}

bool neap_lifecycle_unload(neap_task *task)
{
    neap_calls_accept_waiting(task); /* The next code could not make that call again. */
    neap_call call;
    if (run(&call, task->set,
            (neap_call_args){.kind = NEAP_CALL_UNLOAD, .task = task, .saved = &task->code.saved}) !=
        NEAP_OK) {
        neap_policy_note_stop_error(&call, true);
        task->code.saved.size = 0;
    }
    bool flushed = neap_lifecycle_stop(task, NEAP_STOP_TOLERANT) != NEAP_STOPPED_UNFLUSHED;
    neap_task_transition(task, TASK_STARTING);
    task->code.reloading = true;
    neap_inputs_forget_announcements(task);
    return flushed;
}

void neap_lifecycle_release(neap_task *task)
{
    forget(task);
    end_reload(&task->code);
}
