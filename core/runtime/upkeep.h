/* Looks after local state between calls: saves it when it matches a checkpoint, keeps the caches within
 * state.cache.mb, deletes what has expired, and deals with faults of the storage engine. */
#ifndef NEAP_UPKEEP_H
#define NEAP_UPKEEP_H

#include "runtime.h"

/* Before checkpoints are taken, as it may ask for some. */
void neap_upkeep_inspect(neap_container *container);
/* After they are answered. */
void neap_upkeep_save(neap_container *container);
/* Hands cached writes to the storage engine. */
void neap_upkeep_flush(neap_container *container);

#endif
