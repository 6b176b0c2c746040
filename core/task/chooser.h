/* Picks a task's next record among its inputs.
 *
 * Bootstrap inputs come first, then repartitions, which drain what the job itself produced, then the others
 * by priority. Equals are merged by event time, and a record whose time the host has yet to find comes first
 * for that. An input whose backlog is on its way is waited for, so that the order does not depend on which
 * fetch returns first. A record also waits for its tables, and for an event timer that is to fire before it.
 */
#ifndef NEAP_CHOOSER_H
#define NEAP_CHOOSER_H

#include "flush.h"
#include "neap/task.h"

/* The record stays with its reader until that is popped. With none, `supply` says whether some are coming. */
const neap_record *neap_chooser_peek(neap_task *task, neap_supply *supply);

/* Positive if the first input's records come before the second's, and 0 if they are merged by time. */
int neap_chooser_compare_ranks(const neap_task *task, int a, int b);

/* What must happen before the record that was picked goes to the task. */
typedef enum { NEAP_CLEARED, NEAP_NEEDS_TIME, NEAP_AFTER_TIMER, NEAP_AFTER_TABLE } neap_clearance;
neap_clearance neap_chooser_clear(neap_task *task, const neap_record *record);

#endif
