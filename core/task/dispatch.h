/* Makes a running task's call in its turn, and then concludes it or hands it to the error policy. */
#ifndef NEAP_DISPATCH_H
#define NEAP_DISPATCH_H

#include "task.h"

/* Begins the call, or goes on with it. */
void neap_dispatch(neap_call *call);

/* Returns whether the task is to move past a call that has not succeeded. */
bool neap_dispatch_judge_failure(neap_call *call);

/* Returns whether the task has moved past a call that has ended. */
static inline bool neap_dispatch_judge(neap_call *call, neap_call_conclusion *conclude)
{
    neap_env_note_call(call->set->env);
    bool moves_on =
        call->outcome == NEAP_OK ? !call->args.task->calls.parked : neap_dispatch_judge_failure(call);
    if (moves_on)
        conclude(call);
    return moves_on;
}

#endif
