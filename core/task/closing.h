/* The two ways for a task to end: with a last checkpoint, or by going back to the one it has.
 * Either runs its stop steps at once, and leaves it CLOSING until its commits are answered. */
#ifndef NEAP_CLOSING_H
#define NEAP_CLOSING_H

#include "task.h"

/* Falls back on abandoning it if a stop step raises. */
void neap_task_close(neap_task *task);
/* The same, but nobody is waiting: if flush or pre_commit asks for a retry, a later call tries again. */
void neap_task_close_at_end(neap_task *task);
/* Closes it, and marks it to start again. */
void neap_task_restart(neap_task *task);
/* Discards all that it did since its last checkpoint, and marks it to restart. Where commits cover output,
 * the other tasks go back too if any of its output is uncommitted. */
void neap_task_abandon(neap_task *task);
/* Takes over what a function of lifecycle.h returned, and is true for NULL. Else it waits, schedules the
 * retry, or halts and abandons the task. */
bool neap_step_succeeded(neap_call *failed);
/* Abandons every task, and the output that they have not committed. */
void neap_tasks_abandon_all(neap_task_set *set);

/* Closes every task with a checkpoint and starts it again, with its tables read afresh. */
void neap_tasks_restart_all(neap_task_set *set);
/* Lets go of all code, readers and tables, and runs no script. */
void neap_tasks_release_all(neap_task_set *set);

#endif
