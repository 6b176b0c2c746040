#include "effects.h"

#include <stdlib.h>

#include "task.h"

void neap_effects_free(neap_effects *effects)
{
    neap_send_buffer_free(&effects->sends);
    free(effects->timers.changes.data);
    free(effects->timers.deferred.data);
    free(effects->ended_inputs.data);
    *effects = (neap_effects){0};
}

void neap_task_request(neap_task *task, neap_request request)
{
    task->calls.running->effects.requests |= request;
}

bool neap_task_end_input(neap_task *task, int source, neap_error *error)
{
    const neap_stream *input = &task->env->job->sources[source];
    if (input->role != NEAP_STREAM_REPARTITION)
        return neap_fail(error, "input '%s' ends by itself; only a partition_by stream can be ended",
                         input->id);
    neap_buffer_append(&task->calls.running->effects.ended_inputs, &source, sizeof source);
    return true;
}

static void grant_requests(neap_task *task, unsigned requests)
{
    if (requests & NEAP_REQUEST_COMMIT_TASK)
        neap_snapshot_request(task);
    if (requests & NEAP_REQUEST_COMMIT_ALL)
        NEAP_EACH_TASK (task->set, each)
            if (each->phase < TASK_CLOSING)
                neap_snapshot_request(each);
    if (requests & NEAP_REQUEST_SHUTDOWN_VOTE)
        neap_task_vote(task);
    if (requests & NEAP_REQUEST_SHUTDOWN_ALL)
        neap_env_stop(task->env);
    neap_flush_request(&task->set->flush,
                       requests & (NEAP_REQUEST_FLUSH_PRODUCERS | NEAP_REQUEST_FLUSH_STATE));
    neap_env_interrupt(task->env);
}

void neap_effects_accept_sends(neap_task *task, neap_send_buffer *sends, bool is_work)
{
    if (is_work)
        neap_flush_note_work(&task->set->flush);
    if (neap_parking_add(task, sends) || sends->bytes.size == 0)
        return;
    neap_snapshot_mark_dirty(task);
    if (task->env->system->commits_write_repartitions)
        neap_checkpoint_limit_note_repartitioned(task->set, neap_snapshot_add_repartitioned(task, sends));
    neap_outbox_add(&task->set->outbox, sends);
}

void neap_effects_accept(neap_effects *effects, neap_task *task, bool is_work)
{
    neap_stores_accept(&task->stores);
    neap_timers_accept(task->code.timers, &effects->timers);
    neap_effects_accept_sends(task, &effects->sends, is_work);
    for (size_t i = 0; i < effects->ended_inputs.size / sizeof(int); i++)
        neap_inputs_end(task, ((const int *)(void *)effects->ended_inputs.data)[i]);
    if (effects->requests)
        grant_requests(task, effects->requests);
    neap_snapshot_set_flush_due(task, true);
    effects->ended_inputs.size = effects->requests = 0;
}

void neap_effects_undo(neap_effects *effects, neap_task *task)
{
    if (task->stores.state)
        neap_state_undo(task->stores.state);
    neap_effects_drop(effects, task);
}

void neap_effects_drop(neap_effects *effects, neap_task *task)
{
    neap_timers_undo(task->code.timers, &effects->timers);
    neap_send_buffer_clear(&effects->sends);
    effects->ended_inputs.size = effects->requests = 0;
}
