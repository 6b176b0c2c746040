#include "parking.h"

#include <stdlib.h>

#include "output_schemas.h"
#include "task.h"

typedef struct neap_deferred_send {
    neap_send send; /* Without its record, which the buffer has. */
    bool answered, at_stop;
    neap_destination *destination; /* NULL unless the topic is found. */
    int64_t progress;
    uint64_t digests[2]; /* Of the schemas that its value and its key were encoded with. */
    char *topic;         /* After the id, in the same block. */
    char output_id[];
} deferred_send;

static uint64_t digest_of(const neap_stream *output, bool is_key)
{
    const neap_serde *serde = neap_stream_serde(output, is_key);
    return neap_serde_uses_registry(serde) ? serde->schema->digest : 0;
}

void neap_parking_defer(const neap_task *task, neap_send_buffer *sends, const neap_stream *output,
                        const char *topic, const neap_send *send)
{
    size_t id_size = strlen(output->id) + 1, topic_size = strlen(topic) + 1;
    deferred_send *deferred = neap_alloc(1, sizeof *deferred + id_size + topic_size);
    deferred->send = *send;
    deferred->at_stop = task->calls.running && task->calls.running->args.kind >= NEAP_CALL_FLUSH;
    deferred->progress = neap_inputs_progress(task);
    deferred->digests[false] = digest_of(output, false);
    deferred->digests[true] = digest_of(output, true);
    memcpy(deferred->output_id, output->id, id_size);
    deferred->topic = memcpy(deferred->output_id + id_size, topic, topic_size);
    neap_send_buffer_add(sends, NULL, deferred, send->messages, send->record);
}

bool neap_parking_add(neap_task *task, neap_send_buffer *sends)
{
    if (!neap_task_is_parked(task)) {
        if (sends->deferred == 0)
            return false;
        task->parking.since_ms = task->env->now_ms;
    }
    neap_send_buffer_move(&task->parking.sends, sends);
    neap_env_interrupt(task->env);
    neap_wake_at_once(task->env);
    return true;
}

void neap_parking_discard(neap_parking *parking)
{
    neap_send_buffer_free(&parking->sends);
    free(parking->refusal);
    parking->refusal = NULL;
}

void neap_parking_postpone(neap_task *task)
{
    task->parking.is_postponed = true;
}

bool neap_parking_is_postponed(neap_task *task)
{
    neap_obstacle obstacle;
    if (task->parking.is_postponed)
        task->parking.is_postponed = neap_schema_registry_obstacle(task->env->registry, NULL, &obstacle);
    return task->parking.is_postponed;
}

/* Puts the id in the place of its placeholder, in the buffer's own copy of the record. */
static neap_lookup fill_in_id(const neap_task *task, const neap_stream *output,
                              const neap_buffered_send *parked, bool is_key, neap_error *error)
{
    const deferred_send *deferred = parked->deferred;
    if (!(deferred->send.lacking & (is_key ? NEAP_KEY_LACKS_ID : NEAP_VALUE_LACKS_ID)))
        return NEAP_FOUND;
    if (digest_of(output, is_key) != deferred->digests[is_key]) {
        neap_error_set(error, "a reload has changed the schema of output '%s'", output->id);
        return NEAP_NOT_FOUND;
    }
    neap_writer_schema writer;
    neap_lookup found = neap_output_schemas_find(task->env, output, is_key, deferred->topic, &writer, error);
    if (found == NEAP_FOUND)
        memcpy((char *)(is_key ? parked->record.key : parked->record.value).data, writer.id.bytes,
               NEAP_ID_PREFIX_SIZE);
    return found;
}

/* False while there is no answer. */
static bool look_up(neap_task *task, const neap_buffered_send *parked)
{
    deferred_send *deferred = parked->deferred;
    const neap_job *job = task->env->job;
    neap_stream output = {.role = NEAP_STREAM_OUTPUT,
                          .id = deferred->output_id}; /* If a reload removed it. */
    for (int i = 0; i < job->output_count; i++)
        if (strcmp(job->outputs[i].id, deferred->output_id) == 0)
            output = job->outputs[i];

    neap_error error;
    neap_destination *destination;
    neap_lookup found = neap_destinations_find(task, &output, deferred->topic, &destination, &error);
    if (found == NEAP_NOT_FOUND)
        neap_missing_topics_add(task, deferred->topic, error.message, deferred->progress);
    for (int is_key = 0; is_key < 2 && found == NEAP_FOUND; is_key++)
        found = fill_in_id(task, &output, parked, is_key, &error);
    if (found == NEAP_FOUND)
        deferred->destination = destination;
    if (found == NEAP_NOT_FOUND && !task->parking.refusal)
        task->parking.refusal = neap_strdup(error.message);
    return deferred->answered = found != NEAP_UNAVAILABLE;
}

static bool validate(const neap_task *task, const neap_buffered_send *parked, neap_send_buffer *sends,
                     neap_error *error)
{
    if (!parked->deferred)
        return neap_send_buffer_add(sends, parked->destination, NULL, parked->messages, &parked->record);
    if (!parked->deferred->destination)
        return neap_fail(error, "%s", task->parking.refusal);
    neap_send send = parked->deferred->send;
    send.record = &parked->record;
    return neap_send_validate(task->env, sends, parked->deferred->destination, &send, error);
}

neap_parking_result neap_parking_resolve(neap_task *task, neap_send_buffer *sends, neap_error *error)
{
    const neap_buffered_send *parked;
    for (size_t at = 0; (parked = neap_send_buffer_next(&task->parking.sends, &at));)
        if (parked->deferred && !parked->deferred->answered && !look_up(task, parked))
            return NEAP_PARKING_WAITS;

    neap_parking_result result = NEAP_PARKING_VALIDATED;
    for (size_t at = 0;
         result == NEAP_PARKING_VALIDATED && (parked = neap_send_buffer_next(&task->parking.sends, &at));)
        if (!validate(task, parked, sends, error))
            result = parked->deferred->at_stop ? NEAP_PARKING_REFUSED_AT_STOP : NEAP_PARKING_REFUSED;
    neap_parking_discard(&task->parking);
    return result;
}
