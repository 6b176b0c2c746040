/* Sends on their way from a call to the system. They are staged during the call, accepted or undone when it
 * returns, and wait here for as long as the system has no room. Within a step they are passed on in runs,
 * which is quicker than going back and forth between scripts and the system. */
#ifndef NEAP_OUTBOX_H
#define NEAP_OUTBOX_H

#include "runtime.h"

/* Finds the destinations of `job`'s outputs; the caller frees the array. NULL if one is missing. */
container_output *neap_outbox_resolve(neap_container *container, const neap_job *job, neap_error *error);

/* Returns the copy, whose partition and timestamp the caller makes valid. */
neap_record *neap_outbox_stage(neap_container *container, neap_destination *destination,
                               neap_metric *messages, const neap_record *record);
/* Hands over what is staged, in order, and then undoes it. */
typedef void neap_outbox_taker(void *argument, neap_destination *destination, neap_metric *messages,
                               const neap_record *record);
void neap_outbox_take_staged(neap_container *container, neap_outbox_taker *take, void *argument);
/* Keeps what was staged for `task`, and passes it on if it can. */
void neap_outbox_accept(neap_task *task);
void neap_outbox_undo(neap_container *container);
/* Between these two, accepted sends may wait for more. */
void neap_outbox_gather(neap_container *container);
void neap_outbox_release(neap_container *container);
/* Passes on what the system has room for. */
void neap_outbox_drain(neap_container *container);
void neap_outbox_clear(neap_container *container);

static inline size_t neap_outbox_backlog(const neap_container *container)
{
    return container->outbox_accepted - container->outbox_sent;
}

/* Whether tasks must wait for room. While a commit shuts output out, they may run some way ahead. */
static inline bool neap_outbox_is_full(const neap_container *container)
{
    return neap_outbox_backlog(container) > (container->atomic && container->commit ? 2 * NEAP_MIB : 0);
}

#endif
