/* One call into users' code: what it is for, its cause, its effects and its outcome. A call is atomic, and
 * the host is told whether it stood.
 *
 * A call that has a `conclude`, and succeeds but parks its task, is parked with it: its effects stay staged,
 * and the task keeps it until it is accepted or undone.
 *
 * One that waits may take several runs; see run.h.
 *
 * A call keeps its address, and has its own sends, requests and error. */
#ifndef NEAP_CALL_H
#define NEAP_CALL_H

#include "effects.h"
#include "replies.h"
#include "run.h"

typedef struct neap_task_set neap_task_set;

/* Moves the task past a call for a message, a timer or the like. */
typedef void neap_call_conclusion(const neap_call *call);

struct neap_call {
    neap_call_args args; /* First, so that `proceed` can find the call. The container's have no task. */
    neap_task_set *set;
    neap_call_conclusion *conclude; /* NULL for a step of the lifecycle. */
    const neap_record *cause;       /* The message of a PROCESS or a DECODE. */
    int64_t plausible_ms;           /* The time in hand, where it counts for a TTL; else NEAP_NO_TIME. */
    int64_t set_ms;                 /* By neap_task_set_time. */
    bool set_is_made_up;
    neap_effects effects;
    bool refusal_is_owed;           /* It is being made again for a send to fail, and none has yet. */
    neap_outcome returned, outcome; /* What the host said, and what counts. */
    bool is_kept;                   /* By the task's lookahead. */
    neap_replies replies;
    neap_run run;
    neap_call *next_spare;
    neap_raised raised; /* Set only if the outcome is not NEAP_OK. Last, since it is large. */
};

/* A task's calls in progress. */
typedef struct {
    neap_call *running, *parked;
} neap_calls;

/* Calls that have ended, kept for their memory. */
typedef struct {
    neap_call *spare;
} neap_call_pool;

/* Effects that are staged before it runs share its fate. */
neap_call *neap_call_create(neap_task_set *set, neap_call_args args, neap_call_conclusion *conclude);
/* A DECODE of `record`: one to run, or with a `problem` one that has raised already. */
neap_call *neap_call_create_decode(neap_task_set *set, neap_task *task, const neap_record *record,
                                   const char *problem);
/* Has the host find the time of a record with a value, which is NEAP_NO_TIME if that decodes as a tombstone.
 * Gives NULL, or the call that did not succeed, for the caller to free. `task` may be NULL, and need not have
 * started. */
neap_call *neap_call_find_time(neap_task_set *set, neap_task *task, const neap_record *record,
                               neap_event_time *time);
/* Takes NULL, and leaves alone a call that is parked, waiting or kept. */
void neap_call_free(neap_call *call);
void neap_call_free_pool(neap_call_pool *pool);

/* Before a call for a message, a batch or an event timer runs, or from `admit`. */
void neap_call_give_time(neap_call *call, neap_event_time time, int64_t plausible_ms);
/* Before a PROCESS whose message's time is not known. Unless that is then set, it has processed nothing. */
void neap_call_ask_time(neap_call *call, bool (*admit)(const neap_call_args *call, int64_t time_ms));

/* In its turn. A call that has a run goes on with it, unless that conflicts. */
neap_outcome neap_call_run(neap_call *call);
/* The three parts of that, for a run of messages: a call that has ended may begin again for the next. */
void neap_call_begin(neap_call *call, const neap_record *cause);
neap_outcome neap_call_enter_host(neap_call *call);
void neap_call_end(neap_call *call, neap_outcome returned);
void neap_call_note_refusal(neap_call *call);

/* Keeps a call for a message, whose record now has this address. NULL lets it go. */
void neap_call_keep(neap_call *call, const neap_record *record);
/* For run.c: makes it the running call and the reverse, and undoes one that is suspended. */
void neap_call_enter(neap_call *call);
void neap_call_leave(neap_call *call);
void neap_call_undo(neap_call *call);

/* These do nothing if no call is parked. The first concludes it too; the second drops the parked sends. */
void neap_calls_accept_parked(neap_task *task);
void neap_calls_undo_parked(neap_task *task);
/* Undoes the parked call, and gives it to the caller to run again. `for_refusal`, it then stands only if a
 * send fails. */
neap_call *neap_calls_take_parked(neap_task *task, bool for_refusal);

#endif
