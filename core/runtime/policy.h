/* What becomes of a call that did not succeed: a retry, or whatever task.on.error says. The container's
 * `raised` holds the cause. */
#ifndef NEAP_POLICY_H
#define NEAP_POLICY_H

#include "runtime.h"

/* Says which call failed, on which record, and why. The caller frees it. */
char *neap_policy_describe(const neap_container *container, const neap_call_args *call);

/* Makes the task, or with none the container, wait as long as the script asked. */
void neap_policy_retry(neap_container *container, const neap_call_args *call);
/* Whether such a wait is over, if there was one. */
bool neap_policy_wait_is_over(neap_container *container, int64_t *retry_at_ms);
/* Whether the task is still in a wait that flush or pre_commit asked for. */
bool neap_policy_waits_to_flush(neap_task *task);

/* For an error that nothing may skip: fails the job or, for new code on probation, holds the task. */
void neap_policy_halt(neap_container *container, const neap_call_args *call);
void neap_policy_hold(neap_container *container, const neap_call_args *call);
/* For an error in a stop step: halts, but only logs it if `tolerated` or if there is no task to hold. */
void neap_policy_note_stop_error(neap_container *container, const neap_call_args *call, bool tolerated);

/* Whether a failed message makes its task wait for a reload. */
bool neap_policy_holds(const neap_container *container);
/* Whether the policy moves past a failed message, rather than stopping at it. */
bool neap_policy_moves_on(const neap_container *container);
/* Under dead_letter, stages the letter as an effect. False if it cannot be sent, which fails the job. */
bool neap_policy_stage_letter(const neap_call_args *call);
/* Logs and counts that the task moved past it. */
void neap_policy_report(neap_container *container, const neap_call_args *call);

/* All of the above, for the call of a message, a window or a timer. True if the task is to move on. */
bool neap_policy_apply(const neap_call_args *call, neap_outcome outcome);

/* Whether a dispatched call is to be concluded now. */
static inline bool neap_policy_judge(const neap_call_args *call, neap_outcome outcome)
{
    return outcome == NEAP_OK ? !call->task->open_call : neap_policy_apply(call, outcome);
}

/* Makes one such call, which uses up its timer if it has one, and concludes it if the task is to move on. */
void neap_policy_call(const neap_call_args *call);

#endif
