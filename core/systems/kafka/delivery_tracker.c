#include "delivery_tracker.h"

#include <assert.h>
#include <stdlib.h>

void kafka_tracker_init(kafka_delivery_tracker *tracker)
{
    kafka_flush_set *first = neap_alloc(1, sizeof *first);
    first->id = 1;
    *tracker = (kafka_delivery_tracker){.open = first, .oldest = first};
}

void kafka_tracker_free(kafka_delivery_tracker *tracker)
{
    kafka_tracker_abandon(tracker);
    free(tracker->open);
}

static void drop_oldest(kafka_delivery_tracker *tracker)
{
    kafka_flush_set *set = tracker->oldest;
    tracker->oldest = set->next;
    free(set);
}

static void complete_set(kafka_delivery_tracker *tracker, kafka_flush_set *set)
{
    kafka_lock(&tracker->lock);
    assert(set != tracker->open && !set->complete);
    set->complete = true;
    while (tracker->oldest->complete)
        drop_oldest(tracker);
    kafka_unlock_changed(&tracker->lock);
}

int64_t kafka_tracker_close_set(kafka_delivery_tracker *tracker, int64_t *last_offset)
{
    kafka_flush_set *set = tracker->open;
    int64_t sent = tracker->sent;
    if (sent > 0) {
        kafka_lock(&tracker->lock);
        set->closed_at_ms = kafka_now_ms();
        tracker->open = set->next = neap_alloc(1, sizeof *set);
        tracker->open->id = set->id + 1;
        kafka_unlock(&tracker->lock);
        tracker->sent = 0;
        if (atomic_fetch_add(&set->balance, sent) == -sent)
            complete_set(tracker, set);
    }
    /* The loop may flush a producer that the commit thread is resetting. Nothing is sent then, or written. */
    if (tracker->open->last_offset != last_offset)
        tracker->open->last_offset = last_offset;
    return tracker->open->id - 1;
}

void kafka_tracker_count_send(kafka_delivery_tracker *tracker)
{
    tracker->sent++;
}

void kafka_tracker_count_report(kafka_delivery_tracker *tracker, kafka_flush_set *set)
{
    if (atomic_fetch_sub(&set->balance, 1) == 1)
        complete_set(tracker, set);
}

bool kafka_tracker_await(kafka_delivery_tracker *tracker, int64_t id, int64_t timeout_ms)
{
    kafka_lock(&tracker->lock);
    if (tracker->oldest->id <= id && timeout_ms > 0)
        kafka_wait(&tracker->lock, timeout_ms);
    bool complete = tracker->oldest->id > id;
    kafka_unlock(&tracker->lock);
    return complete;
}

int64_t kafka_tracker_waited_ms(kafka_delivery_tracker *tracker)
{
    kafka_lock(&tracker->lock);
    int64_t since_ms = tracker->oldest->closed_at_ms;
    kafka_unlock(&tracker->lock);
    return since_ms ? kafka_now_ms() - since_ms : -1;
}

void kafka_tracker_note_loss(kafka_delivery_tracker *tracker, int64_t id, const char *cause)
{
    kafka_lock(&tracker->lock);
    if (id > tracker->aborted_through && !tracker->lost) {
        neap_error_set(&tracker->loss, "%s", cause);
        tracker->lost = true;
    }
    kafka_unlock_changed(&tracker->lock);
}

bool kafka_tracker_is_lost(kafka_delivery_tracker *tracker, neap_error *cause)
{
    if (!tracker->lost)
        return false;
    kafka_lock(&tracker->lock);
    *cause = tracker->loss;
    kafka_unlock(&tracker->lock);
    return true;
}

void kafka_tracker_abort(kafka_delivery_tracker *tracker)
{
    int64_t id = kafka_tracker_close_set(tracker, NULL);
    kafka_lock(&tracker->lock);
    tracker->aborted_through = id;
    tracker->lost = false;
    kafka_unlock(&tracker->lock);
}

void kafka_tracker_abandon(kafka_delivery_tracker *tracker)
{
    kafka_lock(&tracker->lock);
    while (tracker->oldest != tracker->open)
        drop_oldest(tracker);
    kafka_unlock_changed(&tracker->lock);
}
