#include "send.h"

#include "task.h"

static neap_event_time default_time(const neap_task *task)
{
    if (task->calls.running && task->calls.running->args.kind == NEAP_CALL_PUT)
        return (neap_event_time){neap_clock_wall_ms(task->env->clock), true};
    return neap_task_time(task);
}

static neap_send describe_send(neap_task *task, int output, const neap_record *record)
{
    const neap_record *cause = task->calls.running ? task->calls.running->cause : NULL;
    neap_send send = {.record = record,
                      .messages = task->env->outputs[output].messages,
                      .timestamp_ms = record->timestamp_ms,
                      .timestamp_is_local = record->timestamp_is_local};
    if (record->timestamp_ms == NEAP_DEFAULT_TIMESTAMP) {
        neap_event_time time = default_time(task);
        send.timestamp_ms = time.ms;
        send.timestamp_is_local = time.made_up;
    } else if (record->timestamp_is_chosen && !task->env->job->streams_module) {
        bool passed_on = cause && (cause->timestamp_ms == record->timestamp_ms ||
                                   default_time(task).ms == record->timestamp_ms);
        send.time_origin = passed_on ? NEAP_TIME_PASSED_ON : NEAP_TIME_CHOSEN;
    }
    if (!record->key.data)
        send.spread = neap_partitioner_spread(&task->set->partitioner, cause, task->partition);
    return send;
}

__attribute__((noinline)) static bool look_up_and_send(neap_task *task, neap_send_buffer *sends, int output,
                                                       const char *topic, neap_send send, neap_error *error)
{
    neap_destination *destination;
    const neap_stream *stream = &task->env->job->outputs[output];
    if (!topic && !stream->topic)
        return neap_fail(error, "output '%s' has no topic of its own; name one with { topic = ... }",
                         stream->id);
    const char *name = topic ? topic : stream->topic;
    neap_lookup found = neap_destinations_find(task, stream, name, &destination, error);
    if (found == NEAP_FOUND && send.lacking)
        found = NEAP_UNAVAILABLE;
    if (found == NEAP_UNAVAILABLE)
        neap_parking_defer(task, sends, stream, name, &send);
    if (found == NEAP_FOUND && !topic)
        neap_destinations_note_found(&task->env->outputs[output], destination);
    return found == NEAP_UNAVAILABLE ||
           (found == NEAP_FOUND && neap_send_validate(task->env, sends, destination, &send, error));
}

bool neap_send_record(neap_task *task, neap_send_buffer *sends, int output, const char *topic,
                      const neap_record *record, neap_error *error)
{
    neap_send send = describe_send(task, output, record);
    neap_destination *destination = task->env->outputs[output].destination;
    if (destination && !topic && !destination->gone)
        return neap_send_validate(task->env, sends, destination, &send, error);
    return look_up_and_send(task, sends, output, topic, send, error);
}

static bool has_room(const neap_task *task, const neap_send_buffer *sends, neap_error *error)
{
    return sends->bytes.size <= (size_t)task->env->job->lua_memory_mb * NEAP_MIB ||
           neap_fail(error, "one call's sends must fit in lua.memory.limit.mb");
}

static bool note_result(neap_task *task, bool sent)
{
    if (!sent)
        neap_call_note_refusal(task->calls.running);
    return sent;
}

/* The usual send is one function, with its neap_send in registers. */
__attribute__((flatten)) bool neap_task_send(neap_task *task, int output, const char *topic,
                                             const neap_record *record, neap_error *error)
{
    neap_send_buffer *sends = &task->calls.running->effects.sends;
    return has_room(task, sends, error) &&
           note_result(task, neap_send_record(task, sends, output, topic, record, error));
}

bool neap_task_send_without_ids(neap_task *task, int output, const char *topic, const neap_record *record,
                                unsigned lacking, neap_error *error)
{
    neap_send_buffer *sends = &task->calls.running->effects.sends;
    neap_send send = describe_send(task, output, record);
    send.lacking = lacking;
    return has_room(task, sends, error) &&
           note_result(task, look_up_and_send(task, sends, output, topic, send, error));
}
