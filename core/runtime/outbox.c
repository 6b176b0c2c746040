#include "outbox.h"

#include <stdalign.h>
#include <stdlib.h>

#define GATHERED_BYTES (64 * NEAP_KIB)
#define SMOOTH_SENDS 256
#define KEPT_CAPACITY (4 * NEAP_MIB)
#define KEYLESS_RUN 256 /* Records without a key stay on one partition this long, so that batches fill. */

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

static neap_outcome find_destination(neap_container *container, int output, const char *topic,
                                     neap_destination **destination, neap_error *error)
{
    const neap_stream *stream = &container->job->outputs[output];
    if (!topic) {
        neap_error_set(error, "output '%s' has no topic of its own; name one with { topic = ... }",
                       stream->id);
        return NEAP_RAISED;
    }
    neap_lookup found = container->io->destination(container->system, stream, topic, destination, error);
    return found == NEAP_FOUND ? NEAP_OK : found == NEAP_UNAVAILABLE ? NEAP_RETRY : NEAP_RAISED;
}

static int32_t choose_partition(neap_task *task, neap_bytes key, int32_t partition_count)
{
    if (partition_count == 1)
        return 0;
    if (key.data)
        return neap_record_partition(key, partition_count);
    /* By offset where there is one, so that a replay chooses as the first run did. */
    const neap_record *cause = task->container->cause;
    int64_t turn = (cause ? cause->offset : task->container->keyless_sends++) / KEYLESS_RUN;
    return (int32_t)((turn + task->partition) % partition_count);
}

static bool check_record(const neap_container *container, const neap_destination *destination,
                         const neap_record *record, neap_error *error)
{
    if (record->partition < NEAP_ANY_PARTITION || record->partition >= destination->partition_count)
        return neap_fail(error, "topic '%s' has no partition %d; it has %d", destination->topic,
                         record->partition, destination->partition_count);
    if (neap_record_size(record) > destination->max_record_bytes)
        return neap_fail(error, "a record of %zu bytes is too large for topic '%s', which takes %zu",
                         neap_record_size(record), destination->topic, destination->max_record_bytes);
    if (container->outbox.size - container->outbox_accepted >
        (size_t)container->job->lua_memory_mb * NEAP_MIB)
        return neap_fail(error, "one call's sends must fit in lua.memory.limit.mb");
    return true;
}

static bool is_about_to_expire(const neap_container *container, const neap_destination *destination,
                               const neap_record *record)
{
    return destination->retention_ms > 0 &&
           record->timestamp_ms < container->wall_ms - destination->retention_ms / 10 * 9;
}

/* Retention goes by a record's own timestamp, so the broker would delete a backfill's output as it arrives.
 * A task can choose its timestamps; a graph's are event times, so it gets the present instead. */
static void guard_old_record(neap_container *container, int output, neap_destination *destination,
                             neap_record *record)
{
    const neap_job *job = container->job;
    bool restamp = job->streams_module && job->outputs[output].role == NEAP_STREAM_OUTPUT;
    if (restamp)
        record->timestamp_ms = container->wall_ms;
    if (destination->warned_of_age)
        return;
    destination->warned_of_age = true;
    neap_log(
        NEAP_LOG_WARN,
        "some records for topic '%s' are about as old as its retention.ms, or older, so %s. To keep them "
        "with their own timestamps, raise that setting",
        destination->topic,
        restamp ? "they are stamped with the present" : "the broker may delete them within minutes");
}

neap_outcome neap_task_send(neap_task *task, int output, const char *topic, const neap_record *record,
                            neap_error *error)
{
    neap_container *container = task->container;
    neap_destination *destination = container->outputs[output].destination;
    if (topic || !destination) {
        neap_outcome outcome = find_destination(container, output, topic, &destination, error);
        if (outcome != NEAP_OK)
            return outcome;
    }
    if (!check_record(container, destination, record, error))
        return NEAP_RAISED;

    size_t size = entry_size(record);
    entry *staged = (entry *)(void *)neap_buffer_reserve(&container->outbox, size);
    container->outbox.size += size;
    staged->destination = destination;
    staged->messages = container->outputs[output].messages;
    neap_record_copy(&staged->record, record, (char *)(staged + 1));
    if (record->partition == NEAP_ANY_PARTITION)
        staged->record.partition = choose_partition(task, record->key, destination->partition_count);
    if (record->timestamp_ms == NEAP_DEFAULT_TIMESTAMP) {
        const neap_record *cause = container->cause;
        staged->record.timestamp_ms = cause ? cause->timestamp_ms : neap_clock_wall_ms(container->clock);
        staged->record.timestamp_is_local = !cause || cause->timestamp_is_local;
    }
    if (is_about_to_expire(container, destination, &staged->record))
        guard_old_record(container, output, destination, &staged->record);
    return NEAP_OK;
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

void neap_outbox_drain(neap_container *container)
{
    if (container->must_abort)
        return;
    while (neap_outbox_backlog(container) > 0) {
        entry *next = (entry *)(void *)(container->outbox.data + container->outbox_sent);
        neap_record *record = &next->record;
        point_at(&record->headers,
                 point_at(&record->value, point_at(&record->key, (const char *)(next + 1))));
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
