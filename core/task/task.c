#include "task.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

static bool may_follow(neap_task_phase phase, neap_task_phase next)
{
    switch (next) {
    case TASK_CREATED:
        return phase == TASK_CLOSED;
    case TASK_STARTING:
        return phase == TASK_RESTORING || phase == TASK_RUNNING;
    case TASK_CLOSING:
        return true; /* A closed task goes back with the others when their shared output is aborted. */
    default:
        return next == phase + 1;
    }
}

void neap_task_transition(neap_task *task, neap_task_phase next)
{
    assert(may_follow(task->phase, next));
    assert(!task->calls.running && !task->calls.parked && !task->waiting.call);
    assert(!task->restore.active && !(task->leaving && next == TASK_CREATED));
    assert(task->code.step == (next == TASK_RUNNING ? NEAP_STEP_STARTED : NEAP_STEP_NONE));
    assert(next != TASK_RUNNING || task->inputs.positioned);
    /* Or it would be located, perhaps by its next owner, while its checkpoint can still change. */
    assert(!(next == TASK_CLOSED || next == TASK_CREATED) ||
           !(task->snapshots.pending || task->snapshots.in_flight));
    task->phase = next;
    task->restarting &= next != TASK_CREATED;
}

void neap_task_mark_leaving(neap_task *task)
{
    task->leaving = true;
}

void neap_task_mark_restarting(neap_task *task, bool failed)
{
    task->restarts += failed && !task->restarting;
    task->restarting = true;
}

void neap_task_note_commit(neap_task *task)
{
    task->restarts = 0;
}

void neap_task_vote(neap_task *task)
{
    task->voted = true;
}

void neap_tasks_init(neap_task_set *set, neap_env *env)
{
    *set = (neap_task_set){.env = env, .tasks = (neap_task **)neap_alloc(1, sizeof(void *))};
    neap_tables_init(&set->global_tables, env);
    neap_outbox_init(&set->outbox, env);
    neap_services_init(&set->futures.services, env);
    neap_timing_init(&set->timing, env->metrics);
}

void neap_tasks_free(neap_task_set *set)
{
    while (set->count > 0)
        neap_tasks_remove(set, set->count - 1);
    free((void *)set->tasks);
    neap_tables_free(&set->global_tables);
    neap_outbox_free(&set->outbox);
    neap_call_free_pool(&set->calls);
    neap_services_free(&set->futures.services);
    neap_hold_lift(&set->errors.hold);
}

void neap_tasks_add(neap_task_set *set, int32_t partition)
{
    neap_task *task = neap_alloc(1, sizeof *task);
    *task = (neap_task){.env = set->env, .set = set, .partition = partition};
    (void)snprintf(task->name, sizeof task->name, "Partition %d", partition);
    neap_stores_init(&task->stores, set->env);
    neap_tables_init(&task->tables, set->env);
    neap_inputs_init(&task->inputs, set->env->job);
    neap_silence_init(&task->silence, set->env->job);
    neap_watermarks_init(&task->watermarks, set->env->job);
    neap_snapshots_init(&task->snapshots, set->env->job);

    set->tasks = (neap_task **)neap_realloc((void *)set->tasks, (set->count + 1) * sizeof(void *));
    size_t index = set->count++;
    for (; index > 0 && set->tasks[index - 1]->partition > partition; index--)
        set->tasks[index] = set->tasks[index - 1];
    set->tasks[index] = task;
}

void neap_tasks_remove(neap_task_set *set, size_t index)
{
    neap_task *task = set->tasks[index];
    assert(task->phase >= TASK_CLOSING);
    memmove((void *)(set->tasks + index), (void *)(set->tasks + index + 1),
            (--set->count - index) * sizeof(void *));
    neap_snapshots_free(&task->snapshots, set->env->job);
    neap_missing_topics_forget(&task->missing_topics, true);
    neap_parking_discard(&task->parking);
    neap_hold_lift(&task->hold);
    neap_silence_free(&task->silence);
    neap_watermarks_free(&task->watermarks, set->env->job);
    neap_inputs_free(&task->inputs, set->env->job);
    neap_tables_free(&task->tables);
    neap_stores_free(&task->stores);
    neap_located_free(&task->located);
    free(task);
}

neap_task *neap_tasks_find(const neap_task_set *set, int32_t partition)
{
    NEAP_EACH_TASK (set, task)
        if (task->partition == partition)
            return task;
    return NULL;
}

bool neap_tasks_any(const neap_task_set *set, bool (*test)(const neap_task *))
{
    NEAP_EACH_TASK (set, task)
        if (test(task))
            return true;
    return false;
}

const char *neap_task_name(const neap_task *task)
{
    return task->name;
}

int32_t neap_task_partition(const neap_task *task)
{
    return task->partition;
}

bool neap_task_reads(const neap_task *task, int source)
{
    return task->partition < task->env->partition_counts[source];
}

neap_store *neap_task_store(neap_task *task, int store)
{
    return neap_state_store(task->stores.state, store);
}

neap_table_copy *neap_task_table_copy(const neap_task *task, int table)
{
    return task->tables.copies[table] ? task->tables.copies[table] : task->set->global_tables.copies[table];
}
