#include "outbox.h"

#include <assert.h>

#define GATHERED_BYTES (64 * NEAP_KIB)
#define SMOOTH_SENDS 256

void neap_outbox_init(neap_outbox *outbox, neap_env *env)
{
    *outbox = (neap_outbox){.env = env};
}

void neap_outbox_free(neap_outbox *outbox)
{
    neap_send_buffer_free(&outbox->queue);
}

static void clear(neap_outbox *outbox)
{
    neap_send_buffer_clear(&outbox->queue);
    outbox->sent = 0;
}

void neap_outbox_add(neap_outbox *outbox, neap_send_buffer *sends)
{
    assert(sends->deferred == 0);
    if (outbox->aborting) {
        neap_send_buffer_clear(sends);
        return;
    }
    bool backed_up = neap_outbox_backlog(outbox) > 0 && !outbox->gathering;
    neap_send_buffer_move(&outbox->queue, sends);
    if (outbox->gathering && neap_outbox_backlog(outbox) < GATHERED_BYTES)
        return;
    if (!backed_up)
        neap_outbox_drain(outbox);
    outbox->gathering &= neap_outbox_backlog(outbox) == 0;
    if (neap_outbox_is_full(outbox))
        neap_env_interrupt(outbox->env);
}

/* Not behind a producer that is short of room: all that is gathered would hold up the next checkpoint. */
void neap_outbox_gather(neap_outbox *outbox)
{
    outbox->gathering = !outbox->env->system->replayable && outbox->smooth_sends >= SMOOTH_SENDS;
}

void neap_outbox_end_gather(neap_outbox *outbox)
{
    if (outbox->gathering)
        neap_outbox_drain(outbox);
    outbox->gathering = false;
}

void neap_outbox_drain(neap_outbox *outbox)
{
    const neap_env *env = outbox->env;
    size_t at = outbox->sent;
    for (const neap_buffered_send *next; (next = neap_send_buffer_next(&outbox->queue, &at));) {
        if (!env->io->send(env->system, next->destination, &next->record)) {
            outbox->smooth_sends = 0;
            return;
        }
        outbox->smooth_sends++;
        outbox->unconfirmed = true;
        outbox->sent = at;
        neap_metric_add(next->messages, 1);
    }
    clear(outbox);
}

void neap_outbox_flush(neap_outbox *outbox, bool now)
{
    neap_env *env = outbox->env;
    bool backed_up = neap_outbox_backlog(outbox) > 0;
    if (now || (outbox->flush_owed && !backed_up))
        env->io->flush(env->system);
    if (now)
        neap_wake_at_once(env);
    outbox->flush_owed = (outbox->flush_owed || now) && backed_up;
}

void neap_outbox_note_commit(neap_outbox *outbox, bool in_flight)
{
    /* A checkpoint stands only after the output before it, which the system must therefore have. */
    assert(!in_flight || !(outbox->committing || outbox->aborting || neap_outbox_backlog(outbox) > 0));
    outbox->committing = in_flight;
    outbox->unconfirmed &= !in_flight;
}

void neap_outbox_begin_abort(neap_outbox *outbox)
{
    outbox->aborting = true;
    clear(outbox);
}

void neap_outbox_abort(neap_outbox *outbox)
{
    assert(outbox->aborting && !outbox->committing);
    outbox->env->io->abort(outbox->env->system);
    outbox->aborting = outbox->unconfirmed = false;
    neap_wake_at_once(outbox->env);
}
