/* How far event time has come in one partition, which depends only on the records so far; and the one rule
 * that makes a watermark of several partitions. */
#ifndef NEAP_PROGRESS_H
#define NEAP_PROGRESS_H

#include <jansson.h>

#include "environment.h"
#include "neap/task.h"

/* The most that a clock may be ahead, that disorder is waited for, and that silence holds others back. */
#define NEAP_PATIENCE_MS 60000

typedef struct {
    int64_t highest_ms, watermark_ms;
    int64_t allowance_ms;    /* Twice the greatest disorder. */
    int64_t ahead_from_ms;   /* The limit that the first of a run of wrong clocks passed. */
    int64_t made_up_from_ms; /* The first made-up time. */
    bool real;               /* A real time has come, and so no other moves it. */
} neap_progress;

/* The record that a reader has next. */
typedef struct {
    int64_t offset; /* NEAP_NO_OFFSET until its time is known. */
    neap_event_time time;
    int64_t believed_ms; /* Its time, or its partition's highest if that does not count. */
    neap_progress after;
} neap_head;

/* An input's partition, as a task reads it. */
typedef struct {
    neap_progress taken, before; /* With the record that was taken last, and if that was kept, without it. */
    neap_head head;
} neap_reading;

/* Takes in a record's time: that which the host found, or with NEAP_NO_TIME its timestamp. Doing that again
 * after the record was taken changes nothing. */
void neap_reading_note_head(neap_reading *reading, const neap_env *env, const neap_record *record,
                            int64_t time_ms);
void neap_reading_forget_head(neap_reading *reading);
/* A record that is not the head goes by its timestamp. Gives its time, and the one for a TTL. */
neap_event_time neap_reading_take(neap_reading *reading, const neap_env *env, const neap_record *record,
                                  int64_t *believed_ms);
/* The same for a task that needs neither. */
void neap_reading_take_plain(neap_reading *reading, const neap_env *env, const neap_record *record);
/* A graph's operators are not to hear of the time of a message that failed. A task's timers may have. */
void neap_reading_put_back(neap_reading *reading, const neap_env *env);

static inline const neap_progress *neap_reading_with_head(const neap_reading *reading)
{
    return reading->head.offset == NEAP_NO_OFFSET ? &reading->taken : &reading->head.after;
}

/* For a promise that nothing earlier will come. */
void neap_progress_raise(neap_progress *progress, int64_t highest_ms, int64_t watermark_ms);
/* Takes over what the sender of a repartition has announced. */
void neap_progress_adopt(neap_progress *progress, const neap_watermark *announced);

neap_watermark neap_progress_read(const neap_progress *progress, int64_t silent_ms, bool ended);
/* Stops waiting for a part that has been silent for `idle_ms`. `holder` is the index of the part that holds
 * the result where it is, or `count` if none does. */
neap_watermark neap_progress_combine(const neap_watermark *parts, size_t count, int64_t idle_ms,
                                     size_t *holder);

/* For checkpoint metadata. NULL, or anything else, unpacks as no progress. */
json_t *neap_progress_pack(const neap_progress *progress);
void neap_progress_unpack(neap_progress *progress, const json_t *packed);
json_t *neap_progress_pack_time(int64_t time_ms);
int64_t neap_progress_unpack_time(const json_t *packed);

#endif
