#include "dispatch.h"

#include "batch.h"
#include "checkpoint.h"
#include "chooser.h"
#include "closing.h"
#include "effects.h"
#include "inputs.h"
#include "outbox.h"
#include "policy.h"
#include "resume.h"
#include "tables.h"
#include "timers.h"

#define TURN_MESSAGES 512
#define TURN_TIMERS 512
#define TURNS_WITHOUT_MESSAGES 3
#define LONGEST_TIMER_SLEEP_MS 60000 /* In case the wall clock is set meanwhile. */

/* One step's share of time. A manual clock gets none, so that a seed always gives the same run. */
typedef struct {
    neap_container *container;
    int64_t tick;
} slice;

static void note_call(const slice *current)
{
    neap_container *container = current->container;
    neap_wake_at_once(container);
    if (!container->clock->manual && neap_real_tick() != current->tick)
        container->interrupted = true;
}

static void make_call(const slice *current, const neap_call_args *call)
{
    neap_policy_call(call);
    note_call(current);
}

/* The timer went with the call's effects. */
static void conclude_timer(const neap_call_args *call)
{
    (void)call;
}

static void fire_timers(const slice *current, neap_task *task)
{
    neap_container *container = task->container;
    for (int fired = 0; fired < TURN_TIMERS && !container->interrupted; fired++) {
        int64_t at_ms = neap_timers_next(task->timers);
        if (at_ms == NEAP_NEVER)
            return;
        int64_t now_ms = neap_clock_wall_ms(container->clock);
        if (at_ms > now_ms) {
            int64_t wait_ms = neap_time_after(at_ms, -now_ms);
            wait_ms = container->clock->manual ? wait_ms : neap_time_earlier(wait_ms, LONGEST_TIMER_SLEEP_MS);
            neap_wake_at(container, neap_time_after(neap_clock_monotonic_ms(container->clock), wait_ms));
            return;
        }
        neap_call_args call;
        neap_timers_describe_next(task->timers, &call);
        call.conclude = conclude_timer;
        make_call(current, &call);
    }
}

static void conclude_window(const neap_call_args *call)
{
    neap_task *task = call->task;
    const neap_container *container = task->container;
    int64_t now_ms = neap_clock_monotonic_ms(container->clock);
    task->window_at_ms = neap_time_after(task->window_at_ms, container->job->window_ms);
    if (task->window_at_ms <= now_ms) /* Windows that a slow call made it miss are not made up. */
        task->window_at_ms = neap_time_after(now_ms, container->job->window_ms);
}

static void fire_window(const slice *current, neap_task *task)
{
    if (!task->container->interrupted && neap_is_due(task->container, task->window_at_ms))
        make_call(current,
                  &(neap_call_args){.kind = NEAP_CALL_WINDOW, .task = task, .conclude = conclude_window});
}

/* An input in which the task has no partition ends with the last of the users' inputs in which it has one. */
static bool has_ended(const neap_task *task, int source)
{
    const neap_job *job = task->container->job;
    if (task->inputs[source].present)
        return task->inputs[source].ended;
    bool any = false;
    for (int i = 0; i < job->input_count; i++) {
        if (!task->inputs[i].present || job->sources[i].role != NEAP_STREAM_INPUT)
            continue;
        if (!task->inputs[i].ended)
            return false;
        any = true;
    }
    return any;
}

static void conclude_input_end(const neap_call_args *call)
{
    call->task->inputs[call->source].end_announced = true;
}

static void conclude_end_of_stream(const neap_call_args *call)
{
    neap_task *task = call->task;
    task->ended_ms = neap_clock_wall_ms(task->container->clock);
    task->must_snapshot = task->ended = true;
}

static void announce_ends(const slice *current, neap_task *task)
{
    neap_container *container = task->container;
    bool all = true;
    for (int source = 0; source < container->job->input_count; source++) {
        task_input *input = &task->inputs[source];
        if (!input->end_announced && !container->interrupted && has_ended(task, source)) {
            neap_call_args call = {.kind = NEAP_CALL_INPUT_END,
                                   .task = task,
                                   .source = source,
                                   .final = !container->stop_at_head,
                                   .conclude = conclude_input_end};
            if (container->job->methods & NEAP_HAS_ON_INPUT_END)
                make_call(current, &call);
            else
                conclude_input_end(&call);
        }
        all &= input->end_announced;
    }
    if (!all || container->interrupted ||
        neap_timers_next(task->timers) <= neap_clock_wall_ms(container->clock))
        return;

    if (task->ended_ms < 0 && !container->stop_at_head)
        make_call(current, &(neap_call_args){.kind = NEAP_CALL_END_OF_STREAM,
                                             .task = task,
                                             .conclude = conclude_end_of_stream});
    else
        task->ended = true;
    neap_wake_at_once(container);
}

