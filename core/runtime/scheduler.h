/* Decides which task has the next turn: round robin, or where a run must be repeatable, by position. */
#ifndef NEAP_SCHEDULER_H
#define NEAP_SCHEDULER_H

#include "task.h"

typedef struct {
    size_t next_turn;
} neap_scheduler;

/* Runs for a few milliseconds at most, unless one call takes longer. Returns what is left to process. */
neap_supply neap_scheduler_run(neap_scheduler *scheduler, neap_task_set *set);

#endif
