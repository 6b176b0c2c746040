/* How long each of a task's inputs has been caught up and silent. Only time in which the task saw that
 * counts, so a freeze, a hold or a broker's absence makes no partition idle. */
#ifndef NEAP_SILENCE_H
#define NEAP_SILENCE_H

#include <jansson.h>

#include "environment.h"

/* After this much, a partition no longer holds others back. */
#define NEAP_IDLE_MS 60000

typedef struct {
    int64_t silent_ms; /* Since the last record whose time counts. */
    int64_t heard_ms;  /* The wall time of that record, or of the first start. */
    bool caught_up;
} neap_input_silence;

typedef struct {
    neap_input_silence *inputs;
    int64_t counted_ms, moved_ms, trusted_from_ms;
} neap_silence;

void neap_silence_init(neap_silence *silence, const neap_job *job);
void neap_silence_free(neap_silence *silence);
/* From a checkpoint's metadata, and into one. A run that only catches up never sees a silence last, so it
 * takes that from the runs before it. */
void neap_silence_restore(neap_task *task, const json_t *metadata);
void neap_silence_describe(const neap_task *task, json_t *metadata);

/* Time has moved in an input, or with a repartition's source in another task. */
void neap_silence_break(neap_task *task, int source);
/* At the start of each turn. */
void neap_silence_count(neap_task *task);

static inline int64_t neap_silence_of(const neap_silence *silence, int source)
{
    return silence->inputs[source].caught_up ? silence->inputs[source].silent_ms : 0;
}

#endif