/* All that a task is called for but messages. A timer or a window that is always due, and ends each turn by
 * being slow or by asking for a commit, now and then sits one out. */
static void serve_events(const slice *current, neap_task *task)
{
    neap_tables_send_letters(task);
    if (task->cut_turns < TURNS_WITHOUT_MESSAGES) {
        fire_timers(current, task);
        fire_window(current, task);
        /* Nothing overtakes a call that waits. */
        bool waits = task->held || task->retry_at_ms || task->prompt_retries || task->parking;
        task->cut_turns = task->container->interrupted && !waits ? task->cut_turns + 1 : 0;
    }
    if (!task->ended && !task->batched)
        announce_ends(current, task);
}

static void note_turn_for_messages(neap_task *task)
{
    if (task->container->interrupted || task->cut_turns == 0)
        return;
    task->cut_turns = 0;
    neap_wake_at_once(task->container);
}

/* One task's messages, one after another. */
typedef struct {
    neap_call_args call;
    const slice *current;
    const neap_record *record;
    int64_t quota;
    neap_supply supply;
} message_run;

static inline bool begin_message(message_run *run)
{
    neap_task *task = run->call.task;
    if (run->quota-- <= 0 || task->container->interrupted)
        return false;
    run->record = neap_chooser_peek(task, &run->supply);
    if (!run->record || task->container->interrupted)
        return false;
    task->has_message = true;
    neap_effects_begin(&run->call);
    return true;
}

static inline void conclude_message(const neap_call_args *call)
{
    neap_task *task = call->task;
    const neap_record *record = call->records[0];
    task_input *input = &task->inputs[record->source];
    input->position = record->offset + 1;
    task->ended_ms = -1;
    neap_metric_add(input->messages, 1);
    task->container->io->pop(input->reader);
}

/* True if the task is to move on. */
static inline bool end_message(const message_run *run, neap_outcome outcome)
{
    outcome = neap_effects_end(&run->call, outcome);
    note_call(run->current);
    if (!neap_policy_judge(&run->call, outcome))
        return false;
    conclude_message(&run->call);
    return true;
}

/* A fault is left for after the host has returned, since the error policy may call it again. */
static bool proceed(const neap_call_args *call)
{
    message_run *run = (message_run *)call;
    return !neap_task_has_fault(call->task) && end_message(run, NEAP_OK) && begin_message(run);
}

static neap_supply process_messages(const slice *current, neap_task *task, int64_t quota)
{
    neap_container *container = task->container;
    message_run run = {.current = current, .quota = quota, .supply = NEAP_SUPPLY_READY};
    run.call = (neap_call_args){.kind = NEAP_CALL_PROCESS,
                                .task = task,
                                .records = &run.record,
                                .record_count = 1,
                                .proceed = proceed,
                                .conclude = conclude_message};
    while (begin_message(&run)) {
        neap_outcome outcome = container->host->methods->call(container->host, &run.call, &container->raised);
        bool ran_out = !neap_task_is_calling(task); /* `proceed` has ended the last message. */
        if (ran_out || !end_message(&run, outcome))
            break;
    }
    return run.supply;
}

static bool takes_batches(const neap_task *task)
{
    return task->container->job->methods & NEAP_HAS_PUT;
}

static neap_supply serve_messages(const slice *current, neap_task *task, int64_t quota)
{
    if (!takes_batches(task))
        return process_messages(current, task, quota);
    neap_supply supply = NEAP_SUPPLY_READY;
    if (task->container->interrupted || !neap_batch_gather(task, &supply))
        return supply;
    neap_batch_deliver(task);
    note_call(current);
    return NEAP_SUPPLY_READY;
}

static void raise_supply(neap_supply *supply, neap_supply found)
{
    *supply = found > *supply ? found : *supply;
}

