/* Deletes a store's entries whose TTL is up. Reads hide them already, so this only gives their space back.
 * The dirty entries and the engine are each swept in their own order, which needs no index. */
#ifndef NEAP_EXPIRY_H
#define NEAP_EXPIRY_H

#include "store.h"

/* How far the sweep has come. Zeroed is the start. */
typedef struct {
    size_t dirty_position;
    bool started; /* In the engine, where `key` is the last that it saw. */
    size_t key_size;
    char key[NEAP_RESERVED_KEY_LIMIT + 1];
} neap_expiry;

/* Looks at the next `budget` entries of each kind, and returns how many it changed. */
size_t neap_expiry_sweep(neap_expiry *sweep, neap_store *store, size_t budget);

#endif
