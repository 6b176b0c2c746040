#include "snapshot.h"

#include <assert.h>
#include <stdlib.h>

#include "task.h"

static void drop(neap_snapshot **slot, const neap_job *job)
{
    neap_snapshot *snapshot = *slot;
    if (!snapshot)
        return;
    for (int i = 0; i < job->store_count; i++)
        neap_buffer_free(&snapshot->changes[i]);
    neap_send_buffer_free(&snapshot->repartitioned);
    json_decref(snapshot->metadata);
    free(snapshot->offset_metadata);
    free(snapshot->offsets);
    free(snapshot->changes);
    free(snapshot);
    *slot = NULL;
}

void neap_snapshots_set_due(neap_task_set *set, bool due)
{
    set->checkpoint.due = due;
}

void neap_snapshots_init(neap_snapshots *snapshots, const neap_job *job)
{
    snapshots->taken = neap_alloc((size_t)job->input_count, sizeof(int64_t));
    snapshots->committed = neap_alloc((size_t)job->input_count, sizeof(int64_t));
}

void neap_snapshots_free(neap_snapshots *snapshots, const neap_job *job)
{
    drop(&snapshots->pending, job);
    drop(&snapshots->in_flight, job);
    neap_send_buffer_free(&snapshots->repartitioned);
    free(snapshots->taken);
    free(snapshots->committed);
}

void neap_snapshots_reset(neap_task *task)
{
    for (int i = 0; i < task->env->job->input_count; i++)
        task->snapshots.taken[i] = task->snapshots.committed[i] = task->inputs.each[i].position;
}

void neap_snapshots_resume(neap_task *task, int64_t sequence)
{
    task->snapshots.sequence = sequence;
}

bool neap_snapshots_discard(neap_task *task)
{
    neap_snapshots *snapshots = &task->snapshots;
    bool uncommitted = snapshots->dirty || snapshots->pending;
    drop(&snapshots->pending, task->env->job);
    neap_send_buffer_free(&snapshots->repartitioned);
    snapshots->dirty = snapshots->requested = snapshots->awaited = false;
    return uncommitted;
}

void neap_snapshot_set_flush_due(neap_task *task, bool due)
{
    task->snapshots.flush_due = due;
}

void neap_snapshot_mark_dirty(neap_task *task)
{
    task->snapshots.dirty = true;
}

size_t neap_snapshot_add_repartitioned(neap_task *task, neap_send_buffer *sends)
{
    size_t before = sends->bytes.size;
    neap_send_buffer_move_for_commit(&task->snapshots.repartitioned, sends);
    return before - sends->bytes.size;
}

void neap_snapshot_request(neap_task *task)
{
    if (!task->snapshots.requested)
        task->snapshots.requested_ms = task->env->now_ms;
    task->snapshots.requested = true;
}

void neap_snapshot_await(neap_task *task)
{
    task->snapshots.requested = task->snapshots.awaited = true;
}

void neap_snapshot_end_wait(neap_task *task)
{
    task->snapshots.awaited = false;
}

static bool differs(const neap_task *task, bool as_committable)
{
    if (!task->inputs.positioned)
        return false;
    if (task->snapshots.dirty || neap_stores_changed_bytes(&task->stores) > 0)
        return true;
    for (int i = 0; i < task->env->job->input_count; i++) {
        const neap_input *input = &task->inputs.each[i];
        if (input->present &&
            (as_committable ? input->committable : input->position) != task->snapshots.taken[i])
            return true;
    }
    return false;
}

bool neap_snapshot_is_outdated(const neap_task *task)
{
    return differs(task, task->phase != TASK_RUNNING);
}

bool neap_snapshot_is_under_way(const neap_task *task)
{
    const neap_snapshots *snapshots = &task->snapshots;
    return snapshots->requested || snapshots->pending || snapshots->in_flight || neap_task_is_parked(task);
}

