/* Ends the waits of parked tasks, as the system answers about their topics.
 *
 * If every send is valid, the task goes on as if it had never waited. If one is refused, its call must not
 * stand: it is undone and made again, and this time `send` raises. Where that call cannot be undone alone,
 * the task goes back to its checkpoint. */
#ifndef NEAP_UNPARK_H
#define NEAP_UNPARK_H

#include "task.h"

/* Once in each step, also while the container stops. */
void neap_unpark_tasks(neap_task_set *set, bool rebalancing);

#endif
