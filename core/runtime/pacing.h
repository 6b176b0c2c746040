/* Keeps checkpoints small enough to commit. A transaction that outlasts its timeout is aborted, and the same
 * changes would meet the same end, so after a slow or failed commit tasks change less between checkpoints.
 * The limit rises again as commits get quick. The container's `pacing` is NULL while there is none. */
#ifndef NEAP_PACING_H
#define NEAP_PACING_H

#include "runtime.h"

/* Before the commit's answer is acted on. */
void neap_pacing_note_commit(neap_container *container, bool succeeded);
/* Whether the task must checkpoint before its next message; if so, it asks for that. */
bool neap_pacing_holds(neap_task *task);

#endif
