#include "table_label.h"

#include <jansson.h>

#include "hash.h"

#define VERSION 1
#define LABEL_FORM "{si ss sI s[IIIiiI] so}"
#define MARK_FORM "[IIIII]"

char *neap_table_label_identity(const neap_env *env, int source)
{
    const neap_stream *stream = &env->job->sources[source];
    bool code_finds_times = stream->is_timed && stream->value.kind == NEAP_SERDE_MODULE;
    json_t *parts = json_pack("[siss s?is?]", stream->topic, env->partition_counts[source], stream->key.name,
                              stream->value.name, stream->time, stream->time_unit,
                              code_finds_times ? env->host->methods->code_hash(env->host) : NULL);
    char *text = json_dumps(parts, JSON_COMPACT);
    json_decref(parts);
    if (!text)
        neap_exit_out_of_memory();
    return text;
}

char *neap_table_label_text(const neap_table_label *label, const char *identity)
{
    json_t *marks = json_array();
    for (const neap_table_mark *mark = label->marks; mark < label->marks + label->partition_count; mark++)
        json_array_append_new(marks, json_pack(MARK_FORM, (json_int_t)mark->oldest,
                                               (json_int_t)mark->position, (json_int_t)mark->last.offset,
                                               (json_int_t)mark->last.hash, (json_int_t)mark->current_ms));
    const neap_key_evidence *seen = &label->evidence;
    json_t *all =
        json_pack(LABEL_FORM, "version", VERSION, "of", identity, "dropped", (json_int_t)label->dropped_ms,
                  "keys", (json_int_t)seen->keys, (json_int_t)seen->strays, (json_int_t)seen->respelt,
                  seen->written, seen->as_values, (json_int_t)seen->first_hash, "partitions", marks);
    char *text = json_dumps(all, JSON_COMPACT);
    json_decref(all);
    return text;
}

static const char *read_mark(neap_table_mark *mark, json_t *saved, const neap_location *log, int64_t wall_ms)
{
    json_int_t oldest, position, offset, hash, current_ms;
    if (json_unpack(saved, MARK_FORM, &oldest, &position, &offset, &hash, &current_ms) != 0)
        return "it has other partitions";
    *mark = (neap_table_mark){oldest, position, {offset, hash}, current_ms};
    if (position > log->end || oldest > log->oldest)
        return "its topic was made again, or truncated";
    if (oldest < log->oldest)
        return "its topic has lost its oldest records";
    /* Half, since clocks differ and reading takes time. */
    if (position < log->end && wall_ms - current_ms >= log->tombstone_retention_ms / 2)
        return "deletes that it missed may have left its topic";
    return NULL;
}

const char *neap_table_label_read(neap_table_label *label, neap_bytes text, const char *identity,
                                  const neap_location *logs, int64_t wall_ms)
{
    json_t *all = json_loadb(text.data, text.size, 0, NULL), *marks;
    int version, written, as_values;
    const char *made_of, *reason = NULL;
    json_int_t dropped_ms, keys, strays, respelt, first_hash;
    if (json_unpack(all, LABEL_FORM, "version", &version, "of", &made_of, "dropped", &dropped_ms, "keys",
                    &keys, &strays, &respelt, &written, &as_values, &first_hash, "partitions", &marks) != 0) {
        reason = "it was saved ahead of a dead letter";
    } else if (version != VERSION) {
        reason = "another version of Neap saved it";
    } else if (strcmp(made_of, identity) != 0) {
        reason = "its topic, its partition count, a serde or its `time` has changed";
    } else {
        label->dropped_ms = dropped_ms;
        label->evidence = (neap_key_evidence){keys, strays, respelt, written, as_values, first_hash};
    }
    for (size_t i = 0; !reason && i < label->partition_count; i++)
        reason = read_mark(&label->marks[i], json_array_get(marks, i), &logs[i], wall_ms);
    json_decref(all);
    return reason;
}

neap_fingerprint neap_table_label_fingerprint(const neap_record *record)
{
    uint64_t seed = record->timestamp_is_local ? 0 : (uint64_t)record->timestamp_ms;
    return (neap_fingerprint){record->offset,
                              (int64_t)neap_hash(record->value, neap_hash(record->key, seed))};
}
