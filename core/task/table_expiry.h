/* Drops the versions of tables' rows that the watermark has passed by a day. A global table goes by the task
 * that is furthest behind. */
#ifndef NEAP_TABLE_EXPIRY_H
#define NEAP_TABLE_EXPIRY_H

#include "call.h"
#include "table_copy.h"

/* Between turns. Does a slice of that in each copy. */
void neap_table_expiry_advance(neap_task_set *set);
/* The time as of which a message at `time_ms` sees the tables. One that is more than a day late gets the same
 * rows whether or not older ones have been dropped yet. */
int64_t neap_table_expiry_limit(neap_task *task, int64_t time_ms);
/* Discards the copy if it has dropped what a message at that time needs, as for a task that has come from
 * another container, or whose offsets were reset. */
void neap_table_expiry_demand(neap_task *task, neap_table_copy *copy, int64_t time_ms);
/* The same for the timers and the panes of a task that has just started. Returns whether it may go on. */
bool neap_table_expiry_admit(neap_task *task);

#endif
