/* How far event time has come in one partition, which depends only on the records so far; and the one rule
 * that makes a watermark of several partitions. */
#ifndef NEAP_PROGRESS_H
#define NEAP_PROGRESS_H

#include <jansson.h>

#include "environment.h"
#include "neap/task.h"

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
    int64_t plausible_ms; /* Its time, or its partition's highest if that does not count. */
    neap_progress after;
} neap_next_record;

/* An input's partition, as a task reads it. */
typedef struct {
    neap_progress taken, before; /* With the records taken so far, and as it was when last kept. */
    neap_next_record next;
} neap_reading;

/* Takes in a record's time: that which the host found, or with NEAP_NO_TIME its timestamp. Doing that again
 * after the record was taken changes nothing. */
void neap_reading_note_next(neap_reading *reading, const neap_env *env, const neap_record *record,
                            int64_t time_ms);
void neap_reading_forget_next(neap_reading *reading);
/* A record whose time was not noted goes by its timestamp. Gives its time, and the one for a TTL. */
neap_event_time neap_reading_take(neap_reading *reading, const neap_env *env, const neap_record *record,
                                  int64_t *plausible_ms);
/* The same for a task that needs neither. */
void neap_reading_take_plain(neap_reading *reading, const neap_env *env, const neap_record *record);
/* Keeps how far it has come, and goes back to that. */
void neap_reading_keep(neap_reading *reading);
void neap_reading_put_back(neap_reading *reading);

static inline const neap_progress *neap_reading_with_next(const neap_reading *reading)
{
    return reading->next.offset == NEAP_NO_OFFSET ? &reading->taken : &reading->next.after;
}

void neap_progress_reset(neap_progress *progress);
/* For a promise that nothing earlier will come. */
void neap_progress_raise(neap_progress *progress, int64_t highest_ms, int64_t watermark_ms);
/* Takes over what the sender of a repartition has announced. */
void neap_progress_adopt(neap_progress *progress, const neap_watermark *announced);

neap_watermark neap_progress_read(const neap_progress *progress, int64_t silent_ms, bool ended);
/* Stops waiting for a part that has been silent for `idle_ms`. `holder` is the index of the part that holds
 * the result where it is, or `count` if none does. */
neap_watermark neap_progress_combine(const neap_watermark *parts, size_t count, int64_t idle_ms,
                                     size_t *holder);

/* For checkpoint metadata. Anything else unpacks as no progress. */
json_t *neap_progress_pack(const neap_progress *progress);
void neap_progress_unpack(neap_progress *progress, const json_t *packed);
json_t *neap_progress_pack_time(int64_t time_ms);
int64_t neap_progress_unpack_time(const json_t *packed);

#endif
