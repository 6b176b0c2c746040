#include "tables.h"

#include <stdlib.h>

#define TIMELESS_PATIENCE_MS 600000

void neap_tables_init(neap_tables *tables, neap_env *env)
{
    *tables =
        (neap_tables){.env = env,
                      .copies = (neap_table_copy **)neap_alloc((size_t)env->job->table_count, sizeof(void *)),
                      .horizon_ms = NEAP_NO_TIME,
                      .timeless_since_ms = NEAP_NEVER};
}

void neap_tables_free(neap_tables *tables)
{
    free((void *)tables->copies);
    neap_buffer_free(&tables->goal.table_ends);
    neap_buffer_free(&tables->goal.input_ends);
}

void neap_tables_open(neap_tables *tables, int table, int32_t partition, const neap_location *logs,
                      size_t count)
{
    tables->copies[table] = neap_table_copy_open(tables->env, table, partition, logs, count);
}

void neap_tables_close(neap_tables *tables)
{
    for (int table = 0; table < tables->env->job->table_count; table++) {
        if (tables->copies[table])
            neap_table_copy_close(tables->copies[table]);
        tables->copies[table] = NULL;
    }
    tables->goal.input_ends.size = 0;
    tables->horizon_ms = NEAP_NO_TIME;
    tables->timeless_since_ms = NEAP_NEVER;
}

bool neap_tables_poll(neap_tables *tables, neap_row_judge *judge, void *argument)
{
    for (int table = 0; table < tables->env->job->table_count; table++)
        if (tables->copies[table] && !neap_table_copy_poll(tables->copies[table], judge, argument))
            return false;
    return true;
}

static const neap_table_copy *seen_copy(const neap_tables *tables, const neap_tables *global, int table)
{
    return tables->copies[table] ? tables->copies[table] : global->copies[table];
}

void neap_tables_set_goal(neap_tables *tables, const neap_tables *global, const int64_t *input_ends)
{
    const neap_job *job = tables->env->job;
    neap_table_goal *goal = &tables->goal;
    goal->table_ends.size = goal->input_ends.size = 0;
    goal->reached = false;
    goal->set_at_ms = tables->env->now_ms;
    neap_buffer_append(&goal->input_ends, input_ends, (size_t)job->input_count * sizeof *input_ends);
    for (int table = 0; table < job->table_count; table++) {
        const neap_table_copy *copy = seen_copy(tables, global, table);
        for (size_t i = 0; copy && i < copy->partition_count; i++)
            neap_buffer_append(&goal->table_ends, &copy->parts[i].known_end, sizeof(int64_t));
    }
}

const neap_table_copy *neap_tables_find_laggard(neap_tables *tables, const neap_tables *global)
{
    neap_table_goal *goal = &tables->goal;
    if (goal->input_ends.size == 0 || goal->reached)
        return NULL;
    const int64_t *end = (const int64_t *)(const void *)goal->table_ends.data;
    for (int table = 0; table < tables->env->job->table_count; table++) {
        const neap_table_copy *copy = seen_copy(tables, global, table);
        for (size_t i = 0; copy && i < copy->partition_count; i++, end++)
            if (copy->marks[i].position < *end && copy->marks[i].position < copy->parts[i].known_end)
                return copy;
    }
    goal->reached = true;
    return NULL;
}

/* A task that has had no real time for a while goes by the clock, or its tables would grow for ever. */
void neap_tables_note_time(neap_tables *tables, int64_t time_ms)
{
    const neap_env *env = tables->env;
    tables->timeless_since_ms =
        time_ms == NEAP_NO_TIME ? neap_time_earlier(tables->timeless_since_ms, env->now_ms) : NEAP_NEVER;
    if (time_ms == NEAP_NO_TIME && env->now_ms - tables->timeless_since_ms >= TIMELESS_PATIENCE_MS)
        time_ms = env->wall_ms;
    tables->horizon_ms =
        time_ms == NEAP_NO_TIME ? NEAP_NO_TIME : neap_time_after(time_ms, -NEAP_VERSION_RETENTION_MS);
}
