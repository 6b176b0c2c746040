/* Counts a producer's delivery reports, so that one can wait for all that was sent up to some moment while
 * later sends go on. It also remembers a failed delivery, since a flush succeeds in spite of one.
 *
 * Only the thread that has the producer (the "sender") counts sends and closes sets; any may do the rest. */
#ifndef NEAP_KAFKA_DELIVERY_TRACKER_H
#define NEAP_KAFKA_DELIVERY_TRACKER_H

#include "thread.h"

/* The records that were sent between two flushes. It is the opaque of each of them. */
typedef struct kafka_flush_set {
    int64_t id;
    int64_t *last_offset;         /* Sender, before the first send. If set, gets each acknowledged offset. */
    _Atomic int64_t balance;      /* Broker threads count reports down, and closing adds the sends. */
    struct kafka_flush_set *next; /* Sender, under the tracker's lock. */
    int64_t closed_at_ms;         /* Likewise. */
    bool complete;                /* Sender or broker, under that lock. */
} kafka_flush_set;

typedef struct {
    kafka_mutex lock;      /* Signalled when a set is complete, or a record lost. */
    kafka_flush_set *open; /* Sender; changed under `lock`. */
    int64_t sent;          /* Sender. In the open set. */

    /* Any thread, under `lock`. */
    kafka_flush_set *oldest; /* All sets with lower ids are complete. */
    _Atomic int64_t aborted_through;
    atomic_bool lost;
    neap_error loss;
} kafka_delivery_tracker;

void kafka_tracker_init(kafka_delivery_tracker *tracker);
void kafka_tracker_free(kafka_delivery_tracker *tracker);

/* A record of the open set was queued. */
void kafka_tracker_count_send(kafka_delivery_tracker *tracker);
/* A record of `set` was acknowledged, or has failed. */
void kafka_tracker_count_report(kafka_delivery_tracker *tracker, kafka_flush_set *set);
/* Closes the open set, and returns the id that covers all sent so far. The next has this `last_offset`. */
int64_t kafka_tracker_close_set(kafka_delivery_tracker *tracker, int64_t *last_offset);
/* False if some record up to `id` still has no report after the time. */
bool kafka_tracker_await(kafka_delivery_tracker *tracker, int64_t id, int64_t timeout_ms);
/* How long the oldest closed set has waited for its reports; -1 if none is waiting. */
int64_t kafka_tracker_waited_ms(kafka_delivery_tracker *tracker);

/* Remembers the first loss in a set that is not aborted. */
void kafka_tracker_note_loss(kafka_delivery_tracker *tracker, int64_t id, const char *cause);
bool kafka_tracker_is_lost(kafka_delivery_tracker *tracker, neap_error *cause);
/* Closes the open set, and ignores all losses up to here, even those still to be reported. */
void kafka_tracker_abort(kafka_delivery_tracker *tracker);
/* The producer's handle is gone, so the closed sets will get no more reports. */
void kafka_tracker_abandon(kafka_delivery_tracker *tracker);

#endif
