/* Asks the system for tasks' committed offsets, and for where their logs begin and end. One request at a time
 * serves all the tasks that wait. */
#ifndef NEAP_LOCATOR_H
#define NEAP_LOCATOR_H

#include "checkpoint_metadata.h"

/* Zeroed is idle. */
typedef struct {
    neap_buffer request; /* Of neap_location. It is in flight from `send` to `clear`. */
} neap_locator;

/* One task's part of an answer. */
typedef struct {
    neap_location *logs; /* By source. */
    json_t *metadata;    /* The newest that was committed with its offsets, or NULL. */
} neap_located;

void neap_locator_add_task(neap_locator *locator, const neap_env *env, int32_t partition);
void neap_locator_add_global_table(neap_locator *locator, const neap_env *env, int source);
/* Answered by NEAP_EVENT_LOCATED. */
void neap_locator_send(neap_locator *locator, neap_env *env);
/* Once the answer is used, or the system is gone. */
void neap_locator_clear(neap_locator *locator);

/* Replaces `located`. False if a checkpoint is of a newer format. */
bool neap_locator_read_task(const neap_locator *locator, const neap_env *env, int32_t partition,
                            neap_located *located, neap_error *error);
/* Gives a global table's partitions, in order, and returns how many there are. */
size_t neap_locator_read_global_table(const neap_locator *locator, int source, const neap_location **first);
void neap_located_free(neap_located *located);

#endif
