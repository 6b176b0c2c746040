#include "watermarks.h"

#include <inttypes.h>
#include <stdlib.h>

#include "start_offset.h"
#include "task.h"

#define FIELD_TASK "watermark"
#define PAUSE_MS 1000 /* In the middle of a producer's burst, this is no silence. */

static bool is_repartition(const neap_task *task, int source)
{
    return task->env->job->sources[source].role == NEAP_STREAM_REPARTITION;
}

void neap_watermarks_init(neap_watermarks *marks, const neap_job *job)
{
    *marks = (neap_watermarks){.inputs = neap_alloc((size_t)job->input_count, sizeof *marks->inputs),
                               .watermark_ms = NEAP_NO_TIME,
                               .held_by_source = -1,
                               .held_ms = NEAP_NEVER,
                               .has_operators = job->streams_module && job->store_count > 0,
                               .expired_ms = NEAP_NO_TIME,
                               .store_clock = {.manual = true, .now_ms = NEAP_NO_TIME}};
    for (int i = 0; i < job->input_count; i++) {
        neap_progress_reset(&marks->inputs[i].reading.taken);
        neap_reading_forget_next(&marks->inputs[i].reading);
        marks->inputs[i].waits_since_ms = NEAP_NEVER;
    }
}

void neap_watermarks_free(neap_watermarks *marks, const neap_job *job)
{
    if (marks->gauge)
        neap_metric_set(marks->gauge, NEAP_METRIC_UNKNOWN);
    for (int i = 0; i < job->input_count; i++)
        free(marks->inputs[i].senders);
    free(marks->inputs);
    neap_buffer_free(&marks->parts);
}

static neap_sender *sender_of(neap_input_time *input, size_t index)
{
    if (index >= input->sender_count)
        input->senders = neap_realloc(input->senders, (index + 1) * sizeof *input->senders);
    for (; index >= input->sender_count; input->sender_count++) {
        input->senders[input->sender_count] = (neap_sender){0};
        neap_progress_reset(&input->senders[input->sender_count].progress);
    }
    return &input->senders[index];
}

int64_t neap_watermarks_earliest_due(neap_task *task)
{
    const neap_watermarks *marks = &task->watermarks;
    return neap_time_earlier(
        neap_time_earlier(task->batch.count ? marks->before_batch_ms : marks->watermark_ms, marks->held_ms),
        neap_timers_next_event(task->code.timers));
}

static void update_store_clock(neap_task *task)
{
    task->watermarks.store_clock.now_ms = task->watermarks.expired_ms = neap_watermarks_earliest_due(task);
}

void neap_task_hold_expiry(neap_task *task, int64_t time_ms)
{
    task->watermarks.held_ms = time_ms;
    task->watermarks.expired_ms = neap_time_earlier(task->watermarks.expired_ms, time_ms);
}

void neap_watermarks_restore(neap_task *task)
{
    neap_watermarks *marks = &task->watermarks;
    const neap_job *job = task->env->job;
    const json_t *metadata = neap_start_offset_metadata(task), *own = json_object_get(metadata, FIELD_TASK);
    neap_watermarks_free(marks, job);
    neap_watermarks_init(marks, job);
    marks->watermark_ms = neap_progress_unpack_time(json_array_get(own, 0));
    marks->real = json_is_true(json_array_get(own, 1));
    neap_event_timers_restore(task, metadata);
    for (int i = 0; i < job->input_count; i++) {
        const json_t *saved =
            json_object_get(json_object_get(metadata, NEAP_FIELD_PROGRESS), job->sources[i].topic);
        if (!is_repartition(task, i))
            neap_progress_unpack(&marks->inputs[i].reading.taken, saved);
        for (size_t j = 0; is_repartition(task, i) && j < json_array_size(saved); j++)
            neap_progress_unpack(&sender_of(&marks->inputs[i], j)->progress, json_array_get(saved, j));
    }
    for (int i = 0; i < job->store_count; i++) {
        if (job->stores[i].ttl_in_event_time)
            neap_store_set_clock(neap_task_store(task, i), &marks->store_clock);
        marks->has_stores |= job->stores[i].ttl_in_event_time;
    }
    update_store_clock(task);
    neap_silence_restore(task, metadata);
    marks->gauge = neap_metrics_builtin(task->env->metrics, NEAP_GAUGE, "neap_watermark_ms",
                                        "Where a task's event time stands.", "task", task->name, NULL);
    neap_metric_set(marks->gauge, NEAP_METRIC_UNKNOWN);
}

