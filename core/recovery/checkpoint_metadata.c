#include "checkpoint_metadata.h"

#include <inttypes.h>
#include <stdlib.h>

#define VERSION 1
#define FIELD_SERDES "serdes"
#define METADATA_LIMIT 4000 /* A broker's default is 4096 bytes. */

static void set_number(json_t *object, const char *name, int64_t number)
{
    json_object_set_new(object, name, json_integer(number));
}

static json_t *object_in(json_t *object, const char *name)
{
    if (!json_object_get(object, name))
        json_object_set_new(object, name, json_object());
    return json_object_get(object, name);
}

int64_t neap_metadata_number(const json_t *metadata, const char *field)
{
    const json_t *number = json_object_get(metadata, field);
    return json_is_integer(number) ? json_integer_value(number) : -1;
}

char *neap_metadata_text(const json_t *metadata)
{
    size_t size = json_dumpb(metadata, NULL, 0, JSON_COMPACT);
    char *text = neap_alloc(size + 1, 1);
    json_dumpb(metadata, text, size, JSON_COMPACT);
    return text;
}

json_t *neap_metadata_create(int64_t ended_ms)
{
    json_t *metadata = json_pack("{si}", "neap", VERSION);
    if (ended_ms >= 0)
        set_number(metadata, NEAP_FIELD_ENDED, ended_ms);
    return metadata;
}

void neap_metadata_add_input(json_t *metadata, const char *topic, int64_t offset, int64_t first_partitions,
                             neap_fingerprint record)
{
    set_number(object_in(metadata, NEAP_FIELD_OFFSETS), topic, offset);
    if (first_partitions >= 0)
        set_number(object_in(metadata, NEAP_FIELD_FIRST_PARTITIONS), topic, first_partitions);
    if (record.offset >= 0)
        json_object_set_new(object_in(metadata, "records"), topic,
                            json_pack("[II]", (json_int_t)record.offset, (json_int_t)record.hash));
}

void neap_metadata_add_state(json_t *metadata, const neap_env *env, neap_state *state, const char *state_id,
                             int64_t sequence)
{
    const neap_job *job = env->job;
    json_object_set_new(metadata, "state", json_string(state_id));
    set_number(metadata, "sequence", sequence);
    set_number(metadata, NEAP_FIELD_TIME, neap_clock_wall_ms(env->clock));
    json_t *keys = object_in(metadata, NEAP_FIELD_KEYS);
    for (int i = 0; i < job->store_count; i++)
        set_number(keys, job->stores[i].name, neap_store_count(neap_state_store(state, i)));
    for (const neap_store_spec *store = job->stores; store < job->stores + job->store_count; store++) {
        const neap_stream *changelog = &job->sources[store->source];
        if (!store->reserved)
            json_object_set_new(object_in(metadata, FIELD_SERDES), store->name,
                                json_pack("[ss]", changelog->key.name, changelog->value.name));
    }

    json_t *partitions = object_in(metadata, NEAP_FIELD_PARTITIONS);
    for (int i = 0; i < job->input_count; i++)
        if (env->partition_counts[i] > 0)
            set_number(partitions, job->sources[i].topic, env->partition_counts[i]);
}

void neap_metadata_copy_serdes(json_t *metadata, const json_t *from, const char *store)
{
    json_t *serdes = json_object_get(json_object_get(from, FIELD_SERDES), store);
    if (serdes)
        json_object_set(object_in(metadata, FIELD_SERDES), store, serdes);
}

bool neap_metadata_parse(neap_bytes text, json_t **metadata, neap_error *error)
{
    *metadata = text.data ? json_loadb(text.data, text.size, 0, NULL) : NULL;
    int64_t version = neap_metadata_number(*metadata, "neap");
    const char *state_id = neap_metadata_state_id(*metadata);
    if (version == VERSION && neap_metadata_sequence(*metadata) < INT64_MAX / 2 &&
        (!state_id || strlen(state_id) < NEAP_ID_SIZE))
        return true;
    json_decref(*metadata);
    *metadata = NULL;
    return version <= VERSION ||
           neap_fail(error,
                     "its checkpoint has format %" PRId64 ", from a newer Neap; this one reads format %d. "
                     "Upgrade Neap, or start afresh with a new job.id",
                     version, VERSION);
}

