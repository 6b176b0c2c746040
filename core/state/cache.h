/* A hash table of keys and values, packed for size. It only grows, until it is cleared as a whole.
 *
 * An entry never moves, and a 32-bit reference names it. Its value follows its key where that fits, and is
 * overwritten in place; a long value lives in a block of its own. An entry may also record that its key is
 * absent. */
#ifndef NEAP_CACHE_H
#define NEAP_CACHE_H

#include "neap/bytes.h"

/* A reference is a chunk's number, then these bits for a position in it, in units of alignment. */
#define NEAP_CHUNK_BITS 13
#define NEAP_ENTRY_ALIGNMENT 4
#define NEAP_ENTRY_LEAST_ROOM 8

typedef uint32_t neap_ref; /* 0 for none. */

/* The store's part of an entry; state.h says what they mean. */
typedef struct {
    bool dirty : 1, changed : 1, undoable : 1;
} neap_entry_flags;

typedef struct {
    uint32_t size; /* Of the value; 0 when the key is absent. */
    uint16_t key_size;
    uint16_t
        room : 15; /* After the key. While the key is absent it starts zeroed, and is the store's to use. */
    uint16_t outside : 1; /* The room holds the address of the value. */
    neap_entry_flags flags;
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
uint32_t neap_cache_hash(const neap_cache *cache, neap_bytes key);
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

#endif
