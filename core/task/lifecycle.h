/* The order in which users' code starts and stops: the container context, and each task's steps. */
#ifndef NEAP_LIFECYCLE_H
#define NEAP_LIFECYCLE_H

#include "call.h"

typedef struct {
    /* What the task's code has done so far, and so what must be undone to stop it. */
    enum {
        NEAP_STEP_NONE,
        NEAP_STEP_CREATED,
        NEAP_STEP_INITIALISED,
        NEAP_STEP_RELOADED,
        NEAP_STEP_STARTED
    } step;
    neap_timers *timers; /* From the first step to the last. */
    bool reloading;      /* It ran before a reload, and has not run since. */
    neap_buffer saved;   /* From on_unload. */
} neap_lifecycle;

typedef struct {
    bool started;
} neap_container_code;

/* These return the call that did not succeed, for the caller to free, or NULL. After a retry or a wait they
 * go on from that step. The last calls flush and pre_commit, and sets the inputs' committable offsets. */
neap_call *neap_lifecycle_start_container(neap_task_set *set);
neap_call *neap_lifecycle_start(neap_task *task);
neap_call *neap_lifecycle_prepare_checkpoint(neap_task *task);

typedef enum {
    NEAP_STOP_STRICT,   /* An error fails the job. */
    NEAP_STOP_TOLERANT, /* It is only logged. */
    NEAP_STOP_PATIENT   /* Strict, and there is time for flush and pre_commit to retry. */
} neap_stop_manner;

typedef enum {
    NEAP_STOP_POSTPONED, /* The task still runs, and waits to flush. */
    NEAP_STOPPED_CLEANLY,
    NEAP_STOPPED_WITH_ERROR, /* A later step raised, but the committable offsets hold. */
    NEAP_STOPPED_UNFLUSHED   /* flush or pre_commit did not succeed, so what the task buffered may be lost. */
} neap_stopped;

/* Undoes whatever has started, running every step even if one raises. */
neap_stopped neap_lifecycle_stop(neap_task *task, neap_stop_manner manner);
void neap_lifecycle_stop_container(neap_task_set *set, bool tolerant);
/* Calls on_unload of a running task and stops it, for a reload. False if what it buffered may be lost. */
bool neap_lifecycle_unload(neap_task *task);
/* Makes a task whose code has started RUNNING. */
void neap_lifecycle_run(neap_task *task);
/* Lets go of the task's code, and of what it saved for a reload, without running any. */
void neap_lifecycle_release(neap_task *task);

#endif
