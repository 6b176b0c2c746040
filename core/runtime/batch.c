#include "batch.h"

#include <stdlib.h>

#include "chooser.h"
#include "effects.h"
#include "policy.h"

typedef struct {
    const neap_record *record;
    char *rejection; /* Why it cannot be decoded. */
} batch_entry;

typedef struct neap_batch {
    neap_queue records;
    batch_entry *entries; /* The task's `batched` ones start at `first`. */
    const neap_record **offered;
    size_t first, capacity, bytes;
    size_t span; /* How many entries the latest call covers. */
    int64_t due_at_ms;
    bool sealed;
    bool one_at_a_time;
} neap_batch;

static void add_record(neap_task *task, const neap_record *record)
{
    neap_container *container = task->container;
    neap_batch *batch = task->batch;
    if (task->batched == batch->capacity) {
        batch->capacity = batch->capacity ? batch->capacity * 2 : 16;
        batch->entries = neap_realloc(batch->entries, batch->capacity * sizeof *batch->entries);
        batch->offered =
            (const neap_record **)neap_realloc((void *)batch->offered, batch->capacity * sizeof(void *));
    }
    if (task->batched == 0)
        batch->due_at_ms = neap_time_after(container->now_ms, container->job->batch_linger_ms);
    batch->entries[task->batched++] = (batch_entry){.record = neap_queue_push(&batch->records, record)};
    batch->bytes += neap_record_size(record);
    task->has_message = true;
    container->io->pop(task->inputs[record->source].reader);
    neap_wake_at_once(container);
}

static bool inputs_have_ended(const neap_task *task)
{
    for (int i = 0; i < task->container->job->input_count; i++)
        if (task->inputs[i].present && !task->inputs[i].ended)
            return false;
    return true;
}

bool neap_batch_gather(neap_task *task, neap_supply *supply)
{
    neap_container *container = task->container;
    const neap_job *job = container->job;
    if (!task->batch)
        task->batch = neap_alloc(1, sizeof *task->batch);
    neap_batch *batch = task->batch;

    *supply = NEAP_SUPPLY_READY;
    while (!batch->sealed) {
        const neap_record *record = neap_chooser_peek(task, supply);
        if (!record)
            break;
        /* A record that is larger than a whole batch goes alone. */
        batch->sealed =
            task->batched > 0 && batch->bytes + neap_record_size(record) > (size_t)job->batch_bytes;
        if (!batch->sealed)
            add_record(task, record);
        batch->sealed |= task->batched >= (size_t)job->batch_size;
    }
    if (!batch->sealed && task->batched > 0 &&
        !(container->system->replayable && *supply == NEAP_SUPPLY_COMING))
        batch->sealed = inputs_have_ended(task) || neap_is_due(container, batch->due_at_ms);
    return batch->sealed;
}

static void forget_rejections(neap_task *task)
{
    for (size_t i = 0; i < task->batched; i++) {
        batch_entry *entry = &task->batch->entries[task->batch->first + i];
        free(entry->rejection);
        entry->rejection = NULL;
    }
}

static void pass_records(neap_task *task, size_t count)
{
    neap_batch *batch = task->batch;
    for (; count > 0; count--) {
        batch_entry *entry = &batch->entries[batch->first++];
        task_input *input = &task->inputs[entry->record->source];
        input->position = entry->record->offset + 1;
        neap_metric_add(input->messages, 1);
        free(entry->rejection);
        neap_queue_pop(&batch->records);
        task->batched--;
    }
    task->ended_ms = -1;
    if (task->batched == 0) {
        batch->first = batch->bytes = 0;
        batch->sealed = batch->one_at_a_time = false;
    }
}

static neap_call_args decode_call(neap_task *task, const batch_entry *entry)
{
    return (neap_call_args){
        .kind = NEAP_CALL_DECODE, .task = task, .records = &entry->record, .record_count = 1};
}

/* Makes an entry's rejection the container's current error again. */
static neap_call_args recall_rejection(neap_task *task, const batch_entry *entry)
{
    neap_raised *raised = &task->container->raised;
    neap_error_set(&raised->error, "%s", entry->rejection);
    raised->traceback.message[0] = '\0';
    raised->decoding = true;
    return decode_call(task, entry);
}

