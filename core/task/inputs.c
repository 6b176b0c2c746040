#include "inputs.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "log_replay.h"
#include "start_offset.h"
#include "task.h"

void neap_inputs_init(neap_inputs *inputs, const neap_job *job)
{
    *inputs =
        (neap_inputs){.each = neap_alloc((size_t)job->input_count, sizeof *inputs->each), .ended_ms = -1};
}

void neap_inputs_free(neap_inputs *inputs, const neap_job *job)
{
    for (int i = 0; i < job->input_count; i++)
        if (inputs->each[i].lag)
            neap_metric_set(inputs->each[i].lag, NEAP_METRIC_UNKNOWN);
    free(inputs->each);
}

void neap_inputs_reset(neap_task *task)
{
    neap_env *env = task->env;
    char partition[16];
    (void)snprintf(partition, sizeof partition, "%d", task->partition);
    for (int i = 0; i < env->job->input_count; i++) {
        neap_input *input = &task->inputs.each[i];
        bool present = neap_task_reads(task, i), was_present = input->present;
        int64_t checkpoint = present ? task->located.logs[i].checkpoint : NEAP_NO_OFFSET;
        *input = (neap_input){.present = present,
                              .names_schemas = neap_stream_uses_registry(&env->job->sources[i]),
                              .position = checkpoint,
                              .committable = checkpoint,
                              .requested = NEAP_NO_OFFSET};
        if (!present)
            continue;
        const char *id = env->job->sources[i].id;
        input->messages = neap_metrics_builtin(env->metrics, NEAP_COUNTER, "neap_messages_in_total",
                                               "Records processed.", "stream", id, NULL);
        input->lag = neap_metrics_builtin(env->metrics, NEAP_GAUGE, "neap_lag_messages",
                                          "Records that wait to be processed.", "stream", id, "partition",
                                          partition, NULL);
        if (!was_present)
            neap_metric_set(input->lag, NEAP_METRIC_UNKNOWN);
    }
    /* A task that reached the end in this run, perhaps in another container, must not announce it twice. */
    int64_t ended_ms = neap_metadata_number(task->located.metadata, NEAP_FIELD_ENDED);
    task->inputs =
        (neap_inputs){.each = task->inputs.each,
                      .ended_ms = env->system->replayable || ended_ms > env->started_ms ? ended_ms : -1};
}

bool neap_task_start_at(neap_task *task, int source, int64_t offset, bool *applied, neap_error *error)
{
    *applied = false;
    if (!task->inputs.each[source].present)
        return neap_fail(error, "%s does not read stream '%s'", task->name,
                         task->env->job->sources[source].id);
    if (task->code.reloading)
        return true;
    if (task->inputs.has_message)
        return neap_fail(error, "a starting offset must be set before the task's first message");
    if (offset < 0 && offset != NEAP_START_OLDEST && offset != NEAP_START_UPCOMING)
        return neap_fail(error, "a starting offset cannot be negative");
    task->inputs.each[source].requested = offset;
    task->inputs.repositioning = *applied = true;
    neap_env_interrupt(task->env);
    return true;
}

/* An offset means nothing in a topic that was made again, so the reader first looks for a record read before.
 */
static void expect_record(neap_task *task, int source, neap_fingerprint record)
{
    const neap_input *input = &task->inputs.each[source];
    if (task->env->io->expect && record.offset >= 0 && record.offset < input->position)
        task->env->io->expect(input->reader, record);
}

static void open_reader(neap_task *task, int source, int64_t offset)
{
    neap_env *env = task->env;
    neap_input *input = &task->inputs.each[source];
    if (input->reader)
        env->io->close(env->system, input->reader);
    neap_queue_clear(&input->ahead);
    input->reader = env->io->open(env->system, source, task->partition, offset);
    input->position = input->committable =
        offset == NEAP_UNKNOWN_END ? env->io->position(input->reader) : offset;
    input->ended = input->end_announced = false;
    neap_watermarks_forget_next(task);
}

