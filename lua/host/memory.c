/* The allocator, which enforces lua.memory.limit.mb. */
#include <stdlib.h>

#include "host/state.h"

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

void *neap_lua_allocate(void *argument, void *block, size_t old_size, size_t new_size)
{
    neap_lua_host *host = argument;
    if (!block)
        old_size = 0; /* Lua passes the kind of object in its place. */

    if (new_size == 0) {
        host->memory_used -= old_size;
        free(block);
        return NULL;
    }

    size_t used;
    if (__builtin_add_overflow(host->memory_used - old_size, new_size, &used) ||
        (used > host->memory_limit && new_size > old_size))
        return refuse(host, block);
    void *moved = block ? realloc(block, new_size) : malloc(new_size);
    if (!moved)
        return refuse(host, block);
    host->memory_used = used;
    return moved;
}
