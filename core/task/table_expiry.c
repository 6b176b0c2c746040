#include "table_expiry.h"

#include <stdlib.h>

#include "task.h"

#define DORMANT_MS 600000

/* The task's watermark counts records that are only next, and so may be days past a timer or a pane. */
static int64_t earliest_pending(neap_task *task)
{
    int64_t time_ms = neap_task_real_watermark(task);
    if (time_ms == NEAP_NO_TIME)
        return time_ms;
    int count = task->env->job->input_count, *sources = neap_alloc((size_t)count, sizeof *sources);
    for (int i = 0; i < count; i++)
        sources[i] = i;
    neap_watermark taken = neap_task_combine_watermarks(task, sources, (size_t)count, NULL, 0, NEAP_IDLE_MS);
    free(sources);
    time_ms = neap_time_earlier(time_ms, taken.watermark_ms);
    return neap_time_earlier(time_ms, neap_watermarks_earliest_due(task));
}

static void drop_from(const neap_tables *tables, int64_t horizon_ms)
{
    for (int table = 0; table < tables->env->job->table_count; table++)
        if (tables->copies[table])
            neap_table_copy_drop(tables->copies[table], horizon_ms);
}

/* Such a task must not make a global table keep every version. If it comes to need one, the table is read
 * again, which on files it cannot be. */
static bool is_dormant(const neap_task *task)
{
    const neap_job *job = task->env->job;
    for (int source = 0; source < job->input_count; source++)
        if (task->inputs.each[source].present && neap_silence_of(&task->silence, source) < DORMANT_MS)
            return false;
    return !task->env->system->replayable;
}

void neap_table_expiry_advance(neap_task_set *set)
{
    /* With no task, the global tables keep what a task at the head would need. */
    if (set->count == 0)
        neap_tables_note_time(&set->global_tables, NEAP_NO_TIME);
    int64_t dormant_ms = NEAP_NEVER;
    int64_t lowest_ms = set->count == 0 ? set->global_tables.horizon_ms : NEAP_NEVER;
    NEAP_EACH_TASK (set, task) {
        if (task->phase == TASK_RUNNING && task->batch.count == 0 && !task->calls.parked &&
            neap_stores_undoable_bytes(&task->stores) == 0 &&
            /* On files, what was dropped before a first message could not be had again. */
            (!set->env->system->replayable || neap_task_watermark(task) != NEAP_NO_TIME))
            neap_tables_note_time(&task->tables, earliest_pending(task));
        drop_from(&task->tables, task->tables.horizon_ms);
        int64_t *lowest = is_dormant(task) ? &dormant_ms : &lowest_ms;
        *lowest = neap_time_earlier(*lowest, task->tables.horizon_ms);
    }
    drop_from(&set->global_tables, lowest_ms == NEAP_NEVER ? dormant_ms : lowest_ms);
}

int64_t neap_table_expiry_limit(neap_task *task, int64_t time_ms)
{
    int64_t watermark_ms = neap_task_real_watermark(task);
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
