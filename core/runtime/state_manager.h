/* Looks after local state between calls: saves it when it matches a checkpoint, keeps the caches within
 * state.cache.mb, deletes what has expired, and deals with faults of the storage engine. */
#ifndef NEAP_STATE_MANAGER_H
#define NEAP_STATE_MANAGER_H

#include "task.h"

typedef struct {
    int64_t expire_at_ms;
    int64_t swept_ms;    /* When it last looked for expired entries. */
    size_t cached_bytes; /* In all stores and tables, as of the last step. */
} neap_state_manager;

void neap_state_manager_init(neap_state_manager *manager, const neap_env *env);
/* Before checkpoints are taken, as it may ask for some. */
void neap_state_manager_inspect(neap_state_manager *manager, neap_task_set *set);
/* After they are answered. */
void neap_state_manager_save(neap_task_set *set);
/* Hands cached writes to the storage engine. */
void neap_state_manager_flush(const neap_state_manager *manager, neap_task_set *set);

#endif