static bool open_input(neap_task *task, int source)
{
    const neap_stream *stream = &task->env->job->sources[source];
    const neap_location *log = &task->located.logs[source];
    neap_input *input = &task->inputs.each[source];

    int64_t start;
    input->skip_below = input->requested;
    if (!neap_start_offset_choose(task, source, input->requested, &start))
        return false;

    /* "Upcoming" would mean another offset after a crash, so it is committed before any message. */
    if (start == NEAP_START_UPCOMING)
        neap_snapshot_await(task);
    open_reader(task, source,
                start == NEAP_START_UPCOMING ? log->end
                : start == NEAP_START_OLDEST ? log->oldest
                                             : start);
    input->bootstrapping = stream->bootstrap;
    if (start >= 0 &&
        start == neap_metadata_entry(neap_start_offset_metadata(task), NEAP_FIELD_OFFSETS, stream->topic))
        expect_record(task, source, neap_metadata_record(neap_start_offset_metadata(task), stream->topic));

    int64_t recorded = neap_metadata_entry(task->stores.metadata, NEAP_FIELD_OFFSETS, stream->topic);
    if (recorded < 0 && input->requested != NEAP_NO_OFFSET)
        recorded = log->checkpoint; /* A task with no state has no metadata. */
    if (input->position < recorded)
        neap_watermarks_forget(task, source);
    if (recorded >= 0 && recorded != input->position)
        neap_log(NEAP_LOG_WARN,
                 "%s: the offset of '%s' was moved from %" PRId64 " to %" PRId64
                 "; its state is kept as it was",
                 task->name, stream->id, recorded, input->position);
    return true;
}

bool neap_inputs_open(neap_task *task)
{
    task->inputs.repositioning = task->inputs.positioned = false;
    for (int i = 0; i < task->env->job->input_count; i++)
        if (task->inputs.each[i].present && !open_input(task, i))
            return false;
    task->inputs.positioned = true;
    return true;
}

void neap_inputs_rewind(neap_task *task)
{
    neap_env *env = task->env;
    for (int i = 0; i < env->job->input_count; i++) {
        if (!task->inputs.each[i].present)
            continue;
        int64_t offset = task->inputs.each[i].committable;
        neap_fingerprint record = neap_fingerprint_before(env->system, i, task->partition, offset);
        open_reader(task, i, offset);
        expect_record(task, i, record);
    }
    task->inputs.ended = false;
}

void neap_inputs_close(neap_task *task)
{
    neap_env *env = task->env;
    for (int i = 0; i < env->job->input_count; i++) {
        neap_input *input = &task->inputs.each[i];
        if (!input->reader)
            continue;
        /* The reader may have taken back a position that it gave; see `position` in system.h. */
        int64_t position = env->io->position(input->reader);
        if (env->failure && position < input->committable)
            input->position = input->committable = position;
        env->io->close(env->system, input->reader);
        input->reader = NULL;
        neap_queue_clear(&input->ahead);
    }
}

void neap_inputs_forget_positions(neap_task *task)
{
    task->inputs.positioned = false;
}

static void note_empty(neap_task *task, int source, neap_read read)
{
    neap_env *env = task->env;
    neap_input *input = &task->inputs.each[source];
    if (read == NEAP_READ_GAP) {
        /* Deleting a topic deletes its committed offsets, and with them all that a task with no state knows.
         */
        neap_snapshot_mark_dirty(task);
        task->inputs.lost_place = true;
        neap_env_interrupt(env);
        return;
    }
    int64_t position = env->io->position(input->reader);
    if (!task->batch.count && position > input->position)
        input->position = position; /* Past transaction markers, or the group would show lag for ever. */
    if (input->bootstrapping && neap_has_reached(task->located.logs[source].end, position, read))
        input->bootstrapping = false;
    if (read == NEAP_READ_END && !input->ended)
        neap_inputs_end(task, source);
}

neap_read neap_inputs_front(const neap_task *task, int source, const neap_record **record)
{
    const neap_input *input = &task->inputs.each[source];
    if (input->ahead.count == 0)
        return task->env->io->peek(input->reader, record);
    *record = neap_queue_front(&input->ahead);
    return NEAP_READ_RECORD;
}

