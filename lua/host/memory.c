/* The allocator, which enforces lua.memory.limit.mb.
 *
 * Lua frees a whole cycle's garbage at once, which overflows malloc's own small caches. So freed blocks wait
 * here by size, and the next messages use them again while the processor still has them. */
#include <stdlib.h>

#include "host/state.h"

#ifdef __SANITIZE_ADDRESS__
#define SPARE_BYTES_LIMIT 0 /* A block that is used again would hide a use after free. */
#else
#define SPARE_BYTES_LIMIT (2 * NEAP_MIB)
#endif
/* A cycle starts when the heap has doubled. Without this, a small job would mark its code every few hundred
 * messages. It is never touched, and so takes no real memory. */
#define BALLAST_BYTES (256 * NEAP_KIB)

/* Lua calls no message handler for want of memory, so this is the last chance to see where the script is. */
__attribute__((cold)) static void *refuse(neap_lua_host *host, const void *block)
{
    /* After 5.4.4, a stack cannot be read while it is being resized, and this block may be one. */
    bool stack_is_readable = host->running && (!block || LUA_VERSION_RELEASE_NUM <= 50404);
    if (host->interrupted)
        return NULL;
    if (stack_is_readable)
        neap_site_capture(&host->site, host->running, 0);
    else
        neap_site_clear(&host->site);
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

static void *pop_spare(neap_lua_host *host, size_t size_class)
{
    void *block = host->spare_blocks[size_class];
    host->spare_blocks[size_class] = *(void **)block;
    host->spare_bytes -= size_of(size_class);
    return block;
}

static bool has_spare(const neap_lua_host *host, size_t size)
{
    return class_of(size) < NEAP_LUA_SIZE_CLASSES && host->spare_blocks[class_of(size)];
}

static void *take(neap_lua_host *host, size_t size)
{
    if (has_spare(host, size))
        return pop_spare(host, class_of(size));
    return malloc(class_of(size) < NEAP_LUA_SIZE_CLASSES ? size_of(class_of(size)) : size);
}

static void give_back(neap_lua_host *host, void *block, size_t size)
{
    size_t size_class = class_of(size);
    if (size_class >= NEAP_LUA_SIZE_CLASSES || host->spare_bytes + size > SPARE_BYTES_LIMIT) {
        free(block);
        return;
    }
    *(void **)block = host->spare_blocks[size_class];
    host->spare_blocks[size_class] = block;
    host->spare_bytes += size_of(size_class);
}

static void *resize(neap_lua_host *host, void *block, size_t old_size, size_t new_size)
{
    if (class_of(old_size) >= NEAP_LUA_SIZE_CLASSES && class_of(new_size) >= NEAP_LUA_SIZE_CLASSES)
        return realloc(block, new_size);
    void *moved = take(host, new_size);
    if (moved) {
        memcpy(moved, block, old_size < new_size ? old_size : new_size);
        give_back(host, block, old_size);
    }
    return moved;
}

/* Apart, so that the usual cases need no stack frame. */
__attribute__((noinline)) static void *allocate_anew(neap_lua_host *host, void *block, size_t old_size,
                                                     size_t new_size)
{
    size_t used;
    if (__builtin_add_overflow(host->memory_used - old_size, new_size, &used) ||
        (used > host->memory_limit && new_size > old_size))
        return refuse(host, block);
    void *moved = block ? resize(host, block, old_size, new_size) : take(host, new_size);
    if (!moved) /* No fault of the message in hand, which task.on.error might skip. */
        neap_exit_out_of_memory();
    host->memory_used = used;
    return moved;
}

void *neap_lua_allocate(void *argument, void *block, size_t old_size, size_t new_size)
{
    neap_lua_host *host = argument;
    if (block && new_size == 0) {
        host->memory_used -= old_size;
        give_back(host, block, old_size);
        return NULL;
    }
    if (block)
        return allocate_anew(host, block, old_size, new_size);

    /* For a new block, `old_size` is only the kind of object. */
    if (!has_spare(host, new_size) || host->memory_used + new_size > host->memory_limit)
        return new_size ? allocate_anew(host, NULL, 0, new_size) : NULL;
    host->memory_used += new_size;
    block = pop_spare(host, class_of(new_size));
    neap_prefetch(host->spare_blocks[class_of(new_size)], new_size); /* For the next message. */
    return block;
}

void neap_lua_add_ballast(lua_State *L)
{
    neap_lua_host *host = neap_lua_host_of(L);
    size_t used = host->memory_used;
    lua_newuserdatauv(L, BALLAST_BYTES, 0);
    luaL_ref(L, LUA_REGISTRYINDEX);
    if (host->memory_used >= used + BALLAST_BYTES)
        host->memory_used -= BALLAST_BYTES; /* It is not the scripts'. */
}

void neap_lua_free_spare_blocks(neap_lua_host *host)
{
    for (size_t size_class = 0; size_class < NEAP_LUA_SIZE_CLASSES; size_class++)
        while (host->spare_blocks[size_class])
            free(pop_spare(host, size_class));
}
