#include "table_label.h"

#include "hash.h"

#define VERSION 1
#define KEYS_FORM "[IIIiiII]"
#define MARK_FORM "[IIIII]"

/* Null unless it has a schema. That one's text matters where the rows are stored by what it decodes. */
static json_t *describe_schema(const neap_serde *serde, bool shapes_rows)
{
    if (!serde->schema)
        return json_null();
    return json_pack("[bI]", serde->schema->uses_registry,
                     (json_int_t)(shapes_rows ? serde->schema->digest : 0));
}

char *neap_table_label_identity(const neap_env *env, int source)
{
    const neap_stream *stream = &env->job->sources[source];
    bool code_finds_times = stream->is_timed && stream->value.is_module;
    json_t *parts =
        json_pack("[sissb s?is? oo]", stream->topic, env->partition_counts[source], stream->key.name,
                  stream->value.name, stream->value.unwraps, stream->time, stream->time_unit,
                  code_finds_times ? env->host->methods->code_hash(env->host) : NULL,
                  describe_schema(&stream->key, true), describe_schema(&stream->value, stream->is_timed));
    char *text = json_dumps(parts, JSON_COMPACT);
    json_decref(parts);
    if (!text)
        neap_exit_out_of_memory();
    return text;
}

char *neap_table_label_text(const char *identity, neap_table_summary summary,
                            const neap_table_schemas *schemas, const neap_table_mark *marks, size_t count)
{
    json_t *partitions = json_array();
    for (const neap_table_mark *mark = marks; mark < marks + count; mark++)
        json_array_append_new(partitions,
                              json_pack(MARK_FORM, (json_int_t)mark->oldest, (json_int_t)mark->position,
                                        (json_int_t)mark->last.offset, (json_int_t)mark->last.hash,
                                        (json_int_t)mark->current_ms));
    const neap_key_evidence *seen = &summary.evidence;
    json_t *label = json_pack("{si ss sI s" KEYS_FORM " so so}", "version", VERSION, "of", identity,
                              "dropped", (json_int_t)summary.dropped_ms, "keys", (json_int_t)seen->keys,
                              (json_int_t)seen->strays, (json_int_t)seen->respelt, seen->written,
                              seen->as_values, (json_int_t)seen->first_hash, (json_int_t)seen->frame,
                              "schemas", neap_table_schemas_pack(schemas), "partitions", partitions);
    char *text = json_dumps(label, JSON_COMPACT);
    json_decref(label);
    return text;
}

neap_table_summary neap_table_label_summary(json_t *label)
{
    int written = 0, as_values = 0;
    json_int_t dropped_ms = 0, keys = 0, strays = 0, respelt = 0, first_hash = 0, frame = 0;
    json_unpack(label, "{sI s" KEYS_FORM "}", "dropped", &dropped_ms, "keys", &keys, &strays, &respelt,
                &written, &as_values, &first_hash, &frame);
    return (neap_table_summary){dropped_ms, {keys, strays, respelt, written, as_values, first_hash, frame}};
}

void neap_table_label_read_schemas(json_t *label, neap_table_schemas *schemas)
{
    neap_table_schemas_unpack(schemas, json_object_get(label, "schemas"));
}

neap_table_mark neap_table_label_mark(json_t *label, size_t index)
{
    json_int_t oldest = 0, position = 0, offset = NEAP_NO_OFFSET, hash = 0, current_ms = 0;
    json_unpack(json_array_get(json_object_get(label, "partitions"), index), MARK_FORM, &oldest, &position,
                &offset, &hash, &current_ms);
    return (neap_table_mark){oldest, position, {offset, hash}, current_ms};
}

static const char *distrust_mark(neap_table_mark mark, const neap_location *log, int64_t wall_ms)
{
    if (mark.position > log->end || mark.oldest > log->oldest)
        return "its topic was made again, or truncated";
    if (mark.oldest < log->oldest)
        return "its topic has lost its oldest records";
    /* Half, since clocks differ and reading takes time. */
    if (mark.position < log->end && wall_ms - mark.current_ms >= log->tombstone_retention_ms / 2)
        return "deletes that it missed may have left its topic";
    return NULL;
}

const char *neap_table_label_distrust(json_t *label, const char *identity, const neap_location *logs,
                                      size_t count, int64_t wall_ms)
{
    int version;
    const char *made_of, *reason = NULL;
    if (json_unpack(label, "{si ss}", "version", &version, "of", &made_of) != 0)
        return "it was saved ahead of a dead letter";
    if (version != VERSION)
        return "another version of Neap saved it";
    if (strcmp(made_of, identity) != 0)
        return "its topic, its partition count, a serde or its `time` has changed";
    for (size_t i = 0; !reason && i < count; i++)
        reason = distrust_mark(neap_table_label_mark(label, i), &logs[i], wall_ms);
    return reason;
}

neap_fingerprint neap_table_label_fingerprint(const neap_record *record)
{
    uint64_t seed = record->timestamp_is_local ? 0 : (uint64_t)record->timestamp_ms;
    return (neap_fingerprint){record->offset,
                              (int64_t)neap_hash(record->value, neap_hash(record->key, seed))};
}
