/* An LMDB cursor that checks what it reads. LMDB has no checksums, so each entry carries one, of its key, its
 * value and the key before it. That last part proves that nothing is missing between two neighbours, so
 * "there is no such key" is checked like any other answer. The first key is the catalog's, which must exist.
 * docs/formats.md has the layout.
 *
 * Keys here are whole, with their section. Functions return LMDB's code, and MDB_CORRUPTED for a failed
 * check. They read a file that may be damaged, so call them with a crash handler set. */
#ifndef NEAP_CHECKED_CURSOR_H
#define NEAP_CHECKED_CURSOR_H

#include "catalog.h"

/* An entry's own checksum covers this much of its value. A longer value has a second one, so that passing by
 * it is cheap. */
#define NEAP_CHECKED_HEAD_BYTES 256

typedef struct {
    MDB_cursor *lmdb;
    uint32_t last_key_hash; /* No entry follows the last key, so the catalog keeps this. */
    size_t page_bytes;
    size_t open_bytes; /* An estimate of what the transaction holds; 0 only if nothing was written. */

    /* When the key before an entry changes, the whole entry is written again. For a long value that waits
     * here, where a run of inserts before one entry, or of deletes, adds up to one write. */
    char pending_key[NEAP_ENGINE_KEY_ROOM];
    size_t pending_size; /* 0 for none. */
    uint32_t pending_change;
    neap_buffer spare;
} neap_cursor;

/* An entry whose key and head are checked, or the end of the file. It holds until the next write. */
typedef struct {
    neap_bytes key; /* Nil at the end. */
    neap_bytes value;
    uint32_t previous_hash; /* Of the key before it. */
} neap_checked_entry;

/* For a new transaction. It fills `stored`, a zeroed catalog, from the file; a new file has none, and gives
 * MDB_NOTFOUND. */
int neap_cursor_open(neap_cursor *cursor, MDB_txn *txn, size_t page_bytes, neap_catalog *stored);
/* The value in an entry's data, unchecked; nil if it cannot hold one. */
neap_bytes neap_cursor_unwrap(MDB_val data);

/* Finds the first entry at `key` or after it. */
int neap_cursor_find(neap_cursor *cursor, neap_bytes key, neap_checked_entry *entry);
/* Moves on from the entry that was found last. */
int neap_cursor_next(neap_cursor *cursor, neap_checked_entry *entry);
/* Checks what follows the head of its value. */
int neap_cursor_check_rest(const neap_checked_entry *entry);

/* `found` is what neap_cursor_find has just given for `key`. A nil value deletes a key that exists. */
int neap_cursor_write(neap_cursor *cursor, const neap_checked_entry *found, neap_bytes key, neap_bytes value);
/* Writes the entry that waits. Call it before a commit. */
int neap_cursor_flush(neap_cursor *cursor);
/* Call it when the transaction has ended. */
void neap_cursor_clear(neap_cursor *cursor);

#endif
