/* A list of references to a cache's entries. Zeroed is empty. */
#ifndef NEAP_REFS_H
#define NEAP_REFS_H

#include "cache.h"

typedef struct {
    neap_ref *items;
    size_t count, capacity;
} neap_refs;

void neap_refs_free(neap_refs *refs);
/* Puts the list in the order of its entries' keys. */
void neap_refs_sort(neap_refs *refs, const neap_cache *cache);
/* Goes on from the first `from`, which are in their places, with at least `wanted` more. Returns how many are
 * then. */
size_t neap_refs_sort_some(neap_refs *all, const neap_cache *cache, size_t from, size_t wanted);

static inline void neap_refs_push(neap_refs *refs, neap_ref ref)
{
    if (refs->count == refs->capacity) {
        refs->capacity = refs->capacity ? refs->capacity * 2 : 16;
        refs->items = neap_realloc(refs->items, refs->capacity * sizeof *refs->items);
    }
    refs->items[refs->count++] = ref;
}

static inline void neap_refs_truncate(neap_refs *refs, size_t count)
{
    refs->count = count;
}

/* For a walk from the front. The entries lie all over memory, so this prefetches a later one. */
static inline neap_entry *neap_refs_visit(const neap_refs *refs, const neap_cache *cache, size_t index)
{
    enum { AHEAD = 12 };
    if (index + AHEAD < refs->count)
        __builtin_prefetch(neap_cache_entry(cache, refs->items[index + AHEAD]));
    return neap_cache_entry(cache, refs->items[index]);
}

#endif
