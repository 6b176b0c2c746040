/* The runs of a call that waits. A run is one attempt, from the script's first line.
 *
 * A run that waits is suspended, and its store writes are set aside, so that checkpoints and other calls see
 * only what has been accepted. A call for a later message may meanwhile run *ahead* of its turn, and what it
 * reads is logged. In its turn that log is checked, and its effects are made again. On a *conflict* the run
 * is discarded, and the call begins another with the replies that it has.
 *
 * NONE -> SUSPENDED -> NONE in its turn; NONE -> SUSPENDED -> ENDED -> NONE ahead, where any may be skipped.
 */
#ifndef NEAP_RUN_H
#define NEAP_RUN_H

#include "access_log.h"
#include "table_lookup.h"

typedef struct neap_call neap_call;

typedef enum { NEAP_RUN_NONE, NEAP_RUN_SUSPENDED, NEAP_RUN_ENDED } neap_run_state;

/* Zeroed is none. */
typedef struct {
    neap_run_state state; /* While the call is not running. */
    void *suspended;      /* The host's. */
    bool is_ahead;
    bool has_conflict;     /* It goes no further, and is discarded in its turn. */
    neap_outcome returned; /* Once it has ENDED. */
    neap_access_log accesses;
    neap_lookup_log lookups;
} neap_run;

/* A task's call that has begun in its turn. One for a message leaves when it is to retry, so that timers can
 * run. */
typedef struct {
    neap_call *call;
} neap_waiting;

/* For call.c. The first gives the host its place. The second follows NEAP_WAITS, and is false if the run was
 * cancelled instead. The third is false if there is no run to go on with. */
void **neap_run_host_slot(neap_run *run);
bool neap_run_suspend(neap_call *call);
bool neap_run_resume(neap_call *call);

/* Begins or resumes a run before its turn, with that time in hand. */
void neap_run_ahead(neap_call *call, neap_event_time time);
/* Discards a run that is to be retried. Returns whether the call can now go on, or begin again. */
bool neap_run_poll(neap_call *call, bool in_turn);
/* Undoes it, if there is one. The call keeps its replies. */
void neap_run_discard(neap_call *call);

bool neap_run_awaits_reply(const neap_call *call);
/* It has ended ahead of its turn, with nothing that an earlier call could change. */
bool neap_run_is_sure_to_stand(const neap_run *run);
size_t neap_run_bytes(const neap_call *call);

/* A call that has written much keeps that in place while it waits, until this is called for the state's sake.
 */
void neap_waiting_set_aside(neap_task *task);
/* Discards its run, and keeps its turn: it begins again before any other call but a checkpoint's. */
void neap_waiting_undo(neap_task *task);
void neap_waiting_cancel(neap_task *task);

#endif
