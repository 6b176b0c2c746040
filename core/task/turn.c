#include "turn.h"

#include <assert.h>
#include <sys/param.h>

#include "chooser.h"
#include "closing.h"
#include "dispatch.h"
#include "table_wait.h"

#define TURN_TIMERS 512
#define TURNS_WITHOUT_MESSAGES 3
#define LONGEST_TIMER_SLEEP_MS 60000 /* In case the wall clock is set meanwhile. */

void neap_turn_start(neap_task *task)
{
    const neap_job *job = task->env->job;
    int64_t at_ms = neap_time_after(neap_clock_monotonic_ms(task->env->clock), job->window_ms);
    at_ms = task->code.reloading ? neap_time_earlier(task->turn.window_at_ms, at_ms) : at_ms;
    task->turn = (neap_turn){.window_at_ms =
                                 job->window_ms > 0 && job->methods & NEAP_HAS_WINDOW ? at_ms : NEAP_NEVER};
    neap_lifecycle_run(task);
}

static void make_call(neap_call_args args, neap_call_conclusion *conclude)
{
    neap_call *call = neap_call_create(args.task->set, args, conclude);
    neap_dispatch(call);
    neap_call_free(call);
}

static bool may_run(neap_task *task)
{
    return task->phase == TASK_RUNNING && !task->hold.error && !task->backoff.blocks_checkpoint &&
           !neap_task_is_parked(task) && !neap_parking_is_postponed(task) && !neap_task_has_fault(task) &&
           neap_backoff_is_over(&task->backoff, task->env);
}

/* A save waits for a requested snapshot, which may be waiting for the call. */
static bool stands_still(const neap_task *task)
{
    return (task->stores.save != NEAP_SAVE_UNWANTED && !task->snapshots.requested) ||
           (task->stores.state && task->snapshots.pending);
}

/* Returns whether the task is between calls, and may make another. */
static bool serve_waiting_call(neap_task *task, neap_supply *supply)
{
    neap_call *call = task->waiting.call;
    if (stands_still(task) || (call->run.state == NEAP_RUN_NONE && task->snapshots.requested)) {
        *supply = NEAP_SUPPLY_COMING;
        return false;
    }
    if (neap_run_poll(call, true) && task->waiting.call) {
        neap_dispatch(call);
        neap_call_free(call);
    }
    if (task->waiting.call)
        *supply = neap_messages_await_next(task);
    return !task->waiting.call && may_run(task);
}

bool neap_turn_begin(neap_task *task, neap_supply *supply)
{
    *supply = NEAP_SUPPLY_EMPTY;
    if (!may_run(task) || (task->waiting.call && !serve_waiting_call(task, supply)))
        return false;
    if (task->inputs.lost_place || (task->inputs.repositioning && !neap_inputs_open(task))) {
        neap_task_restart(task); /* Locating it again applies on_offset_gap. */
        return false;
    }
    if (task->snapshots.requested || task->snapshots.awaited || stands_still(task))
        *supply = NEAP_SUPPLY_COMING;
    return *supply == NEAP_SUPPLY_EMPTY;
}

bool neap_turn_repeat_parked_call(neap_task *task)
{
    neap_call *call = neap_calls_take_parked(task, true);
    neap_dispatch(call);
    bool refused = !call->refusal_is_owed;
    neap_call_free(call);
    return refused;
}

void neap_turn_postpone_parked_call(neap_task *task)
{
    neap_call *call = neap_calls_take_parked(task, false);
    if (call->args.kind == NEAP_CALL_PROCESS)
        neap_watermarks_put_back(task, call->cause);
    neap_call_free(call);
    neap_parking_postpone(task);
    neap_wake_at_once(task->env);
}

/* The timer went with the call's effects. */
static void conclude_timer(const neap_call *call)
{
    (void)call;
}

static void fire_timers(neap_task *task)
{
    neap_env *env = task->env;
    for (int fired = 0; fired < TURN_TIMERS && !env->interrupted; fired++) {
        int64_t at_ms = neap_timers_next(task->code.timers);
        if (at_ms == NEAP_NEVER)
            return;
        int64_t now_ms = neap_clock_wall_ms(env->clock);
        if (at_ms > now_ms) {
            int64_t wait_ms = neap_time_after(at_ms, -now_ms);
            wait_ms = env->clock->manual ? wait_ms : neap_time_earlier(wait_ms, LONGEST_TIMER_SLEEP_MS);
            neap_wake_at(env, neap_time_after(neap_clock_monotonic_ms(env->clock), wait_ms));
            return;
        }
        make_call(neap_timers_describe_next(task->code.timers), conclude_timer);
    }
}

static neap_event_time time_of_event_timer(const neap_task *task)
{
    return (neap_event_time){neap_timers_next_event(task->code.timers), !task->watermarks.real};
}

/* What a batch holds came before any timer, and a timer waits for its tables as a message does. */
static bool has_event_timer(neap_task *task)
{
    return task->batch.count == 0 && neap_event_timers_are_due(task) &&
           !neap_table_wait_is_needed(task, time_of_event_timer(task));
}

static void conclude_event_timer(const neap_call *call)
{
    neap_event_timers_note_fired(call->args.task);
}

/* These go with the messages, since their order among those is part of the answer. Returns how many fired. */
static int fire_event_timers(neap_task *task, int limit)
{
    int fired = 0;
    for (; fired < limit && !task->env->interrupted && has_event_timer(task); fired++) {
        neap_event_time time = time_of_event_timer(task);
        neap_call *call = neap_call_create(task->set, neap_timers_describe_next_event(task->code.timers),
                                           conclude_event_timer);
        neap_call_give_time(call, time, time.ms);
        neap_event_timers_note_firing(task);
        neap_dispatch(call);
        neap_call_free(call);
    }
    return fired;
}

