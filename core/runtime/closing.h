/* The two ways for a task to end: with a last checkpoint, or by going back to the one it has.
 * Either runs its stop steps at once, and leaves it CLOSING until its commits are answered. */
#ifndef NEAP_CLOSING_H
#define NEAP_CLOSING_H

#include "runtime.h"

/* Falls back on abandoning it if a stop step raises. */
void neap_task_close(neap_task *task);
/* The same, but nobody is waiting: if flush or pre_commit asks for a retry, a later call tries again. */
void neap_task_close_at_end(neap_task *task);
/* Closes it, and marks it to start again. */
void neap_task_restart(neap_task *task);
/* Discards all that it did since its last checkpoint, and marks it to restart. Where commits cover output,
 * the other tasks go back too if any of its output is uncommitted. */
void neap_task_abandon(neap_task *task);
/* Abandons every task, and the output that they have not committed. */
void neap_tasks_abandon_all(neap_container *container);

/* Lets go of its code, readers and tables, and runs no script. */
void neap_task_release(neap_task *task);
/* Before it is freed: drops any parked sends, and what it has heard about topics. */
void neap_task_forget_sends(neap_task *task);

#endif
