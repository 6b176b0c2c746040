/* What one call has waited for. When it is made again, after a conflict or a failed request, equal requests
 * get the replies that it had, in their order, and are not sent twice. */
#ifndef NEAP_REPLIES_H
#define NEAP_REPLIES_H

#include "future.h"
#include "repeats.h"

/* Zeroed is none. */
typedef struct {
    neap_buffer records; /* Those before `used` have been given to this run. */
    size_t used, used_bytes;
    unsigned waits;       /* In this run. */
    neap_future *awaited; /* NULL if the run is suspended only until its turn. */

    neap_repeats ids, times;
    bool are_from_before_retry;

    struct {
        bool is_owed;          /* The call is not to run before the rest allows. */
        neap_service *service; /* That failed last; NULL if only the script has asked. */
        unsigned attempts;
        int64_t since_ms, at_ms;
    } retry;
} neap_replies;

/* For a run that has been discarded. */
void neap_replies_rewind(neap_replies *replies);
/* The first drops all replies, the second the retry, and the third both. */
void neap_replies_forget(neap_replies *replies);
void neap_replies_end_retry(neap_replies *replies);
void neap_replies_clear(neap_replies *replies);
/* For a reload: cancels what is in flight, and drops what a call that was to retry has had. */
void neap_replies_keep_answered(neap_replies *replies);
size_t neap_replies_bytes(const neap_replies *replies);
bool neap_replies_are_in_flight(const neap_replies *replies);
/* Whether an earlier run made a request that this one has not. */
bool neap_replies_are_left_over(const neap_replies *replies);

/* For a run whose `awaited` has failed, before it is discarded. Returns the delay, or 0 if nothing was sent.
 */
int64_t neap_replies_back_off(neap_replies *replies, neap_services *services);
/* One from before an outage may be a token that has expired since. So if the awaited reply refuses the call's
 * credentials, this drops them all, once, and the run must be discarded. */
bool neap_replies_drop_if_expired(neap_replies *replies);
/* For a run that has raised neap.retry ahead of its turn. */
void neap_replies_delay(neap_replies *replies, int64_t at_ms);
/* Whether a call with no run may begin one. */
bool neap_replies_allow_run(const neap_replies *replies, neap_env *env, bool in_turn);
void neap_replies_begin_run(neap_replies *replies);

/* For a run of messages, none of which has waited. */
static inline void neap_replies_begin_next(neap_replies *replies)
{
    neap_repeats_forget(&replies->ids);
    neap_repeats_forget(&replies->times);
}

#endif