static void conclude_window(const neap_call *call)
{
    neap_turn *turn = &call->args.task->turn;
    const neap_env *env = call->set->env;
    int64_t now_ms = neap_clock_monotonic_ms(env->clock);
    turn->window_at_ms = neap_time_after(turn->window_at_ms, env->job->window_ms);
    if (turn->window_at_ms <= now_ms) /* Windows that a slow call made it miss are not made up. */
        turn->window_at_ms = neap_time_after(now_ms, env->job->window_ms);
}

/* An input in which the task has no partition ends with the last of the users' inputs in which it has one. */
static bool has_ended(const neap_task *task, int source)
{
    const neap_job *job = task->env->job;
    if (task->inputs.each[source].present)
        return task->inputs.each[source].ended;
    bool any = false;
    for (int i = 0; i < job->input_count; i++) {
        if (!task->inputs.each[i].present || job->sources[i].role != NEAP_STREAM_INPUT)
            continue;
        if (!task->inputs.each[i].ended)
            return false;
        any = true;
    }
    return any;
}

static void conclude_input_end(const neap_call *call)
{
    neap_inputs_note_announced(call->args.task, call->args.source);
}

static void conclude_end_of_stream(const neap_call *call)
{
    neap_event_timers_warn_if_left(call->args.task);
    neap_inputs_note_all_ended(call->args.task, true);
}

static void announce_ends(neap_task *task)
{
    neap_env *env = task->env;
    bool all = true;
    for (int source = 0; source < env->job->input_count; source++) {
        const neap_input *input = &task->inputs.each[source];
        if (!input->end_announced && !env->interrupted && has_ended(task, source)) {
            neap_call_args args = {
                .kind = NEAP_CALL_INPUT_END, .task = task, .source = source, .final = !env->stop_at_head};
            if (env->job->methods & NEAP_HAS_ON_INPUT_END)
                make_call(args, conclude_input_end);
            else
                neap_inputs_note_announced(task, source);
        }
        all &= input->end_announced;
    }
    if (!all || env->interrupted || neap_timers_next(task->code.timers) <= neap_clock_wall_ms(env->clock) ||
        neap_event_timers_are_due(task))
        return;

    if (task->inputs.ended_ms < 0 && !env->stop_at_head)
        make_call((neap_call_args){.kind = NEAP_CALL_END_OF_STREAM, .task = task}, conclude_end_of_stream);
    else
        neap_inputs_note_all_ended(task, false);
    neap_wake_at_once(env);
}

/* A timer or a window that is always due, and ends each turn by being slow or by asking for a commit, now and
 * then sits one out. A continuation never does, and ends the turn if it asks for another. */
void neap_turn_serve_events(neap_task *task)
{
    neap_env *env = task->env;
    if (neap_task_has_drained(task))
        return;
    neap_bad_rows_send(task);
    neap_watermarks_begin_turn(task);
    if (task->turn.cut_turns < TURNS_WITHOUT_MESSAGES || neap_timers_has_continuation(task->code.timers)) {
        fire_timers(task);
        if (!env->interrupted && neap_is_due(env, task->turn.window_at_ms))
            make_call((neap_call_args){.kind = NEAP_CALL_WINDOW, .task = task}, conclude_window);
        /* Nothing overtakes a call that waits. */
        bool waits =
            neap_task_is_suspended(task) || task->backoff.prompt_retries || neap_task_is_parked(task);
        task->turn.cut_turns =
            env->interrupted && !waits ? MIN(task->turn.cut_turns + 1, TURNS_WITHOUT_MESSAGES) : 0;
    }
    if (!task->inputs.ended && task->batch.count == 0)
        announce_ends(task);
}

void neap_turn_note_messages_next(neap_task *task)
{
    if (task->env->interrupted || task->turn.cut_turns == 0)
        return;
    task->turn.cut_turns = 0;
    neap_wake_at_once(task->env);
}

static bool takes_batches(const neap_task *task)
{
    return task->env->job->methods & NEAP_HAS_PUT;
}

bool neap_turn_has_messages(neap_task *task, neap_supply *supply)
{
    if (takes_batches(task))
        return neap_batch_gather(task, supply) || has_event_timer(task);
    const neap_record *record = neap_chooser_peek(task, supply);
    neap_clearance clearance = record ? neap_chooser_clear(task, record) : NEAP_CLEARED;
    if (clearance == NEAP_AFTER_TIMER || clearance == NEAP_AFTER_TABLE)
        *supply = NEAP_SUPPLY_COMING;
    return *supply == NEAP_SUPPLY_READY || has_event_timer(task);
}

static neap_supply put_batch(neap_task *task, int64_t *quota)
{
    neap_supply supply = NEAP_SUPPLY_READY;
    if (task->env->interrupted || !neap_batch_gather(task, &supply))
        return supply;
    *quota = 0;
    neap_batch_deliver(task);
    neap_env_note_call(task->env);
    return NEAP_SUPPLY_READY;
}

neap_supply neap_turn_serve_messages(neap_task *task, int64_t quota)
{
    assert(task->env->interrupted || neap_task_has_drained(task) ||
           !neap_timers_has_continuation(task->code.timers));
    if (neap_task_has_drained(task))
        return NEAP_SUPPLY_COMING;
    for (int timers = TURN_TIMERS; timers > 0 && quota > 0 && !task->env->interrupted;) {
        timers -= fire_event_timers(task, timers);
        neap_supply supply =
            takes_batches(task) ? put_batch(task, &quota) : neap_messages_process(task, &quota);
        if (task->env->interrupted || !has_event_timer(task))
            return supply;
    }
    return NEAP_SUPPLY_READY;
}
