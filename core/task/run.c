#include "run.h"

#include <assert.h>

#include "task.h"

/* To undo and redo more at each wait would make a call that pages into a store quadratic. */
#define MOST_BYTES_SET_ASIDE_AT_ONCE (16 * NEAP_KIB)

void **neap_run_host_slot(neap_run *run)
{
    return &run->suspended;
}

static void end_run(neap_run *run)
{
    neap_access_log_clear(&run->accesses);
    neap_lookup_log_clear(&run->lookups);
    run->state = NEAP_RUN_NONE;
    run->is_ahead = run->has_conflict = false;
}

static void cancel_in_host(neap_call *call)
{
    if (call->run.suspended)
        call->set->env->host->methods->cancel(call->set->env->host, &call->args);
}

void neap_waiting_set_aside(neap_task *task)
{
    neap_call *call = task->waiting.call;
    if (call && call->run.state == NEAP_RUN_SUSPENDED && task->stores.state)
        neap_state_set_aside(task->stores.state, &call->run.accesses);
}

bool neap_run_suspend(neap_call *call)
{
    neap_task *task = call->args.task;
    assert(!task->waiting.call);
    if (task->stores.provisional) { /* A reload judges its new code at once. */
        cancel_in_host(call);
        return false;
    }
    call->run.state = NEAP_RUN_SUSPENDED;
    task->waiting.call = call;
    if (neap_stores_undoable_bytes(&task->stores) <= MOST_BYTES_SET_ASIDE_AT_ONCE)
        neap_waiting_set_aside(task);
    neap_env_interrupt(task->env);
    neap_wake_at_once(task->env);
    return true;
}

static void undo_run(neap_call *call)
{
    cancel_in_host(call);
    if (call->run.is_ahead)
        neap_effects_drop(&call->effects, call->args.task);
    else if (call->run.state != NEAP_RUN_NONE)
        neap_call_undo(call);
    end_run(&call->run);
    neap_replies_rewind(&call->replies);
}

void neap_waiting_undo(neap_task *task)
{
    undo_run(task->waiting.call);
}

void neap_run_discard(neap_call *call)
{
    neap_task *task = call->args.task;
    undo_run(call);
    if (task->waiting.call == call && call->args.kind == NEAP_CALL_PROCESS) {
        task->waiting.call = NULL;
        neap_watermarks_put_back(task, call->cause);
    }
}

void neap_waiting_cancel(neap_task *task)
{
    neap_call *call = task->waiting.call;
    if (!call)
        return;
    neap_run_discard(call);
    task->waiting.call = NULL;
    neap_call_free(call);
}

static void discard_for_conflict(neap_call *call)
{
    if (call->run.is_ahead)
        neap_env_count(call->set->env, "neap_call_conflicts_total", NULL, NULL);
    neap_run_discard(call);
}

static void step_back(neap_call *call)
{
    if (call->args.task->stores.state)
        neap_state_undo(call->args.task->stores.state);
    neap_call_leave(call);
}

/* Enters the call, with its store writes back in place. False, and not entered, on a conflict. */
static bool reenter(neap_call *call)
{
    neap_call_enter(call);
    if (!call->run.has_conflict && neap_access_log_replay(&call->run.accesses) &&
        neap_lookup_log_holds(&call->run.lookups, call->args.task))
        return true;
    step_back(call);
    return false;
}

bool neap_run_resume(neap_call *call)
{
    neap_task *task = call->args.task;
    if (task->waiting.call == call)
        task->waiting.call = NULL;
    if (call->run.state != NEAP_RUN_NONE && !reenter(call))
        discard_for_conflict(call);
    if (call->run.state == NEAP_RUN_NONE) {
        neap_replies_begin_run(&call->replies);
        return false;
    }
    bool has_ended = call->run.state == NEAP_RUN_ENDED;
    end_run(&call->run);
    neap_timers_resume(task, &call->effects.timers);
    neap_call_end(call, has_ended ? call->run.returned : neap_call_enter_host(call));
    return true;
}

