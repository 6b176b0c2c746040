#include "progress.h"

#include "neap/clock.h"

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
    else if (limit_ms > progress->ahead_from_ms + NEAP_PATIENCE_MS)
        neap_progress_raise(progress, limit_ms - NEAP_PATIENCE_MS,
                            limit_ms - NEAP_PATIENCE_MS - progress->allowance_ms);
    return progress->highest_ms;
}

/* Made-up times that began after the first real one were from another clock. */
__attribute__((noinline)) static void turn_real(neap_progress *progress, int64_t time_ms)
{
    if (time_ms < progress->made_up_from_ms)
        *progress = NEAP_NO_PROGRESS;
    progress->made_up_from_ms = NEAP_NO_TIME;
    progress->real = true;
}

int64_t neap_progress_add(neap_progress *progress, int64_t time_ms, int64_t limit_ms)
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
        progress->allowance_ms = neap_time_later(
            progress->allowance_ms, neap_time_earlier(2 * (progress->highest_ms - time_ms), NEAP_PATIENCE_MS));
    return time_ms;
}

int64_t neap_progress_add_made_up(neap_progress *progress, int64_t time_ms, int64_t limit_ms)
{
    if (progress->real || time_ms < 0 || time_ms > limit_ms)
        return progress->highest_ms;
    if (progress->made_up_from_ms == NEAP_NO_TIME)
        progress->made_up_from_ms = time_ms;
    neap_progress_raise(progress, time_ms, time_ms);
    return time_ms;
}

void neap_progress_adopt(neap_progress *progress, const neap_watermark *announced)
{
    if (announced->real && !progress->real)
        *progress = NEAP_NO_PROGRESS;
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

/* When all are silent, time stands where those that were moving last left it. Their times tell which those
 * were, whichever of them a backlog happened to end with. */
static bool holds_back(const neap_watermark *part, const neap_watermark *all, int64_t idle_ms)
{
    if (all->silent_ms < idle_ms)
        return part->silent_ms < idle_ms;
    return part->highest_ms != NEAP_NEVER &&
           part->highest_ms >= neap_time_after(all->furthest_ms, -NEAP_PATIENCE_MS);
}

neap_watermark neap_progress_combine(const neap_watermark *parts, size_t count, int64_t idle_ms, size_t *holder)
{
    neap_watermark all = {NEAP_NEVER, NEAP_NEVER, NEAP_NO_TIME, NEAP_NEVER, false};
    bool ended = true;
    for (size_t i = 0; i < count; i++) {
        all.real |= parts[i].real;
        all.silent_ms = neap_time_earlier(all.silent_ms, parts[i].silent_ms);
        ended &= parts[i].highest_ms == NEAP_NEVER;
    }
    for (size_t i = 0; i < count; i++)
        if (parts[i].real == all.real)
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

neap_progress neap_progress_unpack(const json_t *packed)
{
    json_int_t allowance_ms = json_integer_value(json_array_get(packed, 3));
    return (neap_progress){.highest_ms = neap_progress_unpack_time(json_array_get(packed, 0)),
                           .watermark_ms = neap_progress_unpack_time(json_array_get(packed, 1)),
                           .real = json_is_true(json_array_get(packed, 2)),
                           .allowance_ms = neap_time_later(neap_time_earlier(allowance_ms, NEAP_PATIENCE_MS), 0),
                           .ahead_from_ms = neap_progress_unpack_time(json_array_get(packed, 4)),
                           .made_up_from_ms = neap_progress_unpack_time(json_array_get(packed, 5))};
}
