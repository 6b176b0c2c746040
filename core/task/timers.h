/* A task's timers. Those with a callback live in memory; durable ones live in a reserved store, and so are
 * undone, checkpointed and restored with the rest of the state. The clock fires them, or
 * for a durable one the watermark. One key names one timer of any kind. */
#ifndef NEAP_TIMERS_H
#define NEAP_TIMERS_H

#include "neap/host.h"

typedef struct neap_timers neap_timers;

/* What one call has done to timers in memory. Zeroed is nothing. */
typedef struct {
    neap_buffer changes;
    neap_buffer deferred; /* By a call that runs ahead: a script cannot read timers, so these wait. */
} neap_timer_changes;

/* For a task whose code is starting. Destroying them tells the host nothing: it forgets the whole task. */
neap_timers *neap_timers_create(neap_task *task);
void neap_timers_destroy(neap_timers *timers);

/* neap_task_unschedule, for effects that no script stages. */
bool neap_timers_cancel(neap_timers *timers, neap_timer_changes *staged, neap_bytes key, neap_error *error);
/* Keeps, or takes back, the changes, and leaves none. */
void neap_timers_accept(neap_timers *timers, neap_timer_changes *staged);
void neap_timers_undo(neap_timers *timers, neap_timer_changes *staged);

/* For a call that goes on in its turn, with its store writes back in place. Makes the deferred changes. */
void neap_timers_resume(neap_task *task, neap_timer_changes *staged);

/* The wall time of the earliest timer, or NEAP_NEVER. Between calls only. */
int64_t neap_timers_next(neap_timers *timers);
/* Whether that is a continuation. */
bool neap_timers_has_continuation(neap_timers *timers);
/* Describes the call for that timer. Its key holds until the next use of either function. */
neap_call_args neap_timers_describe_next(neap_timers *timers);
/* The same for event timers, and the time of the latest of them. */
int64_t neap_timers_next_event(neap_timers *timers);
neap_call_args neap_timers_describe_next_event(neap_timers *timers);
int64_t neap_timers_last_event(neap_timers *timers);
/* Rises when a call sets an event timer, other than the one that it is for. */
uint32_t neap_timers_other_events_set(const neap_timers *timers);

#endif
