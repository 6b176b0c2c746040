/* Where a task starts in each of its inputs, and opening and closing their readers. */
#ifndef NEAP_INPUTS_H
#define NEAP_INPUTS_H

#include "runtime.h"

/* Takes the committed offsets from the task's locations, and forgets all else about its inputs. */
void neap_inputs_reset(neap_task *task);
/* Fails a job with state, whose input no longer has as many partitions as `before`. */
void neap_inputs_refuse_resize(neap_container *container, int source, int64_t before, int32_t now);
/* A job may gain and lose inputs. One that has none of the stamp's is another job, and has failed. */
bool neap_inputs_own_state(neap_task *task, const json_t *stamp);
/* Whether the task's state was built from these inputs, with these partition counts. If not, the job has
 * failed. */
bool neap_inputs_match_state(neap_task *task);
/* Opens each input at what the script asked for, else at the checkpoint, else at its default. False if that
 * is no longer in the log and the job has failed. */
bool neap_inputs_open(neap_task *task);
/* Goes back to the `settled` offsets, so that what was read after them is read again. */
void neap_inputs_rewind(neap_task *task);
void neap_inputs_close(neap_task *task);

#endif
