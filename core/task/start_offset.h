/* Where a task starts in an input: at what its script asked for, else at its checkpoint, else at the input's
 * default; and if that is no longer in the log, where on_offset_gap says. */
#ifndef NEAP_START_OFFSET_H
#define NEAP_START_OFFSET_H

#include <jansson.h>

#include "neap/task.h"

/* Gives an offset, NEAP_START_OLDEST or NEAP_START_UPCOMING. False if the job has failed at a gap. */
bool neap_start_offset_choose(neap_task *task, int source, int64_t requested, int64_t *start);
/* The checkpoint metadata that records where the task was: its state's, or else that of its offsets. */
const json_t *neap_start_offset_metadata(const neap_task *task);

#endif
