#include "chooser.h"

#include <inttypes.h>

#include "table_wait.h"
#include "task.h"

int neap_chooser_compare_ranks(const neap_task *task, int a, int b)
{
    const neap_stream *first = &task->env->job->sources[a];
    const neap_stream *second = &task->env->job->sources[b];
    if (task->inputs.each[a].bootstrapping != task->inputs.each[b].bootstrapping)
        return task->inputs.each[a].bootstrapping ? 1 : -1;
    if (first->role != second->role)
        return first->role == NEAP_STREAM_REPARTITION ? 1 : -1;
    return (first->priority > second->priority) - (first->priority < second->priority);
}

/* A table's older rows must come before a message, also those that disorder has put behind a newer one. */
static int64_t place_of(const neap_stream *source, const neap_next_record *next)
{
    return source->is_looked_up && next->plausible_ms != NEAP_NO_TIME
               ? next->plausible_ms - next->after.allowance_ms
               : next->plausible_ms;
}

/* Where a resumed run must repeat the order, a made-up time says nothing. */
static bool is_earlier(neap_task *task, const neap_record *a, const neap_record *b)
{
    const neap_next_record *first = neap_watermarks_next(task, a), *second = neap_watermarks_next(task, b);
    if (!first || !second)
        return second;
    const neap_stream *sources = task->env->job->sources;
    bool made_up = (first->time.made_up && !sources[a->source].is_timed) ||
                   (second->time.made_up && !sources[b->source].is_timed);
    bool is_row = sources[a->source].is_looked_up;
    if (is_row != sources[b->source].is_looked_up &&
        (made_up || place_of(&sources[a->source], first) == place_of(&sources[b->source], second)))
        return is_row;
    if (made_up && task->env->system->replayable)
        return a->offset < b->offset;
    if (made_up || sources[a->source].role == NEAP_STREAM_REPARTITION)
        return first->time.ms < second->time.ms;
    return place_of(&sources[a->source], first) < place_of(&sources[b->source], second);
}

/* The time of the next event timer, once the watermark has taken in all the records that are next. */
static int64_t look_ahead(neap_task *task)
{
    int64_t timer_ms = task->code.timers ? neap_timers_next_event(task->code.timers) : NEAP_NEVER;
    if (timer_ms == NEAP_NEVER)
        return timer_ms;
    const neap_record *record;
    for (int source = 0; source < task->env->job->input_count; source++)
        if (task->inputs.each[source].reader && neap_inputs_peek(task, source, &record) == NEAP_READ_RECORD)
            neap_watermarks_next(task, record);
    if (task->watermarks.stale)
        neap_watermarks_update(task);
    return timer_ms;
}

static bool waits_for_timer(neap_task *task, const neap_record *record, int64_t timer_ms)
{
    const neap_next_record *next = timer_ms == NEAP_NEVER ? NULL : neap_watermarks_next(task, record);
    if (!next || task->inputs.each[record->source].bootstrapping)
        return false;
    neap_timer_wait wait = neap_watermarks_wait(task, record->source, timer_ms);
    if (wait == NEAP_WAIT_FOR_NEXT_RUN) {
        neap_log(NEAP_LOG_WARN,
                 "%s: '%s' is left for the next run from offset %" PRId64
                 " on, since an event timer comes first, "
                 "and another input has not reached its time",
                 task->name, task->env->job->sources[record->source].id, record->offset);
        neap_inputs_end(task, record->source);
    }
    return wait != NEAP_NO_WAIT;
}

__attribute__((noinline)) static const neap_record *choose(neap_task *task, neap_supply *supply)
{
    const neap_job *job = task->env->job;
    const neap_record *chosen = NULL;
    int64_t timer_ms = look_ahead(task);
    int highest = -1;
    bool must_wait = false;
    *supply = NEAP_SUPPLY_EMPTY;

    for (int source = 0; source < job->input_count; source++) {
        const neap_input *input = &task->inputs.each[source];
        bool internal = job->sources[source].role == NEAP_STREAM_REPARTITION;
        if (!input->reader || input->ended)
            continue;
        const neap_record *record;
        neap_read read = neap_inputs_peek(task, source, &record);
        /* A repartition's backlog may be our own open transaction, which waiting would never close. */
        bool coming = read == NEAP_READ_BEHIND && !internal;
        if (coming)
            *supply = NEAP_SUPPLY_COMING;
        if (read == NEAP_READ_RECORD ? waits_for_timer(task, record, timer_ms)
                                     : !coming && !input->bootstrapping)
            continue;

        int rank = highest < 0 ? 1 : neap_chooser_compare_ranks(task, source, highest);
        if (rank < 0)
            continue;
        if (rank > 0) {
            highest = source;
            chosen = NULL;
            must_wait = false;
        }
        must_wait |= coming;
        if (read == NEAP_READ_RECORD && (!chosen || is_earlier(task, record, chosen)))
            chosen = record;
    }
    if (must_wait || !chosen)
        return NULL;
    *supply = NEAP_SUPPLY_READY;
    return chosen;
}

const neap_record *neap_chooser_peek(neap_task *task, neap_supply *supply)
{
    if (task->set->checkpoint_limit.bytes > 0 && neap_checkpoint_limit_is_reached(task)) {
        *supply = NEAP_SUPPLY_COMING;
        return NULL;
    }
    if (task->env->job->input_count > 1 || !task->inputs.each[0].reader)
        return choose(task, supply);
    const neap_record *record;
    neap_read read = neap_inputs_peek(task, 0, &record);
    *supply = read == NEAP_READ_RECORD   ? NEAP_SUPPLY_READY
              : read == NEAP_READ_BEHIND ? NEAP_SUPPLY_COMING
                                         : NEAP_SUPPLY_EMPTY;
    return read == NEAP_READ_RECORD ? record : NULL;
}

neap_clearance neap_chooser_clear(neap_task *task, const neap_record *record)
{
    const neap_job *job = task->env->job;
    if (!job->sources[record->source].is_timed && !(job->methods & NEAP_HAS_ON_TIMER) &&
        job->table_count == 0)
        return NEAP_CLEARED;
    const neap_next_record *next = neap_watermarks_next(task, record);
    if (!next)
        return NEAP_NEEDS_TIME;
    if (job->methods & NEAP_HAS_ON_TIMER && neap_event_timers_are_due(task))
        return NEAP_AFTER_TIMER;
    return job->table_count > 0 && neap_table_wait_is_needed(task, next->time) ? NEAP_AFTER_TABLE
                                                                               : NEAP_CLEARED;
}

bool neap_task_is_caught_up(const neap_task *task)
{
    if (!task->inputs.positioned || task->batch.count > task->batch.in_hand)
        return false;
    const neap_record *cause = task->calls.running ? task->calls.running->cause : NULL;
    for (int i = 0; i < task->env->job->input_count; i++) {
        const neap_input *input = &task->inputs.each[i];
        int64_t in_hand = cause && cause->source == i;
        if (input->reader && !input->ended && neap_inputs_lag(task, i) != in_hand)
            return false;
    }
    return true;
}
