#include "assignment.h"

#include "closing.h"

static void log_change(const neap_assignment *assignment, const neap_env *env, const neap_event *event)
{
    if (event->partition_count == 0) {
        if (!assignment->assigned)
            neap_log(NEAP_LOG_INFO, "joined the group, and has no task yet");
        return;
    }
    neap_buffer list = {0};
    for (size_t i = 0; i < event->partition_count; i++)
        neap_buffer_printf(&list, "%s%d", i ? ", " : "", event->partitions[i]);
    const char *plural = event->partition_count > 1 ? "s" : "";
    if (event->kind == NEAP_EVENT_LOST)
        neap_log(NEAP_LOG_WARN, "lost partition%s %s; work since the last checkpoint will be done again",
                 plural, list.data);
    else
        neap_log(env->system->replayable ? NEAP_LOG_DEBUG : NEAP_LOG_INFO, "%s partition%s %s",
                 event->kind == NEAP_EVENT_ASSIGNED ? "assigned" : "handing over", plural, list.data);
    neap_buffer_free(&list);
}

static void hand_over(neap_task *task)
{
    if (task->phase < TASK_CLOSING && !neap_drain_advance(task))
        neap_task_close(task);
}

void neap_assignment_change(neap_assignment *assignment, neap_task_set *set, const neap_event *event)
{
    log_change(assignment, set->env, event);
    assignment->assigned = true;
    assignment->rebalancing = event->kind != NEAP_EVENT_ASSIGNED;
    for (size_t i = 0; i < event->partition_count; i++) {
        neap_task *task = neap_tasks_find(set, event->partitions[i]);
        if (!task && !assignment->rebalancing)
            neap_tasks_add(set, event->partitions[i]);
        if (!task || !assignment->rebalancing)
            continue;
        neap_task_mark_leaving(task);
        (event->kind == NEAP_EVENT_LOST ? neap_task_abandon : hand_over)(task);
    }
}

static void check_table_partitions(neap_env *env, int source)
{
    const neap_job *job = env->job;
    int32_t count = env->partition_counts[source];
    bool matched = count == 0;
    for (int i = 0; i < job->input_count; i++)
        matched |= env->partition_counts[i] == count;
    if (!matched)
        neap_env_fail(env,
                      "table '%s' has %d partitions, and no input has that many, so tasks would not find "
                      "their keys in it. Partition it like the input, or declare it with global = true",
                      job->sources[source].id, count);
}

void neap_assignment_resize(neap_task_set *set)
{
    neap_env *env = set->env;
    const neap_job *job = env->job;
    bool changed = false;
    for (int source = 0; source < job->source_count; source++) {
        int32_t before = env->partition_counts[source];
        int32_t now = env->io->partition_count(env->system, source);
        if (now == before)
            continue;
        if (before > 0 && source < job->input_count && job->store_count > 0) {
            neap_restore_refuse_resize(env, source, before, now);
            return;
        }
        if (before > 0)
            neap_log(NEAP_LOG_INFO, "topic '%s' now has %d partitions", job->sources[source].topic, now);
        changed = true;
    }
    if (!changed)
        return;

    neap_tasks_restart_all(set);
    neap_env_update_partition_counts(env);
    for (int source = 0; source < job->source_count; source++)
        if (job->sources[source].role == NEAP_STREAM_TABLE)
            check_table_partitions(env, source);
}

static void restart(neap_task *task)
{
    neap_inputs_forget_positions(task);
    neap_snapshots_discard(task);
    neap_task_transition(task, TASK_CREATED);
    neap_backoff_delay_restart(&task->backoff, task->env, task->restarts);
    neap_env_count(task->env, "neap_task_restarts_total", NULL, NULL);
    neap_wake_at_once(task->env);
}

/* Returns whether the task is closed, with all its commits answered. */
static bool advance_closing(neap_task *task)
{
    if (neap_snapshot_is_under_way(task))
        return false;
    neap_snapshot_end_wait(task);
    if (task->phase == TASK_CLOSING && task->stores.save == NEAP_SAVE_UNWANTED) {
        neap_task_transition(task, TASK_CLOSED);
        neap_wake_at_once(task->env);
    }
    if (task->phase == TASK_CLOSED)
        neap_bad_rows_note_closed(task);
    return task->phase == TASK_CLOSED;
}

void neap_assignment_advance(neap_assignment *assignment, neap_task_set *set)
{
    bool leaving = false;
    for (size_t i = 0; i < set->count;) {
        neap_task *task = set->tasks[i];
        if (task->leaving)
            hand_over(task);
        bool closed = advance_closing(task);
        if (closed && task->leaving) {
            neap_tasks_remove(set, i);
            continue;
        }
        if (closed && task->restarting && !set->env->stopping)
            restart(task);
        leaving |= task->leaving;
        i++;
    }
    if (assignment->rebalancing && !leaving) {
        assignment->rebalancing = false;
        set->env->io->release(set->env->system);
        neap_wake_at_once(set->env);
    }
}
