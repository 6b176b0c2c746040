#include "progress.h"

#define CLOCK_SKEW_MS 60000 /* A time that is further ahead is a wrong clock's. */
#define MOST_ALLOWANCE_MS 60000
#define NO_PROGRESS ((neap_progress){NEAP_NO_TIME, NEAP_NO_TIME, 0, NEAP_NO_TIME, NEAP_NO_TIME, false})

void neap_progress_reset(neap_progress *progress)
{
    *progress = NO_PROGRESS;
}

void neap_progress_raise(neap_progress *progress, int64_t highest_ms, int64_t watermark_ms)
{
    progress->highest_ms = neap_time_later(progress->highest_ms, highest_ms);
    progress->watermark_ms = neap_time_later(progress->watermark_ms, watermark_ms);
}

/* One wrong clock moves nothing. If all have been wrong for a minute, time follows the limit, or it would
 * stand still for good. */
__attribute__((noinline)) static int64_t add_wrong_clock(neap_progress *progress, int64_t limit_ms)
{
    if (progress->ahead_from_ms == NEAP_NO_TIME)
        progress->ahead_from_ms = limit_ms;
    else if (limit_ms > progress->ahead_from_ms + CLOCK_SKEW_MS)
        neap_progress_raise(progress, limit_ms - CLOCK_SKEW_MS,
                            limit_ms - CLOCK_SKEW_MS - progress->allowance_ms);
    return progress->highest_ms;
}

/* Made-up times that began after the first real one were from another clock. */
__attribute__((noinline)) static void turn_real(neap_progress *progress, int64_t time_ms)
{
    if (time_ms < progress->made_up_from_ms)
        *progress = NO_PROGRESS;
    progress->made_up_from_ms = NEAP_NO_TIME;
    progress->real = true;
}

/* These return the time, or if it does not count the highest. One past `limit_ms` is a wrong clock's. */
static int64_t add_real(neap_progress *progress, int64_t time_ms, int64_t limit_ms)
{
    if (!progress->real)
        turn_real(progress, time_ms);
    if (time_ms > limit_ms)
        return add_wrong_clock(progress, limit_ms);
    progress->ahead_from_ms = NEAP_NO_TIME;
    time_ms = neap_time_later(time_ms, -NEAP_TIME_LIMIT_MS);
    if (time_ms >= progress->highest_ms)
        neap_progress_raise(progress, time_ms, time_ms - progress->allowance_ms);
    else
        progress->allowance_ms =
            neap_time_later(progress->allowance_ms,
                            neap_time_earlier(2 * (progress->highest_ms - time_ms), MOST_ALLOWANCE_MS));
    return time_ms;
}

static int64_t add_made_up(neap_progress *progress, int64_t time_ms, int64_t limit_ms)
{
    if (progress->real || time_ms < 0 || time_ms > limit_ms)
        return progress->highest_ms;
    if (progress->made_up_from_ms == NEAP_NO_TIME)
        progress->made_up_from_ms = time_ms;
    neap_progress_raise(progress, time_ms, time_ms);
    return time_ms;
}

static inline int64_t add_timestamp(neap_progress *progress, const neap_env *env, const neap_record *record)
{
    const neap_stream *stream = &env->job->sources[record->source];
    neap_event_time time = neap_time_of_timestamp(record);
    int64_t limit_ms = env->real_ms + CLOCK_SKEW_MS;
    if (stream->role == NEAP_STREAM_REPARTITION) /* Its senders' notes move the watermark. */
        return time.made_up || time.ms > limit_ms ? NEAP_NO_TIME : time.ms;
    if (stream->is_timed) /* In a backfill the timestamp is far ahead of the values' times. */
        return progress->highest_ms;
    if (time.made_up) {
        add_made_up(progress, time.ms, limit_ms);
        return progress->highest_ms;
    }
    if (record->value.data)
        return add_real(progress, time.ms, limit_ms);
    return time.ms > limit_ms ? progress->highest_ms : time.ms;
}

void neap_reading_note_next(neap_reading *reading, const neap_env *env, const neap_record *record,
                            int64_t time_ms)
{
    neap_next_record *next = &reading->next;
    next->offset = record->offset;
    next->time = neap_time_of_timestamp(record);
    next->after = reading->taken;
    if (time_ms == NEAP_NO_TIME) {
        next->plausible_ms = add_timestamp(&next->after, env, record);
        return;
    }
    int64_t sent_ms = next->time.made_up ? env->real_ms : neap_time_earlier(next->time.ms, env->real_ms);
    next->time = (neap_event_time){time_ms, false};
    next->plausible_ms = add_real(&next->after, time_ms, sent_ms + CLOCK_SKEW_MS);
}

void neap_reading_forget_next(neap_reading *reading)
{
    reading->next.offset = NEAP_NO_OFFSET;
}

__attribute__((noinline)) static void take_unusual(neap_reading *reading, const neap_env *env,
                                                   const neap_record *record)
{
    add_timestamp(&reading->taken, env, record);
}

/* Most jobs' messages come only here, so the usual case is add_real in short. */
void neap_reading_take_plain(neap_reading *reading, const neap_env *env, const neap_record *record)
{
    neap_progress *progress = &reading->taken;
    int64_t time_ms = record->timestamp_ms;
    if (time_ms < progress->highest_ms || time_ms <= 0 || time_ms > env->real_ms ||
        record->timestamp_is_local || !record->value.data || !progress->real ||
        progress->ahead_from_ms != NEAP_NO_TIME) {
        take_unusual(reading, env, record);
        return;
    }
    progress->highest_ms = time_ms;
    progress->watermark_ms = neap_time_later(progress->watermark_ms, time_ms - progress->allowance_ms);
}

