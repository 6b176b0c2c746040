/* Carries events from any thread to the run loop, and wakes it. Only the loop takes them. */
#ifndef NEAP_KAFKA_EVENT_QUEUE_H
#define NEAP_KAFKA_EVENT_QUEUE_H

#include "thread.h"

typedef struct {
    int descriptor;
    atomic_bool signalled; /* Any thread sets it, and the loop clears it. */
    kafka_mutex lock;
    struct queued_event *first; /* Any thread, under `lock`. */
    struct queued_event *taken; /* Loop. */
} kafka_events;

void kafka_events_init(kafka_events *events);
void kafka_events_free(kafka_events *events);

/* Makes `descriptor` readable. The loop calls `kafka_events_woken` before it looks for work. */
void kafka_events_wake(kafka_events *events);
void kafka_events_woken(kafka_events *events);

/* Queues a copy of `event`. */
void kafka_events_post(kafka_events *events, neap_event event);
/* The event's pointers hold until the next call. */
bool kafka_events_take(kafka_events *events, neap_event *event);

#endif
