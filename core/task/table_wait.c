#include "table_wait.h"

#include <stdlib.h>

#include "table_expiry.h"
#include "task.h"

static bool goal_covers_inputs(const neap_task *task)
{
    const neap_buffer *ends = &task->tables.goal.input_ends;
    for (int i = 0; i < task->env->job->input_count && ends->size > 0; i++) {
        neap_reader *reader = task->inputs.each[i].reader;
        const neap_record *record;
        if (reader && neap_inputs_front(task, i, &record) == NEAP_READ_RECORD &&
            record->offset >= ((const int64_t *)(const void *)ends->data)[i])
            return false;
    }
    return ends->size > 0;
}

static void set_goal(neap_task *task)
{
    int64_t *ends = neap_alloc((size_t)task->env->job->input_count, sizeof *ends);
    for (int i = 0; i < task->env->job->input_count; i++) {
        neap_reader *reader = task->inputs.each[i].reader;
        const neap_record *record;
        if (!reader || neap_inputs_front(task, i, &record) != NEAP_READ_RECORD)
            continue;
        int64_t lag = neap_inputs_lag(task, i);
        ends[i] = record->offset + (lag > 1 ? lag : 1);
    }
    neap_tables_set_goal(&task->tables, &task->set->global_tables, ends);
    free(ends);
}

bool neap_table_wait_is_needed(neap_task *task, neap_event_time time)
{
    bool any_behind = false;
    for (int table = 0; table < task->env->job->table_count; table++) {
        neap_table_copy *copy = neap_task_table_copy(task, table);
        if (!copy)
            continue;
        if (!time.made_up && time.ms != NEAP_NO_TIME && time.ms < copy->rows.dropped_ms)
            neap_table_expiry_demand(task, copy, time.ms);
        if (copy->phase == NEAP_COPY_DISCARDED)
            return true;
        any_behind |= copy->is_behind;
    }
    if (!any_behind)
        return false;
    if (!goal_covers_inputs(task))
        set_goal(task);
    return neap_tables_find_laggard(&task->tables, &task->set->global_tables) != NULL;
}
