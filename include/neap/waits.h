/* What a script can wait for. Called by the host, during a call of the task.
 *
 * Each of these either has its answer, or has the host suspend the call and return NEAP_WAITS. When the
 * runtime resumes the call, the host asks the same again. */
#ifndef NEAP_WAITS_H
#define NEAP_WAITS_H

#include "neap/host.h"
#include "neap/network.h"

#define NEAP_RETRIED_STATUSES 8

typedef struct {
    neap_http_request http;
    const char *host; /* With its port. Backoff, metrics and stalls go by this. */
    /* If so, the script hears of no failure that may pass, nor of these statuses, which a 0 ends. Its call is
     * undone, and made again. */
    bool retries;
    int retried_statuses[NEAP_RETRIED_STATUSES];
    bool is_shared; /* An equal request of another call may serve for it. */
} neap_fetch;

/* NULL to suspend. The reply holds until the call's next wait. */
const neap_http_reply *neap_task_fetch(neap_task *task, const neap_fetch *fetch);
/* False to suspend. */
bool neap_task_sleep(neap_task *task, int64_t duration_ms);

/* Whether the call runs ahead of its turn, while earlier messages are in progress. If the host then suspends
 * it for nothing else, it is resumed in its turn. */
bool neap_task_runs_ahead(const neap_task *task);
/* Has the call undone, and made again in its turn with the replies that it has. One whose turn it is must
 * then be suspended. */
void neap_task_note_conflict(neap_task *task);

/* So that a call which is made again makes the same requests, this replaces a random id, or a reading of the
 * clock, with the one that the call had here before. For a request that has failed, the clock is read afresh.
 */
void neap_task_repeat_value(neap_task *task, void *value, size_t size, bool is_time);

#endif
