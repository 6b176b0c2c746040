#include "scheduler.h"

#include "checkpoint.h"
#include "position_order.h"

static neap_supply take_turns(neap_scheduler *scheduler, neap_task_set *set)
{
    neap_supply supply = NEAP_SUPPLY_EMPTY;
    for (size_t turns = set->count; turns > 0 && !set->env->interrupted; turns--) {
        neap_task *task = set->tasks[scheduler->next_turn++ % set->count];
        neap_supply found;
        if (neap_turn_begin(task, &found)) {
            neap_turn_serve_events(task);
            neap_turn_note_messages_next(task);
            found = neap_turn_serve_messages(task, NEAP_TURN_MESSAGES);
        }
        supply = found > supply ? found : supply;
    }
    return supply;
}

/* For tasks that have no room for more until a checkpoint, which may be waiting for their calls. */
static neap_supply end_awaited_calls(neap_task_set *set)
{
    neap_supply ignored;
    NEAP_EACH_TASK (set, task)
        if (neap_checkpoint_awaits_call(task))
            neap_turn_begin(task, &ignored);
    return NEAP_SUPPLY_COMING;
}

neap_supply neap_scheduler_run(neap_scheduler *scheduler, neap_task_set *set)
{
    neap_env *env = set->env;
    if (env->stopping)
        return NEAP_SUPPLY_EMPTY;
    if (neap_checkpoint_stops_tasks(set) || neap_outbox_is_full(&set->outbox) || set->outbox.aborting)
        return NEAP_SUPPLY_COMING;
    bool has_room = neap_checkpoint_limit_has_room(set);

    neap_env_begin_turns(env);
    neap_outbox_gather(&set->outbox);
    neap_supply supply = !has_room                 ? end_awaited_calls(set)
                         : env->system->replayable ? neap_position_order_run(set)
                                                   : take_turns(scheduler, set);
    neap_outbox_end_gather(&set->outbox);
    if (!env->interrupted)
        return supply;
    neap_wake_at_once(env);
    return NEAP_SUPPLY_READY;
}
