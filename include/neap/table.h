/* Lookups in a table that is read from a topic. Called by the host, from the run loop.
 *
 * A table is named by its index in the job's tables. Its keys are in its key serde's form, in any spelling,
 * except integers, which are as in stores, and those with a schema, which are as the host transcodes them to
 * MessagePack. Values are pairs if neap_stream_rows_have_headers. Bytes that it returns hold until the next
 * call on any table or store. If its local copy fails, the call returns false, and the runtime discards what
 * the task did. */
#ifndef NEAP_TABLE_H
#define NEAP_TABLE_H

#include "neap/task.h"

/* A lookup is as of one of these, or of a time in ms. */
#define NEAP_AS_OF_IN_HAND INT64_MIN
#define NEAP_AS_OF_NOW INT64_MAX

/* `value` is nil when the key has no row. Fails instead if the row would be in another task's partition. */
bool neap_table_get(neap_task *task, int table, neap_bytes key, int64_t as_of, neap_bytes *value,
                    neap_error *error);
/* The core cannot tell whether a key that has missed is a message's own, if either has a schema. So this
 * gives the next such message in hand whose row would be in another partition, for the host to compare, and
 * why in `error`. `at` starts at 0. NULL if none is left. */
const neap_record *neap_table_next_misplaced(neap_task *task, int table, size_t *at, neap_error *error);
/* As neap_store_seek, among the keys before `until` unless that is nil. Both bounds are stored keys. */
bool neap_table_seek(neap_task *task, int table, neap_bytes from, bool after, neap_bytes until, int64_t as_of,
                     neap_bytes *key, neap_bytes *value, neap_error *error);
/* The spelling under which a key is stored and ordered. */
neap_bytes neap_table_stored_key(neap_task *task, int table, neap_bytes key);

#endif
