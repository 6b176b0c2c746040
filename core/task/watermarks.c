#include "watermarks.h"

#include <stdlib.h>

#include "start_offset.h"
#include "task.h"

#define FIELD_TASK "watermark"
#define LOOK_INTERVAL_MS 1000
/* After a longer gap the process may have been frozen, and what its readers say is old. */
#define LONGEST_GAP_MS 3000
#define LULL_MS 10000
#define AFTER_LULL_MS 2000

static bool is_repartition(const neap_task *task, int source)
{
    return task->env->job->sources[source].role == NEAP_STREAM_REPARTITION;
}

void neap_watermarks_init(neap_watermarks *marks, const neap_job *job)
{
    *marks = (neap_watermarks){.inputs = neap_alloc((size_t)job->input_count, sizeof *marks->inputs),
                               .watermark_ms = NEAP_NO_TIME,
                               .held_by_source = -1,
                               .expired_ms = NEAP_NO_TIME,
                               .store_clock = {.manual = true, .now_ms = NEAP_NO_TIME}};
    for (int i = 0; i < job->input_count; i++) {
        neap_progress_unpack(&marks->inputs[i].reading.taken, NULL);
        neap_reading_forget_head(&marks->inputs[i].reading);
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
        neap_progress_unpack(&input->senders[input->sender_count].progress, NULL);
    }
    return &input->senders[index];
}

static void update_store_clock(neap_task *task)
{
    neap_watermarks *marks = &task->watermarks;
    marks->store_clock.now_ms = marks->expired_ms =
        neap_time_earlier(marks->watermark_ms, neap_timers_next_event(task->code.timers));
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
    marks->looked_ms = marks->heard_ms = task->env->now_ms;
    marks->gauge = neap_metrics_builtin(task->env->metrics, NEAP_GAUGE, "neap_watermark_ms",
                                        "Where a task's event time stands.", "task", task->name, NULL);
    neap_metric_set(marks->gauge, NEAP_METRIC_UNKNOWN);
}

void neap_watermarks_describe(neap_task *task, json_t *metadata)
{
    const neap_watermarks *marks = &task->watermarks;
    neap_watermarks_update(task);
    json_t *inputs = json_object();
    for (int i = 0; i < task->env->job->input_count; i++) {
        const neap_input_time *input = &marks->inputs[i];
        if (input->sender_count == 0 && input->reading.taken.highest_ms == NEAP_NO_TIME &&
            !input->reading.taken.real)
            continue;
        json_t *saved = input->sender_count ? json_array() : neap_progress_pack(&input->reading.taken);
        for (size_t j = 0; j < input->sender_count; j++)
            json_array_append_new(saved, neap_progress_pack(&input->senders[j].progress));
        json_object_set_new(inputs, task->env->job->sources[i].topic, saved);
    }
    json_object_set_new(metadata, NEAP_FIELD_PROGRESS, inputs);
    json_object_set_new(metadata, FIELD_TASK,
                        json_pack("[ob]", neap_progress_pack_time(marks->watermark_ms), marks->real));
    neap_event_timers_describe(task, metadata);
}

void neap_watermarks_forget(neap_task *task, int source)
{
    neap_watermarks *marks = &task->watermarks;
    neap_progress_unpack(&marks->inputs[source].reading.taken, NULL);
    marks->watermark_ms = marks->store_clock.now_ms = marks->expired_ms = NEAP_NO_TIME;
    marks->stale = true;
}

void neap_watermarks_forget_heads(neap_task *task)
{
    for (int i = 0; i < task->env->job->input_count; i++)
        neap_reading_forget_head(&task->watermarks.inputs[i].reading);
    const neap_job *job = task->env->job;
    task->watermarks.is_plain = job->input_count == 1 && !job->sources[0].is_timed && job->table_count == 0 &&
                                !task->watermarks.has_stores && !(job->methods & NEAP_HAS_ON_TIMER) &&
                                !(job->streams_module && job->store_count > 0);
    task->watermarks.stale = true;
}

/* What ends a lull is likely to reach the other partitions too, in a moment. */
static void hear(neap_task *task)
{
    neap_watermarks *marks = &task->watermarks;
    const neap_env *env = task->env;
    if (env->now_ms - marks->heard_ms >= LULL_MS && !env->clock->manual) {
        marks->trusted_from_ms = env->now_ms + AFTER_LULL_MS;
        for (int i = 0; i < env->job->input_count; i++)
            marks->inputs[i].caught_up = false;
    }
    marks->heard_ms = env->now_ms;
}

