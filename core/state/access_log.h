/* What a call has read from the stores of one state and written to them, in order. A call that waits leaves
 * nothing in the stores: its writes are undone, and made again from this log when it goes on. */
#ifndef NEAP_ACCESS_LOG_H
#define NEAP_ACCESS_LOG_H

#include "neap/store.h"

typedef enum {
    NEAP_ACCESS_GET,
    NEAP_ACCESS_SEEK,
    NEAP_ACCESS_SEEK_AFTER,
    NEAP_ACCESS_PUT,
    NEAP_ACCESS_DELETE,
    NEAP_ACCESS_ASSIGN /* The value has its stored form, or is nil. */
} neap_access;

/* Zeroed is empty. */
typedef struct {
    neap_buffer entries;
    bool has_overflowed; /* It has missed some accesses, and so cannot be replayed. */
} neap_access_log;

/* `found` is the key that a seek gave. */
void neap_access_log_add(neap_access_log *log, neap_store *store, neap_access access, neap_bytes key,
                         neap_bytes found, neap_bytes value);
/* Makes the accesses again. False at the first read that gives something else, or on a fault. */
bool neap_access_log_replay(const neap_access_log *log);
void neap_access_log_clear(neap_access_log *log);

#endif
