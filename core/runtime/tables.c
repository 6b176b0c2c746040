#include "tables.h"

#include <inttypes.h>
#include <stdlib.h>

neap_table_copy *neap_table_open(neap_container *container, int table, const neap_location *locations,
                                 size_t count)
{
    const neap_job *job = container->first_job;
    const neap_stream *source = &job->sources[job->tables[table].source];
    neap_error error;
    neap_state *state =
        neap_state_open(NULL, &(neap_store_spec){.name = "rows"}, 1, container->clock, &error);
    if (!state) {
        neap_container_fail(container, "table '%s': %s", source->id, error.message);
        return NULL;
    }
    neap_table_copy *copy = neap_alloc(1, sizeof *copy + count * sizeof copy->feeds[0]);
    *copy = (neap_table_copy){.source = source, .state = state, .feed_count = count};
    for (size_t i = 0; i < count; i++)
        neap_feed_open(container, &copy->feeds[i], &locations[i], locations[i].oldest);
    return copy;
}

void neap_tables_close(neap_container *container, neap_table_copy **copies)
{
    for (int table = 0; table < container->job->table_count; table++) {
        neap_table_copy *copy = copies[table];
        if (!copy)
            continue;
        for (size_t i = 0; i < copy->feed_count; i++)
            neap_feed_close(container, &copy->feeds[i]);
        neap_bad_rows_free(&copy->bad_rows);
        neap_state_close(copy->state);
        free(copy);
        copies[table] = NULL;
    }
}

typedef struct {
    neap_container *container;
    neap_table_copy **copies;
    neap_table_copy *copy;
    bool halted; /* At a bad row. */
} loading;

/* NULL for a global table. */
static neap_task *owner_of(const loading *load)
{
    for (size_t i = 0; i < load->container->task_count; i++)
        if (load->container->tasks[i]->tables == load->copies)
            return load->container->tasks[i];
    return NULL;
}

static bool check_key(const neap_table_copy *copy, neap_bytes key, neap_error *error)
{
    if (!key.data)
        return neap_fail(error, "a table's records need keys");
    if (key.size > NEAP_KEY_LIMIT)
        return neap_fail(error, "its key has %zu bytes, and a table's may have %d", key.size, NEAP_KEY_LIMIT);
    if (copy->source->key.kind == NEAP_SERDE_INTEGER && key.size != sizeof(int64_t))
        return neap_fail(error, "its key has %zu bytes, and an integer has 8", key.size);
    return true;
}

static bool apply_row(void *argument, const neap_record *record, neap_error *error)
{
    loading *load = argument;
    neap_table_copy *copy = load->copy;
    neap_bytes key = record->key;
    if (!check_key(copy, key, error)) {
        load->halted =
            !neap_bad_rows_meet(&copy->bad_rows, load->container, owner_of(load), record, error->message);
        return !load->halted;
    }
    char ordered[sizeof(int64_t)];
    if (copy->source->key.kind == NEAP_SERDE_INTEGER) {
        neap_key_from_integer(ordered, neap_int64_read(key.data));
        key.data = ordered;
    }
    return neap_store_load(neap_state_store(copy->state, 0), key, record->value, error) ||
           neap_fail(error, "table '%s', topic '%s', partition %d, offset %" PRId64 ": %s", copy->source->id,
                     copy->source->topic, record->partition, record->offset, error->message);
}

bool neap_tables_feed(neap_container *container, neap_table_copy **copies)
{
    for (int table = 0; table < container->job->table_count; table++) {
        neap_table_copy *copy = copies[table];
        for (size_t i = 0; copy && i < copy->feed_count && !container->stopping; i++) {
            neap_error error;
            loading load = {container, copies, copy, false};
            neap_feed_result result =
                neap_feed_pump(container, &copy->feeds[i], true, apply_row, &load, &error);
            if (result == NEAP_FEED_FAILED && !load.halted)
                neap_container_fail(container, "%s", error.message);
            if (result == NEAP_FEED_GAP) {
                neap_log(NEAP_LOG_WARN, "table '%s' lost its place in its topic, and is read again",
                         copy->source->id);
                return false;
            }
        }
    }
    return true;
}

neap_table_copy *neap_task_table_copy(const neap_task *task, int table)
{
    return task->tables[table] ? task->tables[table] : task->container->global_tables[table];
}

/* NULL if there are none. */
static neap_bad_rows *bad_rows_of(const neap_task *task, int table)
{
    neap_table_copy *copy = neap_task_table_copy(task, table);
    return copy && copy->bad_rows.first ? &copy->bad_rows : NULL;
}

void neap_tables_send_letters(neap_task *task)
{
    for (int table = 0; table < task->container->job->table_count; table++)
        if (bad_rows_of(task, table))
            neap_bad_rows_send(bad_rows_of(task, table), task);
}

void neap_tables_note_commit(const neap_task *task, int64_t sequence)
{
    for (int table = 0; table < task->container->job->table_count; table++)
        if (bad_rows_of(task, table))
            neap_bad_rows_note_commit(bad_rows_of(task, table), task, sequence);
}

void neap_tables_note_closed(const neap_task *task)
{
    for (int table = 0; table < task->container->job->table_count; table++)
        if (bad_rows_of(task, table))
            neap_bad_rows_note_closed(bad_rows_of(task, table), task);
}

neap_store *neap_task_table(neap_task *task, int table)
{
    return neap_state_store(neap_task_table_copy(task, table)->state, 0);
}

bool neap_tables_are_caught_up(const neap_task *task)
{
    const neap_job *job = task->container->job;
    for (int table = 0; table < job->table_count; table++) {
        const neap_table_copy *copy = neap_task_table_copy(task, table);
        if (job->tables[table].kind == NEAP_TABLE_TOPIC && !copy)
            return false;
        for (size_t i = 0; copy && i < copy->feed_count; i++)
            if (!copy->feeds[i].caught_up)
                return false;
    }
    return true;
}
