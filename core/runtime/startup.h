/* Takes tasks from CREATED to RUNNING: their checkpoints, their state and tables, and then their code. */
#ifndef NEAP_STARTUP_H
#define NEAP_STARTUP_H

#include "task.h"

void neap_startup_advance(neap_task_set *set, neap_locator *locator);
/* For the system's answer to the locator. */
void neap_startup_located(neap_task_set *set, neap_locator *locator);

#endif
