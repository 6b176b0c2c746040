#include "inputs.h"

#include <inttypes.h>
#include <stdio.h>

#include "stamp.h"

void neap_inputs_reset(neap_task *task)
{
    neap_container *container = task->container;
    char partition[16];
    (void)snprintf(partition, sizeof partition, "%d", task->partition);
    for (int i = 0; i < container->job->input_count; i++) {
        task_input *input = &task->inputs[i];
        bool present = neap_task_reads(task, i);
        int64_t checkpoint = present ? task->locations[i].checkpoint : NEAP_NO_OFFSET;
        *input = (task_input){.present = present,
                              .checkpoint = checkpoint,
                              .taken = checkpoint,
                              .position = checkpoint,
                              .settled = checkpoint,
                              .requested = NEAP_NO_OFFSET};
        if (!present)
            continue;
        const char *id = container->job->sources[i].id;
        input->messages = neap_metrics_builtin(container->metrics, NEAP_COUNTER, "neap_messages_in_total",
                                               "Records processed.", "stream", id, NULL);
        input->lag = neap_metrics_builtin(container->metrics, NEAP_GAUGE, "neap_lag_messages",
                                          "Records that wait to be processed.", "stream", id, "partition",
                                          partition, NULL);
    }
    task->has_message = task->repositioning = task->lost_place = task->ended = false;
}

void neap_inputs_refuse_resize(neap_container *container, int source, int64_t before, int32_t now)
{
    neap_container_fail(container,
                        "the partition count of input '%s' changed from %" PRId64 " to %d, so its keys "
                        "no longer reach the tasks that hold their state. Start afresh with a new job.id",
                        container->job->sources[source].id, before, now);
}

bool neap_inputs_match_state(neap_task *task)
{
    neap_container *container = task->container;
    for (int i = 0; i < container->job->input_count; i++) {
        const neap_stream *input = &container->job->sources[i];
        int64_t before = neap_stamp_partition_count(task->stamp, input->topic);
        int32_t now = container->partition_counts[i];
        if (before >= 0 && now > 0 && before != now) {
            neap_inputs_refuse_resize(container, i, before, now);
            return false;
        }
    }
    return true;
}

bool neap_task_start_at(neap_task *task, int source, int64_t offset, bool *applied, neap_error *error)
{
    *applied = false;
    if (!task->inputs[source].present)
        return neap_fail(error, "%s does not read stream '%s'", task->name,
                         task->container->job->sources[source].id);
    if (task->reloading)
        return true;
    if (task->has_message)
        return neap_fail(error, "a starting offset must be set before the task's first message");
    if (offset < 0 && offset != NEAP_START_OLDEST && offset != NEAP_START_UPCOMING)
        return neap_fail(error, "a starting offset cannot be negative");
    task->inputs[source].requested = offset;
    task->repositioning = task->container->interrupted = *applied = true;
    return true;
}

static int64_t start_of(neap_reset reset)
{
    return reset == NEAP_RESET_UPCOMING ? NEAP_START_UPCOMING : NEAP_START_OLDEST;
}

/* The changelog keeps the offsets too, and has the last word when the group's are gone or older. */
static int64_t resume_offset(const neap_task *task, int source)
{
    const neap_stream *stream = &task->container->job->sources[source];
    int64_t checkpoint = task->locations[source].checkpoint;
    int64_t recorded = neap_stamp_offset(task->stamp, stream->topic);
    bool outdated = task->located_sequence >= 0 && task->located_sequence < neap_stamp_sequence(task->stamp);
    if (recorded >= 0 && (checkpoint == NEAP_NO_OFFSET || outdated)) {
        neap_log(NEAP_LOG_WARN,
                 "%s: the committed offset of '%s' is gone; going on from %" PRId64
                 ", which its changelog records",
                 task->name, stream->id, recorded);
        return recorded;
    }
    return checkpoint != NEAP_NO_OFFSET ? checkpoint : start_of(stream->offset_default);
}

