#include "position_order.h"

/* The task that has come least far, in turns. NULL if none has a message, or if that is not known yet. */
static neap_task *choose_laggard(neap_task_set *set, int64_t turn_messages, neap_supply *supply)
{
    neap_task *laggard = NULL;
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
        if (ready && (!laggard || neap_inputs_progress(task) / turn_messages <
                                      neap_inputs_progress(laggard) / turn_messages))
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
        neap_turn_serve_messages(task, turn_messages - neap_inputs_progress(task) % turn_messages);
    }
    return NEAP_SUPPLY_READY;
}