void neap_watermarks_describe(neap_task *task, json_t *metadata)
{
    const neap_watermarks *marks = &task->watermarks;
    const neap_call *waiting = task->waiting.call;
    neap_watermarks_update(task);
    json_t *inputs = json_object();
    for (int i = 0; i < task->env->job->input_count; i++) {
        const neap_input_time *input = &marks->inputs[i];
        bool is_in_hand = task->batch.count ||
                          (marks->has_operators && waiting && waiting->cause && waiting->cause->source == i);
        const neap_progress *own = is_in_hand ? &input->reading.before : &input->reading.taken;
        if (input->sender_count == 0 && own->highest_ms == NEAP_NO_TIME && !own->real)
            continue;
        json_t *saved = input->sender_count ? json_array() : neap_progress_pack(own);
        for (size_t j = 0; j < input->sender_count; j++)
            json_array_append_new(saved, neap_progress_pack(&input->senders[j].progress));
        json_object_set_new(inputs, task->env->job->sources[i].topic, saved);
    }
    json_object_set_new(metadata, NEAP_FIELD_PROGRESS, inputs);
    int64_t watermark_ms = task->batch.count ? marks->before_batch_ms : marks->watermark_ms;
    json_object_set_new(metadata, FIELD_TASK,
                        json_pack("[ob]", neap_progress_pack_time(watermark_ms), marks->real));
    neap_silence_describe(task, metadata);
    neap_event_timers_describe(task, metadata);
}

void neap_watermarks_forget(neap_task *task, int source)
{
    neap_watermarks *marks = &task->watermarks;
    neap_progress_reset(&marks->inputs[source].reading.taken);
    marks->watermark_ms = marks->store_clock.now_ms = marks->expired_ms = NEAP_NO_TIME;
    marks->stale = true;
}

void neap_watermarks_forget_next(neap_task *task)
{
    for (int i = 0; i < task->env->job->input_count; i++)
        neap_reading_forget_next(&task->watermarks.inputs[i].reading);
    const neap_job *job = task->env->job;
    task->watermarks.is_plain = job->input_count == 1 && !job->sources[0].is_timed && job->table_count == 0 &&
                                !task->watermarks.has_stores && !(job->methods & NEAP_HAS_ON_TIMER) &&
                                !task->watermarks.has_operators;
    task->watermarks.stale = true;
}

/* A record that cannot move the watermark ends no silence, or a trickle of them would hold it for good. */
static void hear_record(neap_task *task, const neap_record *record, int64_t time_ms)
{
    const neap_stream *stream = &task->env->job->sources[record->source];
    bool real = task->watermarks.inputs[record->source].reading.taken.real;
    if (time_ms != NEAP_NO_TIME ||
        (stream->role == NEAP_STREAM_INPUT && !stream->is_timed &&
         (neap_time_of_timestamp(record).made_up ? !real : record->value.data != NULL)))
        neap_silence_break(task, record->source);
}

void neap_watermarks_note_time(neap_task *task, const neap_record *record, int64_t time_ms)
{
    neap_reading_note_next(&task->watermarks.inputs[record->source].reading, task->env, record, time_ms);
    hear_record(task, record, time_ms);
    task->watermarks.stale = true;
}

const neap_next_record *neap_watermarks_next(neap_task *task, const neap_record *record)
{
    const neap_next_record *next = &task->watermarks.inputs[record->source].reading.next;
    if (next->offset == record->offset)
        return next;
    if (task->env->job->sources[record->source].is_timed && record->value.data)
        return NULL;
    neap_watermarks_note_time(task, record, NEAP_NO_TIME);
    return next;
}

