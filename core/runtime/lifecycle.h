/* The order in which users' code starts and stops: the container context, and each task's steps. */
#ifndef NEAP_LIFECYCLE_H
#define NEAP_LIFECYCLE_H

#include "runtime.h"

/* Unless these succeed, `call` is the step that did not. After a retry they go on from that step. */
neap_outcome neap_lifecycle_start_container(neap_container *container, neap_call_args *call);
neap_outcome neap_lifecycle_start(neap_task *task, neap_call_args *call);
/* Calls flush and pre_commit, and sets the inputs' `settled` offsets. */
neap_outcome neap_lifecycle_settle(neap_task *task, neap_call_args *call);

typedef enum {
    NEAP_STOP_STRICT,   /* An error fails the job. */
    NEAP_STOP_TOLERANT, /* It is only logged. */
    NEAP_STOP_PATIENT   /* Strict, and there is time for flush and pre_commit to retry. */
} neap_stop_manner;

typedef enum {
    NEAP_STOP_POSTPONED, /* The task still runs, and waits to flush. */
    NEAP_STOPPED_CLEANLY,
    NEAP_STOPPED_WITH_ERROR, /* A later step raised, but the `settled` offsets hold. */
    NEAP_STOPPED_UNSETTLED   /* flush or pre_commit did not succeed, so what the task buffered may be lost. */
} neap_stopped;

/* Undoes whatever has started, running every step even if one raises. */
neap_stopped neap_lifecycle_stop(neap_task *task, neap_stop_manner manner);
void neap_lifecycle_stop_container(neap_container *container, bool tolerant);
/* Lets go of the task's code without running any. */
void neap_lifecycle_forget(neap_task *task);

#endif
