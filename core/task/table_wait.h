/* Keeps a message back while one of its task's tables is known to have older rows to read, so that a lookup
 * gives the same row however far the table's reader had come.
 *
 * Rows may be in any order of time, so any unread row may be an older one. A message therefore waits for all
 * the rows that were known when it was, and for no later ones: a table that is always busy cannot starve it.
 */
#ifndef NEAP_TABLE_WAIT_H
#define NEAP_TABLE_WAIT_H

#include "neap/event_time.h"
#include "neap/task.h"

/* For the task's next message, between calls. After true, the loop is woken when the tables have moved. A
 * copy that has dropped versions which the message needs is discarded, and the task then starts again. */
bool neap_table_wait_is_needed(neap_task *task, neap_event_time time);

#endif