int64_t neap_inputs_lag(const neap_task *task, int source)
{
    const neap_input *input = &task->inputs.each[source];
    int64_t lag = task->env->io->lag(input->reader);
    return lag < 0 ? lag : lag + (int64_t)input->ahead.count;
}

static inline bool can_decode(const neap_task *task, neap_input *input, const neap_record *record)
{
    return !input->names_schemas || neap_record_schemas_are_known(task->env, record, &input->known_ids);
}

neap_read neap_inputs_peek_ahead(neap_task *task, int source, const neap_record **record)
{
    neap_input *input = &task->inputs.each[source];
    neap_read read = task->env->io->peek(input->reader, record);
    return read == NEAP_READ_RECORD &&
                   ((*record)->offset < input->skip_below || !can_decode(task, input, *record))
               ? NEAP_READ_BEHIND
               : read;
}

const neap_record *neap_inputs_read_ahead(neap_task *task, int source)
{
    neap_input *input = &task->inputs.each[source];
    const neap_record *record;
    (void)task->env->io->peek(input->reader, &record);
    record = neap_queue_push(&input->ahead, record);
    task->env->io->pop(input->reader);
    neap_wake_at_once(task->env);
    return record;
}

neap_read neap_inputs_peek(neap_task *task, int source, const neap_record **record)
{
    const neap_system_methods *io = task->env->io;
    neap_input *input = &task->inputs.each[source];
    neap_read read;
    while ((read = neap_inputs_front(task, source, record)) == NEAP_READ_RECORD &&
           (*record)->offset < input->skip_below) {
        io->pop(input->reader);
        neap_wake_at_once(task->env);
    }
    if (read != NEAP_READ_RECORD) {
        note_empty(task, source, read);
        return read;
    }
    if (input->bootstrapping && (*record)->offset >= task->located.logs[source].end)
        input->bootstrapping = false;
    return can_decode(task, input, *record) ? read : NEAP_READ_BEHIND;
}

void neap_inputs_note_given(neap_task *task)
{
    task->inputs.has_message = true;
}

void neap_inputs_pass(neap_task *task, const neap_record *record)
{
    neap_input *input = &task->inputs.each[record->source];
    input->position = record->offset + 1;
    task->inputs.ended_ms = -1;
    neap_metric_add(input->messages, 1);
}

void neap_inputs_pop(neap_task *task, const neap_record *record)
{
    neap_input *input = &task->inputs.each[record->source];
    if (input->ahead.count > 0)
        neap_queue_pop(&input->ahead);
    else
        task->env->io->pop(input->reader);
}

void neap_inputs_set_committable(neap_task *task, const int64_t *offsets)
{
    for (int i = 0; i < task->env->job->input_count; i++) {
        assert(offsets[i] <= task->inputs.each[i].position);
        task->inputs.each[i].committable = offsets[i];
    }
}

int64_t neap_inputs_progress(const neap_task *task)
{
    int64_t progress = 0;
    for (int i = 0; i < task->env->job->input_count; i++)
        progress += task->inputs.each[i].present ? task->inputs.each[i].position : 0;
    return progress;
}

void neap_inputs_end(neap_task *task, int source)
{
    task->inputs.each[source].ended = true;
    neap_env_interrupt(task->env);
}

void neap_inputs_note_announced(neap_task *task, int source)
{
    task->inputs.each[source].end_announced = true;
    neap_watermarks_note_end(task);
}

void neap_inputs_note_all_ended(neap_task *task, bool called)
{
    task->inputs.ended = true;
    if (!called)
        return;
    task->inputs.ended_ms = neap_clock_wall_ms(task->env->clock);
    neap_snapshot_mark_dirty(task);
}

void neap_inputs_forget_announcements(neap_task *task)
{
    for (int i = 0; i < task->env->job->input_count; i++)
        task->inputs.each[i].end_announced = false;
    task->inputs.ended = false;
}
