#include "call.h"

#include <assert.h>
#include <stdlib.h>

#include "task.h"

neap_call *neap_call_create(neap_task_set *set, neap_call_args args, neap_call_conclusion *conclude)
{
    neap_call *call = set->calls.spare ? set->calls.spare : neap_alloc(1, sizeof *call);
    set->calls.spare = call->next_spare;
    call->args = args;
    call->args.suspended = neap_run_host_slot(&call->run);
    call->set = set;
    call->conclude = conclude;
    call->cause = NULL;
    call->args.time.ms = call->plausible_ms = call->set_ms = NEAP_NO_TIME;
    call->refusal_is_owed = false;
    call->outcome = NEAP_OK;
    return call;
}

static void fail_with(neap_call *call, neap_outcome outcome, const char *problem)
{
    call->outcome = outcome;
    call->raised = (neap_raised){0};
    neap_error_set(&call->raised.error, "%s", problem);
}

neap_call *neap_call_create_decode(neap_task_set *set, neap_task *task, const neap_record *record,
                                   const char *problem)
{
    neap_call *call = neap_call_create(
        set, (neap_call_args){.kind = NEAP_CALL_DECODE, .task = task, .record_count = 1}, NULL);
    call->cause = record;
    call->args.records = &call->cause;
    if (problem)
        fail_with(call, NEAP_RAISED, problem);
    return call;
}

void neap_call_give_time(neap_call *call, neap_event_time time, int64_t plausible_ms)
{
    call->args.time = time;
    call->args.admit = NULL;
    call->plausible_ms = plausible_ms;
    if (call->args.task->watermarks.has_stores && call->args.task->calls.running)
        neap_watermarks_set_store_clock(call->args.task, plausible_ms);
}

void neap_call_ask_time(neap_call *call, bool (*admit)(const neap_call_args *call, int64_t time_ms))
{
    call->args.time.ms = call->plausible_ms = NEAP_NO_TIME;
    call->args.admit = admit;
}

static bool keep_time(const neap_call_args *args, int64_t time_ms)
{
    ((neap_call *)args)->args.time = (neap_event_time){time_ms, false};
    return false;
}

neap_call *neap_call_find_time(neap_task_set *set, neap_task *task, const neap_record *record,
                               neap_event_time *time)
{
    neap_call *call = neap_call_create_decode(set, task, record, NULL);
    call->args.kind = NEAP_CALL_TIME;
    call->args.time = neap_time_of_timestamp(record);
    call->args.admit = keep_time;
    if ((call->outcome = neap_call_enter_host(call)) != NEAP_OK)
        return call;
    *time = call->args.time;
    neap_call_free(call);
    return NULL;
}

neap_event_time neap_task_time(const neap_task *task)
{
    const neap_call *call = task->calls.running;
    if (call && call->set_ms != NEAP_NO_TIME)
        return (neap_event_time){call->set_ms, call->set_is_made_up};
    if (call && call->args.time.ms != NEAP_NO_TIME)
        return call->args.time;
    if (call && call->cause)
        return neap_time_of_timestamp(call->cause);
    return (neap_event_time){neap_clock_wall_ms(task->env->clock), true};
}

const neap_record *neap_task_cause(const neap_task *task)
{
    const neap_call *call = task->calls.running;
    return call && call->set_ms == NEAP_NO_TIME ? call->cause : NULL;
}

static void set_store_clock(const neap_call *call)
{
    neap_task *task = call->args.task;
    if (task->watermarks.has_stores)
        neap_watermarks_set_store_clock(task, call->set_ms == NEAP_NO_TIME
                                                  ? call->plausible_ms
                                                  : neap_time_earlier(call->set_ms, task->env->real_ms));
}

int64_t neap_task_set_time(neap_task *task, int64_t time_ms, bool is_of_message)
{
    neap_call *call = task->calls.running;
    int64_t before_ms = call->set_ms;
    call->set_ms = time_ms;
    call->set_is_made_up = is_of_message && neap_watermarks_are_made_up(task);
    set_store_clock(call);
    return before_ms;
}

void neap_call_free(neap_call *call)
{
    const neap_task *task = call ? call->args.task : NULL;
    if (!call || call->is_kept || (task && (task->calls.parked == call || task->waiting.call == call)))
        return;
    assert(call->effects.sends.bytes.size == 0 && call->effects.timers.changes.size == 0);
    assert(call->run.state == NEAP_RUN_NONE && !call->run.suspended);
    neap_replies_clear(&call->replies);
    if (call->set->calls.spare) /* It may have the outbox's old buffer, and there may be thousands. */
        neap_effects_free(&call->effects);
    call->next_spare = call->set->calls.spare;
    call->set->calls.spare = call;
}