/* A record that cannot move the watermark ends no silence, or a trickle of them would hold it for good. */
static void hear_record(neap_task *task, const neap_record *record, int64_t time_ms)
{
    neap_input_time *input = &task->watermarks.inputs[record->source];
    const neap_stream *stream = &task->env->job->sources[record->source];
    bool by_timestamp = stream->role == NEAP_STREAM_INPUT && !stream->is_timed &&
                        (!input->reading.taken.real || (record->value.data && !neap_time_of_timestamp(record).made_up));
    if (time_ms == NEAP_NO_TIME && !by_timestamp)
        return;
    input->silent_ms = 0;
    hear(task);
}

void neap_watermarks_note_time(neap_task *task, const neap_record *record, int64_t time_ms)
{
    neap_input_time *input = &task->watermarks.inputs[record->source];
    neap_reading_note_head(&input->reading, task->env, record, time_ms);
    hear_record(task, record, time_ms);
    task->watermarks.stale = true;
}

const neap_head *neap_watermarks_head(neap_task *task, const neap_record *record)
{
    const neap_head *head = &task->watermarks.inputs[record->source].reading.head;
    if (head->offset == record->offset)
        return head;
    if (task->env->job->sources[record->source].is_timed && record->value.data)
        return NULL;
    neap_watermarks_note_time(task, record, NEAP_NO_TIME);
    return head;
}

neap_event_time neap_watermarks_take(neap_task *task, const neap_record *record, int64_t *believed_ms)
{
    neap_watermarks *marks = &task->watermarks;
    neap_input_time *input = &marks->inputs[record->source];
    neap_event_timers_note_message(task);
    input->waits_since_ms = NEAP_NEVER;
    if (input->reading.head.offset != record->offset)
        hear_record(task, record, NEAP_NO_TIME);
    marks->stale = true;
    return neap_reading_take(&input->reading, task->env, record, believed_ms);
}

void neap_watermarks_take_plain(neap_task *task, const neap_record *record)
{
    neap_reading_take_plain(&task->watermarks.inputs->reading, task->env, record);
}

void neap_watermarks_put_back(neap_task *task, const neap_record *record)
{
    neap_reading_put_back(&task->watermarks.inputs[record->source].reading, task->env);
}

void neap_watermarks_set_store_clock(neap_task *task, int64_t believed_ms)
{
    neap_watermarks *marks = &task->watermarks;
    marks->store_clock.now_ms = believed_ms == NEAP_NO_TIME ? marks->expired_ms : believed_ms;
}

