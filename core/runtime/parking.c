#include "parking.h"

#include <stdlib.h>

#include "destinations.h"
#include "outbox.h"

typedef struct parked_send {
    struct parked_send *next;
    neap_destination *destination; /* NULL until the topic is found. */
    char *output_id, *topic;       /* NULL for one that was admitted before it was parked. */
    char *refusal;                 /* Why the topic was not found. */
    bool at_stop;
    int64_t progress;
    neap_send send;
    neap_record record;
    char bytes[];
} parked_send;

typedef struct neap_parking {
    parked_send *first;
    parked_send **end, **kept_end; /* The current call's are between these two. */
    size_t staged_bytes;
    int64_t since_ms;
} neap_parking;

static parked_send *append(neap_parking *parking, const neap_record *record)
{
    size_t size = sizeof(parked_send) + neap_record_size(record);
    parked_send *added = *parking->end = neap_alloc(1, size);
    parking->end = &added->next;
    parking->staged_bytes += size;
    neap_record_copy(&added->record, record, added->bytes);
    return added;
}

static void park_admitted(void *parking, neap_destination *destination, neap_metric *messages,
                          const neap_record *record)
{
    parked_send *added = append(parking, record);
    added->destination = destination;
    added->send.messages = messages;
}

void neap_parking_add(neap_task *task, const neap_stream *output, const char *topic, const neap_send *send)
{
    neap_container *container = task->container;
    if (!task->parking) {
        task->parking = neap_alloc(1, sizeof *task->parking);
        task->parking->end = task->parking->kept_end = &task->parking->first;
        task->parking->since_ms = container->now_ms;
    }
    neap_outbox_take_staged(container, park_admitted, task->parking);
    parked_send *added = append(task->parking, send->record);
    added->output_id = neap_strdup(output->id);
    added->topic = neap_strdup(topic);
    added->at_stop = container->call && container->call->kind >= NEAP_CALL_FLUSH;
    added->progress = neap_task_progress(task);
    added->send = *send;
    added->send.record = &added->record;
    if (!task->awaited_topic)
        task->awaited_topic = added->topic;
}

size_t neap_parking_staged_bytes(const neap_task *task)
{
    return task->parking->staged_bytes;
}

int64_t neap_parking_since_ms(const neap_task *task)
{
    return task->parking->since_ms;
}

void neap_parking_keep(neap_task *task)
{
    neap_outbox_take_staged(task->container, park_admitted, task->parking);
    task->parking->kept_end = task->parking->end;
    task->parking->staged_bytes = 0;
    task->container->interrupted = true;
    neap_wake_at_once(task->container);
}

void neap_parking_undo(neap_task *task)
{
    neap_parking *parking = task->parking;
    for (parked_send *send = *parking->kept_end, *next; send; send = next) {
        next = send->next;
        free(send->output_id);
        free(send->topic);
        free(send->refusal);
        free(send);
    }
    parking->end = parking->kept_end;
    *parking->end = NULL;
    parking->staged_bytes = 0;
    if (parking->first)
        return;
    free(parking);
    task->parking = NULL;
    task->awaited_topic = NULL;
}

void neap_parking_discard(neap_task *task)
{
    if (!task->parking)
        return;
    task->parking->kept_end = &task->parking->first;
    neap_parking_undo(task);
}

/* False while there is no answer. */
static bool look_up(neap_task *task, parked_send *send)
{
    const neap_job *job = task->container->job;
    neap_stream output = {.role = NEAP_STREAM_OUTPUT,
                          .id = send->output_id}; /* If a reload has removed it. */
    for (int i = 0; i < job->output_count; i++)
        if (strcmp(job->outputs[i].id, send->output_id) == 0)
            output = job->outputs[i];

    neap_error error;
    neap_destination *destination;
    neap_lookup found = neap_destinations_find(task, &output, send->topic, &destination, &error);
    if (found == NEAP_FOUND) {
        send->destination = destination;
    } else if (found == NEAP_NOT_FOUND) {
        send->refusal = neap_strdup(error.message);
        neap_destinations_note_missing(task, send->topic, send->refusal, send->progress);
    } else {
        task->awaited_topic = send->topic;
    }
    return found != NEAP_UNAVAILABLE;
}

static bool stage(neap_task *task, const parked_send *send, neap_error *error)
{
    if (send->refusal)
        return neap_fail(error, "%s", send->refusal);
    if (send->topic)
        return neap_send_admit(task, send->destination, &send->send, error);
    neap_outbox_stage(task->container, send->destination, send->send.messages, &send->record);
    return true;
}

neap_parking_result neap_parking_resolve(neap_task *task, neap_error *error)
{
    for (parked_send *send = task->parking->first; send; send = send->next)
        if (!send->destination && !send->refusal && !look_up(task, send))
            return NEAP_PARKING_WAITS;

    neap_parking_result result = NEAP_PARKING_STAGED;
    for (const parked_send *send = task->parking->first; send; send = send->next) {
        if (!stage(task, send, error)) {
            neap_outbox_undo(task->container);
            result = send->at_stop ? NEAP_PARKING_REFUSED_AT_STOP : NEAP_PARKING_REFUSED;
            break;
        }
    }
    neap_parking_discard(task);
    return result;
}
