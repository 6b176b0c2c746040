#include "outbox.h"

#include <stdalign.h>
#include <stdlib.h>

#define GATHERED_BYTES (64 * NEAP_KIB)
#define SMOOTH_SENDS 256
#define KEPT_CAPACITY (4 * NEAP_MIB)

/* Followed by the record's bytes. The outbox moves as it grows, so the pointers only tell nil from not. */
typedef struct {
    neap_destination *destination;
    neap_metric *messages;
    neap_record record;
} entry;

static size_t entry_size(const neap_record *record)
{
    return (sizeof(entry) + neap_record_size(record) + alignof(entry) - 1) & ~(alignof(entry) - 1);
}

container_output *neap_outbox_resolve(neap_container *container, const neap_job *job, neap_error *error)
{
    container_output *outputs = neap_alloc((size_t)job->output_count, sizeof *outputs);
    for (int i = 0; i < job->output_count; i++) {
        const neap_stream *output = &job->outputs[i];
        if (output->topic && container->io->destination(container->system, output, output->topic,
                                                        &outputs[i].destination, error) != NEAP_FOUND) {
            neap_error_set(error, "output '%s': %s", output->id, error->message);
            free(outputs);
            return NULL;
        }
        outputs[i].messages =
            neap_metrics_builtin(container->metrics, NEAP_COUNTER, "neap_messages_out_total", "Records sent.",
                                 "stream", output->id, NULL);
    }
    return outputs;
}

neap_record *neap_outbox_stage(neap_container *container, neap_destination *destination,
                               neap_metric *messages, const neap_record *record)
{
    size_t size = entry_size(record);
    entry *staged = (entry *)(void *)neap_buffer_reserve(&container->outbox, size);
    container->outbox.size += size;
    staged->destination = destination;
    staged->messages = messages;
    neap_record_copy(&staged->record, record, (char *)(staged + 1));
    return &staged->record;
}

void neap_outbox_accept(neap_task *task)
{
    neap_container *container = task->container;
    if (container->outbox.size == container->outbox_accepted)
        return;
    bool backed_up = neap_outbox_backlog(container) > 0 && !container->gathering;
    container->outbox_accepted = container->outbox.size;
    task->must_snapshot = true;
    if (container->gathering && neap_outbox_backlog(container) < GATHERED_BYTES)
        return;
    if (!backed_up)
        neap_outbox_drain(container);
    container->gathering &= neap_outbox_backlog(container) == 0;
    container->interrupted |= neap_outbox_is_full(container);
}

/* Not behind a producer that is short of room: all that is gathered would hold up the next checkpoint. */
void neap_outbox_gather(neap_container *container)
{
    container->gathering = !container->system->replayable && container->smooth_sends >= SMOOTH_SENDS;
}

void neap_outbox_release(neap_container *container)
{
    if (container->gathering)
        neap_outbox_drain(container);
    container->gathering = false;
}

void neap_outbox_undo(neap_container *container)
{
    container->outbox.size = container->outbox_accepted;
}

static const char *point_at(neap_bytes *part, const char *storage)
{
    part->data = part->data ? storage : NULL;
    return storage + part->size;
}

static entry *entry_at(const neap_container *container, size_t offset)
{
    entry *found = (entry *)(void *)(container->outbox.data + offset);
    neap_record *record = &found->record;
    point_at(&record->headers, point_at(&record->value, point_at(&record->key, (const char *)(found + 1))));
    return found;
}

void neap_outbox_take_staged(neap_container *container, neap_outbox_taker *take, void *argument)
{
    for (size_t at = container->outbox_accepted; at < container->outbox.size;) {
        const entry *next = entry_at(container, at);
        take(argument, next->destination, next->messages, &next->record);
        at += entry_size(&next->record);
    }
    neap_outbox_undo(container);
}

void neap_outbox_drain(neap_container *container)
{
    if (container->must_abort)
        return;
    while (neap_outbox_backlog(container) > 0) {
        const entry *next = entry_at(container, container->outbox_sent);
        const neap_record *record = &next->record;
        if (!container->io->send(container->system, next->destination, record)) {
            container->smooth_sends = 0;
            return;
        }
        container->smooth_sends++;
        container->unconfirmed_output = true;
        container->outbox_sent += entry_size(record);
        neap_metric_add(next->messages, 1);
    }
    neap_outbox_clear(container);
}

void neap_outbox_clear(neap_container *container)
{
    container->outbox.size = container->outbox_sent = container->outbox_accepted = 0;
    if (container->outbox.capacity > KEPT_CAPACITY)
        neap_buffer_free(&container->outbox);
}
