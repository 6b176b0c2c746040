/* The sends of a task that waits to hear about a topic.
 *
 * A send to a topic that the system is still looking up succeeds for now, and its call runs to the end:
 * making it again later would do twice what it does outside Neap. That call's sends, and any that the task's
 * stop steps add, are parked in order. While `task->parking` is set the task neither runs nor checkpoints;
 * resume.h ends the wait. */
#ifndef NEAP_PARKING_H
#define NEAP_PARKING_H

#include "send.h"

/* Parks what the current call has staged so far, and then this send. */
void neap_parking_add(neap_task *task, const neap_stream *output, const char *topic, const neap_send *send);

/* The rest need a task that is parked. */

/* How much the current call has parked. */
size_t neap_parking_staged_bytes(const neap_task *task);
/* At the end of a call: parks its other sends too, or takes them all back, which may end the wait. */
void neap_parking_keep(neap_task *task);
void neap_parking_undo(neap_task *task);
int64_t neap_parking_since_ms(const neap_task *task);

typedef enum {
    NEAP_PARKING_WAITS,
    NEAP_PARKING_STAGED, /* All its sends are staged in the outbox, and the task is parked no more. */
    NEAP_PARKING_REFUSED,
    NEAP_PARKING_REFUSED_AT_STOP /* The send came from flush or a stop step, where no error policy applies. */
} neap_parking_result;

/* Asks the system again. After a refusal, which `error` gives, the sends are dropped. */
neap_parking_result neap_parking_resolve(neap_task *task, neap_error *error);

/* Drops the sends, if there are any. */
void neap_parking_discard(neap_task *task);

#endif
