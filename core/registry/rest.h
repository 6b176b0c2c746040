/* Requests to the registry, each retried until it is answered: a few at once, with a backoff, and at the next
 * URL if one fails. While the registry is away, only one is in flight.
 *
 * A lookup that takes many requests is a function that runs again after each response. Its request set caches
 * the responses, so to fetch the same again sends nothing. */
#ifndef NEAP_REGISTRY_REST_H
#define NEAP_REGISTRY_REST_H

#include "neap/clock.h"
#include "neap/job.h"
#include "response.h"

typedef struct neap_rest neap_rest;

/* The requests of one lookup. */
typedef struct {
    neap_rest *rest;
    struct neap_tracked_request *by_key;
    bool has_progress;
} neap_request_set;

typedef struct {
    neap_request_kind kind;
    const char *before, *subject, *after; /* The path's parts. The last two may be NULL. */
    const json_t *body;                   /* NULL for a GET. */
    bool bypasses_cache;                  /* A request of its own, whose first NOT_FOUND is retried. */
} neap_rest_request;

neap_rest *neap_rest_create(const neap_job *job, neap_network *network, const neap_clock *clock);
/* After its request sets are cleared. */
void neap_rest_destroy(neap_rest *rest);
/* Sends what is due, and returns the monotonic time at which more will be. */
int64_t neap_rest_poll(neap_rest *rest);
/* Whether requests wait, and each has failed, or would, at every URL. */
bool neap_rest_is_stuck(const neap_rest *rest);

/* NULL until it is answered. The response lasts until the set is cleared. A replica may lag, so a schema or a
 * version is NOT_FOUND only when it has been asked for twice. A registration may lose a race with another
 * container's, so it is REJECTED only the third time. */
const neap_response *neap_request_set_fetch(neap_request_set *requests, const neap_rest_request *request);
/* Whether a response has come since the last call. */
bool neap_request_set_take_progress(neap_request_set *requests);
/* Appends which registry it waits for, and the last error. */
void neap_request_set_explain(const neap_request_set *requests, neap_buffer *out);
/* Cancels its requests, and frees their responses. */
void neap_request_set_clear(neap_request_set *requests);

#endif
