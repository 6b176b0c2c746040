/* Gives turns in an order that follows from the tasks' positions alone, so that it does not matter where a
 * run was cut: a resumed run on files writes the same bytes as an unbroken one. */
#ifndef NEAP_POSITION_ORDER_H
#define NEAP_POSITION_ORDER_H

#include "task.h"

/* Returns what is left to process. */
neap_supply neap_position_order_run(neap_task_set *set);

#endif
