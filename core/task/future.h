/* What a script waits for: the reply to a request, or the end of a sleep. It outlasts a run of its call, and
 * several calls may hold one. The last to release it cancels it. */
#ifndef NEAP_FUTURE_H
#define NEAP_FUTURE_H

#include "neap/waits.h"
#include "services.h"

/* Equal for equal requests. */
typedef struct {
    uint64_t halves[2];
} neap_digest;

typedef enum {
    NEAP_FUTURE_PENDING,
    NEAP_FUTURE_DONE,
    NEAP_FUTURE_FAILED,  /* Its call must retry. */
    NEAP_FUTURE_WITHHELD /* The same, but it was not sent, since its host is away. */
} neap_future_state;

typedef struct {
    neap_digest digest;
    neap_future_state state;
    neap_service *service; /* NULL for a sleep. */
    bool is_read;          /* A GET or a HEAD. */
    int64_t began_ms;
    int64_t due_ms; /* The end of a sleep, of a request, or of the pause that its failure asked for. */
    neap_http_reply reply;
    size_t bytes; /* That it holds. */
} neap_future;

typedef struct {
    neap_services services;
    struct neap_future_parts *shared; /* By digest: those whose reply no script has had yet. */
} neap_futures;

neap_digest neap_fetch_digest(const neap_fetch *fetch);
neap_digest neap_sleep_digest(int64_t duration_ms);
neap_future *neap_future_fetch(neap_futures *futures, const neap_fetch *fetch, neap_digest digest,
                               bool may_probe);
neap_future *neap_future_sleep(neap_futures *futures, int64_t duration_ms);
void neap_future_release(neap_future *future);

/* Has the loop wake for the end of a sleep. */
neap_future_state neap_future_poll(neap_future *future);
/* A script has its reply, so a later lookup needs a new one. */
void neap_future_note_used(neap_future *future);

#endif
