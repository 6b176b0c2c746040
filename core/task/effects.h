/* What one call does to the world: its sends, store writes, timer changes and requests. They are staged while
 * it runs, and then all are accepted or all are undone. The runtime may stage some of its own, such as a dead
 * letter. */
#ifndef NEAP_EFFECTS_H
#define NEAP_EFFECTS_H

#include "send_buffer.h"
#include "timers.h"

/* Zeroed is none. Store writes are in the state's undo log. */
typedef struct {
    neap_send_buffer sends;
    neap_timer_changes timers;
    unsigned requests;        /* Of neap_request. */
    neap_buffer ended_inputs; /* Of int. */
} neap_effects;

/* Either leaves none. `is_work` makes the next empty poll flush. */
void neap_effects_accept(neap_effects *effects, neap_task *task, bool is_work);
void neap_effects_undo(neap_effects *effects, neap_task *task);
/* Undoes those of a call that has no store writes in place. Another call may have. */
void neap_effects_drop(neap_effects *effects, neap_task *task);
/* Accepts sends that belong to no call in progress. */
void neap_effects_accept_sends(neap_task *task, neap_send_buffer *sends, bool is_work);
void neap_effects_free(neap_effects *effects);

#endif
