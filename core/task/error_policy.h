/* What becomes of a call that raised: whatever task.on.error says. For a while after a reload the code is on
 * probation, and an error that would fail the job holds its task instead. */
#ifndef NEAP_ERROR_POLICY_H
#define NEAP_ERROR_POLICY_H

#include "call.h"

typedef struct {
    char *error; /* At which it waits for a reload; NULL if it does not. */
} neap_hold;

typedef struct {
    neap_hold hold; /* Of the whole container. */
    bool reloaded;
    int64_t probation_until_ms;
    neap_log_limit log;
} neap_error_policy;

/* For the call of a message, a window or a timer that did not succeed. True if the task is to move on. */
bool neap_policy_apply(neap_call *call);
/* Logs and counts that the task moved past a call. */
void neap_policy_report(const neap_call *call);
/* For an error that nothing may skip: fails the job or, on probation, holds the task. */
void neap_policy_halt(const neap_call *call);
/* Holds the task, or with NULL the container. */
void neap_policy_hold(const neap_call *call, neap_task *task);
/* For an error in a stop step: halts, but only logs it if `tolerated` or if there is no task to hold. */
void neap_policy_note_stop_error(const neap_call *call, bool tolerated);

/* Whether a failed message makes its task wait for a reload. */
bool neap_policy_holds(const neap_task_set *set);
/* Whether the policy moves past a failed message, rather than stopping at it. */
bool neap_policy_moves_on(const neap_job *job);

void neap_policy_begin_probation(neap_task_set *set);
void neap_hold_lift(neap_hold *hold);

#endif
