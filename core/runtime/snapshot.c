#include "snapshot.h"

#include <stdlib.h>

#include "stamp.h"

static bool differs(const neap_task *task, bool as_settled)
{
    if (!task->positioned)
        return false;
    if (task->must_snapshot || (task->state && neap_state_changed_bytes(task->state) > 0))
        return true;
    for (int i = 0; i < task->container->job->input_count; i++) {
        const task_input *input = &task->inputs[i];
        if (input->present && (as_settled ? input->settled : input->position) != input->taken)
            return true;
    }
    return false;
}

bool neap_snapshot_is_outdated(const neap_task *task)
{
    return differs(task, task->phase != TASK_RUNNING);
}

static neap_snapshot *create(const neap_job *job)
{
    neap_snapshot *snapshot = neap_alloc(1, sizeof *snapshot);
    snapshot->offsets = neap_alloc((size_t)job->input_count, sizeof *snapshot->offsets);
    snapshot->changes = neap_alloc((size_t)job->store_count, sizeof *snapshot->changes);
    return snapshot;
}

static bool take_changes(neap_task *task, neap_snapshot *snapshot)
{
    char *marker = neap_stamp_marker(snapshot->stamp);
    bool taken = true;
    for (int i = 0; taken && i < task->container->job->store_count; i++) {
        neap_error ignored; /* The state keeps it as its fault. */
        taken = neap_store_take_changes(neap_state_store(task->state, i), &snapshot->changes[i], &ignored);
        neap_pairs_append(&snapshot->changes[i], neap_bytes_of(NEAP_MARKER_KEY), neap_bytes_of(marker));
    }
    free(marker);
    return taken;
}

bool neap_snapshot_take(neap_task *task)
{
    const neap_job *job = task->container->job;
    if (!differs(task, true))
        return true;
    if (!task->pending)
        task->pending = create(job);
    neap_snapshot *snapshot = task->pending;

    for (int i = 0; i < job->input_count; i++)
        snapshot->offsets[i] = task->inputs[i].taken = task->inputs[i].settled;
    task->must_snapshot = false;
    task->sequence++;
    json_decref(snapshot->stamp);
    free(snapshot->metadata);
    snapshot->stamp = neap_stamp_create(task);
    snapshot->metadata = neap_stamp_metadata(snapshot->stamp);
    return !task->state || take_changes(task, snapshot);
}

void neap_snapshot_drop(const neap_task *task, neap_snapshot **snapshot)
{
    neap_snapshot *dropped = *snapshot;
    if (!dropped)
        return;
    for (int i = 0; i < task->container->job->store_count; i++)
        neap_buffer_free(&dropped->changes[i]);
    json_decref(dropped->stamp);
    free(dropped->metadata);
    free(dropped->offsets);
    free(dropped->changes);
    free(dropped);
    *snapshot = NULL;
}
