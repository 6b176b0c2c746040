/* Makes each call atomic. Its sends, store writes, timer changes and requests are staged while it runs, and
 * then all take effect or none does. The runtime may stage effects of its own just before a call, which then
 * share its fate. */
#ifndef NEAP_EFFECTS_H
#define NEAP_EFFECTS_H

#include "runtime.h"

/* Calls the task's code. Unless it succeeds, the container's `raised` says why. */
neap_outcome neap_effects_call(const neap_call_args *call);
/* What that does before and after the host's part. */
void neap_effects_begin(const neap_call_args *call);
neap_outcome neap_effects_end(const neap_call_args *call, neap_outcome outcome);

/* For effects that were staged with no call to follow. */
void neap_effects_accept(neap_task *task);
void neap_effects_undo(neap_task *task);
/* The same for sends alone. */
void neap_effects_accept_sends(neap_task *task);

/* A dispatched call that succeeds but parks its task is left open: its effects stay staged, and it is not
 * concluded. The task gets no other call, and nothing else may write its state, until one of these two has
 * closed it. Both do nothing if there is none. */
typedef struct neap_open_call {
    neap_call_args call; /* Of its records, only the first is kept. */
    const neap_record *record;
    unsigned requests;
    bool ends_input;
} neap_open_call;

void neap_effects_accept_open_call(neap_task *task);
void neap_effects_undo_open_call(neap_task *task);

/* Whether the storage engine has failed under the task, which may then do nothing more. */
static inline bool neap_task_has_fault(const neap_task *task)
{
    bool damage;
    return task->state && neap_state_fault(task->state, &damage);
}

#endif
