#include "inputs.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "stamp.h"

void neap_inputs_reset(neap_task *task)
{
    neap_container *container = task->container;
    char partition[16];
    (void)snprintf(partition, sizeof partition, "%d", task->partition);
    for (int i = 0; i < container->job->input_count; i++) {
        task_input *input = &task->inputs[i];
        bool present = neap_task_reads(task, i), was_present = input->present;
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
        if (!was_present)
            neap_metric_set(input->lag, NEAP_METRIC_UNKNOWN);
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

bool neap_inputs_own_state(neap_task *task, const json_t *stamp)
{
    const neap_job *job = task->container->job;
    neap_buffer ours = {0}, theirs = {0};
    bool shared = false;
    for (int i = 0; i < job->input_count && job->sources[i].role == NEAP_STREAM_INPUT; i++) {
        shared |= neap_stamp_partition_count(stamp, job->sources[i].topic) >= 0;
        neap_buffer_printf(&ours, "%s'%s'", i ? ", " : "", job->sources[i].topic);
    }
    char *own_prefix = neap_format("%s-", job->group);
    neap_stamp_list_inputs(stamp, own_prefix, &theirs);
    bool owned = shared || theirs.size == 0;
    if (!owned)
        neap_container_fail(
            task->container,
            "the state of '%s' belongs to a job that read %s, and this one reads %s. Give this job "
            "another name or job.id. To move that job to new inputs, run it once with both",
            job->group, theirs.data, ours.data);
    free(own_prefix);
    neap_buffer_free(&ours);
    neap_buffer_free(&theirs);
    return owned;
}

bool neap_inputs_match_state(neap_task *task)
{
    neap_container *container = task->container;
    if (!neap_inputs_own_state(task, task->stamp))
        return false;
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

/* The stamp that records where the task was: its state's, or else that of its committed offsets. */
static const json_t *last_stamp(const neap_task *task)
{
    return task->state ? task->stamp : task->located_stamp;
}

/* The stamp keeps the offsets too, and has the last word when the group's are gone or older. */
static int64_t resume_offset(const neap_task *task, int source)
{
    const neap_stream *stream = &task->container->job->sources[source];
    int64_t checkpoint = task->locations[source].checkpoint;
    int64_t recorded = neap_stamp_offset(last_stamp(task), stream->topic);
    bool outdated = task->located_sequence >= 0 && task->located_sequence < neap_stamp_sequence(task->stamp);
    if (recorded >= 0 && (checkpoint == NEAP_NO_OFFSET || outdated)) {
        neap_log(NEAP_LOG_WARN,
                 "%s: the committed offset of '%s' is gone; going on from %" PRId64 ", which its %s records",
                 task->name, stream->id, recorded, task->state ? "changelog" : "last checkpoint");
        return recorded;
    }
    return checkpoint != NEAP_NO_OFFSET ? checkpoint : start_of(stream->offset_default);
}

/* False if the log goes on from `start`. */
static bool describe_gap(const neap_location *log, int64_t start, neap_buffer *gap)
{
    bool behind = start < log->oldest;
    if (behind || start > log->end)
        neap_buffer_printf(gap,
                           "offset %" PRId64 " is no longer in the log, which %s at %" PRId64
                           ": a gap of %" PRId64 " records",
                           start, behind ? "starts" : "ends", behind ? log->oldest : log->end,
                           behind ? log->oldest - start : start - log->end);
    else if (log->replaced)
        neap_buffer_printf(gap,
                           "the records before offset %" PRId64
                           " are not those that the job read, so there is a "
                           "gap: the topic was deleted and made again, or its log was truncated",
                           start);
    return gap->size > 0;
}

static bool bridge_gap(neap_task *task, int source, int64_t *start)
{
    const neap_stream *stream = &task->container->job->sources[source];
    neap_buffer gap = {0};
    if (*start < 0 || !describe_gap(&task->locations[source], *start, &gap))
        return true;

    bool bridged = stream->on_offset_gap != NEAP_RESET_FAIL;
    *start = start_of(stream->on_offset_gap);
    if (bridged)
        neap_log(NEAP_LOG_WARN,
                 "stream '%s', partition %d: %s; going on from the %s record, as on_offset_gap says",
                 stream->id, task->partition, gap.data, *start == NEAP_START_OLDEST ? "oldest" : "upcoming");
    else
        neap_container_fail(
            task->container,
            "stream '%s', partition %d: %s. To go on, set streams.%s.on_offset_gap to \"oldest\"%s",
            stream->id, task->partition, gap.data, stream->id,
            stream->role == NEAP_STREAM_INPUT ? " or \"upcoming\"" : "");
    task->must_snapshot |= bridged; /* The old offset may be the new one too. */
    neap_buffer_free(&gap);
    return bridged;
}

/* An offset means nothing in a topic that was made again, so the reader first looks for a record read before.
 */
static void expect_record(neap_task *task, int source, neap_fingerprint record)
{
    const task_input *input = &task->inputs[source];
    if (task->container->io->expect && record.offset >= 0 && record.offset < input->position)
        task->container->io->expect(input->reader, record);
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
    if (start >= 0 && start == neap_stamp_offset(last_stamp(task), stream->topic))
        expect_record(task, source, neap_stamp_record(last_stamp(task), stream->topic));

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
    neap_container *container = task->container;
    for (int i = 0; i < container->job->input_count; i++) {
        if (!task->inputs[i].present)
            continue;
        int64_t offset = task->inputs[i].settled;
        neap_fingerprint record = neap_fingerprint_before(container->system, i, task->partition, offset);
        open_reader(task, i, offset);
        expect_record(task, i, record);
    }
    task->ended = false;
}

void neap_inputs_close(neap_task *task)
{
    neap_container *container = task->container;
    for (int i = 0; i < container->job->input_count; i++) {
        task_input *input = &task->inputs[i];
        if (!input->reader)
            continue;
        /* The reader may have taken back a position that it gave; see `position` in system.h. */
        int64_t position = container->io->position(input->reader);
        if (container->failure && position < input->settled)
            input->position = input->settled = position;
        container->io->close(container->system, input->reader);
        input->reader = NULL;
    }
}
