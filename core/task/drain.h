/* Before a reload, a stop or a handover, a task gets a while to finish its calls in progress, and starts no
 * others. Those that are left are then cancelled, and their messages are processed again. */
#ifndef NEAP_DRAIN_H
#define NEAP_DRAIN_H

#include "call.h"

/* Zeroed is none. */
typedef struct {
    bool is_on;
    int64_t until_ms;
} neap_drain;

/* Begins the drain, or goes on with it. True while it is worth waiting. */
bool neap_drain_advance(neap_task *task);
bool neap_drain_advance_all(neap_task_set *set);
/* For calls that cannot end, since others would have to come first. */
void neap_drain_give_up(neap_task_set *set);
/* Has the loop wake at its deadline, for a driver that is waiting for that. */
void neap_drain_wake(neap_task *task);
void neap_drain_end(neap_task *task);
/* Cancels the calls that are left. Their records stay where they are. */
void neap_drain_cancel_calls(neap_task *task);

#endif
