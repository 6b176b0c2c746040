#include "position_order.h"

/* In turns. A dump's partitions start at any offsets. A task that has repartition records waiting goes first,
 * since those are held in memory. */
static int64_t rank_of(const neap_task *task, int64_t turn_messages)
{
    const neap_env *env = task->env;
    int64_t progress = neap_inputs_progress(task), start = 0;
    for (int i = 0; i < env->job->input_count; i++) {
        const neap_input *input = &task->inputs.each[i];
        if (input->present && env->job->sources[i].role == NEAP_STREAM_INPUT)
            start += task->located.logs[i].oldest;
        else if (input->reader && neap_inputs_lag(task, i) > 0)
            return -1;
    }
    return progress / turn_messages - start / turn_messages;
}

/* The task that has come least far, in turns. NULL if none has a message, or if that is not known yet. */
static neap_task *choose_laggard(neap_task_set *set, int64_t turn_messages, neap_supply *supply)
{
    neap_task *laggard = NULL;
    NEAP_EACH_TASK (set, task) /* No other call may overtake one that waits. */
        if (task->waiting.call && !task->hold.error && !neap_turn_begin(task, supply))
            return NULL;
    *supply = NEAP_SUPPLY_EMPTY;
    NEAP_EACH_TASK (set, task) {
        neap_supply found;
        bool starting = task->phase < TASK_RUNNING && !neap_task_is_suspended(task);
        bool runs = neap_turn_begin(task, &found);
        bool ready = runs && neap_turn_has_messages(task, &found);
        if (starting || (!ready && found == NEAP_SUPPLY_COMING)) {
            *supply = NEAP_SUPPLY_COMING;
            return NULL;
        }
        if (runs)
            neap_turn_serve_events(task);
        if (set->env->interrupted)
            return NULL;
        if (ready && (!laggard || rank_of(task, turn_messages) < rank_of(laggard, turn_messages)))
            laggard = task;
    }
    NEAP_EACH_TASK (set, task)
        neap_turn_note_messages_next(task);
    return laggard;
}

neap_supply neap_position_order_run(neap_task_set *set)
{
    const neap_job *job = set->env->job;
    /* Through a repartition, any message may give another task work. */
    bool coupled = set->count > 1 && job->sources[job->input_count - 1].role == NEAP_STREAM_REPARTITION;
    int64_t turn_messages = coupled ? 1 : NEAP_TURN_MESSAGES;

    for (int64_t served = 0; served < NEAP_TURN_MESSAGES && !set->env->interrupted; served += turn_messages) {
        neap_supply supply;
        neap_task *task = choose_laggard(set, turn_messages, &supply);
        if (!task)
            return supply;
        if (neap_task_has_drained(task))
            neap_drain_give_up(set);
        supply = neap_turn_serve_messages(task, turn_messages - neap_inputs_progress(task) % turn_messages);
        if (supply != NEAP_SUPPLY_READY && (task->lookahead.count > 0 || neap_task_drains(task)))
            return supply;
    }
    return NEAP_SUPPLY_READY;
}
