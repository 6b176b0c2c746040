/* Takes tasks from LOCATING to RUNNING: their checkpoints, their state and tables, and then their code. */
#ifndef NEAP_STARTUP_H
#define NEAP_STARTUP_H

#include "runtime.h"

void neap_startup_advance(neap_container *container);
/* The system's answer to `locate`. */
void neap_startup_located(neap_container *container);
/* Frees the lookup in flight, once the system is gone. */
void neap_startup_discard_lookup(neap_container *container);

/* Lets a task whose code has started run, at first or after a reload. */
void neap_startup_complete(neap_task *task);

#endif
