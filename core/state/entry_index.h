/* A store's dirty entries that have values, in the order of their keys. Zeroed is not built: only a store
 * that seeks pays for an index. */
#ifndef NEAP_ENTRY_INDEX_H
#define NEAP_ENTRY_INDEX_H

#include <bsd/sys/tree.h>

#include "refs.h"

typedef struct {
    RB_HEAD(neap_index_tree, neap_index_node) tree;
    size_t bytes; /* The memory that it takes. */
    bool built;
} neap_entry_index;

/* Sorts `dirty`. */
void neap_entry_index_build(neap_entry_index *index, neap_refs *dirty, const neap_cache *cache);
/* The entry must not be in it for the first, and must be for the second. */
void neap_entry_index_add(neap_entry_index *index, const neap_entry *entry);
void neap_entry_index_remove(neap_entry_index *index, const neap_entry *entry);
/* The first entry at `from` or after it; with `after`, only after it. NULL when there is none. */
const neap_entry *neap_entry_index_seek(const neap_entry_index *index, neap_bytes from, bool after);
void neap_entry_index_clear(neap_entry_index *index);

#endif