/* Finds the records that cannot be decoded. False if all can, so the error that led here was put's own. */
static bool screen(neap_task *task, batch_entry *entries, size_t count)
{
    bool found = false;
    for (size_t i = 0; i < count; i++) {
        if (entries[i].rejection)
            continue;
        neap_call_args call = decode_call(task, &entries[i]);
        neap_outcome outcome = neap_effects_call(&call);
        if (outcome == NEAP_RETRY) {
            neap_policy_apply(&call, outcome);
            return true;
        }
        if (outcome == NEAP_RAISED)
            entries[i].rejection = neap_strdup(task->container->raised.error.message);
        found |= outcome == NEAP_RAISED;
    }
    return found;
}

/* Dead letters share the call's fate, so that a retry does not repeat them. */
static bool stage_letters(neap_task *task, const batch_entry *entries, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!entries[i].rejection)
            continue;
        neap_call_args call = recall_rejection(task, &entries[i]);
        if (!neap_policy_stage_letter(&call)) {
            neap_effects_undo(task);
            return false;
        }
    }
    return true;
}

static void report_rejections(neap_task *task, const batch_entry *entries, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (entries[i].rejection) {
            neap_call_args call = recall_rejection(task, &entries[i]);
            neap_policy_report(task->container, &call);
        }
    }
}

/* How many entries the next call covers: a rejected one goes alone, unless the policy moves past it. */
static size_t next_span(const neap_task *task)
{
    const neap_batch *batch = task->batch;
    size_t limit = batch->one_at_a_time ? 1 : task->batched;
    if (neap_policy_moves_on(task->container))
        return limit;
    size_t span = 0;
    while (span < limit && !batch->entries[batch->first + span].rejection)
        span++;
    return span;
}

static void handle_failure(neap_task *task, const neap_call_args *call, neap_outcome outcome, size_t span)
{
    neap_batch *batch = task->batch;
    bool raised = outcome == NEAP_RAISED && !neap_task_has_fault(task);
    if (raised && task->container->raised.decoding && screen(task, batch->entries + batch->first, span))
        return;
    if (raised && span > 1 && neap_policy_moves_on(task->container))
        batch->one_at_a_time = true;
    else if (neap_policy_apply(call, outcome))
        pass_records(task, 1);
}

static void conclude_put(const neap_call_args *call)
{
    neap_batch *batch = call->task->batch;
    report_rejections(call->task, batch->entries + batch->first, batch->span);
    pass_records(call->task, batch->span);
}

void neap_batch_deliver(neap_task *task)
{
    neap_batch *batch = task->batch;
    const batch_entry *entries = batch->entries + batch->first;
    size_t span = batch->span = next_span(task);
    neap_wake_at_once(task->container);
    if (span == 0) {
        neap_call_args call = recall_rejection(task, entries);
        neap_policy_apply(&call, NEAP_RAISED);
        forget_rejections(task); /* After a reload they may decode. */
        return;
    }

    neap_call_args call = {
        .kind = NEAP_CALL_PUT, .task = task, .records = batch->offered, .conclude = conclude_put};
    for (size_t i = 0; i < span; i++)
        if (!entries[i].rejection)
            batch->offered[call.record_count++] = entries[i].record;
    if (!stage_letters(task, entries, span))
        return;

    neap_outcome outcome = NEAP_OK;
    task->in_hand = span;
    if (call.record_count > 0)
        outcome = neap_effects_call(&call);
    else
        neap_effects_accept(task);
    task->in_hand = 0;
    if (outcome != NEAP_OK)
        handle_failure(task, &call, outcome, span);
    else if (!task->open_call)
        conclude_put(&call);
}

void neap_batch_discard(neap_task *task)
{
    neap_batch *batch = task->batch;
    if (!batch)
        return;
    forget_rejections(task);
    neap_queue_clear(&batch->records);
    free(batch->entries);
    free((void *)batch->offered);
    free(batch);
    task->batch = NULL;
    task->batched = 0;
}
