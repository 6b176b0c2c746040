/* Checked reads and writes of a local copy's entries. LMDB has no checksums, so each entry carries one, of
 * its key, its value and the key before it. That last part, the *link*, proves that nothing is missing
 * between two neighbours, so "there is no such key" is checked like any other answer. The chain starts at the
 * catalog's record, which must exist. docs/formats.md has the layout.
 *
 * Keys here are whole, with their section. Functions return LMDB's code, and MDB_CORRUPTED for a failed
 * check. They read a file that may be damaged, so call them under a guard. */
#ifndef NEAP_CHAIN_H
#define NEAP_CHAIN_H

#include "catalog.h"

/* An entry's own checksum covers this much of its value. A longer value has a second one, so that passing by
 * it is cheap. */
#define NEAP_CHAIN_HEAD_BYTES 256

typedef struct {
    MDB_cursor *cursor;
    uint32_t last_link; /* Of the last key, which no entry follows. */
    size_t page_bytes;
    size_t open_bytes; /* An estimate of what the transaction holds; 0 only if nothing was written. */

    /* Changing a link means writing the whole entry again. So for a long value the latest change waits here,
     * where a run of inserts before one entry, or of deletes, adds up to one write. */
    char relinked_key[NEAP_ENGINE_KEY_ROOM];
    size_t relinked_size; /* 0 for none. */
    uint32_t link_change;
    neap_buffer spare;
} neap_chain;

/* An entry whose key and head are checked, or the end of the chain. It holds until the next write. */
typedef struct {
    neap_bytes key; /* Nil at the end. */
    neap_bytes value;
    uint32_t link; /* Of the key before it. */
} neap_chain_entry;

uint32_t neap_chain_link(neap_bytes key);
/* The value in an entry's data, unchecked; nil if it cannot hold one. */
neap_bytes neap_chain_unwrap(MDB_val data);

/* Finds the first entry at `key` or after it. */
int neap_chain_find(neap_chain *chain, neap_bytes key, neap_chain_entry *entry);
/* Moves on from the entry that was found last. */
int neap_chain_next(neap_chain *chain, neap_chain_entry *entry);
/* Checks what follows the head of its value. */
int neap_chain_check_rest(const neap_chain_entry *entry);

/* `found` is what neap_chain_find has just given for `key`. A nil value deletes a key that exists. */
int neap_chain_write(neap_chain *chain, const neap_chain_entry *found, neap_bytes key, neap_bytes value);
/* Writes the link that waits. Call it before a commit. */
int neap_chain_flush(neap_chain *chain);
/* Call it when the transaction has ended. */
void neap_chain_clear(neap_chain *chain);

#endif
