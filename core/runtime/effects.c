#include "effects.h"

#include <assert.h>
#include <stdlib.h>

#include "outbox.h"
#include "parking.h"
#include "timers.h"

#define FLUSH_REQUESTS (NEAP_REQUEST_FLUSH_PRODUCERS | NEAP_REQUEST_FLUSH_STATE)

void neap_task_request(neap_task *task, neap_request request)
{
    task->container->requests |= request;
}

bool neap_task_end_input(neap_task *task, int source, neap_error *error)
{
    const neap_stream *input = &task->container->job->sources[source];
    if (input->role != NEAP_STREAM_REPARTITION)
        return neap_fail(error, "input '%s' ends by itself; only a partition_by stream can be ended",
                         input->id);
    task->inputs[source].ending = task->container->ends_input = true;
    return true;
}

static void settle_input_ends(neap_task *task, bool accepted)
{
    neap_container *container = task->container;
    for (int i = 0; i < container->job->input_count; i++) {
        task->inputs[i].ended |= accepted && task->inputs[i].ending;
        task->inputs[i].ending = false;
    }
    container->ends_input = false;
    container->interrupted = true;
}

static void grant_requests(neap_task *task, unsigned requests)
{
    neap_container *container = task->container;
    task->wants_checkpoint |= (requests & NEAP_REQUEST_COMMIT_TASK) != 0;
    if (requests & NEAP_REQUEST_COMMIT_ALL)
        for (size_t i = 0; i < container->task_count; i++)
            container->tasks[i]->wants_checkpoint |= container->tasks[i]->phase < TASK_CLOSING;
    task->voted |= (requests & NEAP_REQUEST_SHUTDOWN_VOTE) != 0;
    if (requests & NEAP_REQUEST_SHUTDOWN_ALL)
        neap_container_stop(container);
    container->flush_requests |= requests & FLUSH_REQUESTS;
    container->requests = 0;
    container->interrupted = true;
}

void neap_effects_accept_sends(neap_task *task)
{
    if (task->parking)
        neap_parking_keep(task);
    else
        neap_outbox_accept(task);
    neap_flush_note_work(&task->container->flush);
}

void neap_effects_accept(neap_task *task)
{
    neap_container *container = task->container;
    if (task->state && !container->provisional)
        neap_state_accept(task->state);
    neap_timers_accept(task->timers);
    neap_effects_accept_sends(task);
    if (container->ends_input)
        settle_input_ends(task, true);
    if (container->requests)
        grant_requests(task, container->requests);
    task->called = true;
}

void neap_effects_undo(neap_task *task)
{
    neap_container *container = task->container;
    if (task->state)
        neap_state_undo(task->state);
    neap_timers_undo(task->timers);
    neap_outbox_undo(container);
    if (task->parking)
        neap_parking_undo(task);
    if (container->ends_input)
        settle_input_ends(task, false);
    container->requests = 0;
}

static void leave_open(const neap_call_args *call)
{
    neap_task *task = call->task;
    neap_container *container = task->container;
    neap_open_call *open = task->open_call = neap_alloc(1, sizeof *open);
    *open = (neap_open_call){.call = *call,
                             .record = call->record_count ? call->records[0] : NULL,
                             .requests = container->requests,
                             .ends_input = container->ends_input};
    open->call.records = &open->record;
    open->call.proceed = NULL;
    container->requests = 0;
    container->ends_input = false;
    neap_parking_keep(task);
}

/* Makes its effects the staged ones again. The caller frees it. */
static neap_open_call *take_open_call(neap_task *task)
{
    neap_open_call *open = task->open_call;
    task->open_call = NULL;
    task->container->requests = open->requests;
    task->container->ends_input = open->ends_input;
    return open;
}

void neap_effects_accept_open_call(neap_task *task)
{
    if (!task->open_call)
        return;
    neap_open_call *open = take_open_call(task);
    neap_effects_accept(task);
    task->container->host->methods->end_call(task->container->host, task, true);
    open->call.conclude(&open->call);
    free(open);
}

void neap_effects_undo_open_call(neap_task *task)
{
    if (!task->open_call)
        return;
    free(take_open_call(task));
    neap_parking_discard(task);
    neap_effects_undo(task);
    task->container->host->methods->end_call(task->container->host, task, false);
}

void neap_effects_begin(const neap_call_args *call)
{
    neap_container *container = call->task->container;
    assert(!call->task->open_call);
    neap_timing_begin_call(&container->timing);
    container->call = call;
    container->calling = call->task;
    container->cause = call->kind == NEAP_CALL_PROCESS ? call->records[0] : NULL;
}

neap_outcome neap_effects_end(const neap_call_args *call, neap_outcome outcome)
{
    neap_task *task = call->task;
    neap_container *container = task->container;
    container->calling = NULL;
    container->call = NULL;
    container->cause = NULL;
    neap_timing_end_call(&container->timing);

    /* A script that caught the engine's error went on without part of its state. */
    if (outcome == NEAP_OK && neap_task_has_fault(task)) {
        container->raised = (neap_raised){.error = {"the task's local state failed"}};
        outcome = NEAP_RAISED;
    }
    if (outcome == NEAP_OK && container->refusal_is_owed) {
        container->raised = (neap_raised){0};
        outcome = NEAP_RETRY;
    }
    if (outcome != NEAP_RETRY && call->kind == task->retried)
        task->prompt_retries = 0;
    if (outcome != NEAP_OK)
        neap_effects_undo(task);
    else if (task->parking && call->conclude)
        leave_open(call);
    else
        neap_effects_accept(task);
    if (!task->open_call)
        container->host->methods->end_call(container->host, task, outcome == NEAP_OK);
    return outcome;
}

neap_outcome neap_effects_call(const neap_call_args *call)
{
    neap_container *container = call->task->container;
    neap_effects_begin(call);
    return neap_effects_end(call, container->host->methods->call(container->host, call, &container->raised));
}
