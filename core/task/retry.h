/* The wait before a call is made again because its script asked for that, or before a task starts again. */
#ifndef NEAP_RETRY_H
#define NEAP_RETRY_H

#include "call.h"
#include "environment.h"

/* Zeroed is no wait. */
typedef struct {
    int64_t until_ms;
    bool blocks_checkpoint; /* The retry is of flush or pre_commit. */
    int prompt_retries;     /* With no delay, since a call of the `retried` kind last ended. */
    neap_call_kind retried;
} neap_backoff;

typedef struct {
    neap_backoff backoff; /* The container context's. */
    neap_log_limit log;
} neap_retries;

/* Makes the call's task, or with none the container, wait as long as the script asked. */
void neap_retry_schedule(const neap_call *call);
/* These only count and log: the retry that a script has asked for, whose time the first gives, and one for a
 * request that has failed. */
int64_t neap_retry_report(const neap_call *call);
void neap_retry_report_failure(const neap_call *call, int64_t delay_ms);
/* Whether the wait is over, if there was one. */
bool neap_backoff_is_over(neap_backoff *backoff, neap_env *env);
/* Whether it is still in a wait that flush or pre_commit asked for. */
bool neap_backoff_blocks_checkpoint(neap_backoff *backoff, neap_env *env);
/* For a task that has gone back to its checkpoint so many times in a row. */
void neap_backoff_delay_restart(neap_backoff *backoff, const neap_env *env, int restarts);
void neap_backoff_reset(neap_backoff *backoff);

static inline void neap_backoff_note_outcome(neap_backoff *backoff, neap_call_kind kind, neap_outcome outcome)
{
    if (outcome != NEAP_RETRY && kind == backoff->retried)
        backoff->prompt_retries = 0;
}

#endif
