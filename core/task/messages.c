#include "messages.h"

#include "chooser.h"
#include "dispatch.h"

/* Only a backlog holds output back, to fill batches; and not in a spec, where nothing lingers. */
neap_supply neap_messages_await_next(neap_task *task)
{
    const neap_call *waiting = task->waiting.call;
    if (!waiting || waiting->is_kept)
        neap_lookahead_advance(task);
    for (int source = 0; source < task->env->job->input_count && !task->env->clock->manual; source++)
        if (task->inputs.each[source].reader && task->env->io->lag(task->inputs.each[source].reader) > 0)
            return NEAP_SUPPLY_COMING;
    return NEAP_SUPPLY_EMPTY;
}

static inline void take_message(neap_call *call, const neap_record *record)
{
    int64_t plausible_ms;
    neap_event_time time = neap_watermarks_take(call->args.task, record, &plausible_ms);
    neap_call_give_time(call, time, plausible_ms);
    neap_inputs_note_given(call->args.task);
}

__attribute__((flatten)) static bool admit(const neap_call_args *args, int64_t time_ms)
{
    neap_call *call = (neap_call *)args;
    neap_task *task = args->task;
    neap_watermarks_note_time(task, call->cause, time_ms);
    if ((task->env->job->input_count > 1 && neap_chooser_peek(task, &task->messages.supply) != call->cause) ||
        neap_chooser_clear(task, call->cause) != NEAP_CLEARED) {
        task->messages.quota++;
        return false;
    }
    take_message(call, call->cause);
    return true;
}

__attribute__((noinline)) static bool prepare_message(neap_call *call, const neap_record *record)
{
    neap_clearance clearance = neap_chooser_clear(call->args.task, record);
    if (clearance == NEAP_CLEARED)
        take_message(call, record);
    else if (clearance == NEAP_NEEDS_TIME)
        neap_call_ask_time(call, admit);
    else
        call->args.task->messages.supply = NEAP_SUPPLY_COMING;
    return clearance == NEAP_CLEARED || clearance == NEAP_NEEDS_TIME;
}

static inline const neap_record *next_record(neap_task *task)
{
    if (task->messages.quota <= 0 || task->env->interrupted)
        return NULL;
    const neap_record *record = neap_chooser_peek(task, &task->messages.supply);
    return task->env->interrupted ? NULL : record;
}

static inline bool give_record(neap_call *call, const neap_record *record)
{
    neap_task *task = call->args.task;
    if (task->watermarks.is_plain) {
        neap_watermarks_take_plain(task, record);
        neap_inputs_note_given(task);
    } else if (!prepare_message(call, record)) {
        return false;
    }
    task->messages.quota--;
    return true;
}

static inline bool begin_message(neap_call *call)
{
    const neap_record *record = next_record(call->args.task);
    if (!record || !give_record(call, record))
        return false;
    neap_replies_begin_next(&call->replies);
    neap_call_begin(call, record);
    return true;
}

static inline void conclude_message(const neap_call *call)
{
    if (call->args.admit && call->outcome == NEAP_OK)
        return;
    neap_inputs_pass(call->args.task, call->cause);
    neap_inputs_pop(call->args.task, call->cause);
    if (call->is_kept)
        neap_lookahead_remove(call);
}

static inline bool end_message(neap_call *call, neap_outcome returned)
{
    neap_call_end(call, returned);
    return neap_dispatch_judge(call, conclude_message);
}

/* The usual way from one message to the next is this one function. A fault is left for after the host has
 * returned, since the error policy may call it again. */
__attribute__((flatten)) static bool proceed(const neap_call_args *args)
{
    neap_call *call = (neap_call *)args;
    return !neap_task_has_fault(args->task) && end_message(call, NEAP_OK) && begin_message(call);
}

/* The time is found apart from the call, which may have run already. If it is bad, the call is to meet that.
 */
static bool note_time(neap_task *task, const neap_record *record)
{
    neap_event_time time = {NEAP_NO_TIME, false};
    neap_call *failed = neap_call_find_time(task->set, task, record, &time);
    if (!failed)
        neap_watermarks_note_time(task, record, time.ms);
    neap_call_free(failed);
    return !failed;
}

/* False if the call has to wait. */
static bool serve_in_turn(neap_call *call)
{
    if (!neap_run_poll(call, true) ||
        (call->run.state == NEAP_RUN_NONE && neap_lookahead_is_in_the_way(call->args.task)))
        return false;
    neap_event_time guessed = call->args.time;
    if (!give_record(call, call->cause))
        return false;
    if (call->args.time.ms != guessed.ms || call->args.time.made_up != guessed.made_up)
        neap_run_discard(call);
    neap_dispatch(call);
    neap_call_free(call);
    return true;
}

__attribute__((noinline)) static void finish_messages_in_progress(neap_task *task)
{
    for (const neap_record *record; task->lookahead.count > 0 && (record = next_record(task));) {
        neap_clearance clearance = neap_chooser_clear(task, record);
        if (clearance == NEAP_NEEDS_TIME && note_time(task, record))
            continue;
        bool is_held_up =
            neap_task_has_drained(task) || clearance == NEAP_AFTER_TIMER || clearance == NEAP_AFTER_TABLE;
        if (is_held_up || !serve_in_turn(neap_lookahead_take(task, record, conclude_message))) {
            task->messages.supply = is_held_up ? NEAP_SUPPLY_COMING : neap_messages_await_next(task);
            return;
        }
    }
}

static void process_run(neap_task *task)
{
    neap_call_args args = {.kind = NEAP_CALL_PROCESS, .task = task, .record_count = 1, .proceed = proceed};
    neap_call *call = neap_call_create(task->set, args, conclude_message);
    while (begin_message(call)) {
        neap_outcome returned = neap_call_enter_host(call);
        bool ran_out = !task->calls.running; /* `proceed` has ended the last message. */
        if (ran_out || !end_message(call, returned))
            break;
    }
    neap_call_free(call);
}

neap_supply neap_messages_process(neap_task *task, int64_t *quota)
{
    task->messages = (neap_message_run){*quota, NEAP_SUPPLY_READY};
    (task->lookahead.count > 0 ? finish_messages_in_progress : process_run)(task);
    *quota = task->messages.quota;
    return task->messages.supply;
}
