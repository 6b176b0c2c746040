#include "chooser.h"

#include "feed.h"
#include "pacing.h"

static void note_empty(neap_task *task, int source, neap_read read)
{
    neap_container *container = task->container;
    task_input *input = &task->inputs[source];
    if (read == NEAP_READ_GAP) {
        /* Deleting a topic deletes its committed offsets, and with them all that a task with no state knows.
         */
        task->lost_place = task->must_snapshot = container->interrupted = true;
        return;
    }
    int64_t position = container->io->position(input->reader);
    if (!task->batched && position > input->position)
        input->position = position; /* Past transaction markers, or the group would show lag for ever. */
    if (input->bootstrapping && neap_has_reached(task->locations[source].end, position, read))
        input->bootstrapping = false;
    if (read == NEAP_READ_END && !input->ended)
        input->ended = container->interrupted = true;
}

static neap_read peek_input(neap_task *task, int source, const neap_record **record)
{
    const neap_system_methods *io = task->container->io;
    task_input *input = &task->inputs[source];
    neap_read read;
    while ((read = io->peek(input->reader, record)) == NEAP_READ_RECORD &&
           (*record)->offset < input->skip_below) {
        io->pop(input->reader);
        neap_wake_at_once(task->container);
    }
    if (read != NEAP_READ_RECORD)
        note_empty(task, source, read);
    else if (input->bootstrapping && (*record)->offset >= task->locations[source].end)
        input->bootstrapping = false;
    return read;
}

static int compare_ranks(const neap_task *task, int a, int b)
{
    const neap_stream *first = &task->container->job->sources[a];
    const neap_stream *second = &task->container->job->sources[b];
    if (task->inputs[a].bootstrapping != task->inputs[b].bootstrapping)
        return task->inputs[a].bootstrapping ? 1 : -1;
    if (first->role != second->role)
        return first->role == NEAP_STREAM_REPARTITION ? 1 : -1;
    return (first->priority > second->priority) - (first->priority < second->priority);
}

static bool is_earlier(const neap_record *a, const neap_record *b)
{
    if (a->timestamp_is_local || b->timestamp_is_local)
        return a->offset < b->offset;
    return a->timestamp_ms < b->timestamp_ms;
}

const neap_record *neap_chooser_peek(neap_task *task, neap_supply *supply)
{
    const neap_job *job = task->container->job;
    const neap_record *chosen = NULL;
    if (task->container->pacing && neap_pacing_holds(task)) {
        *supply = NEAP_SUPPLY_COMING;
        return NULL;
    }
    if (job->input_count == 1 && task->inputs[0].reader) {
        neap_read read = peek_input(task, 0, &chosen);
        *supply = read == NEAP_READ_RECORD   ? NEAP_SUPPLY_READY
                  : read == NEAP_READ_BEHIND ? NEAP_SUPPLY_COMING
                                             : NEAP_SUPPLY_EMPTY;
        return read == NEAP_READ_RECORD ? chosen : NULL;
    }

    int highest = -1;
    bool must_wait = false;
    *supply = NEAP_SUPPLY_EMPTY;

    for (int source = 0; source < job->input_count; source++) {
        const task_input *input = &task->inputs[source];
        bool internal = job->sources[source].role == NEAP_STREAM_REPARTITION;
        if (!input->reader || (internal && input->ended))
            continue;
        const neap_record *record;
        neap_read read = peek_input(task, source, &record);
        /* A repartition's backlog may be our own open transaction, which waiting would never close. */
        bool coming = read == NEAP_READ_BEHIND && !internal;
        if (coming)
            *supply = NEAP_SUPPLY_COMING;
        if (read != NEAP_READ_RECORD && !coming && !input->bootstrapping)
            continue;

        int rank = highest < 0 ? 1 : compare_ranks(task, source, highest);
        if (rank < 0)
            continue;
        if (rank > 0) {
            highest = source;
            chosen = NULL;
            must_wait = false;
        }
        must_wait |= coming;
        if (read == NEAP_READ_RECORD && (!chosen || is_earlier(record, chosen)))
            chosen = record;
    }
    if (must_wait || !chosen)
        return NULL;
    *supply = NEAP_SUPPLY_READY;
    return chosen;
}
