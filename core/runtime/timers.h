/* A task's timers. Those with a callback live in memory; durable ones live in a reserved store, and so are
 * undone, checkpointed and restored with the rest of the state. One key names one timer of either kind. */
#ifndef NEAP_TIMERS_H
#define NEAP_TIMERS_H

#include "runtime.h"

typedef struct neap_timers neap_timers;

/* For a task whose code is starting. Destroying them tells the host nothing: it forgets the whole task. */
neap_timers *neap_timers_create(neap_task *task);
void neap_timers_destroy(neap_timers *timers);

/* Keeps, or takes back, the current call's changes to timers in memory. */
void neap_timers_accept(neap_timers *timers);
void neap_timers_undo(neap_timers *timers);

/* The wall time of the earliest timer, or NEAP_NEVER. Between calls only. */
int64_t neap_timers_next(neap_timers *timers);
/* Fills in the call for that timer. Its key holds until the next use of either function. */
void neap_timers_describe_next(neap_timers *timers, neap_call_args *call);

#endif
