#include "stamp.h"

#include <inttypes.h>
#include <stdlib.h>

#define VERSION 1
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

static int64_t get_number(const json_t *object, const char *name)
{
    const json_t *number = json_object_get(object, name);
    return json_is_integer(number) ? json_integer_value(number) : -1;
}

static char *dump(const json_t *stamp)
{
    size_t size = json_dumpb(stamp, NULL, 0, JSON_COMPACT);
    char *text = neap_alloc(size + 1, 1);
    json_dumpb(stamp, text, size, JSON_COMPACT);
    return text;
}

static json_t *create_empty(void)
{
    return json_pack("{si}", "neap", VERSION);
}

/* Only a topic's first partitions start at "upcoming": those that it had when the job first read it. */
static void add_first_partitions(json_t *stamp, const neap_task *task, int source)
{
    const char *topic = task->container->job->sources[source].topic;
    int64_t count = task->locations[source].checkpoint == NEAP_NO_OFFSET
                        ? task->container->partition_counts[source]
                        : neap_stamp_first_partitions(task->located_stamp, topic);
    if (count >= 0)
        set_number(object_in(stamp, "first_partitions"), topic, count);
}

static void add_input(json_t *stamp, const neap_task *task, int source)
{
    const neap_container *container = task->container;
    const neap_stream *stream = &container->job->sources[source];
    int64_t offset = task->inputs[source].taken;
    set_number(object_in(stamp, "offsets"), stream->topic, offset);
    if (task->partition == 0 && stream->offset_default == NEAP_RESET_UPCOMING)
        add_first_partitions(stamp, task, source);
    neap_fingerprint record = neap_fingerprint_before(container->system, source, task->partition, offset);
    if (record.offset >= 0)
        json_object_set_new(object_in(stamp, "records"), stream->topic,
                            json_pack("[II]", (json_int_t)record.offset, (json_int_t)record.hash));
}

json_t *neap_stamp_create(const neap_task *task)
{
    const neap_container *container = task->container;
    const neap_job *job = container->job;
    json_t *stamp = create_empty();
    if (task->ended_ms >= 0)
        set_number(stamp, "ended", task->ended_ms);
    for (int i = 0; i < job->input_count; i++)
        if (task->inputs[i].present)
            add_input(stamp, task, i);
    if (!task->state)
        return stamp;

    json_object_set_new(stamp, "state", json_string(task->state_id));
    set_number(stamp, "sequence", task->sequence);
    set_number(stamp, "time", neap_clock_wall_ms(container->clock));
    json_t *keys = object_in(stamp, "keys");
    for (int i = 0; i < job->store_count; i++)
        set_number(keys, job->stores[i].name, neap_store_count(neap_state_store(task->state, i)));

    json_t *partitions = object_in(stamp, "partitions");
    for (int i = 0; i < job->input_count; i++)
        if (container->partition_counts[i] > 0)
            set_number(partitions, job->sources[i].topic, container->partition_counts[i]);
    return stamp;
}

bool neap_stamp_parse(neap_bytes text, json_t **stamp, neap_error *error)
{
    *stamp = text.data ? json_loadb(text.data, text.size, 0, NULL) : NULL;
    int64_t version = get_number(*stamp, "neap");
    const char *state_id = neap_stamp_state_id(*stamp);
    if (version == VERSION && (!state_id || strlen(state_id) < NEAP_ID_SIZE))
        return true;
    json_decref(*stamp);
    *stamp = NULL;
    return version <= VERSION ||
           neap_fail(error,
                     "its checkpoint has format %" PRId64 ", from a newer Neap; this one reads format %d. "
                     "Upgrade Neap, or start afresh with a new job.id",
                     version, VERSION);
}

char *neap_stamp_marker(const json_t *stamp)
{
    return dump(stamp);
}

char *neap_stamp_metadata(const json_t *stamp)
{
    json_t *brief = json_copy((json_t *)stamp);
    json_object_del(brief, "partitions");
    static const char *const dispensable[] = {"offsets", "records", "first_partitions", "keys"};
    for (size_t i = 0;
         i < NEAP_COUNT(dispensable) && json_dumpb(brief, NULL, 0, JSON_COMPACT) > METADATA_LIMIT; i++)
        json_object_del(brief, dispensable[i]);
    char *text = dump(brief);
    json_decref(brief);
    return text;
}

char *neap_stamp_label(const neap_task *task, const json_t *stamp, int64_t time_ms)
{
    const neap_job *job = task->container->job;
    json_t *label = stamp ? json_copy((json_t *)stamp) : create_empty();
    json_object_set_new(label, "state", json_string(task->state_id));
    set_number(label, "time", time_ms);
    json_t *changelogs = object_in(label, "changelogs");
    for (int i = 0; i < job->store_count; i++)
        set_number(changelogs, job->stores[i].name, task->changelog_offsets[i]);
    char *text = dump(label);
    json_decref(label);
    return text;
}

const char *neap_stamp_state_id(const json_t *stamp)
{
    return json_string_value(json_object_get(stamp, "state"));
}

bool neap_stamp_same_state(const json_t *a, const json_t *b)
{
    return neap_stamp_state_id(a) && json_equal(json_object_get(a, "state"), json_object_get(b, "state"));
}

int64_t neap_stamp_sequence(const json_t *stamp)
{
    return get_number(stamp, "sequence");
}

int64_t neap_stamp_time_ms(const json_t *stamp)
{
    return get_number(stamp, "time");
}

int64_t neap_stamp_ended_ms(const json_t *stamp)
{
    return get_number(stamp, "ended");
}

int64_t neap_stamp_key_count(const json_t *stamp, const char *store)
{
    return get_number(json_object_get(stamp, "keys"), store);
}

int64_t neap_stamp_changelog_offset(const json_t *label, const char *store)
{
    return get_number(json_object_get(label, "changelogs"), store);
}

int64_t neap_stamp_offset(const json_t *stamp, const char *topic)
{
    return get_number(json_object_get(stamp, "offsets"), topic);
}

neap_fingerprint neap_stamp_record(const json_t *stamp, const char *topic)
{
    json_int_t offset, hash;
    json_t *record = json_object_get(json_object_get(stamp, "records"), topic);
    return json_unpack(record, "[II]", &offset, &hash) == 0 ? (neap_fingerprint){offset, hash}
                                                            : NEAP_NO_FINGERPRINT;
}

int64_t neap_stamp_first_partitions(const json_t *stamp, const char *topic)
{
    return get_number(json_object_get(stamp, "first_partitions"), topic);
}

void neap_stamp_list_inputs(const json_t *stamp, const char *own_prefix, neap_buffer *list)
{
    const char *topic;
    json_t *count;
    json_object_foreach(json_object_get(stamp, "partitions"), topic, count)
    {
        if (strncmp(topic, own_prefix, strlen(own_prefix)) != 0)
            neap_buffer_printf(list, "%s'%s'", list->size ? ", " : "", topic);
    }
}

int64_t neap_stamp_partition_count(const json_t *stamp, const char *topic)
{
    return get_number(json_object_get(stamp, "partitions"), topic);
}
