/* Which tasks the container has: they come and go with the system's events, and restart once closed. */
#ifndef NEAP_ASSIGNMENT_H
#define NEAP_ASSIGNMENT_H

#include "task.h"

typedef struct {
    bool assigned;    /* The first assignment has come. */
    bool rebalancing; /* The group waits for the tasks that are leaving. */
} neap_assignment;

/* For ASSIGNED, REVOKED and LOST. */
void neap_assignment_change(neap_assignment *assignment, neap_task_set *set, const neap_event *event);
/* Reads the sources' partition counts, at the start and for RESIZED. */
void neap_assignment_resize(neap_task_set *set);
/* Removes or restarts the tasks that have finished closing, and answers a revocation. */
void neap_assignment_advance(neap_assignment *assignment, neap_task_set *set);

#endif
