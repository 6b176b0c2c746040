#include "chooser.h"

#include "task.h"

static int compare_ranks(const neap_task *task, int a, int b)
{
    const neap_stream *first = &task->env->job->sources[a];
    const neap_stream *second = &task->env->job->sources[b];
    if (task->inputs.each[a].bootstrapping != task->inputs.each[b].bootstrapping)
        return task->inputs.each[a].bootstrapping ? 1 : -1;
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
    const neap_job *job = task->env->job;
    const neap_record *chosen = NULL;
    if (task->set->checkpoint_limit.bytes > 0 && neap_checkpoint_limit_is_reached(task)) {
        *supply = NEAP_SUPPLY_COMING;
        return NULL;
    }
    if (job->input_count == 1 && task->inputs.each[0].reader) {
        neap_read read = neap_inputs_peek(task, 0, &chosen);
        *supply = read == NEAP_READ_RECORD   ? NEAP_SUPPLY_READY
                  : read == NEAP_READ_BEHIND ? NEAP_SUPPLY_COMING
                                             : NEAP_SUPPLY_EMPTY;
        return read == NEAP_READ_RECORD ? chosen : NULL;
    }

    int highest = -1;
    bool must_wait = false;
    *supply = NEAP_SUPPLY_EMPTY;

    for (int source = 0; source < job->input_count; source++) {
        const neap_input *input = &task->inputs.each[source];
        bool internal = job->sources[source].role == NEAP_STREAM_REPARTITION;
        if (!input->reader || (internal && input->ended))
            continue;
        const neap_record *record;
        neap_read read = neap_inputs_peek(task, source, &record);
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

bool neap_task_is_caught_up(const neap_task *task)
{
    if (!task->inputs.positioned || task->batch.count > task->batch.in_hand)
        return false;
    const neap_record *cause = task->calls.running ? task->calls.running->cause : NULL;
    for (int i = 0; i < task->env->job->input_count; i++) {
        const neap_input *input = &task->inputs.each[i];
        int64_t in_hand = cause && cause->source == i;
        if (input->reader && !input->ended && task->env->io->lag(input->reader) != in_hand)
            return false;
    }
    return true;
}
