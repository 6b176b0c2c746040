#include "event_timers.h"

#include "task.h"

#define FIELD "timer_rounds"
#define MOST_ROUNDS 100

void neap_event_timers_restore(neap_task *task, const json_t *metadata)
{
    const json_t *saved = json_object_get(metadata, FIELD);
    task->timer_rounds = (neap_timer_rounds){(int)json_integer_value(json_array_get(saved, 0)),
                                             json_integer_value(json_array_get(saved, 1)),
                                             json_is_true(json_array_get(saved, 2)), 0};
}

void neap_event_timers_describe(const neap_task *task, json_t *metadata)
{
    const neap_timer_rounds *rounds = &task->timer_rounds;
    if (rounds->round > 0)
        json_object_set_new(
            metadata, FIELD,
            json_pack("[iIb]", rounds->round, (json_int_t)rounds->until_ms, rounds->leads_on));
}

void neap_event_timers_note_message(neap_task *task)
{
    task->timer_rounds.round = 0;
}

bool neap_event_timers_are_due(neap_task *task)
{
    const neap_watermarks *marks = &task->watermarks;
    neap_timer_rounds *rounds = &task->timer_rounds;
    int64_t at_ms = neap_timers_next_event(task->code.timers);
    if (at_ms == NEAP_NEVER)
        return false;
    if (marks->stale)
        neap_watermarks_update(task);
    if (at_ms <= marks->watermark_ms || !marks->ended)
        return at_ms <= marks->watermark_ms;
    if (rounds->round == 0 || (at_ms > rounds->until_ms && rounds->leads_on && rounds->round < MOST_ROUNDS))
        *rounds = (neap_timer_rounds){rounds->round + 1, neap_timers_last_event(task->code.timers), false, 0};
    return at_ms <= rounds->until_ms;
}

uint32_t neap_task_count_writes(neap_task *task)
{
    uint32_t count = 0;
    for (int i = 0; i < task->env->job->store_count; i++)
        count += task->env->job->stores[i].reserved ? 0 : neap_task_store(task, i)->writes;
    return count;
}

static uint32_t count_effects(neap_task *task)
{
    return neap_timers_other_events_set(task->code.timers) + neap_task_count_writes(task);
}

void neap_event_timers_note_firing(neap_task *task)
{
    task->timer_rounds.effects_before = count_effects(task);
}

void neap_event_timers_note_fired(neap_task *task)
{
    task->timer_rounds.leads_on |= count_effects(task) != task->timer_rounds.effects_before;
}

void neap_event_timers_warn_if_left(neap_task *task)
{
    if (task->timer_rounds.round == MOST_ROUNDS && neap_timers_next_event(task->code.timers) != NEAP_NEVER)
        neap_log(NEAP_LOG_WARN,
                 "%s: the stream has ended, and after %d rounds its event timers still set others; those are "
                 "left unfired",
                 task->name, MOST_ROUNDS);
}
