#include "tables.h"

#include <inttypes.h>
#include <stdlib.h>

void neap_tables_init(neap_tables *tables, neap_env *env)
{
    *tables =
        (neap_tables){env, (neap_table_copy **)neap_alloc((size_t)env->job->table_count, sizeof(void *))};
}

void neap_tables_free(neap_tables *tables)
{
    free((void *)tables->copies);
}

void neap_tables_open(neap_tables *tables, int table, const neap_location *locations, size_t count)
{
    neap_env *env = tables->env;
    const neap_stream *source = &env->first_job->sources[env->first_job->tables[table].source];
    neap_error error;
    neap_state *state = neap_state_open(NULL, &(neap_store_spec){.name = "rows"}, 1, env->clock, &error);
    if (!state) {
        neap_env_fail(env, "table '%s': %s", source->id, error.message);
        return;
    }
    neap_table_copy *copy = tables->copies[table] = neap_alloc(1, sizeof *copy + count * sizeof(neap_replay));
    *copy = (neap_table_copy){.source = source, .state = state, .partition_count = count};
    for (size_t i = 0; i < count; i++)
        neap_replay_open(env, &copy->partitions[i], &locations[i], locations[i].oldest);
}

void neap_tables_close(neap_tables *tables)
{
    for (int table = 0; table < tables->env->job->table_count; table++) {
        neap_table_copy *copy = tables->copies[table];
        if (!copy)
            continue;
        for (size_t i = 0; i < copy->partition_count; i++)
            neap_replay_close(tables->env, &copy->partitions[i]);
        neap_state_close(copy->state);
        free(copy);
        tables->copies[table] = NULL;
    }
}

typedef struct {
    neap_table_copy *copy;
    int table;
    neap_bad_row_handler *handle;
    void *argument;
    bool halted; /* At a bad row. */
} loading;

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
        load->halted = !load->handle(load->argument, load->table, record, error->message);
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

bool neap_tables_poll(neap_tables *tables, neap_bad_row_handler *handle, void *argument)
{
    neap_env *env = tables->env;
    for (int table = 0; table < env->job->table_count; table++) {
        neap_table_copy *copy = tables->copies[table];
        for (size_t i = 0; copy && i < copy->partition_count && !env->stopping; i++) {
            neap_error error;
            loading load = {copy, table, handle, argument, false};
            neap_replay_result result =
                neap_replay_poll(env, &copy->partitions[i], true, apply_row, &load, &error);
            if (result == NEAP_REPLAY_FAILED && !load.halted)
                neap_env_fail(env, "%s", error.message);
            if (result == NEAP_REPLAY_GAP) {
                neap_log(NEAP_LOG_WARN, "table '%s' lost its place in its topic, and is read again",
                         copy->source->id);
                return false;
            }
        }
    }
    return true;
}
