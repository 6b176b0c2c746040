/* Picks a task's next record among its inputs.
 *
 * Bootstrap inputs come first, then repartitions, which drain what the job itself produced, then the others
 * by priority. Equals are merged by timestamp. An input whose backlog is on its way is waited for, so that
 * the order does not depend on which fetch returns first. */
#ifndef NEAP_CHOOSER_H
#define NEAP_CHOOSER_H

#include "flush.h"
#include "neap/task.h"

/* The record stays with its reader until that is popped. With none, `supply` says whether some are coming. */
const neap_record *neap_chooser_peek(neap_task *task, neap_supply *supply);

#endif