void neap_call_free_pool(neap_call_pool *pool)
{
    for (neap_call *call; (call = pool->spare);) {
        pool->spare = call->next_spare;
        neap_effects_free(&call->effects);
        free(call);
    }
}

void neap_call_enter(neap_call *call)
{
    neap_task *task = call->args.task;
    assert(!task->calls.running && !task->calls.parked);
    assert(task->phase == TASK_RUNNING || (task->phase == TASK_STARTING && !call->conclude));
    task->calls.running = call;
    set_store_clock(call);
    neap_timing_begin_call(&call->set->timing);
}

void neap_call_leave(neap_call *call)
{
    neap_task *task = call->args.task;
    assert(task->calls.running == call);
    task->calls.running = NULL;
    if (task->watermarks.has_stores)
        neap_watermarks_set_store_clock(task, NEAP_NO_TIME);
    neap_timing_end_call(&call->set->timing);
}

void neap_call_begin(neap_call *call, const neap_record *cause)
{
    if ((call->cause = cause))
        call->args.records = &call->cause;
    call->set_ms = NEAP_NO_TIME;
    neap_call_enter(call);
}

neap_outcome neap_call_enter_host(neap_call *call)
{
    neap_host *host = call->set->env->host;
    return host->methods->call(host, &call->args, &call->raised);
}

void neap_call_note_refusal(neap_call *call)
{
    call->refusal_is_owed = false;
}

static void finish(neap_call *call, bool accepted)
{
    neap_call_kind kind = call->args.kind;
    /* A checkpoint takes what flush and pre_commit do, so that is no cause for an idle flush. */
    if (accepted)
        neap_effects_accept(&call->effects, call->args.task,
                            kind != NEAP_CALL_FLUSH && kind != NEAP_CALL_PRE_COMMIT);
    else
        neap_effects_undo(&call->effects, call->args.task);
    neap_host *host = call->set->env->host;
    host->methods->end_call(host, &call->args, accepted);
}

void neap_call_undo(neap_call *call)
{
    finish(call, false);
}

/* A start step that cannot wait is put off, as by a retry. */
__attribute__((noinline)) static void suspend(neap_call *call)
{
    call->args.proceed = NULL;
    call->refusal_is_owed = false;
    fail_with(call, neap_run_suspend(call) ? NEAP_WAITS : NEAP_RETRY, "");
    if (call->outcome == NEAP_RETRY)
        finish(call, false);
}

void neap_call_end(neap_call *call, neap_outcome returned)
{
    neap_task *task = call->args.task;
    neap_call_leave(call);
    if (returned == NEAP_WAITS) {
        suspend(call);
        return;
    }
    call->outcome = call->returned = returned;
    /* A script that caught the engine's error went on without part of its state. */
    if (returned == NEAP_OK && neap_task_has_fault(task))
        fail_with(call, NEAP_RAISED, "the task's local state failed");
    else if (returned == NEAP_OK && call->refusal_is_owed)
        fail_with(call, NEAP_RETRY, "");
    neap_backoff_note_outcome(&task->backoff, call->args.kind, call->outcome);

    if (call->outcome == NEAP_OK && call->conclude && neap_parking_add(task, &call->effects.sends))
        task->calls.parked = call;
    else
        finish(call, call->outcome == NEAP_OK);
}

neap_outcome neap_call_run(neap_call *call)
{
    if (!call->args.task)
        return call->outcome = neap_call_enter_host(call);
    if (!neap_run_resume(call)) {
        neap_call_begin(call, call->cause);
        neap_call_end(call, neap_call_enter_host(call));
    }
    return call->outcome;
}

void neap_call_keep(neap_call *call, const neap_record *record)
{
    call->is_kept = record != NULL;
    call->cause = record ? record : call->cause;
    call->args.records = &call->cause;
}

static neap_call *unpark(neap_task *task, bool accepted)
{
    neap_call *call = task->calls.parked;
    if (!call)
        return NULL;
    task->calls.parked = NULL;
    finish(call, accepted);
    if (accepted)
        call->conclude(call);
    else
        neap_parking_discard(&task->parking);
    return call;
}

void neap_calls_accept_parked(neap_task *task)
{
    neap_call_free(unpark(task, true));
}

void neap_calls_undo_parked(neap_task *task)
{
    neap_call_free(unpark(task, false));
}

neap_call *neap_calls_take_parked(neap_task *task, bool for_refusal)
{
    neap_call *call = unpark(task, false);
    call->args.proceed = NULL;
    call->refusal_is_owed = for_refusal;
    neap_replies_rewind(&call->replies);
    return call;
}

bool neap_task_is_calling(const neap_task *task)
{
    return task->calls.running != NULL;
}
