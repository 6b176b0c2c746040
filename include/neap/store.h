/* An ordered map of bytes: a task's store, or the local copy of a table. Called only from the run loop.
 *
 * Bytes that a store returns hold until the next call on any store. When the storage engine fails, the call
 * returns false and the runtime, which sees the same fault, discards all that the task did since its last
 * checkpoint, whether or not the script catches the error. */
#ifndef NEAP_STORE_H
#define NEAP_STORE_H

#include "neap/bytes.h"
#include "neap/error.h"

#define NEAP_KEY_LIMIT 480          /* In users' stores and tables. */
#define NEAP_RESERVED_KEY_LIMIT 508 /* In Neap's own stores, which put a prefix before users' keys. */

typedef struct neap_store neap_store;

/* `value` is nil when the key is absent or has expired. */
bool neap_store_get(neap_store *store, neap_bytes key, neap_bytes *value, neap_error *error);
/* Copies both. Refuses an over-long key, or a value too large for the changelog. */
bool neap_store_put(neap_store *store, neap_bytes key, neap_bytes value, neap_error *error);
bool neap_store_delete(neap_store *store, neap_bytes key, neap_error *error);
/* Finds the first entry at `from` (of any length) or after it; with `after`, only after it. `key` is nil when
 * there is none. No cursor escapes, so writing between seeks is safe. */
bool neap_store_seek(neap_store *store, neap_bytes from, bool after, neap_bytes *key, neap_bytes *value,
                     neap_error *error);

/* Integer keys are eight big-endian bytes with the sign flipped, which orders them by value. */
static inline void neap_key_from_integer(char *key, int64_t number)
{
    neap_int64_write(key, number ^ INT64_MIN);
}

static inline int64_t neap_key_to_integer(const char *key)
{
    return neap_int64_read(key) ^ INT64_MIN;
}

#endif
