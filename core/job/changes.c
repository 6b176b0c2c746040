/* Finds the differences between two jobs that a reload cannot make. */
#include "neap/job.h"

__attribute__((format(printf, 2, 3))) static void note(neap_buffer *changes, const char *format, ...)
{
    neap_buffer_printf(changes, "%s", changes->size ? "; " : "");
    va_list arguments;
    va_start(arguments, format);
    neap_buffer_vprintf(changes, format, arguments);
    va_end(arguments);
}

static bool differ(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) != 0 : a != b;
}

static const char *stream_difference(const neap_stream *a, const neap_stream *b)
{
    bool named_by_job = a->role == NEAP_STREAM_REPARTITION;
    return a->role != b->role                            ? "global"
           : !named_by_job && differ(a->topic, b->topic) ? "topic"
           : differ(a->key.name, b->key.name)            ? "key"
           : differ(a->value.name, b->value.name)        ? "value"
           : a->offset_default != b->offset_default      ? "offset_default"
           : a->on_offset_gap != b->on_offset_gap        ? "on_offset_gap"
           : a->priority != b->priority                  ? "priority"
           : a->bootstrap != b->bootstrap                ? "bootstrap"
                                                         : NULL;
}

static const char *store_difference(const neap_store_spec *a, const neap_store_spec *b)
{
    return a->integer_keys != b->integer_keys     ? "key"
           : differ(a->value.name, b->value.name) ? "value"
           : a->ttl_ms != b->ttl_ms               ? "ttl_ms"
                                                  : NULL;
}

static const char *table_difference(const neap_job *job, const neap_table_spec *a, const neap_job *other,
                                    const neap_table_spec *b)
{
    if (a->kind != b->kind)
        return "kind";
    if (a->kind == NEAP_TABLE_TOPIC)
        return stream_difference(&job->sources[a->source], &other->sources[b->source]);
    if (a->kind == NEAP_TABLE_STORE)
        return differ(job->stores[a->store].name, other->stores[b->store].name) ? "store" : NULL;
    if (differ(a->module, b->module))
        return "module";
    return a->cache_size != b->cache_size || a->cache_ttl_ms != b->cache_ttl_ms ? "cache" : NULL;
}

/* One job is compared with the other, and then the other way round. */
typedef struct {
    neap_buffer *changes;
    const neap_job *job, *other;
    bool backwards; /* `job` is the running one: only what it alone has is still to be noted. */
} comparison;

static void note_entry(const comparison *with, const char *section, const char *id, bool shared,
                       const char *difference)
{
    if (!shared)
        note(with->changes, "%s: '%s' was %s", section, id, with->backwards ? "removed" : "added");
    else if (difference && !with->backwards)
        note(with->changes, "%s: '%s' changed its %s", section, id, difference);
}

static void compare_inputs(const comparison *with)
{
    for (int i = 0; i < with->job->input_count; i++) {
        const neap_stream *input = &with->job->sources[i], *match = NULL;
        for (int j = 0; j < with->other->input_count; j++)
            if (with->other->sources[j].role == input->role && !differ(with->other->sources[j].id, input->id))
                match = &with->other->sources[j];
        note_entry(with, input->role == NEAP_STREAM_INPUT ? "inputs" : "partition_by", input->id, match,
                   match ? stream_difference(input, match) : NULL);
    }
}

static void compare_stores(const comparison *with)
{
    for (int i = 0; i < with->job->store_count; i++) {
        const neap_store_spec *store = &with->job->stores[i], *match = NULL;
        for (int j = 0; j < with->other->store_count; j++)
            if (!differ(with->other->stores[j].name, store->name))
                match = &with->other->stores[j];
        if (store->reserved && !match)
            note(with->changes, "stores: the one for %s was %s",
                 differ(store->name, NEAP_TIMER_STORE) ? "windows and joins" : "durable timers (on_timer)",
                 with->backwards ? "removed" : "added");
        else
            note_entry(with, "stores", store->name, match, match ? store_difference(store, match) : NULL);
    }
}

static void compare_tables(const comparison *with)
{
    for (int i = 0; i < with->job->table_count; i++) {
        const neap_table_spec *table = &with->job->tables[i], *match = NULL;
        for (int j = 0; j < with->other->table_count; j++)
            if (!differ(with->other->tables[j].id, table->id))
                match = &with->other->tables[j];
        note_entry(with, "tables", table->id, match,
                   match ? table_difference(with->job, table, with->other, match) : NULL);
    }
}

static bool is_fixed(const char *key)
{
    static const char *const prefixes[] = {"job.", "processor.", "state.", "kafka.", "topic."};
    for (size_t i = 0; i < NEAP_COUNT(prefixes); i++)
        if (strncmp(key, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return strcmp(key, "admin.token") == 0;
}

static void compare_settings(const comparison *with)
{
    for (size_t i = 0; i < with->job->setting_count; i++) {
        const neap_setting *setting = &with->job->settings[i];
        const char *match = neap_job_setting(with->other, setting->key);
        if (is_fixed(setting->key))
            note_entry(with, "config", setting->key, match, differ(setting->value, match) ? "value" : NULL);
    }
}

bool neap_job_can_reload(const neap_job *running, const neap_job *next, neap_error *error)
{
    neap_buffer changes = {0};
    if (differ(running->name, next->name))
        note(&changes, "name: '%s' became '%s'", running->name, next->name);
    const comparison both_ways[] = {{&changes, next, running, false}, {&changes, running, next, true}};
    for (size_t i = 0; i < NEAP_COUNT(both_ways); i++) {
        compare_inputs(&both_ways[i]);
        compare_stores(&both_ways[i]);
        compare_tables(&both_ways[i]);
        compare_settings(&both_ways[i]);
    }
    bool same = changes.size == 0;
    if (!same)
        neap_error_set(error, "restart needed (%s)", changes.data);
    neap_buffer_free(&changes);
    return same;
}