__attribute__((cold)) static void report_wrong_clock(neap_task *task, const neap_record *record)
{
    neap_env *env = task->env;
    const char *id = env->job->sources[record->source].id;
    neap_metric_add(neap_metrics_builtin(env->metrics, NEAP_COUNTER, "neap_wrong_clocks_total",
                                         "Messages whose time was too far ahead to move the watermark.",
                                         "stream", id, NULL),
                    1);
    neap_log_limited(&task->watermarks.log, env->now_ms, NEAP_LOG_WARN,
                     "stream '%s', partition %d, offset %" PRId64
                     ": the message's time is over a minute past its "
                     "record's timestamp or the clock, so it does not move the watermark",
                     id, record->partition, record->offset);
}

neap_event_time neap_watermarks_take(neap_task *task, const neap_record *record, int64_t *plausible_ms)
{
    neap_watermarks *marks = &task->watermarks;
    neap_input_time *input = &marks->inputs[record->source];
    neap_event_timers_note_message(task);
    input->waits_since_ms = NEAP_NEVER;
    if (input->reading.next.offset != record->offset)
        hear_record(task, record, NEAP_NO_TIME);
    marks->stale = true;
    if (marks->has_operators)
        neap_reading_keep(&input->reading);
    neap_event_time time = neap_reading_take(&input->reading, task->env, record, plausible_ms);
    if (input->reading.taken.ahead_from_ms != NEAP_NO_TIME && record->value.data && !time.made_up)
        report_wrong_clock(task, record);
    return time;
}

void neap_watermarks_take_plain(neap_task *task, const neap_record *record)
{
    neap_reading_take_plain(&task->watermarks.inputs->reading, task->env, record);
}

void neap_watermarks_put_back(neap_task *task, const neap_record *record)
{
    if (task->watermarks.has_operators)
        neap_reading_put_back(&task->watermarks.inputs[record->source].reading);
}

void neap_watermarks_begin_batch(neap_task *task)
{
    neap_watermarks_update(task);
    task->watermarks.before_batch_ms = task->watermarks.watermark_ms;
    for (int i = 0; i < task->env->job->input_count; i++)
        neap_reading_keep(&task->watermarks.inputs[i].reading);
}

void neap_watermarks_drop_batch(neap_task *task)
{
    task->watermarks.watermark_ms = task->watermarks.before_batch_ms;
    for (int i = 0; i < task->env->job->input_count; i++)
        neap_reading_put_back(&task->watermarks.inputs[i].reading);
    neap_watermarks_forget_next(task);
}

void neap_watermarks_set_store_clock(neap_task *task, int64_t plausible_ms)
{
    neap_watermarks *marks = &task->watermarks;
    marks->store_clock.now_ms = plausible_ms == NEAP_NO_TIME ? marks->expired_ms : plausible_ms;
}

/* One that follows the clock is moving. */
static int64_t silence_of(const neap_task *task, int source)
{
    return task->env->job->sources[source].idle_ms ? 0 : neap_silence_of(&task->silence, source);
}

static bool has_ended(const neap_task *task, int source)
{
    const neap_call *call = task->calls.running;
    return !task->env->stop_at_head &&
           (task->inputs.each[source].end_announced ||
            (call && call->args.kind == NEAP_CALL_INPUT_END && call->args.source == source));
}

static size_t part_count(const neap_task *task, int source)
{
    return is_repartition(task, source) ? task->watermarks.inputs[source].sender_count
                                        : neap_task_reads(task, source);
}

