/* Tells a key that a task's table does not have from one whose row would be in another task's partition.
 *
 * Kafka does not record which partitioner placed a record, so that is inferred from the keys in the copies
 * that the container has. Only a miss is ever refused, and only on evidence that a right job cannot give. */
#ifndef NEAP_TABLE_MISS_H
#define NEAP_TABLE_MISS_H

#include "neap/task.h"
#include "table_copy.h"

/* For a stored key of which the task's own copy has no version. False, with the cause and the remedy, if the
 * table is not partitioned like what looks it up. */
bool neap_table_miss_check(neap_task *task, const neap_table_copy *copy, neap_bytes key, neap_error *error);

#endif