char *neap_metadata_for_offsets(const json_t *metadata)
{
    json_t *brief = json_copy((json_t *)metadata);
    json_object_del(brief, NEAP_FIELD_PARTITIONS);
    static const char *const dispensable[] = {
        FIELD_SERDES,        NEAP_FIELD_OFFSETS,          "records",      NEAP_FIELD_HEARD,
        NEAP_FIELD_PROGRESS, NEAP_FIELD_FIRST_PARTITIONS, NEAP_FIELD_KEYS};
    for (size_t i = 0;
         i < NEAP_COUNT(dispensable) && json_dumpb(brief, NULL, 0, JSON_COMPACT) > METADATA_LIMIT; i++)
        json_object_del(brief, dispensable[i]);
    char *text = neap_metadata_text(brief);
    json_decref(brief);
    return text;
}

char *neap_metadata_label(const json_t *metadata, const neap_job *job, const neap_state *state,
                          const char *state_id, const int64_t *changelog_offsets, int64_t time_ms)
{
    json_t *label = metadata ? json_deep_copy(metadata) : neap_metadata_create(-1), *last;
    neap_error ignored; /* The restore has read the same label. */
    if (neap_metadata_parse(neap_state_label(state), &last, &ignored) && json_object_get(last, FIELD_SERDES))
        json_object_update_missing(object_in(label, FIELD_SERDES), json_object_get(last, FIELD_SERDES));
    json_decref(last);
    json_object_set_new(label, "state", json_string(state_id));
    set_number(label, NEAP_FIELD_TIME, time_ms);
    json_t *changelogs = object_in(label, NEAP_FIELD_CHANGELOGS);
    for (int i = 0; i < job->store_count; i++)
        set_number(changelogs, job->stores[i].name, changelog_offsets[i]);
    char *text = neap_metadata_text(label);
    json_decref(label);
    return text;
}

const char *neap_metadata_state_id(const json_t *metadata)
{
    return json_string_value(json_object_get(metadata, "state"));
}

bool neap_metadata_same_state(const json_t *a, const json_t *b)
{
    return neap_metadata_state_id(a) && json_equal(json_object_get(a, "state"), json_object_get(b, "state"));
}

int64_t neap_metadata_sequence(const json_t *metadata)
{
    return neap_metadata_number(metadata, "sequence");
}

int64_t neap_metadata_entry(const json_t *metadata, const char *field, const char *name)
{
    return neap_metadata_number(json_object_get(metadata, field), name);
}

const char *neap_metadata_serde(const json_t *metadata, const char *store, size_t part)
{
    return json_string_value(
        json_array_get(json_object_get(json_object_get(metadata, FIELD_SERDES), store), part));
}

neap_fingerprint neap_metadata_record(const json_t *metadata, const char *topic)
{
    json_int_t offset, hash;
    json_t *record = json_object_get(json_object_get(metadata, "records"), topic);
    return json_unpack(record, "[II]", &offset, &hash) == 0 ? (neap_fingerprint){offset, hash}
                                                            : NEAP_NO_FINGERPRINT;
}

void neap_metadata_list_inputs(const json_t *metadata, const char *own_prefix, neap_buffer *list)
{
    const char *topic;
    json_t *count;
    json_object_foreach(json_object_get(metadata, NEAP_FIELD_PARTITIONS), topic, count)
    {
        if (strncmp(topic, own_prefix, strlen(own_prefix)) != 0)
            neap_buffer_printf(list, "%s'%s'", list->size ? ", " : "", topic);
    }
}
