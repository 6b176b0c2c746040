/* Asks the system where outputs go, and remembers for each task which topics were missing.
 *
 * The system soon forgets that answer, and a call that is made again to hear it would only wait once more. So
 * a task keeps it until it has moved past the place where it asked, or the topic is found. */
#ifndef NEAP_DESTINATIONS_H
#define NEAP_DESTINATIONS_H

#include "environment.h"

typedef struct neap_output {
    neap_destination *destination; /* NULL if its sends name their topics. */
    neap_metric *messages;
} neap_output;

typedef struct {
    struct neap_missing_topic *first;
} neap_missing_topics;

/* Finds the destinations of `job`'s outputs; the caller frees the array. NULL if one is missing. */
neap_output *neap_destinations_resolve(const neap_env *env, const neap_job *job, neap_error *error);
void neap_destinations_note_found(neap_output *output, neap_destination *destination);
neap_lookup neap_destinations_find(neap_task *task, const neap_stream *output, const char *topic,
                                   neap_destination **destination, neap_error *error);

/* Keeps an answer of NOT_FOUND for the task as it stands at `progress`. */
void neap_missing_topics_add(neap_task *task, const char *topic, const char *reason, int64_t progress);
/* The task is going back to its checkpoint, and needs what it has noted when it comes this far again. */
void neap_missing_topics_keep_for_replay(neap_missing_topics *topics);
/* Forgets what was noted; what was kept for a replay only if `all`. */
void neap_missing_topics_forget(neap_missing_topics *topics, bool all);

#endif
