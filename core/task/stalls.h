/* What each task waits for, and since when. The log, the metrics and the status all tell it from here.
 *
 * A wait lasts until the work gets on. Its cause may change meanwhile, and going back to a checkpoint does
 * not end it. */
#ifndef NEAP_STALLS_H
#define NEAP_STALLS_H

#include "call.h"

/* A wait this long is a stall: it is warned of, and the container is not ready. */
#define NEAP_STALL_MS 30000

typedef struct {
    bool active;
    int64_t since_ms;
    neap_obstacle obstacle;
} neap_wait;

/* Zeroed is none. */
typedef struct {
    neap_wait longest; /* Of the tasks' waits and the container's own. */
    int64_t waited_ms; /* How long that has lasted, or 0. */
    struct {
        int64_t remind_at_ms[NEAP_WAIT_CAUSES];
        bool noticed[NEAP_WAIT_CAUSES];
        bool stalled;
    } log;
} neap_stalls;

/* Finds the waits, and logs those that last. */
void neap_stalls_update(neap_task_set *set);
/* As the status gives it. */
const char *neap_wait_name(neap_wait_cause cause);

#endif
