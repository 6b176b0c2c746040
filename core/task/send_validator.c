#include "send_validator.h"

#include <inttypes.h>
#include <stdio.h>

#include "neap/task.h"

/* The broker judges a timestamp by its own clock, and only once the record has left the producer's queue. */
#define CLOCK_SKEW_MS 60000
#define QUEUE_TIME_MS 300000

/* A packed header takes at least as many bytes as it does on the wire, so the size covers those too. */
static bool check_record(const neap_destination *destination, const neap_record *record, neap_error *error)
{
    if (record->partition < NEAP_ANY_PARTITION || record->partition >= destination->partition_count)
        return neap_fail(error, "topic '%s' has no partition %d; it has %d", destination->topic,
                         record->partition, destination->partition_count);
    if (neap_record_size(record) > destination->max_record_bytes)
        return neap_fail(error, "a record of %zu bytes is too large for topic '%s', which takes %zu",
                         neap_record_size(record), destination->topic, destination->max_record_bytes);
    if (destination->needs_key && !record->key.data)
        return neap_fail(error, "topic '%s' is compacted, so each record needs a key", destination->topic);
    return true;
}

static inline bool stage(neap_send_buffer *sends, neap_destination *destination, const neap_send *send,
                         neap_error *error)
{
    if (!check_record(destination, send->record, error))
        return false;
    neap_record *staged = neap_send_buffer_add(sends, destination, NULL, send->messages, send->record);
    if (send->record->partition == NEAP_ANY_PARTITION)
        staged->partition =
            neap_partitioner_choose(send->record->key, send->spread, destination->partition_count);
    staged->timestamp_ms = send->timestamp_ms;
    staged->timestamp_is_local = send->timestamp_is_local;
    return true;
}

static inline bool is_near(int64_t limit_ms, int64_t distance_ms, int64_t margin_ms)
{
    return limit_ms > 0 && distance_ms > limit_ms - neap_time_earlier(limit_ms / 10, margin_ms);
}

typedef enum { TIME_FITS, TIME_EXPIRING, TIME_TOO_OLD, TIME_TOO_FAR_AHEAD, TIME_NEGATIVE } time_fit;

/* To Kafka a timestamp of -1 is none, and the producer gives such a record the present. */
static inline time_fit fit_of(const neap_destination *destination, int64_t timestamp_ms, int64_t now_ms)
{
    if (timestamp_ms < 0)
        return timestamp_ms < -1 && destination->starts_at_1970 ? TIME_NEGATIVE : TIME_FITS;
    int64_t age_ms = now_ms - timestamp_ms;
    if (age_ms < 0)
        return is_near(destination->max_ahead_ms, -age_ms, CLOCK_SKEW_MS) ? TIME_TOO_FAR_AHEAD : TIME_FITS;
    if (is_near(destination->max_behind_ms, age_ms, QUEUE_TIME_MS))
        return TIME_TOO_OLD;
    return is_near(destination->retention_ms, age_ms, NEAP_NEVER) ? TIME_EXPIRING : TIME_FITS;
}

static const char *setting_of(time_fit fit)
{
    return fit == TIME_EXPIRING  ? "retention.ms"
           : fit == TIME_TOO_OLD ? "message.timestamp.before.max.ms"
                                 : "message.timestamp.after.max.ms";
}

static void warn_once(neap_destination *destination, time_fit fit, const char *consequence)
{
    if (!destination->warned_of_age)
        neap_log(NEAP_LOG_WARN,
                 "some records for topic '%s' have timestamps near or past its %s, so %s. To keep them with "
                 "their own timestamps, raise that setting",
                 destination->topic, setting_of(fit), consequence);
    destination->warned_of_age = true;
}

static bool stage_restamped(neap_send_buffer *sends, neap_destination *destination, neap_send send,
                            int64_t now_ms, neap_error *error)
{
    char digits[24];
    (void)snprintf(digits, sizeof digits, "%" PRId64, send.timestamp_ms);
    neap_record record = *send.record;
    neap_buffer headers = {0};
    neap_buffer_append(&headers, record.headers.data, record.headers.size);
    neap_pairs_append(&headers, neap_bytes_of(NEAP_TIME_HEADER), neap_bytes_of(digits));
    record.headers = neap_buffer_bytes(&headers);
    send.record = &record;
    send.timestamp_ms = now_ms;
    bool staged = stage(sends, destination, &send, error);
    neap_buffer_free(&headers);
    return staged;
}

/* Retention goes by a record's own timestamp, so the broker would delete a backfill's output as it arrives.
 */
__attribute__((noinline)) static bool stage_untimely(const neap_env *env, neap_send_buffer *sends,
                                                     neap_destination *destination, neap_send send,
                                                     neap_error *error)
{
    int64_t now_ms = neap_clock_wall_ms(env->clock); /* The step may have begun long ago. */
    time_fit fit = fit_of(destination, send.timestamp_ms, now_ms);
    if (fit == TIME_NEGATIVE && send.time_origin == NEAP_TIME_CHOSEN)
        return neap_fail(error, "the timestamp %" PRId64 " is before 1970, which topic '%s' cannot hold",
                         send.timestamp_ms, destination->topic);
    if (fit == TIME_FITS || fit == TIME_NEGATIVE)
        return stage(sends, destination, &send, error);
    if (fit == TIME_EXPIRING && send.time_origin != NEAP_TIME_INHERITED) {
        warn_once(destination, fit, "the broker may delete them within minutes");
        return stage(sends, destination, &send, error);
    }
    if (send.time_origin != NEAP_TIME_CHOSEN) {
        warn_once(destination, fit, "they are stamped with the present");
        return stage_restamped(sends, destination, send, now_ms, error);
    }
    bool old = fit == TIME_TOO_OLD;
    return neap_fail(error,
                     "the timestamp %" PRId64 " is %" PRId64 " ms %s the clock, which is near or past the %s "
                     "of topic '%s' (%" PRId64 "); give a nearer one, or raise that setting",
                     send.timestamp_ms, old ? now_ms - send.timestamp_ms : send.timestamp_ms - now_ms,
                     old ? "behind" : "ahead of", setting_of(fit), destination->topic,
                     old ? destination->max_behind_ms : destination->max_ahead_ms);
}

bool neap_send_validate(const neap_env *env, neap_send_buffer *sends, neap_destination *destination,
                        const neap_send *send, neap_error *error)
{
    if (fit_of(destination, send->timestamp_ms, env->wall_ms) == TIME_FITS)
        return stage(sends, destination, send, error);
    return stage_untimely(env, sends, destination, *send, error);
}
