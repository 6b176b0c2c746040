#include "lifecycle.h"

#include <stdlib.h>

#include "task.h"

/* Returns the call if it did not succeed. */
static neap_call *run(neap_call *call)
{
    while (neap_call_run(call) != NEAP_OK)
        if (!call->args.task || !neap_lookahead_make_room(call))
            return call;
    neap_call_free(call);
    return NULL;
}

static neap_call *attempt(neap_task_set *set, neap_call_args args)
{
    return run(neap_call_create(set, args, NULL));
}

static neap_call *start_step(neap_task *task, neap_call_args args)
{
    neap_call *waiting = task->waiting.call;
    if (waiting)
        return neap_run_poll(waiting, true) ? run(waiting) : waiting;
    return args.kind != NEAP_CALL_RELOAD || task->code.reloading ? attempt(task->set, args) : NULL;
}

static bool stop_step(neap_task_set *set, neap_call_args args, bool tolerant)
{
    bool was_faulty = args.task && neap_task_has_fault(args.task);
    neap_call *failed = attempt(set, args);
    /* An earlier fault of the state voids the step, but is reported by itself. */
    if (failed && !(was_faulty && failed->returned == NEAP_OK))
        neap_policy_note_stop_error(failed, tolerant);
    neap_call_free(failed);
    return !failed;
}

neap_call *neap_lifecycle_start_container(neap_task_set *set)
{
    neap_call *failed = attempt(set, (neap_call_args){.kind = NEAP_CALL_CONTAINER_START});
    set->code.started = !failed;
    return failed;
}

void neap_lifecycle_stop_container(neap_task_set *set, bool tolerant)
{
    if (set->code.started)
        stop_step(set, (neap_call_args){.kind = NEAP_CALL_CONTAINER_STOP}, tolerant);
    set->code.started = false;
}

neap_call *neap_lifecycle_start(neap_task *task)
{
    static const neap_call_kind next_call[] = {[NEAP_STEP_NONE] = NEAP_CALL_CREATE,
                                               [NEAP_STEP_CREATED] = NEAP_CALL_INIT,
                                               [NEAP_STEP_INITIALISED] = NEAP_CALL_RELOAD,
                                               [NEAP_STEP_RELOADED] = NEAP_CALL_START};
    neap_lifecycle *code = &task->code;
    if (!code->timers) {
        code->timers = neap_timers_create(task);
        (task->inputs.positioned ? neap_watermarks_forget_next : neap_watermarks_restore)(task);
    }
    for (; code->step < NEAP_STEP_STARTED; code->step++) {
        neap_call_args args = {.kind = next_call[code->step], .task = task, .saved = &code->saved};
        neap_call *failed = start_step(task, args);
        if (failed)
            return failed;
    }
    neap_snapshot_set_flush_due(task, false); /* Starting alone gives flush nothing to do. */
    return NULL;
}

static void end_reload(neap_lifecycle *code)
{
    code->reloading = false;
    neap_buffer_free(&code->saved);
}

void neap_lifecycle_run(neap_task *task)
{
    neap_task_transition(task, TASK_RUNNING);
    end_reload(&task->code);
    neap_wake_at_once(task->env);
}

static neap_call *call_flush(neap_task *task)
{
    neap_call_args args = {.kind = NEAP_CALL_FLUSH, .task = task};
    return task->env->job->methods & NEAP_HAS_FLUSH ? attempt(task->set, args) : NULL;
}

static neap_call *call_pre_commit(neap_task *task)
{
    const neap_job *job = task->env->job;
    int64_t *offsets = neap_alloc((size_t)job->input_count, sizeof *offsets);
    for (int i = 0; i < job->input_count; i++)
        offsets[i] = task->inputs.each[i].present ? task->inputs.each[i].position : NEAP_NO_OFFSET;

    neap_call_args args = {.kind = NEAP_CALL_PRE_COMMIT, .task = task, .offsets = offsets};
    neap_call *failed = job->methods & NEAP_HAS_PRE_COMMIT ? attempt(task->set, args) : NULL;
    if (!failed)
        neap_inputs_set_committable(task, offsets);
    free(offsets);
    return failed;
}

neap_call *neap_lifecycle_prepare_checkpoint(neap_task *task)
{
    neap_call *failed = call_flush(task);
    failed = failed ? failed : call_pre_commit(task);
    neap_snapshot_set_flush_due(task, failed != NULL);
    return failed;
}

/* Takes over what flush or pre_commit gave at a stop. */
static neap_outcome judge_last_flush(neap_call *failed, neap_stop_manner manner)
{
    neap_outcome outcome = failed ? failed->outcome : NEAP_OK;
    if (outcome == NEAP_RETRY && manner == NEAP_STOP_PATIENT)
        neap_retry_schedule(failed);
    else if (outcome == NEAP_RETRY)
        neap_log(NEAP_LOG_WARN,
                 "%s is stopping and cannot wait to retry, so it goes back to its last checkpoint",
                 failed->args.task->name);
    else if (outcome == NEAP_RAISED)
        neap_policy_note_stop_error(failed, manner == NEAP_STOP_TOLERANT);
    neap_call_free(failed);
    return outcome;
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
    neap_drain_cancel_calls(task);
    bool flushed = !neap_task_has_fault(task);
    bool flushes = flushed && task->phase == TASK_RUNNING;
    bool clean = true, tolerant = manner == NEAP_STOP_TOLERANT;
    static neap_call *(*const flush_steps[])(neap_task *) = {call_flush, call_pre_commit};
    for (size_t i = 0; flushes && i < NEAP_COUNT(flush_steps); i++) {
        neap_outcome outcome = judge_last_flush(flush_steps[i](task), manner);
        if (outcome == NEAP_RETRY && manner == NEAP_STOP_PATIENT)
            return NEAP_STOP_POSTPONED;
        if (outcome == NEAP_RAISED && manner == NEAP_STOP_PATIENT)
            manner = NEAP_STOP_STRICT;
        flushed &= outcome == NEAP_OK;
    }
    if (task->code.step >= NEAP_STEP_STARTED)
        clean &= stop_step(task->set, (neap_call_args){.kind = NEAP_CALL_STOP, .task = task}, tolerant);
    if (task->code.step >= NEAP_STEP_INITIALISED)
        clean &= stop_step(task->set, (neap_call_args){.kind = NEAP_CALL_CLOSE, .task = task}, tolerant);
    clean &= stop_step(task->set, (neap_call_args){.kind = NEAP_CALL_DISPOSE, .task = task}, tolerant);
    forget(task);
    return !flushed ? NEAP_STOPPED_UNFLUSHED : clean ? NEAP_STOPPED_CLEANLY : NEAP_STOPPED_WITH_ERROR;
}

bool neap_lifecycle_unload(neap_task *task)
{
    neap_calls_accept_parked(task); /* The next code could not make that call again. */
    neap_drain_cancel_calls(task);
    neap_call_args args = {.kind = NEAP_CALL_UNLOAD, .task = task, .saved = &task->code.saved};
    if (!stop_step(task->set, args, true))
        task->code.saved.size = 0;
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
