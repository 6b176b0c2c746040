/* Asks the system where outputs go, and remembers for each task which topics were missing.
 *
 * The system soon forgets that answer, and a call that is made again to hear it would only wait once more. So
 * a task keeps it until it has moved past the place where it asked, or the topic is found. */
#ifndef NEAP_DESTINATIONS_H
#define NEAP_DESTINATIONS_H

#include "runtime.h"

neap_lookup neap_destinations_find(neap_task *task, const neap_stream *output, const char *topic,
                                   neap_destination **destination, neap_error *error);
/* Keeps such an answer for the task as it stands at `progress`. */
void neap_destinations_note_missing(neap_task *task, const char *topic, const char *reason, int64_t progress);
/* The task is going back to its checkpoint, and needs what it has noted when it comes this far again. */
void neap_destinations_keep_for_replay(neap_task *task);
/* Forgets what was noted; what was kept for a replay only if `all`. */
void neap_destinations_forget(neap_task *task, bool all);

#endif
