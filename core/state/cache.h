/* A hash table of keys and values, packed for size. It only grows, until it is cleared as a whole.
 *
 * An entry never moves, and a 32-bit reference names it. Its value follows its key where that fits, and is
 * overwritten in place; a long value lives in a block of its own. An entry may also record that its key is
 * absent. */
#ifndef NEAP_CACHE_H
#define NEAP_CACHE_H

#include "hash.h"

/* A reference is a chunk's number, then these bits for a position in it, in units of alignment. */
#define NEAP_CHUNK_BITS 13
#define NEAP_ENTRY_ALIGNMENT 4
#define NEAP_ENTRY_LEAST_ROOM 8

typedef uint32_t neap_ref; /* 0 for none. */

typedef struct {
    uint32_t size; /* Of the value; 0 when the key is absent. */
    uint16_t key_size;
    uint16_t room; /* After the key. While the key is absent it starts zeroed, and is the owner's to use. */
    bool outside : 1;                          /* The room holds the address of the value. */
    bool dirty : 1, changed : 1, undoable : 1; /* The owner's; see state.h. */
    char bytes[];
} neap_entry;

typedef struct {
    uint32_t hash;
    neap_ref ref;
} neap_slot;

typedef struct {
    neap_slot *slots;
    size_t slot_count, entry_count;
    char **chunks;
    size_t chunk_count, chunk_used;
    size_t outside_count;
    size_t bytes; /* All the memory in use. */
    uint64_t seed;
} neap_cache;

void neap_cache_init(neap_cache *cache);
/* Frees all its memory, and leaves it ready for use. */
void neap_cache_clear(neap_cache *cache);
/* Adds a key that it does not hold, as absent. */
neap_ref neap_cache_add(neap_cache *cache, neap_bytes key, uint32_t hash);
/* Makes the value `head` and then `body`, which may lie in the old value; or absent, if both are empty. */
void neap_cache_set(neap_cache *cache, neap_entry *entry, neap_bytes head, neap_bytes body);

static inline neap_entry *neap_cache_entry(const neap_cache *cache, neap_ref ref)
{
    size_t position = ref & ((1U << NEAP_CHUNK_BITS) - 1);
    return (neap_entry *)(cache->chunks[ref >> NEAP_CHUNK_BITS] + position * NEAP_ENTRY_ALIGNMENT);
}

static inline neap_bytes neap_entry_key(const neap_entry *entry)
{
    return (neap_bytes){entry->bytes, entry->key_size};
}

static inline char *neap_entry_room(neap_entry *entry)
{
    return entry->bytes + entry->key_size;
}

/* Nil when the key is absent. */
static inline neap_bytes neap_entry_value(const neap_entry *entry)
{
    const char *room = entry->bytes + entry->key_size, *data = room;
    if (entry->outside)
        memcpy(&data, room, sizeof(char *));
    return entry->size ? (neap_bytes){data, entry->size} : NEAP_NIL;
}

static inline uint32_t neap_cache_hash(const neap_cache *cache, neap_bytes key)
{
    return (uint32_t)neap_hash(key, cache->seed);
}

static inline neap_ref neap_cache_find(const neap_cache *cache, neap_bytes key, uint32_t hash)
{
    if (cache->entry_count == 0)
        return 0;
    for (size_t at = hash;; at++) {
        neap_slot slot = cache->slots[at & (cache->slot_count - 1)];
        if (!slot.ref ||
            (slot.hash == hash && neap_bytes_equal(neap_entry_key(neap_cache_entry(cache, slot.ref)), key)))
            return slot.ref;
    }
}

/* A list of references; zeroed is empty. */
typedef struct {
    neap_ref *items;
    size_t count, capacity;
} neap_refs;

void neap_refs_grow(neap_refs *refs);
void neap_refs_free(neap_refs *refs);
/* Puts the list in the order of its entries' keys. */
void neap_refs_sort(neap_refs *refs, const neap_cache *cache);

static inline void neap_refs_push(neap_refs *refs, neap_ref ref)
{
    if (refs->count == refs->capacity)
        neap_refs_grow(refs);
    refs->items[refs->count++] = ref;
}

/* For a walk from the front. The entries lie all over memory, so this asks for a later one in good time. */
static inline neap_entry *neap_refs_visit(const neap_refs *refs, const neap_cache *cache, size_t index)
{
    enum { AHEAD = 12 };
    if (index + AHEAD < refs->count)
        __builtin_prefetch(neap_cache_entry(cache, refs->items[index + AHEAD]));
    return neap_cache_entry(cache, refs->items[index]);
}

#endif
