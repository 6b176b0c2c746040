/* Lua frees a whole cycle's garbage at once, which overflows malloc's own small caches. So freed blocks wait
 * here by size, and the next messages use them again while the processor still has them. */
#include "heap.h"

#include <lauxlib.h>
#include <stdlib.h>

#ifdef __SANITIZE_ADDRESS__
#define SPARE_BYTES_LIMIT 0 /* A block that is used again would hide a use after free. */
#else
#define SPARE_BYTES_LIMIT (2 * NEAP_MIB)
#endif
/* A cycle starts when the heap has doubled. Without this, a small job would mark its code every few hundred
 * messages. It is never touched, and so takes no real memory. */
#define BALLAST_BYTES (512 * NEAP_KIB)

/* Lua calls no message handler for want of memory, so this is the last chance to see where the script is. */
__attribute__((cold)) static void *refuse(neap_heap *heap, const void *block)
{
    /* After 5.4.4, a stack cannot be read while it is being resized, and this block may be one. */
    lua_State *running = heap->watched->running;
    if (running && (!block || LUA_VERSION_RELEASE_NUM <= 50404))
        neap_site_capture(heap->watched->site, running, 0);
    else
        neap_site_clear(heap->watched->site);
    return NULL;
}

static size_t class_of(size_t size)
{
    return (size - 1) / NEAP_LUA_SIZE_STEP;
}

static size_t size_of(size_t size_class)
{
    return (size_class + 1) * NEAP_LUA_SIZE_STEP;
}

static void *pop_spare(neap_heap *heap, size_t size_class)
{
    void *block = heap->spare_blocks[size_class];
    heap->spare_blocks[size_class] = *(void **)block;
    heap->spare_bytes -= size_of(size_class);
    return block;
}

static bool has_spare(const neap_heap *heap, size_t size)
{
    return class_of(size) < NEAP_LUA_SIZE_CLASSES && heap->spare_blocks[class_of(size)];
}

static void *take(neap_heap *heap, size_t size)
{
    if (has_spare(heap, size))
        return pop_spare(heap, class_of(size));
    return malloc(class_of(size) < NEAP_LUA_SIZE_CLASSES ? size_of(class_of(size)) : size);
}

static void give_back(neap_heap *heap, void *block, size_t size)
{
    size_t size_class = class_of(size);
    if (size_class >= NEAP_LUA_SIZE_CLASSES || heap->spare_bytes + size > SPARE_BYTES_LIMIT) {
        free(block);
        return;
    }
    *(void **)block = heap->spare_blocks[size_class];
    heap->spare_blocks[size_class] = block;
    heap->spare_bytes += size_of(size_class);
}

static void *resize(neap_heap *heap, void *block, size_t old_size, size_t new_size)
{
    if (class_of(old_size) >= NEAP_LUA_SIZE_CLASSES && class_of(new_size) >= NEAP_LUA_SIZE_CLASSES)
        return realloc(block, new_size);
    void *moved = take(heap, new_size);
    if (moved) {
        memcpy(moved, block, old_size < new_size ? old_size : new_size);
        give_back(heap, block, old_size);
    }
    return moved;
}

/* Apart, so that the usual cases need no stack frame. */
__attribute__((noinline)) static void *allocate_anew(neap_heap *heap, void *block, size_t old_size,
                                                     size_t new_size)
{
    size_t used;
    if (__builtin_add_overflow(heap->used_bytes - old_size, new_size, &used) ||
        (used > heap->limit_bytes && new_size > old_size))
        return refuse(heap, block);
    void *moved = block ? resize(heap, block, old_size, new_size) : take(heap, new_size);
    if (!moved) /* No fault of the message in hand, which task.on.error might skip. */
        neap_exit_out_of_memory();
    heap->used_bytes = used;
    return moved;
}

void *neap_heap_allocate(void *argument, void *block, size_t old_size, size_t new_size)
{
    neap_heap *heap = argument;
    if (block && new_size == 0) {
        heap->used_bytes -= old_size;
        give_back(heap, block, old_size);
        return NULL;
    }
    if (block)
        return allocate_anew(heap, block, old_size, new_size);

    /* For a new block, `old_size` is only the kind of object. */
    if (!has_spare(heap, new_size) || heap->used_bytes + new_size > heap->limit_bytes)
        return new_size ? allocate_anew(heap, NULL, 0, new_size) : NULL;
    heap->used_bytes += new_size;
    block = pop_spare(heap, class_of(new_size));
    neap_prefetch(heap->spare_blocks[class_of(new_size)], new_size); /* For the next message. */
    return block;
}

void neap_heap_configure(neap_heap *heap, int64_t limit_mb, const neap_time_limit *watched)
{
    heap->watched = watched;
    if (limit_mb <= 0 || __builtin_mul_overflow(limit_mb, NEAP_MIB, &heap->limit_bytes))
        heap->limit_bytes = SIZE_MAX;
}

void neap_heap_add_ballast(neap_heap *heap, lua_State *L)
{
    size_t used = heap->used_bytes;
    if (heap->limit_bytes < used + 2 * BALLAST_BYTES) /* It has to fit, for a moment. */
        return;
    lua_newuserdatauv(L, BALLAST_BYTES, 0);
    luaL_ref(L, LUA_REGISTRYINDEX);
    if (heap->used_bytes >= used + BALLAST_BYTES)
        heap->used_bytes -= BALLAST_BYTES; /* It is not the scripts'. */
}

void neap_heap_close(neap_heap *heap)
{
    for (size_t size_class = 0; size_class < NEAP_LUA_SIZE_CLASSES; size_class++)
        while (heap->spare_blocks[size_class])
            free(pop_spare(heap, size_class));
}
