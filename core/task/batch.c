#include "batch.h"

#include <stdlib.h>

#include "chooser.h"
#include "dead_letter.h"
#include "record_schemas.h"
#include "task.h"

typedef struct neap_batch_entry {
    const neap_record *record;
    char *rejection; /* Why it cannot be decoded. */
    neap_event_time time;
    int64_t plausible_ms;
} batch_entry;

static void add_record(neap_task *task, const neap_record *record)
{
    neap_env *env = task->env;
    neap_batch *batch = &task->batch;
    if (task->batch.count == batch->capacity) {
        batch->capacity = batch->capacity ? batch->capacity * 2 : 16;
        batch->entries = neap_realloc(batch->entries, batch->capacity * sizeof *batch->entries);
        batch->offered =
            (const neap_record **)neap_realloc((void *)batch->offered, batch->capacity * sizeof(void *));
    }
    if (task->batch.count == 0) {
        batch->due_at_ms = neap_time_after(env->now_ms, env->job->batch_linger_ms);
        neap_watermarks_begin_batch(task);
    }
    batch_entry *entry = &batch->entries[task->batch.count++];
    *entry = (batch_entry){.record = neap_queue_push(&batch->records, record)};
    entry->time = neap_watermarks_take(task, record, &entry->plausible_ms);
    batch->bytes += neap_record_size(record);
    neap_inputs_note_given(task);
    neap_inputs_pop(task, record);
    neap_wake_at_once(env);
}

static bool inputs_have_ended(const neap_task *task)
{
    for (int i = 0; i < task->env->job->input_count; i++)
        if (task->inputs.each[i].present && !task->inputs.each[i].ended)
            return false;
    return true;
}

/* A record with a bad time joins the batch, where it cannot be decoded. False for a retry. */
static bool find_time(neap_task *task, const neap_record *record)
{
    neap_event_time time = {NEAP_NO_TIME, false};
    neap_call *failed = neap_call_find_time(task->set, task, record, &time);
    bool retries = failed && failed->outcome == NEAP_RETRY;
    if (retries)
        neap_policy_apply(failed);
    else
        neap_watermarks_note_time(task, record, time.ms);
    neap_call_free(failed);
    return !retries;
}

bool neap_batch_awaits_schema(const neap_task *task, neap_schema_id *awaited)
{
    const neap_batch *batch = &task->batch;
    for (size_t i = 0; task->env->registry && i < batch->count; i++)
        if (neap_record_awaits_schema(task->env, batch->entries[batch->first + i].record, awaited))
            return true;
    return false;
}

bool neap_batch_gather(neap_task *task, neap_supply *supply)
{
    neap_env *env = task->env;
    const neap_job *job = env->job;
    neap_batch *batch = &task->batch;

    *supply = NEAP_SUPPLY_READY;
    while (!batch->closed) {
        const neap_record *record = neap_chooser_peek(task, supply);
        if (!record)
            break;
        neap_clearance clearance = neap_chooser_clear(task, record);
        if (clearance == NEAP_NEEDS_TIME && !find_time(task, record))
            return false;
        if (clearance == NEAP_NEEDS_TIME)
            continue;
        if (clearance != NEAP_CLEARED) {
            batch->closed = clearance == NEAP_AFTER_TIMER && task->batch.count > 0;
            *supply = NEAP_SUPPLY_COMING;
            break;
        }
        /* A record that is larger than a whole batch goes alone. */
        batch->closed =
            task->batch.count > 0 && batch->bytes + neap_record_size(record) > (size_t)job->batch_bytes;
        if (!batch->closed)
            add_record(task, record);
        batch->closed |= task->batch.count >= (size_t)job->batch_size;
    }
    if (!batch->closed && task->batch.count > 0 &&
        !(env->system->replayable && *supply == NEAP_SUPPLY_COMING))
        batch->closed = inputs_have_ended(task) || neap_watermarks_waits_since(task) != NEAP_NEVER ||
                        neap_is_due(env, batch->due_at_ms);
    neap_schema_id awaited;
    if (!batch->closed || !neap_batch_awaits_schema(task, &awaited))
        return batch->closed;
    *supply = NEAP_SUPPLY_COMING;
    return false;
}

static void forget_rejections(neap_task *task)
{
    for (size_t i = 0; i < task->batch.count; i++) {
        batch_entry *entry = &task->batch.entries[task->batch.first + i];
        free(entry->rejection);
        entry->rejection = NULL;
    }
}

static void pass_records(neap_task *task, size_t count)
{
    neap_batch *batch = &task->batch;
    for (; count > 0; count--) {
        batch_entry *entry = &batch->entries[batch->first++];
        neap_inputs_pass(task, entry->record);
        free(entry->rejection);
        neap_queue_pop(&batch->records);
        task->batch.count--;
    }
    if (task->batch.count == 0) {
        batch->first = batch->bytes = 0;
        batch->closed = batch->one_at_a_time = false;
    }
}

