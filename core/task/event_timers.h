/* Fires a task's event timers as its watermark reaches them, and at the end of the stream all that are left.
 *
 * The end goes in rounds, each up to the latest timer that is set when it begins. Another round follows only
 * if a timer of the last wrote to a store or set another key's timer. One that merely sets itself again would
 * never let the stream end. */
#ifndef NEAP_EVENT_TIMERS_H
#define NEAP_EVENT_TIMERS_H

#include <jansson.h>

#include "neap/task.h"

/* How far the end has come. Zeroed is not begun. */
typedef struct {
    int round;
    int64_t until_ms;
    bool leads_on;           /* This round has done something that another may follow from. */
    uint32_t effects_before; /* The timer that is firing. */
} neap_timer_rounds;

/* From a checkpoint's metadata, and into one. */
void neap_event_timers_restore(neap_task *task, const json_t *metadata);
void neap_event_timers_describe(const neap_task *task, json_t *metadata);
/* The stream has gone on. */
void neap_event_timers_note_message(neap_task *task);

/* Whether the earliest has been reached. Between calls, or before a call has changed a timer. */
bool neap_event_timers_are_due(neap_task *task);
/* Before and after a timer's call. */
void neap_event_timers_note_firing(neap_task *task);
void neap_event_timers_note_fired(neap_task *task);
/* At the end of the stream. */
void neap_event_timers_warn_if_left(neap_task *task);

#endif