/* A wait for a checkpoint is short, so it does not make the container idle. */
static bool can_run(neap_task *task, neap_supply *supply)
{
    neap_container *container = task->container;
    if (task->phase != TASK_RUNNING || task->held || task->flush_retries || task->parking ||
        neap_task_has_fault(task) || !neap_policy_wait_is_over(container, &task->retry_at_ms))
        return false;
    if (task->lost_place || (task->repositioning && !neap_inputs_open(task))) {
        neap_task_restart(task); /* Locating it again applies on_offset_gap. */
        return false;
    }
    if (task->wants_checkpoint || task->awaits_checkpoint || task->wants_save ||
        (task->state && task->pending)) {
        raise_supply(supply, NEAP_SUPPLY_COMING);
        return false;
    }
    return true;
}

static neap_supply take_turns(const slice *current)
{
    neap_container *container = current->container;
    neap_supply supply = NEAP_SUPPLY_EMPTY;
    for (size_t turns = container->task_count; turns > 0 && !container->interrupted; turns--) {
        neap_task *task = container->tasks[container->next_turn++ % container->task_count];
        if (!can_run(task, &supply))
            continue;
        serve_events(current, task);
        note_turn_for_messages(task);
        raise_supply(&supply, serve_messages(current, task, TURN_MESSAGES));
    }
    return supply;
}

static bool has_messages(neap_task *task, neap_supply *supply)
{
    return takes_batches(task) ? neap_batch_gather(task, supply) : neap_chooser_peek(task, supply) != NULL;
}

/* The task that has come least far, in turns. NULL if none has a message, or if that is not known yet. */
static neap_task *choose_laggard(const slice *current, int64_t turn_messages, neap_supply *supply)
{
    neap_container *container = current->container;
    neap_task *laggard = NULL;
    *supply = NEAP_SUPPLY_EMPTY;
    for (size_t i = 0; i < container->task_count; i++) {
        neap_task *task = container->tasks[i];
        neap_supply found = NEAP_SUPPLY_EMPTY;
        bool starting = task->phase < TASK_RUNNING && !task->held && !task->retry_at_ms;
        bool runs = can_run(task, &found);
        bool ready = runs && has_messages(task, &found);
        if (starting || (!ready && found == NEAP_SUPPLY_COMING)) {
            *supply = NEAP_SUPPLY_COMING;
            return NULL;
        }
        if (runs)
            serve_events(current, task);
        if (container->interrupted)
            return NULL;
        if (ready && (!laggard ||
                      neap_task_progress(task) / turn_messages < neap_task_progress(laggard) / turn_messages))
            laggard = task;
    }
    for (size_t i = 0; i < container->task_count; i++)
        note_turn_for_messages(container->tasks[i]);
    return laggard;
}

/* Whose turn it is follows from the positions alone, so it does not matter where a run was cut. */
static neap_supply take_turns_by_position(const slice *current)
{
    neap_container *container = current->container;
    const neap_job *job = container->job;
    /* Through a repartition, any message may give another task work. */
    bool coupled =
        container->task_count > 1 && job->sources[job->input_count - 1].role == NEAP_STREAM_REPARTITION;
    int64_t turn_messages = coupled ? 1 : TURN_MESSAGES;

    for (int64_t served = 0; served < TURN_MESSAGES && !container->interrupted; served += turn_messages) {
        neap_supply supply;
        neap_task *task = choose_laggard(current, turn_messages, &supply);
        if (!task)
            return supply;
        serve_messages(current, task, turn_messages - neap_task_progress(task) % turn_messages);
    }
    return NEAP_SUPPLY_READY;
}

/* Where commits cover output, none may be sent between a request or a snapshot and its commit. Elsewhere a
 * commit begins only with an empty outbox, which busy tasks would fill again each time that it has room. */
static bool must_all_wait(const neap_container *container)
{
    for (size_t i = 0; i < container->task_count; i++) {
        const neap_task *task = container->tasks[i];
        if (container->atomic ? neap_task_joins_next_checkpoint(task) || task->pending
                              : task->pending && !container->commit)
            return true;
    }
    return neap_outbox_is_full(container) || container->must_abort;
}

neap_supply neap_dispatch(neap_container *container)
{
    neap_resume_parked_tasks(container);
    if (container->stopping)
        return NEAP_SUPPLY_EMPTY;
    if (must_all_wait(container))
        return NEAP_SUPPLY_COMING;

    slice current = {container, neap_real_tick()};
    container->interrupted = false;
    neap_outbox_gather(container);
    neap_supply supply =
        container->system->replayable ? take_turns_by_position(&current) : take_turns(&current);
    neap_outbox_release(container);
    if (!container->interrupted)
        return supply;
    neap_wake_at_once(container);
    return NEAP_SUPPLY_READY;
}