static neap_call *create_decode(neap_task *task, const batch_entry *entry)
{
    return neap_call_create_decode(task->set, task, entry->record, entry->rejection);
}

/* Finds the records that cannot be decoded. False if all can, so the error that led here was put's own. */
static bool screen(neap_task *task, batch_entry *entries, size_t count)
{
    bool found = false;
    neap_outcome outcome = NEAP_OK;
    for (size_t i = 0; i < count && outcome != NEAP_RETRY; i++) {
        if (entries[i].rejection)
            continue;
        neap_call *call = create_decode(task, &entries[i]);
        if ((outcome = neap_call_run(call)) == NEAP_RAISED)
            entries[i].rejection = neap_strdup(call->raised.error.message);
        else if (outcome == NEAP_RETRY)
            neap_policy_apply(call);
        found |= outcome != NEAP_OK;
        neap_call_free(call);
    }
    return found;
}

/* Dead letters share the call's fate, so that a retry does not repeat them. */
static bool stage_letters(neap_call *put, const batch_entry *entries, size_t count)
{
    bool staged = true;
    for (size_t i = 0; staged && i < count; i++) {
        neap_call *rejected = entries[i].rejection ? create_decode(put->args.task, &entries[i]) : NULL;
        staged = !rejected || neap_dead_letter_stage_for(&put->effects.sends, rejected);
        neap_call_free(rejected);
    }
    return staged;
}

/* How many entries the next call covers: a rejected one goes alone, unless the policy moves past it. */
static size_t next_span(const neap_task *task)
{
    const neap_batch *batch = &task->batch;
    size_t limit = batch->one_at_a_time ? 1 : task->batch.count;
    if (neap_policy_moves_on(task->env->job))
        return limit;
    size_t span = 0;
    while (span < limit && !batch->entries[batch->first + span].rejection)
        span++;
    return span;
}

static void handle_failure(neap_call *call)
{
    neap_task *task = call->args.task;
    neap_batch *batch = &task->batch;
    bool raised = call->outcome == NEAP_RAISED && !neap_task_has_fault(task);
    if (raised && call->raised.decoding && screen(task, batch->entries + batch->first, batch->span))
        return;
    if (raised && batch->span > 1 && neap_policy_moves_on(task->env->job))
        batch->one_at_a_time = true;
    else if (neap_policy_apply(call))
        pass_records(task, 1);
}

static void conclude_put(const neap_call *put)
{
    neap_task *task = put->args.task;
    const batch_entry *entries = task->batch.entries + task->batch.first;
    for (size_t i = 0; i < task->batch.span; i++) {
        if (!entries[i].rejection)
            continue;
        neap_call *rejected = create_decode(task, &entries[i]);
        neap_policy_report(rejected);
        neap_call_free(rejected);
    }
    pass_records(task, task->batch.span);
}

void neap_batch_offer(neap_call *put)
{
    neap_task *task = put->args.task;
    neap_batch *batch = &task->batch;
    if (put->run.state == NEAP_RUN_NONE && !stage_letters(put, batch->entries + batch->first, batch->span)) {
        neap_effects_undo(&put->effects, task);
        return;
    }
    batch->in_hand = batch->span;
    if (put->args.record_count > 0)
        neap_call_run(put);
    else
        neap_effects_accept(&put->effects, task, true);
    batch->in_hand = 0;
    if (put->outcome == NEAP_WAITS)
        return;
    if (put->outcome != NEAP_OK)
        handle_failure(put);
    else if (!task->calls.parked)
        conclude_put(put);
}

void neap_batch_deliver(neap_task *task)
{
    neap_batch *batch = &task->batch;
    const batch_entry *entries = batch->entries + batch->first;
    batch->span = next_span(task);
    neap_call_args args = {.kind = NEAP_CALL_PUT, .task = task, .records = batch->offered};
    for (size_t i = 0; i < batch->span; i++)
        if (!entries[i].rejection)
            batch->offered[args.record_count++] = entries[i].record;

    neap_call *call =
        batch->span > 0 ? neap_call_create(task->set, args, conclude_put) : create_decode(task, entries);
    if (batch->span > 0) {
        neap_call_give_time(call, entries[batch->span - 1].time, entries[batch->span - 1].plausible_ms);
        neap_batch_offer(call);
    } else {
        neap_policy_apply(call);
        forget_rejections(task); /* After a reload they may decode. */
    }
    neap_call_free(call);
}

void neap_batch_discard(neap_task *task)
{
    neap_batch *batch = &task->batch;
    if (batch->count > 0)
        neap_watermarks_drop_batch(task);
    forget_rejections(task);
    neap_queue_clear(&batch->records);
    free(batch->entries);
    free((void *)batch->offered);
    *batch = (neap_batch){0};
}
