/* The sends of a task that waits to hear about a topic, or about the subject that goes with it.
 *
 * A send to a topic that the system is still looking up is deferred: it succeeds for now, and its call runs
 * to the end, since making the call again later would do twice what it does outside Neap. That call's sends,
 * and any that the task's stop steps add, are parked in order. A parked task neither runs nor checkpoints;
 * unpark.h ends the wait. */
#ifndef NEAP_PARKING_H
#define NEAP_PARKING_H

#include "send_validator.h"

typedef struct {
    neap_send_buffer sends;
    int64_t since_ms;
    char *refusal;     /* Why the first topic that was not found was not. */
    bool is_postponed; /* Its call was undone, and is made again once the registry has answered. */
} neap_parking;

/* Adds a deferred send to a call's `sends`. */
void neap_parking_defer(const neap_task *task, neap_send_buffer *sends, const neap_stream *output,
                        const char *topic, const neap_send *send);
/* Parks `sends` if one of them is deferred, or if the task is parked already; otherwise returns false. */
bool neap_parking_add(neap_task *task, neap_send_buffer *sends);

typedef enum {
    NEAP_PARKING_WAITS,
    NEAP_PARKING_VALIDATED, /* All its sends are in `sends`. */
    NEAP_PARKING_REFUSED,
    NEAP_PARKING_REFUSED_AT_STOP /* The send came from flush or a stop step, where no error policy applies. */
} neap_parking_result;

/* Asks the system again. Unless it waits, the task is parked no more. `error` gives a refusal. */
neap_parking_result neap_parking_resolve(neap_task *task, neap_send_buffer *sends, neap_error *error);
void neap_parking_discard(neap_parking *parking);

/* For a task whose parked call has just been undone. It may checkpoint, but not run while it is postponed. */
void neap_parking_postpone(neap_task *task);
bool neap_parking_is_postponed(neap_task *task);

#endif