neap_event_time neap_reading_take(neap_reading *reading, const neap_env *env, const neap_record *record,
                                  int64_t *plausible_ms)
{
    bool is_next = reading->next.offset == record->offset;
    if (is_next)
        reading->taken = reading->next.after;
    *plausible_ms = is_next ? reading->next.plausible_ms : add_timestamp(&reading->taken, env, record);
    *plausible_ms = neap_time_later(*plausible_ms, reading->taken.watermark_ms);
    reading->next.offset = NEAP_NO_OFFSET;
    return is_next ? reading->next.time : neap_time_of_timestamp(record);
}

void neap_reading_keep(neap_reading *reading)
{
    reading->before = reading->taken;
}

void neap_reading_put_back(neap_reading *reading)
{
    reading->taken = reading->before;
}

void neap_progress_adopt(neap_progress *progress, const neap_watermark *announced)
{
    if (announced->real && !progress->real)
        *progress = NO_PROGRESS;
    if (announced->real || !progress->real)
        neap_progress_raise(progress, announced->highest_ms, announced->watermark_ms);
    progress->real |= announced->real;
}

neap_watermark neap_progress_read(const neap_progress *progress, int64_t silent_ms, bool ended)
{
    return (neap_watermark){.highest_ms = ended ? NEAP_NEVER : progress->highest_ms,
                            .watermark_ms = ended ? NEAP_NEVER : progress->watermark_ms,
                            .furthest_ms = progress->highest_ms,
                            .silent_ms = ended ? NEAP_NEVER : silent_ms,
                            .real = progress->real};
}

/* When all are silent, time stands still; but a partition that has no time at all has no place to stand. */
static bool holds_back(const neap_watermark *part, const neap_watermark *all, int64_t idle_ms)
{
    if (all->silent_ms < idle_ms)
        return part->silent_ms < idle_ms;
    return part->highest_ms != NEAP_NEVER && part->highest_ms != NEAP_NO_TIME;
}

neap_watermark neap_progress_combine(const neap_watermark *parts, size_t count, int64_t idle_ms,
                                     size_t *holder)
{
    neap_watermark all = {NEAP_NEVER, NEAP_NEVER, NEAP_NO_TIME, NEAP_NEVER, false, false};
    bool ended = true;
    for (size_t i = 0; i < count; i++) {
        all.real |= parts[i].real;
        all.silent_ms = neap_time_earlier(all.silent_ms, parts[i].silent_ms);
        ended &= parts[i].highest_ms == NEAP_NEVER;
    }
    for (size_t i = 0; i < count; i++)
        if (parts[i].real == all.real || parts[i].follows_clock)
            all.furthest_ms = neap_time_later(all.furthest_ms, parts[i].furthest_ms);
    *holder = count;
    if (ended)
        return all;

    /* Beside real times, made-up ones may hold it back but never drive it. */
    all.highest_ms = all.watermark_ms = all.furthest_ms;
    for (size_t i = 0; i < count; i++) {
        if (!holds_back(&parts[i], &all, idle_ms))
            continue;
        all.highest_ms = neap_time_earlier(all.highest_ms, parts[i].highest_ms);
        all.watermark_ms = neap_time_earlier(all.watermark_ms, parts[i].watermark_ms);
        if (*holder == count || parts[i].watermark_ms < parts[*holder].watermark_ms)
            *holder = i;
    }
    return all;
}

json_t *neap_progress_pack_time(int64_t time_ms)
{
    return time_ms == NEAP_NO_TIME ? json_null() : json_integer(time_ms);
}

int64_t neap_progress_unpack_time(const json_t *packed)
{
    json_int_t time_ms = json_integer_value(packed);
    return json_is_integer(packed) && time_ms >= -2 * NEAP_TIME_LIMIT_MS && time_ms <= 2 * NEAP_TIME_LIMIT_MS
               ? time_ms
               : NEAP_NO_TIME;
}

json_t *neap_progress_pack(const neap_progress *progress)
{
    return json_pack("[oobIoo]", neap_progress_pack_time(progress->highest_ms),
                     neap_progress_pack_time(progress->watermark_ms), progress->real,
                     (json_int_t)progress->allowance_ms, neap_progress_pack_time(progress->ahead_from_ms),
                     neap_progress_pack_time(progress->made_up_from_ms));
}

void neap_progress_unpack(neap_progress *progress, const json_t *packed)
{
    json_int_t allowance_ms = json_integer_value(json_array_get(packed, 3));
    *progress = (neap_progress){.highest_ms = neap_progress_unpack_time(json_array_get(packed, 0)),
                                .watermark_ms = neap_progress_unpack_time(json_array_get(packed, 1)),
                                .real = json_is_true(json_array_get(packed, 2)),
                                .allowance_ms =
                                    neap_time_later(neap_time_earlier(allowance_ms, MOST_ALLOWANCE_MS), 0),
                                .ahead_from_ms = neap_progress_unpack_time(json_array_get(packed, 4)),
                                .made_up_from_ms = neap_progress_unpack_time(json_array_get(packed, 5))};
}