/* A run that has gone stale begins again at once, unless that has cost a request before. */
static bool enter_ahead(neap_call *call, neap_event_time time)
{
    neap_run *run = &call->run;
    if (run->state != NEAP_RUN_NONE) {
        if (reenter(call))
            return true;
        if ((run->has_conflict = run->accesses.has_overflowed || neap_replies_are_left_over(&call->replies)))
            return false;
        discard_for_conflict(call);
    }
    run->is_ahead = true;
    neap_replies_begin_run(&call->replies);
    neap_call_give_time(call, time, neap_time_earlier(time.ms, call->set->env->real_ms));
    neap_call_begin(call, call->cause);
    return true;
}

void neap_run_ahead(neap_call *call, neap_event_time time)
{
    neap_run *run = &call->run;
    neap_state *state = call->args.task->stores.state;
    neap_waiting_set_aside(call->args.task);
    if (!enter_ahead(call, time))
        return;
    if (state)
        neap_state_log_accesses(state, &run->accesses);
    run->returned = neap_call_enter_host(call);
    if (state)
        neap_state_log_accesses(state, NULL);
    step_back(call);
    run->state = run->returned == NEAP_WAITS ? NEAP_RUN_SUSPENDED : NEAP_RUN_ENDED;
    run->has_conflict |= run->returned == NEAP_RAISED && call->raised.out_of_memory;
    if (run->returned == NEAP_RETRY && call->raised.retry_ms > 0)
        neap_replies_delay(&call->replies, neap_retry_report(call));
}

/* A delay that a script asked for ahead of its turn runs from then, unless what it went by has changed. A
 * retry with none waits for its turn, so that it cannot spin. */
static void review_retry(neap_call *call, bool in_turn)
{
    if (!in_turn &&
        !(call->raised.retry_ms > 0 && neap_replies_allow_run(&call->replies, call->set->env, false)))
        return;
    neap_waiting_set_aside(call->args.task);
    if (reenter(call)) {
        step_back(call);
        neap_replies_forget(&call->replies);
        neap_run_discard(call);
    } else {
        neap_replies_end_retry(&call->replies);
        discard_for_conflict(call);
    }
}

static void back_off(neap_call *call)
{
    int64_t delay_ms = neap_replies_back_off(&call->replies, &call->set->futures.services);
    neap_run_discard(call);
    if (delay_ms > 0)
        neap_retry_report_failure(call, delay_ms);
}

bool neap_run_poll(neap_call *call, bool in_turn)
{
    const neap_run *run = &call->run;
    if (run->state == NEAP_RUN_ENDED && run->returned == NEAP_RETRY)
        review_retry(call, in_turn);
    if (run->has_conflict && call->args.kind != NEAP_CALL_PROCESS)
        neap_run_discard(call); /* Its caller stages some of its effects. */
    neap_future *awaited = call->replies.awaited;
    neap_future_state state = awaited ? neap_future_poll(awaited) : NEAP_FUTURE_DONE;
    if (state == NEAP_FUTURE_FAILED || state == NEAP_FUTURE_WITHHELD)
        back_off(call);
    else if (neap_replies_drop_if_expired(&call->replies))
        neap_run_discard(call);
    if (run->state == NEAP_RUN_NONE)
        return neap_replies_allow_run(&call->replies, call->set->env, in_turn);
    return in_turn ? state == NEAP_FUTURE_DONE || run->has_conflict
                   : state == NEAP_FUTURE_DONE && awaited && !run->has_conflict;
}

bool neap_run_awaits_reply(const neap_call *call)
{
    return (call->replies.awaited && call->replies.awaited->state == NEAP_FUTURE_PENDING) ||
           neap_replies_are_in_flight(&call->replies);
}

bool neap_run_is_sure_to_stand(const neap_run *run)
{
    return run->state == NEAP_RUN_ENDED && run->returned == NEAP_OK && !run->has_conflict &&
           run->accesses.entries.size == 0 && run->lookups.entries.size == 0;
}

size_t neap_run_bytes(const neap_call *call)
{
    return call->effects.sends.bytes.size + call->run.accesses.entries.size + call->run.lookups.entries.size +
           neap_replies_bytes(&call->replies);
}

bool neap_task_runs_ahead(const neap_task *task)
{
    return task->calls.running && task->calls.running->run.is_ahead;
}

void neap_task_note_conflict(neap_task *task)
{
    task->calls.running->run.has_conflict = true;
}
