/* Chooses the partition of a record whose send names none: by its key, as Java's producer does, and for
 * records without keys in runs, so that batches fill. */
#ifndef NEAP_PARTITIONER_H
#define NEAP_PARTITIONER_H

#include "neap/record.h"

#define NEAP_KEYLESS_RUN 256

typedef struct {
    uint32_t keyless_sends;
} neap_partitioner;

/* Numbers a record without a key: by its cause's offset if it has one, so that a replay chooses the same. */
static inline int64_t neap_partitioner_spread(neap_partitioner *partitioner, const neap_record *cause,
                                              int32_t task_partition)
{
    return (cause ? cause->offset : partitioner->keyless_sends++) / NEAP_KEYLESS_RUN + task_partition;
}

static inline int32_t neap_partitioner_choose(neap_bytes key, int64_t spread, int32_t partition_count)
{
    if (partition_count == 1)
        return 0;
    return key.data ? neap_record_partition(key, partition_count) : (int32_t)(spread % partition_count);
}

#endif