/* Only a topic's first partitions start at "upcoming": those that it had when the job first read it. */
static int64_t first_partitions(const neap_task *task, int source)
{
    const neap_stream *input = &task->env->job->sources[source];
    if (task->partition != 0 || input->offset_default != NEAP_RESET_UPCOMING)
        return -1;
    return task->located.logs[source].checkpoint == NEAP_NO_OFFSET
               ? task->env->partition_counts[source]
               : neap_metadata_entry(task->located.metadata, NEAP_FIELD_FIRST_PARTITIONS, input->topic);
}

static json_t *describe(neap_task *task, const neap_snapshot *snapshot)
{
    const neap_env *env = task->env;
    json_t *metadata = neap_metadata_create(task->inputs.ended_ms);
    for (int i = 0; i < env->job->input_count; i++)
        if (task->inputs.each[i].present)
            neap_metadata_add_input(
                metadata, env->job->sources[i].topic, snapshot->offsets[i], first_partitions(task, i),
                neap_fingerprint_before(env->system, i, task->partition, snapshot->offsets[i]));
    neap_watermarks_describe(task, metadata);
    if (task->stores.state)
        neap_metadata_add_state(metadata, env, task->stores.state, task->stores.state_id, snapshot->sequence);
    return metadata;
}

static bool take_changes(neap_task *task, neap_snapshot *snapshot)
{
    char *marker = neap_metadata_text(snapshot->metadata);
    bool taken = true;
    for (int i = 0; taken && i < task->env->job->store_count; i++) {
        neap_error ignored; /* The state keeps it as its fault. */
        taken = neap_store_take_changes(neap_task_store(task, i), &snapshot->changes[i], &ignored);
        neap_pairs_append(&snapshot->changes[i], neap_bytes_of(NEAP_MARKER_KEY), neap_bytes_of(marker));
    }
    free(marker);
    return taken;
}

bool neap_snapshot_take(neap_task *task)
{
    const neap_job *job = task->env->job;
    neap_snapshots *snapshots = &task->snapshots;
    /* Offsets, state and output must stand at the same call. */
    assert(!task->calls.running && !task->calls.parked && !neap_task_is_parked(task));
    snapshots->requested = false;
    if (neap_task_has_fault(task))
        return false;
    if (!differs(task, true))
        return true;
    if (!snapshots->pending) {
        snapshots->pending = neap_alloc(1, sizeof *snapshots->pending);
        snapshots->pending->offsets = neap_alloc((size_t)job->input_count, sizeof(int64_t));
        snapshots->pending->changes = neap_alloc((size_t)job->store_count, sizeof(neap_buffer));
    }
    neap_snapshot *snapshot = snapshots->pending;
    for (int i = 0; i < job->input_count; i++)
        snapshot->offsets[i] = snapshots->taken[i] = task->inputs.each[i].committable;
    neap_send_buffer_move(&snapshot->repartitioned, &snapshots->repartitioned);
    snapshots->dirty = false;
    snapshot->sequence = ++snapshots->sequence;
    json_decref(snapshot->metadata);
    free(snapshot->offset_metadata);
    snapshot->metadata = describe(task, snapshot);
    snapshot->offset_metadata = neap_metadata_for_offsets(snapshot->metadata);
    return !task->stores.state || take_changes(task, snapshot);
}

neap_snapshot *neap_snapshot_submit(neap_task *task)
{
    neap_snapshots *snapshots = &task->snapshots;
    assert(!snapshots->in_flight);
    snapshots->in_flight = snapshots->pending;
    snapshots->pending = NULL;
    return snapshots->in_flight;
}

void neap_snapshot_finish(neap_task *task, const neap_changes *changes)
{
    const neap_job *job = task->env->job;
    neap_snapshots *snapshots = &task->snapshots;
    if (changes) {
        memcpy(snapshots->committed, snapshots->in_flight->offsets,
               (size_t)job->input_count * sizeof(int64_t));
        neap_stores_note_commit(&task->stores, snapshots->in_flight->metadata, changes);
    }
    drop(&snapshots->in_flight, job);
}
