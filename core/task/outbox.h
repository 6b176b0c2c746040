/* The accepted sends of all tasks, on their way to the system. They wait here for as long as it has no room,
 * which is the tasks' backpressure. Within a step they are passed on in runs, which is quicker than going
 * back and forth between scripts and the system. */
#ifndef NEAP_OUTBOX_H
#define NEAP_OUTBOX_H

#include "environment.h"
#include "send_buffer.h"

typedef struct {
    neap_env *env;
    neap_send_buffer queue;
    size_t sent;           /* Where the backlog starts in the queue. */
    bool gathering;        /* Sends wait for more, until the tasks' turns end. */
    uint64_t smooth_sends; /* In a row that the system had room for. */
    bool flush_owed;       /* A flush left a backlog behind. */
    bool committing;       /* A commit is in flight. */
    bool unconfirmed;      /* Some output was sent after the last commit began. */
    bool aborting;         /* Nothing leaves until neap_outbox_abort. */
} neap_outbox;

void neap_outbox_init(neap_outbox *outbox, neap_env *env);
void neap_outbox_free(neap_outbox *outbox);

/* Takes the sends, of which none is deferred, and passes them on if it can. */
void neap_outbox_add(neap_outbox *outbox, neap_send_buffer *sends);
/* Between these two, sends may wait for more. */
void neap_outbox_gather(neap_outbox *outbox);
void neap_outbox_end_gather(neap_outbox *outbox);
/* Passes on what the system has room for. */
void neap_outbox_drain(neap_outbox *outbox);
/* Once in each step: flushes the producers if `now`, and again when the backlog of that time is gone. */
void neap_outbox_flush(neap_outbox *outbox, bool now);

void neap_outbox_note_commit(neap_outbox *outbox, bool in_flight);
/* From the first, while tasks go back to their checkpoints, output is dropped. The second has the system take
 * back what it can. */
void neap_outbox_begin_abort(neap_outbox *outbox);
void neap_outbox_abort(neap_outbox *outbox);

static inline size_t neap_outbox_backlog(const neap_outbox *outbox)
{
    return outbox->queue.bytes.size - outbox->sent;
}

/* Whether tasks must wait for room. While a commit shuts output out, they may run some way ahead. */
static inline bool neap_outbox_is_full(const neap_outbox *outbox)
{
    return neap_outbox_backlog(outbox) >
           (outbox->env->atomic_output && outbox->committing ? 2 * NEAP_MIB : 0);
}

#endif
