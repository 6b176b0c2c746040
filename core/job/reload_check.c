/* Finds the differences between two jobs that a reload cannot make. Each job is reduced to a JSON object of
 * its fixed parts and their fields, under the names that the message gives them. */
#include <assert.h>
#include <jansson.h>
#include <stdlib.h>

#include "neap/job.h"

/* Values from the environment need not be UTF-8. */
#define TEXT json_string_nocheck

/* Takes over `label` and `fields`. */
static void add(json_t *fixed, char *label, json_t *fields)
{
    assert(fields);
    json_object_set_new_nocheck(fixed, label, fields);
    free(label);
}

static json_t *serde_name(const neap_serde *serde)
{
    if (!serde->schema)
        return TEXT(serde->name);
    return json_sprintf("neap.%s%s", serde->name, serde->schema->is_framed ? "" : " { registry = false }");
}

static json_int_t digest_if(bool matters, const neap_serde *serde)
{
    return matters && serde->schema ? (json_int_t)serde->schema->digest : 0;
}

/* A repartition's topic follows from the job's name, which is compared apart. An input's time may change,
 * which mends a job that is held at a bad one; a table's rows are stored by theirs, and by their keys
 * as decoded. */
static json_t *stream_fields(const neap_stream *stream)
{
    bool is_table = stream->role == NEAP_STREAM_TABLE || stream->role == NEAP_STREAM_GLOBAL_TABLE;
    return json_pack(
        "{sb so si si sb ss so so si si sI sb sI sI}", "unwrap", stream->value.unwraps, "time",
        TEXT(is_table && stream->time ? stream->time : ""), "time_unit", is_table ? stream->time_unit : 0,
        "kind", NEAP_TABLE_TOPIC, "global", stream->role == NEAP_STREAM_GLOBAL_TABLE, "topic",
        neap_stream_is_internal(stream) ? "" : stream->topic, "key", serde_name(&stream->key), "value",
        serde_name(&stream->value), "offset_default", stream->offset_default, "on_offset_gap",
        stream->on_offset_gap, "priority", (json_int_t)stream->priority, "bootstrap", stream->bootstrap,
        "key's schema", digest_if(is_table, &stream->key), "value's schema, which gives its rows their times",
        digest_if(is_table && stream->is_timed, &stream->value));
}

static json_t *table_fields(const neap_job *job, const neap_table_spec *table)
{
    if (table->kind == NEAP_TABLE_TOPIC)
        return stream_fields(&job->sources[table->source]);
    if (table->kind == NEAP_TABLE_STORE)
        return json_pack("{si ss}", "kind", table->kind, "store", job->stores[table->store].name);
    return json_pack("{si ss s[II]}", "kind", table->kind, "module", table->module, "cache",
                     (json_int_t)table->cache_size, (json_int_t)table->cache_ttl_ms);
}

static char *store_label(const neap_store_spec *store)
{
    if (!store->reserved)
        return neap_format("stores: '%s'", store->name);
    bool timers = strcmp(store->name, NEAP_TIMER_STORE) == 0;
    return neap_format("stores: the one for %s", timers ? "durable timers (on_timer)" : "windows and joins");
}

static bool is_fixed(const char *key)
{
    static const char *const prefixes[] = {"job.",   "processor.", "state.",
                                           "kafka.", "topic.",     "schema.registry."};
    for (size_t i = 0; i < NEAP_COUNT(prefixes); i++)
        if (neap_bytes_start_with(neap_bytes_of(key), prefixes[i]))
            return true;
    return strcmp(key, "admin.token") == 0;
}

static json_t *fixed_parts(const neap_job *job)
{
    json_t *fixed = json_object();
    for (const neap_stream *input = job->sources; input < job->sources + job->input_count; input++)
        add(fixed,
            neap_format("%s: '%s'", input->role == NEAP_STREAM_INPUT ? "inputs" : "partition_by", input->id),
            stream_fields(input));
    for (const neap_store_spec *store = job->stores; store < job->stores + job->store_count; store++)
        add(fixed, store_label(store),
            json_pack("{ss ss sI sb}", "key", job->sources[store->source].key.name, "value",
                      store->value.name, "ttl_ms", (json_int_t)store->ttl_ms, "ttl_time",
                      store->ttl_in_event_time));
    for (const neap_table_spec *table = job->tables; table < job->tables + job->table_count; table++)
        add(fixed, neap_format("tables: '%s'", table->id), table_fields(job, table));
    for (const neap_setting *setting = job->settings; setting < job->settings + job->setting_count; setting++)
        if (is_fixed(setting->key))
            add(fixed, neap_format("config: '%s'", setting->key),
                json_pack("{so}", "value", TEXT(setting->value)));
    return fixed;
}

static const char *first_difference(json_t *fields, json_t *other)
{
    for (void *at = json_object_iter(fields); at; at = json_object_iter_next(fields, at))
        if (!json_equal(json_object_iter_value(at), json_object_get(other, json_object_iter_key(at))))
            return json_object_iter_key(at);
    return NULL;
}

/* Serdes are named. A config key's value may be a secret. */
static void describe_change(neap_buffer *changes, const char *label, const char *field, json_t *before,
                            json_t *after)
{
    neap_buffer_printf(changes, "; %s changed its %s", label, field);
    if ((strcmp(field, "key") == 0 || strcmp(field, "value") == 0) && json_object_get(before, "key"))
        neap_buffer_printf(changes, " from '%s' to '%s'", json_string_value(json_object_get(before, field)),
                           json_string_value(json_object_get(after, field)));
}

bool neap_job_can_reload(const neap_job *running, const neap_job *next, neap_error *error)
{
    neap_buffer changes = {0};
    if (strcmp(running->name, next->name) != 0)
        neap_buffer_printf(&changes, "; name: '%s' became '%s'", running->name, next->name);
    json_t *before = fixed_parts(running), *after = fixed_parts(next);
    for (void *at = json_object_iter(after); at; at = json_object_iter_next(after, at)) {
        const char *label = json_object_iter_key(at);
        json_t *fields = json_object_iter_value(at), *earlier = json_object_get(before, label);
        const char *field = first_difference(fields, earlier);
        if (!earlier)
            neap_buffer_printf(&changes, "; %s was added", label);
        else if (field)
            describe_change(&changes, label, field, earlier, fields);
        json_object_del(before, label);
    }
    for (void *at = json_object_iter(before); at; at = json_object_iter_next(before, at))
        neap_buffer_printf(&changes, "; %s was removed", json_object_iter_key(at));
    json_decref(before);
    json_decref(after);

    bool same = changes.size == 0;
    if (!same)
        neap_error_set(error, "restart needed (%s)", changes.data + strlen("; "));
    neap_buffer_free(&changes);
    return same;
}
