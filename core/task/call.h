/* One call into users' code: what it is for, its effects, and its outcome. A call is atomic, and the host is
 * told whether it stood.
 *
 *   NEW -> RUNNING -> ACCEPTED or UNDONE, and between those perhaps WAITING
 *
 * A call that has a `conclude`, and succeeds but parks its task, is left waiting: the task keeps a copy of
 * it, whose effects stay staged. The task gets no other call until that one is accepted or undone. Nothing
 * about a call is kept outside it, so a task that is to have several in progress needs only a list of them.
 */
#ifndef NEAP_CALL_H
#define NEAP_CALL_H

#include "effects.h"

typedef struct neap_task_set neap_task_set;
typedef struct neap_call neap_call;

/* Moves the task past a call for a message, a timer or the like. */
typedef void neap_call_conclusion(const neap_call *call);

struct neap_call {
    neap_call_args args; /* First, so that `proceed` can find the call. The container's have no task. */
    neap_task_set *set;
    neap_call_conclusion *conclude; /* NULL for a step of the lifecycle. */
    enum { NEAP_CALL_NEW, NEAP_CALL_RUNNING, NEAP_CALL_WAITING, NEAP_CALL_ACCEPTED, NEAP_CALL_UNDONE } state;
    const neap_record *cause; /* The message of a PROCESS. */
    neap_effects *effects;    /* While it runs or waits. */
    neap_outcome outcome;
    neap_raised raised; /* Set only if the outcome is not NEAP_OK. */
};

/* A task's calls in progress. */
typedef struct {
    neap_call *running, *waiting;
    bool refusal_is_owed; /* A call is being made again for a send to fail, and none has yet. */
} neap_calls;

void neap_call_init(neap_call *call, neap_task_set *set, neap_call_args args, neap_call_conclusion *conclude);
/* Makes the call. It takes over `effects`, which share its fate, or with NULL starts with none. */
neap_outcome neap_call_run(neap_call *call, neap_effects *effects);
/* The three parts of that, for a task's call. One that has ended may begin again, for the next message. */
void neap_call_begin(neap_call *call, neap_effects *effects);
neap_outcome neap_call_enter_host(neap_call *call);
neap_outcome neap_call_end(neap_call *call, neap_outcome returned);
/* Makes `call` a DECODE of `record` that has raised, with no script run. */
void neap_call_reject(neap_call *call, neap_task_set *set, neap_task *task, const neap_record *const *record,
                      const char *problem);

/* These do nothing if no call waits. The first concludes it too; the second drops the parked sends. */
void neap_calls_accept_waiting(neap_task *task);
void neap_calls_undo_waiting(neap_task *task);
void neap_calls_owe_refusal(neap_calls *calls, bool owed);

#endif
