#include "output_schemas.h"

#include <stdlib.h>

#include "task.h"

static bool find_latest_type(const neap_env *env, const neap_serde_schema *declared,
                             neap_writer_schema *writer, neap_error *error)
{
    const neap_schema *latest = neap_schema_registry_get(env->registry, &writer->id, error);
    writer->type = declared->format->find_type(latest, declared->message, error);
    return writer->type;
}

neap_lookup neap_output_schemas_find(const neap_env *env, const neap_stream *output, bool is_key,
                                     const char *topic, neap_writer_schema *writer, neap_error *error)
{
    const neap_serde_schema *declared = neap_stream_serde(output, is_key)->schema;
    char *subject = neap_serde_subject(declared, topic, is_key);
    neap_subject_query query = {subject, declared->format, declared->type ? declared->type->schema : NULL,
                                declared->registers};
    *writer = (neap_writer_schema){.type = declared->type};
    neap_lookup found = neap_schema_registry_resolve(env->registry, &query, &writer->id, error);
    if (found == NEAP_FOUND && !writer->type && !find_latest_type(env, declared, writer, error)) {
        neap_error_set(error, "the latest version of the subject '%s': %s", subject, error->message);
        found = NEAP_NOT_FOUND;
    }
    free(subject);
    return found;
}

neap_lookup neap_output_schemas_resolve(const neap_env *env, const neap_job *job, neap_error *error)
{
    bool waits = false;
    for (int part = 0; part < 2 * job->output_count; part++) {
        const neap_stream *output = &job->outputs[part / 2];
        bool is_key = part % 2 == 0;
        const neap_serde *serde = neap_stream_serde(output, is_key);
        if (!neap_serde_uses_registry(serde) || (!output->topic && neap_subject_follows_topic(serde->schema)))
            continue;
        neap_writer_schema writer;
        neap_lookup found = neap_output_schemas_find(env, output, is_key, output->topic, &writer, error);
        if (found == NEAP_NOT_FOUND) {
            neap_error_set(error, "the %s of output '%s': %s", is_key ? "key" : "value", output->id,
                           error->message);
            return found;
        }
        waits |= found == NEAP_UNAVAILABLE;
    }
    if (!waits)
        return NEAP_FOUND;
    neap_obstacle obstacle = {.detail = "the schema registry"};
    neap_schema_registry_obstacle(env->registry, NULL, &obstacle);
    neap_error_set(error, "its outputs still wait for %s", obstacle.detail);
    return NEAP_UNAVAILABLE;
}

neap_lookup neap_task_writer_schema(neap_task *task, int output, bool is_key, const char *topic,
                                    neap_writer_schema *writer, neap_error *error)
{
    const neap_stream *stream = &task->env->job->outputs[output];
    const neap_serde_schema *declared = neap_stream_serde(stream, is_key)->schema;
    bool is_own = stream->topic && (!topic || strcmp(topic, stream->topic) == 0);
    if (is_own || !neap_subject_follows_topic(declared))
        return neap_output_schemas_find(task->env, stream, is_key, stream->topic, writer, error);
    if (!declared->type) {
        neap_error_set(error, "another topic has another subject, so give the output a `schema`");
        return NEAP_NOT_FOUND;
    }
    /* The topic comes first, so that no subject is registered for one that the send will be refused for. */
    neap_destination *destination;
    *writer = (neap_writer_schema){.type = declared->type};
    if (!topic || neap_destinations_find(task, stream, topic, &destination, error) != NEAP_FOUND)
        return NEAP_UNAVAILABLE;
    neap_lookup found = neap_output_schemas_find(task->env, stream, is_key, topic, writer, error);
    if (found == NEAP_NOT_FOUND)
        neap_call_note_refusal(task->calls.running);
    return found;
}
