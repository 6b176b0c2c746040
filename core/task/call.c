#include "call.h"

#include <assert.h>
#include <stdlib.h>

#include "task.h"

/* Field by field, as `raised` is large. */
void neap_call_init(neap_call *call, neap_task_set *set, neap_call_args args, neap_call_conclusion *conclude)
{
    call->args = args;
    call->set = set;
    call->conclude = conclude;
    call->state = NEAP_CALL_NEW;
    call->outcome = NEAP_OK;
}

static neap_outcome fail_with(neap_call *call, neap_outcome outcome, const char *problem)
{
    call->raised = (neap_raised){0};
    neap_error_set(&call->raised.error, "%s", problem);
    return call->outcome = outcome;
}

void neap_call_reject(neap_call *call, neap_task_set *set, neap_task *task, const neap_record *const *record,
                      const char *problem)
{
    neap_call_args args = {.kind = NEAP_CALL_DECODE, .task = task, .records = record, .record_count = 1};
    neap_call_init(call, set, args, NULL);
    fail_with(call, NEAP_RAISED, problem);
}

void neap_call_begin(neap_call *call, neap_effects *effects)
{
    neap_task *task = call->args.task;
    assert(!task->calls.running && !task->calls.waiting);
    assert(task->phase == TASK_RUNNING || (task->phase == TASK_STARTING && !call->conclude));
    call->effects = effects ? effects : neap_effects_begin(task);
    call->cause = call->args.kind == NEAP_CALL_PROCESS ? call->args.records[0] : NULL;
    call->state = NEAP_CALL_RUNNING;
    task->calls.running = call;
    neap_timing_begin_call(&call->set->timing);
}

neap_outcome neap_call_enter_host(neap_call *call)
{
    neap_host *host = call->set->env->host;
    return host->methods->call(host, &call->args, &call->raised);
}

static void finish(neap_call *call, bool accepted)
{
    neap_call_kind kind = call->args.kind;
    /* A checkpoint takes what flush and pre_commit do, so that is no cause for an idle flush. */
    if (accepted)
        neap_effects_accept(call->effects, kind != NEAP_CALL_FLUSH && kind != NEAP_CALL_PRE_COMMIT);
    else
        neap_effects_undo(call->effects);
    call->state = accepted ? NEAP_CALL_ACCEPTED : NEAP_CALL_UNDONE;
    neap_host *host = call->set->env->host;
    host->methods->end_call(host, call->args.task, accepted);
}

static void leave_waiting(neap_call *call)
{
    call->state = NEAP_CALL_WAITING;
    neap_call *kept = call->args.task->calls.waiting = neap_alloc(1, sizeof *kept);
    *kept = *call;
    kept->args.proceed = NULL;
    if (kept->cause)
        kept->args.records = &kept->cause;
}

neap_outcome neap_call_end(neap_call *call, neap_outcome returned)
{
    neap_task *task = call->args.task;
    assert(task->calls.running == call);
    task->calls.running = NULL;
    neap_timing_end_call(&call->set->timing);

    call->outcome = returned;
    /* A script that caught the engine's error went on without part of its state. */
    if (returned == NEAP_OK && neap_task_has_fault(task))
        fail_with(call, NEAP_RAISED, "the task's local state failed");
    else if (returned == NEAP_OK && task->calls.refusal_is_owed)
        fail_with(call, NEAP_RETRY, "");
    neap_backoff_note_outcome(&task->backoff, call);

    if (call->outcome == NEAP_OK && call->conclude && neap_parking_add(task, &call->effects->sends))
        leave_waiting(call);
    else
        finish(call, call->outcome == NEAP_OK);
    return call->outcome;
}

neap_outcome neap_call_run(neap_call *call, neap_effects *effects)
{
    if (!call->args.task)
        return call->outcome = neap_call_enter_host(call);
    neap_call_begin(call, effects);
    return neap_call_end(call, neap_call_enter_host(call));
}

static void finish_waiting(neap_task *task, bool accepted)
{
    neap_call *call = task->calls.waiting;
    if (!call)
        return;
    task->calls.waiting = NULL;
    finish(call, accepted);
    if (accepted)
        call->conclude(call);
    else
        neap_parking_discard(&task->parking);
    free(call);
}

void neap_calls_accept_waiting(neap_task *task)
{
    finish_waiting(task, true);
}

void neap_calls_undo_waiting(neap_task *task)
{
    finish_waiting(task, false);
}

void neap_calls_owe_refusal(neap_calls *calls, bool owed)
{
    calls->refusal_is_owed = owed;
}

bool neap_task_is_calling(const neap_task *task)
{
    return task->calls.running != NULL;
}
