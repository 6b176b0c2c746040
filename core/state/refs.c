/* The sort is a radix sort over a copy of a few bytes of each key, so that a comparison seldom reads an
 * entry. */
#include "refs.h"

#include <stdlib.h>

/* Bytes of the key in a word. The eighth says how many are left, so that a prefix comes first. */
#define WINDOW 7
#define FEW 24

typedef struct __attribute__((packed, aligned(4))) {
    uint64_t word;
    neap_ref ref;
} item;

static uint64_t word_at(const neap_entry *entry, size_t depth)
{
    size_t left = entry->key_size - depth;
    uint64_t word = 0;
    for (size_t i = 0; i < WINDOW; i++)
        word = word << 8 | (i < left ? (unsigned char)entry->bytes[depth + i] : 0);
    return word << 8 | (left > WINDOW ? WINDOW + 1 : left);
}

static bool is_before(const neap_cache *cache, item a, item b)
{
    if (a.word != b.word)
        return a.word < b.word;
    return neap_bytes_compare(neap_entry_key(neap_cache_entry(cache, a.ref)),
                              neap_entry_key(neap_cache_entry(cache, b.ref))) < 0;
}

static void sort_few(const neap_cache *cache, item *items, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        item moving = items[i];
        size_t at = i;
        for (; at > 0 && is_before(cache, moving, items[at - 1]); at--)
            items[at] = items[at - 1];
        items[at] = moving;
    }
}

/* Groups the items by one byte of their words, and says where each group ends. */
static void distribute(item *items, size_t count, int shift, uint32_t ends[256])
{
    uint32_t next[256], total = 0;
    memset(ends, 0, sizeof next);
    for (size_t i = 0; i < count; i++)
        ends[items[i].word >> shift & 0xFF]++;
    for (size_t group = 0; group < 256; group++) {
        next[group] = total;
        ends[group] = total += ends[group];
    }
    for (size_t group = 0; group < 256; group++) {
        while (next[group] < ends[group]) {
            item moving = items[next[group]];
            for (size_t home; (home = moving.word >> shift & 0xFF) != group;) {
                item displaced = items[next[home]];
                items[next[home]++] = moving;
                moving = displaced;
            }
            items[next[group]++] = moving;
        }
    }
}

/* Stops once it has the first `wanted` in their places, and says how many it has. */
static size_t sort_items(const neap_cache *cache, item *items, size_t count, size_t depth, size_t wanted)
{
    if (count <= FEW) {
        sort_few(cache, items, count);
        return count;
    }
    uint64_t differing = 0;
    for (;;) {
        for (size_t i = 1; i < count; i++)
            differing |= items[i].word ^ items[0].word;
        if (differing)
            break;
        depth += WINDOW; /* No two keys are equal, so all these go on. */
        for (size_t i = 0; i < count; i++)
            items[i].word = word_at(neap_cache_entry(cache, items[i].ref), depth);
    }
    int highest = 63 - __builtin_clzll(differing);
    uint32_t ends[256];
    distribute(items, count, highest < 8 ? 0 : highest - 7, ends);
    size_t sorted = 0;
    for (size_t group = 0; group < 256 && sorted < wanted; group++) {
        size_t size = ends[group] - sorted;
        sorted += size > 1 ? sort_items(cache, items + sorted, size, depth, wanted - sorted) : size;
    }
    return sorted;
}

static size_t shared_prefix(const neap_refs *refs, const neap_cache *cache)
{
    neap_bytes shared = neap_entry_key(neap_refs_visit(refs, cache, 0));
    for (size_t i = 1; i < refs->count && shared.size > 0; i++) {
        neap_bytes key = neap_entry_key(neap_refs_visit(refs, cache, i));
        size_t size = 0;
        while (size < shared.size && size < key.size && key.data[size] == shared.data[size])
            size++;
        shared.size = size;
    }
    return shared.size;
}

size_t neap_refs_sort_some(neap_refs *all, const neap_cache *cache, size_t from, size_t wanted)
{
    if (all->count - from < 2)
        return all->count;
    neap_refs *refs = &(neap_refs){.items = all->items + from, .count = all->count - from};
    size_t depth = shared_prefix(refs, cache);
    item *items = neap_realloc(NULL, refs->count * sizeof *items);
    for (size_t i = 0; i < refs->count; i++)
        items[i] = (item){word_at(neap_refs_visit(refs, cache, i), depth), refs->items[i]};
    size_t sorted = sort_items(cache, items, refs->count, depth, wanted);
    for (size_t i = 0; i < refs->count; i++)
        refs->items[i] = items[i].ref;
    free(items);
    return from + sorted;
}

void neap_refs_sort(neap_refs *refs, const neap_cache *cache)
{
    neap_refs_sort_some(refs, cache, 0, SIZE_MAX);
}

void neap_refs_free(neap_refs *refs)
{
    free(refs->items);
    *refs = (neap_refs){0};
}
