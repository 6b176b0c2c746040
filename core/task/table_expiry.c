#include "table_expiry.h"

#include <stdlib.h>

#include "task.h"

/* The task's watermark counts records that are only next, and so may be days past a timer or a pane. */
static int64_t earliest_pending(neap_task *task)
{
    int64_t time_ms = neap_task_watermark(task);
    if (time_ms == NEAP_NO_TIME)
        return time_ms;
    int count = task->env->job->input_count, *sources = neap_alloc((size_t)count, sizeof *sources);
    for (int i = 0; i < count; i++)
        sources[i] = i;
    neap_watermark taken =
        neap_task_combine_watermarks(task, sources, (size_t)count, NULL, 0, NEAP_PATIENCE_MS);
    free(sources);
    time_ms = neap_time_earlier(time_ms, taken.watermark_ms);
    return neap_time_earlier(time_ms, neap_timers_next_event(task->code.timers));
}

static void drop_from(const neap_tables *tables, int64_t horizon_ms)
{
    for (int table = 0; table < tables->env->job->table_count; table++)
        if (tables->copies[table])
            neap_table_copy_drop(tables->copies[table], horizon_ms);
}

void neap_table_expiry_advance(neap_task_set *set)
{
    /* With no task, the global tables keep what a task at the head would need. */
    if (set->count == 0)
        neap_tables_note_time(&set->global_tables, NEAP_NO_TIME);
    int64_t lowest_ms = set->count == 0 ? set->global_tables.horizon_ms : NEAP_NEVER;
    NEAP_EACH_TASK (set, task) {
        if (task->phase == TASK_RUNNING && task->batch.count == 0 && !task->calls.parked &&
            /* On files, what was dropped before a first message could not be had again. */
            (!set->env->system->replayable || neap_task_any_watermark(task) != NEAP_NO_TIME))
            neap_tables_note_time(&task->tables, earliest_pending(task));
        drop_from(&task->tables, task->tables.horizon_ms);
        lowest_ms = neap_time_earlier(lowest_ms, task->tables.horizon_ms);
    }
    drop_from(&set->global_tables, lowest_ms);
}

int64_t neap_table_expiry_limit(neap_task *task, int64_t time_ms)
{
    int64_t watermark_ms = neap_task_watermark(task);
    return watermark_ms == NEAP_NO_TIME
               ? time_ms
               : neap_time_later(time_ms, neap_time_after(watermark_ms, -NEAP_VERSION_RETENTION_MS));
}

/* On files no task moves, and a pipe could not be read again. */
static void demand(neap_table_copy *copy, int64_t time_ms)
{
    if (time_ms < copy->rows.dropped_ms && !copy->env->system->replayable)
        neap_table_copy_discard(copy, "it has dropped old versions of its rows that a task now needs");
}

void neap_table_expiry_demand(neap_task *task, neap_table_copy *copy, int64_t time_ms)
{
    demand(copy, neap_table_expiry_limit(task, time_ms));
}

bool neap_table_expiry_admit(neap_task *task)
{
    int64_t time_ms = task->env->job->table_count > 0 ? earliest_pending(task) : NEAP_NO_TIME;
    bool admitted = true;
    for (int table = 0; table < task->env->job->table_count && time_ms != NEAP_NO_TIME; table++) {
        neap_table_copy *copy = neap_task_table_copy(task, table);
        if (copy)
            demand(copy, time_ms);
        admitted &= !copy || copy->phase != NEAP_COPY_DISCARDED;
    }
    return admitted;
}
