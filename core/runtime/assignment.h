/* Which tasks the container has: they come and go with the system's events, and restart once closed. */
#ifndef NEAP_ASSIGNMENT_H
#define NEAP_ASSIGNMENT_H

#include "runtime.h"

/* For ASSIGNED, REVOKED and LOST. */
void neap_assignment_change(neap_container *container, const neap_event *event);
/* Reads the sources' partition counts, at the start and for RESIZED. */
void neap_assignment_resize(neap_container *container);
/* Closes every task with a checkpoint and starts it again, with its tables read afresh. */
void neap_assignment_restart_all(neap_container *container);

/* Removes or restarts the tasks that have finished closing, and answers a revocation. */
void neap_assignment_advance(neap_container *container);

/* Runs no script. The task must have been released. */
void neap_task_destroy(neap_task *task);

#endif