static void add_parts(neap_task *task, int source, bool with_next)
{
    const neap_input_time *input = &task->watermarks.inputs[source];
    size_t count = part_count(task, source);
    neap_buffer *parts = &task->watermarks.parts;
    neap_watermark *added = (neap_watermark *)(void *)neap_buffer_reserve(parts, count * sizeof *added);
    parts->size += count * sizeof *added;
    for (size_t i = 0; i < input->sender_count; i++)
        added[i] = neap_progress_read(&input->senders[i].progress, input->senders[i].silent_ms,
                                      input->senders[i].ended);
    if (count == input->sender_count)
        return;
    *added = neap_progress_read(with_next ? neap_reading_with_next(&input->reading) : &input->reading.taken,
                                silence_of(task, source), has_ended(task, source));
    added->follows_clock =
        task->env->job->sources[source].idle_ms && input->reading.taken.made_up_from_ms == NEAP_NO_TIME;
}

static neap_watermark combine_parts(neap_watermarks *marks, int64_t idle_ms, size_t *holder)
{
    size_t count = marks->parts.size / sizeof(neap_watermark);
    marks->parts.size = 0;
    return neap_progress_combine((neap_watermark *)(void *)marks->parts.data, count, idle_ms, holder);
}

neap_watermark neap_task_combine_watermarks(neap_task *task, const int *sources, size_t source_count,
                                            const neap_watermark *others, size_t other_count, int64_t idle_ms)
{
    size_t holder;
    for (size_t i = 0; i < source_count; i++)
        add_parts(task, sources[i], false);
    neap_buffer_append(&task->watermarks.parts, others, other_count * sizeof *others);
    return combine_parts(&task->watermarks, idle_ms, &holder);
}

void neap_watermarks_update(neap_task *task)
{
    neap_watermarks *marks = &task->watermarks;
    int count = task->env->job->input_count;
    if (!marks->gauge)
        return;
    size_t holder;
    for (int source = 0; source < count; source++)
        add_parts(task, source, true);
    neap_watermark now = combine_parts(marks, NEAP_IDLE_MS, &holder);
    marks->ended = now.watermark_ms == NEAP_NEVER;
    marks->watermark_ms = neap_time_later(now.real && !marks->real ? NEAP_NO_TIME : marks->watermark_ms,
                                          marks->ended ? now.furthest_ms : now.watermark_ms);
    marks->real = now.real;
    marks->made_up = !now.real && now.furthest_ms != NEAP_NO_TIME;
    marks->stale = false;
    neap_metric_set(marks->gauge,
                    marks->watermark_ms == NEAP_NO_TIME ? NEAP_METRIC_UNKNOWN : (double)marks->watermark_ms);

    int source = 0;
    for (; source < count && holder >= part_count(task, source); source++)
        holder -= part_count(task, source);
    marks->held_by_source = source < count ? source : -1;
    marks->held_by_partition =
        source < count && is_repartition(task, source) ? (int32_t)holder : task->partition;
}

bool neap_watermarks_are_made_up(neap_task *task)
{
    if (!task->watermarks.real && task->watermarks.stale)
        neap_watermarks_update(task);
    return task->watermarks.made_up;
}

int64_t neap_task_real_watermark(neap_task *task)
{
    if (task->watermarks.stale)
        neap_watermarks_update(task);
    return task->watermarks.real ? task->watermarks.watermark_ms : NEAP_NO_TIME;
}

int64_t neap_task_watermark(neap_task *task)
{
    const neap_call *call = task->calls.running;
    if (task->watermarks.stale || task->watermarks.is_plain)
        neap_watermarks_update(task);
    return neap_time_later(task->watermarks.watermark_ms,
                           call && call->args.kind == NEAP_CALL_TIMER ? call->plausible_ms : NEAP_NO_TIME);
}

neap_watermark neap_task_input_progress(const neap_task *task, int source, bool *caught_up)
{
    const neap_input_silence *input = &task->silence.inputs[source];
    *caught_up = input->caught_up;
    return neap_progress_read(&task->watermarks.inputs[source].reading.taken, input->silent_ms,
                              has_ended(task, source));
}

