/* Requests to the registry, each made until it is answered: a few at once, with a backoff, and at the next
 * URL if one fails. While the registry is away, only one is out at a time.
 *
 * Work that takes many requests is written as a function that runs again whenever its inquiry has news. An
 * inquiry remembers its requests, so to ask again is to look for the answer. */
#ifndef NEAP_REGISTRY_REST_H
#define NEAP_REGISTRY_REST_H

#include "answer.h"
#include "neap/clock.h"
#include "neap/job.h"

typedef struct neap_rest neap_rest;

typedef struct {
    neap_rest *rest;
    struct neap_exchange *exchanges;
    bool has_news;
} neap_inquiry;

typedef struct {
    neap_request_kind kind;
    const char *before, *subject, *after; /* The path's parts. The last two may be NULL. */
    const json_t *body;                   /* NULL for a GET. */
    bool is_afresh;                       /* An earlier answer will not do, and a first MISSING is doubted. */
} neap_rest_request;

neap_rest *neap_rest_create(const neap_job *job, neap_network *network, const neap_clock *clock);
/* After its inquiries have ended. */
void neap_rest_destroy(neap_rest *rest);
/* Sends what is due, and returns the monotonic time at which more will be. */
int64_t neap_rest_poll(neap_rest *rest);
/* Whether requests wait, and each has failed, or would, at every URL. */
bool neap_rest_is_stuck(const neap_rest *rest);

/* NULL until it is answered. The answer lasts until the inquiry ends. A replica may lag, so a schema or a
 * version is MISSING only when it has been asked for twice. A registration may lose a race with another
 * container's, so it is REJECTED only the third time. */
const neap_answer *neap_inquiry_ask(neap_inquiry *inquiry, const neap_rest_request *request);
/* Whether an answer has come since the last call. */
bool neap_inquiry_take_news(neap_inquiry *inquiry);
/* Appends which registry it waits for, and the last trouble. */
void neap_inquiry_explain(const neap_inquiry *inquiry, neap_buffer *out);
/* Cancels its requests, and frees their answers. */
void neap_inquiry_end(neap_inquiry *inquiry);

#endif