static bool bridge_gap(neap_task *task, int source, int64_t *start)
{
    const neap_stream *stream = &task->container->job->sources[source];
    const neap_location *log = &task->locations[source];
    if (*start < 0 || (*start >= log->oldest && *start <= log->end))
        return true;

    bool behind = *start < log->oldest;
    neap_buffer gap = {0};
    neap_buffer_printf(&gap,
                       "stream '%s', partition %d: offset %" PRId64
                       " is no longer in the log, which %s at %" PRId64 ": a gap of %" PRId64 " records",
                       stream->id, task->partition, *start, behind ? "starts" : "ends",
                       behind ? log->oldest : log->end, behind ? log->oldest - *start : *start - log->end);
    bool bridged = stream->on_offset_gap != NEAP_RESET_FAIL;
    *start = start_of(stream->on_offset_gap);
    if (bridged)
        neap_log(NEAP_LOG_WARN, "%s; going on from the %s record, as on_offset_gap says", gap.data,
                 *start == NEAP_START_OLDEST ? "oldest" : "upcoming");
    else
        neap_container_fail(task->container,
                            "%s. To go on, set streams.%s.on_offset_gap to \"oldest\" or \"upcoming\"",
                            gap.data, stream->id);
    neap_buffer_free(&gap);
    return bridged;
}

static void open_reader(neap_task *task, int source, int64_t offset)
{
    neap_container *container = task->container;
    task_input *input = &task->inputs[source];
    if (input->reader)
        container->io->close(container->system, input->reader);
    input->reader = container->io->open(container->system, source, task->partition, offset);
    input->position = input->settled =
        offset == NEAP_UNKNOWN_END ? container->io->position(input->reader) : offset;
    input->ended = input->end_announced = false;
}

static bool open_input(neap_task *task, int source)
{
    const neap_stream *stream = &task->container->job->sources[source];
    const neap_location *log = &task->locations[source];
    task_input *input = &task->inputs[source];

    int64_t start = input->requested != NEAP_NO_OFFSET ? input->requested : resume_offset(task, source);
    input->skip_below = input->requested;
    if (input->requested > log->end)
        start = log->end;
    if (!bridge_gap(task, source, &start))
        return false;

    /* "Upcoming" would mean another offset after a crash, so it is committed before any message. */
    if (start == NEAP_START_UPCOMING)
        task->wants_checkpoint = task->awaits_checkpoint = true;
    open_reader(task, source,
                start == NEAP_START_UPCOMING ? log->end
                : start == NEAP_START_OLDEST ? log->oldest
                                             : start);
    input->bootstrapping = stream->bootstrap;

    int64_t recorded = neap_stamp_offset(task->stamp, stream->topic);
    if (recorded < 0 && input->requested != NEAP_NO_OFFSET)
        recorded = log->checkpoint; /* A task with no state has no stamp. */
    if (recorded >= 0 && recorded != input->position)
        neap_log(NEAP_LOG_WARN,
                 "%s: the offset of '%s' was moved from %" PRId64 " to %" PRId64
                 "; its state is kept as it was",
                 task->name, stream->id, recorded, input->position);
    return true;
}

bool neap_inputs_open(neap_task *task)
{
    task->repositioning = task->positioned = false;
    for (int i = 0; i < task->container->job->input_count; i++)
        if (task->inputs[i].present && !open_input(task, i))
            return false;
    task->positioned = true;
    return true;
}

void neap_inputs_rewind(neap_task *task)
{
    for (int i = 0; i < task->container->job->input_count; i++)
        if (task->inputs[i].present)
            open_reader(task, i, task->inputs[i].settled);
    task->ended = false;
}

void neap_inputs_close(neap_task *task)
{
    neap_container *container = task->container;
    for (int i = 0; i < container->job->input_count; i++) {
        task_input *input = &task->inputs[i];
        if (!input->reader)
            continue;
        container->io->close(container->system, input->reader);
        input->reader = NULL;
        neap_metric_set(input->lag, 0);
    }
}