void neap_task_hear_sender(neap_task *task, int source, int32_t sender, const neap_watermark *announced,
                           bool ended)
{
    neap_sender *known = sender_of(&task->watermarks.inputs[source], (size_t)sender);
    if (announced->highest_ms > known->progress.highest_ms)
        neap_silence_break(task, source);
    neap_progress_adopt(&known->progress, announced);
    known->silent_ms = announced->silent_ms < 0 ? known->silent_ms : announced->silent_ms;
    known->ended = ended;
    task->watermarks.stale = true;
}

void neap_watermarks_note_end(neap_task *task)
{
    task->watermarks.stale = true;
}

static void wake_in(neap_env *env, int64_t delay_ms)
{
    if (delay_ms > 0)
        neap_wake_at(env, neap_time_after(env->now_ms, delay_ms));
}

/* A run that only catches up has read what there was when it started. */
static void follow_clock(neap_task *task, int source, int64_t timer_ms)
{
    neap_env *env = task->env;
    bool ended = task->inputs.each[source].ended;
    int64_t idle_ms = env->job->sources[source].idle_ms;
    int64_t promised_ms =
        neap_time_earlier(ended ? env->started_ms : env->wall_ms, NEAP_TIME_LIMIT_MS) - idle_ms;
    int64_t wait_ms =
        ended ? 0 : neap_time_earlier(idle_ms, PAUSE_MS) - neap_silence_of(&task->silence, source);
    if (wait_ms <= 0)
        neap_progress_raise(&task->watermarks.inputs[source].reading.taken, promised_ms, promised_ms);
    wake_in(env, wait_ms);
    if (timer_ms != NEAP_NEVER)
        wake_in(env, neap_time_after(timer_ms, -promised_ms));
}

void neap_watermarks_begin_turn(neap_task *task)
{
    neap_watermarks *marks = &task->watermarks;
    neap_env *env = task->env;
    int64_t timer_ms = neap_timers_next_event(task->code.timers);
    neap_silence_count(task);
    for (int source = 0; source < env->job->input_count; source++) {
        const neap_input_silence *input = &task->silence.inputs[source];
        if (input->caught_up && env->job->sources[source].idle_ms)
            follow_clock(task, source, timer_ms);
        if (timer_ms != NEAP_NEVER && input->caught_up)
            wake_in(env, NEAP_IDLE_MS - input->silent_ms);
    }
    marks->stale = true;
    if (marks->has_stores) {
        neap_watermarks_update(task);
        update_store_clock(task);
    }
}

static neap_timer_wait find_wait(const neap_task *task, const neap_next_record *next, int64_t at_ms)
{
    neap_timer_wait wait = NEAP_NO_WAIT;
    if (next->after.watermark_ms < at_ms || task->watermarks.watermark_ms >= at_ms)
        return wait;
    for (int source = 0; source < task->env->job->input_count; source++) {
        const neap_input_time *other = &task->watermarks.inputs[source];
        if (!task->inputs.each[source].reader || silence_of(task, source) >= NEAP_IDLE_MS ||
            has_ended(task, source) || neap_reading_with_next(&other->reading)->watermark_ms >= at_ms)
            continue;
        if (task->inputs.each[source].end_announced)
            return NEAP_WAIT_FOR_NEXT_RUN;
        wait = NEAP_WAIT_FOR_OTHERS;
    }
    return wait;
}

neap_timer_wait neap_watermarks_wait(neap_task *task, int waiter, int64_t at_ms)
{
    neap_input_time *input = &task->watermarks.inputs[waiter];
    neap_timer_wait wait = find_wait(task, &input->reading.next, at_ms);
    input->waits_since_ms = wait == NEAP_WAIT_FOR_OTHERS
                                ? neap_time_earlier(input->waits_since_ms, task->env->now_ms)
                                : NEAP_NEVER;
    return wait;
}

int64_t neap_watermarks_waits_since(const neap_task *task)
{
    int64_t since_ms = NEAP_NEVER;
    for (int source = 0; source < task->env->job->input_count; source++)
        since_ms = neap_time_earlier(since_ms, task->watermarks.inputs[source].waits_since_ms);
    return since_ms;
}
