/* How far event time has come in one partition, which depends only on the records so far; and the one rule
 * that makes a watermark of several partitions. */
#ifndef NEAP_PROGRESS_H
#define NEAP_PROGRESS_H

#include <jansson.h>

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

#define NEAP_NO_PROGRESS ((neap_progress){NEAP_NO_TIME, NEAP_NO_TIME, 0, NEAP_NO_TIME, NEAP_NO_TIME, false})

/* Each takes in a message's time; doing that twice in a row changes nothing. A time past `limit_ms` is a wrong
 * clock's. They return the time, or if it does not count the partition's highest. */
int64_t neap_progress_add(neap_progress *progress, int64_t time_ms, int64_t limit_ms);
int64_t neap_progress_add_made_up(neap_progress *progress, int64_t time_ms, int64_t limit_ms);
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
neap_progress neap_progress_unpack(const json_t *packed);
json_t *neap_progress_pack_time(int64_t time_ms);
int64_t neap_progress_unpack_time(const json_t *packed);

#endif
