/* Decides when buffered output and cached writes leave. It knows nothing of checkpoints.
 *
 * A flush is due at the first empty poll after a message, so a backlog travels in full batches and a quiet
 * stream waits for nothing. The pause between two fetches of a backlog is no empty poll, unless it drags on.
 */
#ifndef NEAP_FLUSH_H
#define NEAP_FLUSH_H

#include <stdbool.h>
#include <stdint.h>

/* What a poll of the inputs found, from least to most. */
typedef enum { NEAP_SUPPLY_EMPTY, NEAP_SUPPLY_COMING, NEAP_SUPPLY_READY } neap_supply;

/* Zeroed is ready. */
typedef struct {
    bool worked; /* Since the last flush. */
    bool paused;
    int64_t paused_at_ms;
    unsigned requests; /* Scripts' own, of neap_request. */
} neap_flush;

/* A task was called, for a message or a timer. */
static inline void neap_flush_note_work(neap_flush *flush)
{
    flush->worked = true;
    flush->paused = false;
}

static inline void neap_flush_request(neap_flush *flush, unsigned requests)
{
    flush->requests |= requests;
}

unsigned neap_flush_take_requests(neap_flush *flush);
/* True once per idle period; the caller then flushes producers and stores. */
bool neap_flush_note_poll(neap_flush *flush, neap_supply supply, int64_t now_ms);
/* When to poll again at the latest. */
int64_t neap_flush_deadline(const neap_flush *flush);

#endif
