/* What each task waits for, and since when. The log, the metrics and the status all tell it from here.
 *
 * A wait lasts until the work gets on. Its cause may change meanwhile, and going back to a checkpoint does
 * not end it. */
#ifndef NEAP_WAITING_H
#define NEAP_WAITING_H

#include "runtime.h"

#define NEAP_STALL_MS                                                                                        \
    30000 /* A wait this long is a stall: it is warned of, and the container is not ready. */

typedef struct neap_wait {
    int64_t since_ms;
    neap_obstacle obstacle;
} neap_wait;

/* Sets each task's `wait`, which is NULL for none, and logs those that last. */
void neap_waiting_update(neap_container *container);
/* The longest of the tasks' waits and the container's own, or NULL; and how long it has lasted, or 0. */
const neap_wait *neap_waiting_longest(const neap_container *container);
int64_t neap_waiting_ms(const neap_container *container);
/* As the status gives it. */
const char *neap_wait_name(neap_wait_cause cause);

#endif