static int64_t silence_of(const neap_input_time *input)
{
    return input->caught_up ? input->silent_ms : 0;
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

static void add_parts(neap_task *task, int source, bool with_head)
{
    const neap_input_time *input = &task->watermarks.inputs[source];
    size_t count = part_count(task, source);
    neap_buffer *parts = &task->watermarks.parts;
    neap_watermark *added = (neap_watermark *)(void *)neap_buffer_reserve(parts, count * sizeof *added);
    parts->size += count * sizeof *added;
    for (size_t i = 0; i < input->sender_count; i++)
        added[i] = neap_progress_read(&input->senders[i].progress, input->senders[i].silent_ms,
                                      input->senders[i].ended);
    /* One that follows the clock is moving. */
    if (count > input->sender_count)
        *added = neap_progress_read(
            with_head ? neap_reading_with_head(&input->reading) : &input->reading.taken,
            task->env->job->sources[source].idle_ms ? 0 : silence_of(input), has_ended(task, source));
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
    neap_watermark now = combine_parts(marks, NEAP_PATIENCE_MS, &holder);
    marks->ended = now.watermark_ms == NEAP_NEVER;
    marks->watermark_ms = neap_time_later(now.real && !marks->real ? NEAP_NO_TIME : marks->watermark_ms,
                                          marks->ended ? now.furthest_ms : now.watermark_ms);
    marks->real = now.real;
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

int64_t neap_task_watermark(neap_task *task)
{
    if (task->watermarks.stale)
        neap_watermarks_update(task);
    return task->watermarks.real ? task->watermarks.watermark_ms : NEAP_NO_TIME;
}

int64_t neap_task_any_watermark(neap_task *task)
{
    const neap_call *call = task->calls.running;
    if (task->watermarks.stale || task->watermarks.is_plain)
        neap_watermarks_update(task);
    return neap_time_later(task->watermarks.watermark_ms,
                           call && call->args.kind == NEAP_CALL_TIMER ? call->believed_ms : NEAP_NO_TIME);
}

neap_watermark neap_task_input_progress(const neap_task *task, int source, bool *caught_up)
{
    const neap_input_time *input = &task->watermarks.inputs[source];
    *caught_up = input->caught_up;
    return neap_progress_read(&input->reading.taken, input->silent_ms, has_ended(task, source));
}

void neap_task_hear_sender(neap_task *task, int source, int32_t sender, const neap_watermark *announced,
                           bool ended)
{
    neap_sender *known = sender_of(&task->watermarks.inputs[source], (size_t)sender);
    if (announced->highest_ms > known->progress.highest_ms)
        hear(task);
    neap_progress_adopt(&known->progress, announced);
    known->silent_ms = announced->silent_ms < 0 ? known->silent_ms : announced->silent_ms;
    known->ended = ended;
    task->watermarks.stale = true;
}

void neap_watermarks_note_end(neap_task *task)
{
    task->watermarks.stale = true;
}

/* A reader whose broker is away is at the last head that it heard of. */
static bool is_at_head(neap_task *task, int source)
{
    neap_env *env = task->env;
    const neap_record *record;
    neap_obstacle obstacle;
    return neap_inputs_peek(task, source, &record) == NEAP_READ_HEAD &&
           !(env->io->obstacle &&
             env->io->obstacle(env->system, NEAP_WORK_READ, source, task->partition, &obstacle));
}

static void wake_in(neap_env *env, int64_t delay_ms)
{
    if (delay_ms > 0)
        neap_wake_at(env, neap_time_after(env->now_ms, delay_ms));
}

/* A pause in the middle of a producer's burst is no silence. */
static void follow_clock(neap_env *env, neap_input_time *input, int64_t idle_ms, int64_t timer_ms)
{
    int64_t promised_ms = neap_time_earlier(env->wall_ms, NEAP_TIME_LIMIT_MS) - idle_ms;
    int64_t wait_ms = neap_time_earlier(idle_ms, LOOK_INTERVAL_MS) - input->silent_ms;
    if (wait_ms <= 0)
        neap_progress_raise(&input->reading.taken, promised_ms, promised_ms);
    wake_in(env, wait_ms);
    if (timer_ms != NEAP_NEVER)
        wake_in(env, neap_time_after(timer_ms, -promised_ms));
}

void neap_watermarks_look(neap_task *task)
{
    neap_watermarks *marks = &task->watermarks;
    neap_env *env = task->env;
    int64_t passed_ms = env->now_ms - marks->looked_ms, timer_ms = neap_timers_next_event(task->code.timers);
    marks->looked_ms = env->now_ms;
    if (!env->clock->manual && passed_ms > LONGEST_GAP_MS) {
        passed_ms = LONGEST_GAP_MS;
        marks->trusted_from_ms = env->now_ms + LOOK_INTERVAL_MS;
    }
    for (int source = 0; source < env->job->input_count; source++) {
        neap_input_time *input = &marks->inputs[source];
        if (is_repartition(task, source) || !task->inputs.each[source].reader)
            continue;
        bool at_head = is_at_head(task, source);
        input->silent_ms = neap_time_after(input->silent_ms, at_head ? passed_ms : 0);
        input->caught_up = at_head && (env->clock->manual || env->now_ms >= marks->trusted_from_ms);
        if (input->caught_up && env->job->sources[source].idle_ms)
            follow_clock(env, input, env->job->sources[source].idle_ms, timer_ms);
        if (timer_ms != NEAP_NEVER)
            wake_in(env, NEAP_PATIENCE_MS - input->silent_ms);
    }
    if (!env->clock->manual && env->job->store_count > 0)
        wake_in(env, LOOK_INTERVAL_MS);
    marks->stale = true;
    if (marks->has_stores) {
        neap_watermarks_update(task);
        update_store_clock(task);
    }
}

static neap_timer_wait find_wait(const neap_task *task, const neap_head *head, int64_t at_ms)
{
    neap_timer_wait wait = NEAP_NO_WAIT;
    if (head->after.watermark_ms < at_ms || task->watermarks.watermark_ms >= at_ms)
        return wait;
    for (int source = 0; source < task->env->job->input_count; source++) {
        const neap_input_time *other = &task->watermarks.inputs[source];
        bool silent = !task->env->job->sources[source].idle_ms && silence_of(other) >= NEAP_PATIENCE_MS;
        if (!task->inputs.each[source].reader || silent || has_ended(task, source) ||
            neap_reading_with_head(&other->reading)->watermark_ms >= at_ms)
            continue;
        if (task->inputs.each[source].ended && task->env->stop_at_head)
            return NEAP_WAIT_FOR_NEXT_RUN;
        wait = NEAP_WAIT_FOR_OTHERS;
    }
    return wait;
}

neap_timer_wait neap_watermarks_wait(neap_task *task, int waiter, int64_t at_ms)
{
    neap_input_time *input = &task->watermarks.inputs[waiter];
    neap_timer_wait wait = find_wait(task, &input->reading.head, at_ms);
    input->waits_since_ms =
        wait == NEAP_WAIT_FOR_OTHERS ? neap_time_earlier(input->waits_since_ms, task->env->now_ms) : NEAP_NEVER;
    return wait;
}
