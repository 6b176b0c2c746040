#include "drain.h"

#include "task.h"

static bool can_finish_calls(const neap_task *task)
{
    return task->phase == TASK_RUNNING && neap_task_calls_in_progress(task) > 0 &&
           !neap_task_is_suspended(task) && !neap_task_awaits_retry(task);
}

bool neap_drain_advance(neap_task *task)
{
    neap_env *env = task->env;
    if (!task->drain.is_on)
        task->drain =
            (neap_drain){true, neap_time_after(neap_clock_monotonic_ms(env->clock), env->job->drain_ms)};
    return can_finish_calls(task) && !neap_is_due(env, task->drain.until_ms);
}

bool neap_drain_advance_all(neap_task_set *set)
{
    bool drains = false;
    NEAP_EACH_TASK (set, task)
        drains |= neap_drain_advance(task);
    return drains;
}

void neap_drain_give_up(neap_task_set *set)
{
    NEAP_EACH_TASK (set, task)
        task->drain.until_ms = set->env->now_ms;
}

void neap_drain_wake(neap_task *task)
{
    if (task->drain.is_on && can_finish_calls(task))
        (void)neap_is_due(task->env, task->drain.until_ms);
}

void neap_drain_end(neap_task *task)
{
    task->drain.is_on = false;
}

void neap_drain_cancel_calls(neap_task *task)
{
    neap_waiting_cancel(task);
    neap_lookahead_discard_runs(task);
}
