/* What one call does to the world: its sends, store writes, timer changes and requests. They are staged while
 * it runs, and then all are accepted or all are undone. The runtime may stage some of its own, such as a dead
 * letter, alone or for a call to follow.
 *
 * Store writes and timer changes are made in place, with a way back. So a task stages one set at a time, and
 * nothing else may write its state meanwhile. */
#ifndef NEAP_EFFECTS_H
#define NEAP_EFFECTS_H

#include "send_buffer.h"
#include "timers.h"

typedef struct neap_effects {
    neap_task *task;
    neap_send_buffer sends;
    neap_timer_changes timers;
    unsigned requests;        /* Of neap_request. */
    neap_buffer ended_inputs; /* Of int. */
    struct neap_effects *next_spare;
} neap_effects;

typedef struct {
    neap_effects *spare; /* Kept for their memory. */
    bool provisional;
} neap_effects_pool;

neap_effects *neap_effects_begin(neap_task *task);
/* Either ends them. `is_work` makes the next empty poll flush. */
void neap_effects_accept(neap_effects *effects, bool is_work);
void neap_effects_undo(neap_effects *effects);
/* Accepts sends that were parked. */
void neap_effects_accept_sends(neap_task *task, neap_send_buffer *sends);

/* While a reload may still fail, accepted store writes stay undoable. */
void neap_effects_set_provisional(neap_effects_pool *pool, bool provisional);
void neap_effects_free_pool(neap_effects_pool *pool);

#endif
