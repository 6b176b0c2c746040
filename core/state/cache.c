#include "cache.h"

#include <assert.h>
#include <stdlib.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "neap/text.h"

#define CHUNK_BYTES ((size_t)NEAP_ENTRY_ALIGNMENT << NEAP_CHUNK_BITS)
#define INLINE_VALUE_LIMIT 256
#define FIRST_SLOT_COUNT 64

typedef struct {
    size_t capacity;
    char value[];
} outside_block;

void neap_cache_init(neap_cache *cache)
{
    /* A secret seed, so that no producer can choose keys that collide. */
    char secret[NEAP_ID_SIZE];
    neap_text_random_id(secret);
    *cache = (neap_cache){.seed = strtoull(secret, NULL, 16)};
}

uint32_t neap_cache_hash(const neap_cache *cache, neap_bytes key)
{
    return (uint32_t)XXH3_64bits_withSeed(key.data, key.size, cache->seed);
}

static outside_block *block_of(neap_entry *entry)
{
    if (!entry->outside)
        return NULL;
    char *value;
    memcpy(&value, neap_entry_room(entry), sizeof value);
    return (outside_block *)(value - offsetof(outside_block, value));
}

static void free_block(neap_cache *cache, outside_block *block)
{
    if (!block)
        return;
    cache->bytes -= sizeof *block + block->capacity;
    cache->outside_count--;
    free(block);
}

void neap_cache_clear(neap_cache *cache)
{
    for (size_t i = 0; i < cache->slot_count && cache->outside_count > 0; i++)
        if (cache->slots[i].ref)
            free_block(cache, block_of(neap_cache_entry(cache, cache->slots[i].ref)));
    for (size_t i = 0; i < cache->chunk_count; i++)
        free(cache->chunks[i]);
    free(cache->chunks);
    free(cache->slots);
    *cache = (neap_cache){.seed = cache->seed};
}

static void place(neap_cache *cache, neap_slot slot)
{
    size_t mask = cache->slot_count - 1, at = slot.hash & mask;
    while (cache->slots[at].ref)
        at = (at + 1) & mask;
    cache->slots[at] = slot;
}

static void grow_slots(neap_cache *cache)
{
    neap_slot *old = cache->slots;
    size_t old_count = cache->slot_count;
    cache->slot_count = old_count ? old_count * 2 : FIRST_SLOT_COUNT;
    cache->slots = neap_alloc(cache->slot_count, sizeof *old);
    cache->bytes += (cache->slot_count - old_count) * sizeof *old;
    for (size_t i = 0; i < old_count; i++)
        if (old[i].ref)
            place(cache, old[i]);
    free(old);
}

static void add_chunk(neap_cache *cache)
{
    size_t count = cache->chunk_count++;
    assert(count < 1U << (32 - NEAP_CHUNK_BITS));
    if ((count & (count - 1)) == 0)
        cache->chunks = neap_realloc(cache->chunks, (count ? count * 2 : 1) * sizeof *cache->chunks);
    cache->chunks[count] = neap_realloc(NULL, CHUNK_BYTES);
    cache->chunk_used = count ? 0 : NEAP_ENTRY_ALIGNMENT; /* Reference 0 stands for none. */
}

static size_t aligned(size_t size)
{
    return (size + NEAP_ENTRY_ALIGNMENT - 1) & ~(size_t)(NEAP_ENTRY_ALIGNMENT - 1);
}

neap_ref neap_cache_add(neap_cache *cache, neap_bytes key, uint32_t hash)
{
    size_t fixed = offsetof(neap_entry, bytes) + key.size;
    size_t size = aligned(fixed + NEAP_ENTRY_LEAST_ROOM);
    if (cache->chunk_count == 0 || cache->chunk_used + size + INLINE_VALUE_LIMIT > CHUNK_BYTES)
        add_chunk(cache);
    neap_ref ref =
        (neap_ref)((cache->chunk_count - 1) << NEAP_CHUNK_BITS | cache->chunk_used / NEAP_ENTRY_ALIGNMENT);
    cache->chunk_used += size;
    cache->bytes += size;

    neap_entry *entry = neap_cache_entry(cache, ref);
    *entry = (neap_entry){.key_size = (uint16_t)key.size, .room = (uint16_t)(size - fixed)};
    if (key.size)
        memcpy(entry->bytes, key.data, key.size);
    memset(neap_entry_room(entry), 0, NEAP_ENTRY_LEAST_ROOM);

    if (++cache->entry_count * 4 > cache->slot_count * 3)
        grow_slots(cache);
    place(cache, (neap_slot){hash, ref});
    return ref;
}

/* The newest entry can still take more of its chunk, which is how most entries come by their size. */
static void widen(neap_cache *cache, neap_entry *entry, size_t room)
{
    const char *unused = cache->chunks[cache->chunk_count - 1] + cache->chunk_used;
    if (room > INLINE_VALUE_LIMIT || neap_entry_room(entry) + entry->room != unused)
        return;
    size_t extra = aligned(room - entry->room);
    entry->room += extra;
    cache->chunk_used += extra;
    cache->bytes += extra;
}

static void fill(char *value, neap_bytes head, neap_bytes body)
{
    if (body.size)
        memmove(value + head.size, body.data, body.size);
    if (head.size == 1)
        value[0] = head.data[0];
    else if (head.size)
        memcpy(value, head.data, head.size);
}

static void set_elsewhere(neap_cache *cache, neap_entry *entry, neap_bytes head, neap_bytes body)
{
    size_t size = head.size + body.size, roomy = size + size / 8;
    outside_block *old = block_of(entry);
    if (old && size <= old->capacity && size > old->capacity / 4) {
        fill(old->value, head, body);
        return;
    }
    if (size > entry->room)
        widen(cache, entry, roomy);
    entry->outside = size > entry->room;
    if (entry->outside) {
        outside_block *block = neap_realloc(NULL, sizeof *block + roomy);
        block->capacity = roomy;
        cache->bytes += sizeof *block + roomy;
        cache->outside_count++;
        char *value = block->value;
        fill(value, head, body);
        memcpy(neap_entry_room(entry), &value, sizeof value);
    } else {
        fill(neap_entry_room(entry), head, body);
    }
    free_block(cache, old);
}

void neap_cache_set(neap_cache *cache, neap_entry *entry, neap_bytes head, neap_bytes body)
{
    size_t size = head.size + body.size;
    if (entry->outside || size > entry->room)
        set_elsewhere(cache, entry, head, body);
    else
        fill(neap_entry_room(entry), head, body);
    if (size == 0)
        memset(neap_entry_room(entry), 0, NEAP_ENTRY_LEAST_ROOM);
    entry->size = (uint32_t)size;
}
