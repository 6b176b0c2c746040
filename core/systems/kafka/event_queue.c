#include "event_queue.h"

#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>
#include <utlist.h>

typedef struct queued_event {
    struct queued_event *prev, *next;
    neap_event event;
    int32_t partitions[]; /* The message follows them. */
} queued_event;

void kafka_events_init(kafka_events *events)
{
    *events = (kafka_events){.descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    if (events->descriptor < 0)
        kafka_exit_out_of("file descriptors; see ulimit -n");
}

void kafka_events_free(kafka_events *events)
{
    for (neap_event event; kafka_events_take(events, &event);)
        continue;
    close(events->descriptor);
}

void kafka_events_wake(kafka_events *events)
{
    if (!atomic_exchange(&events->signalled, true))
        eventfd_write(events->descriptor, 1);
}

void kafka_events_woken(kafka_events *events)
{
    /* The flag stays set until its write has arrived, or the descriptor would stay readable for ever. */
    eventfd_t count;
    if (events->signalled && eventfd_read(events->descriptor, &count) == 0)
        events->signalled = false;
}

void kafka_events_post(kafka_events *events, neap_event event)
{
    size_t size = event.partition_count * sizeof *event.partitions;
    size_t message_size = event.message ? strlen(event.message) + 1 : 0;
    queued_event *queued = neap_alloc(1, sizeof *queued + size + message_size);
    if (size > 0)
        memcpy(queued->partitions, event.partitions, size);
    if (event.message)
        event.message = memcpy(queued->partitions + event.partition_count, event.message, message_size);
    queued->event = (neap_event){event.kind, queued->partitions, event.partition_count, event.message};

    kafka_lock(&events->lock);
    DL_APPEND(events->first, queued);
    kafka_unlock(&events->lock);
    kafka_events_wake(events);
}

bool kafka_events_take(kafka_events *events, neap_event *event)
{
    free(events->taken);
    kafka_lock(&events->lock);
    events->taken = events->first;
    if (events->taken) {
        DL_DELETE(events->first, events->taken);
        *event = events->taken->event;
    }
    kafka_unlock(&events->lock);
    return events->taken != NULL;
}
