/* A Lua state's allocator, which enforces lua.memory.limit.mb. */
#ifndef NEAP_LUA_HEAP_H
#define NEAP_LUA_HEAP_H

#include "watchdog.h"

#define NEAP_LUA_SIZE_STEP 16
#define NEAP_LUA_SIZE_CLASSES 64

typedef struct {
    size_t used_bytes, limit_bytes, spare_bytes;
    void *spare_blocks[NEAP_LUA_SIZE_CLASSES]; /* By size; each starts with the address of the next. */
    const neap_time_limit *watched;            /* Knows the running coroutine, and has the site. */
} neap_heap;

/* There is no limit unless `limit_mb` is positive. */
void neap_heap_configure(neap_heap *heap, int64_t limit_mb, const neap_time_limit *watched);
/* A lua_Alloc, whose first argument is the heap. */
void *neap_heap_allocate(void *argument, void *block, size_t old_size, size_t new_size);
/* Makes collections rarer while the heap is small. */
void neap_heap_add_ballast(neap_heap *heap, lua_State *L);
/* After the state is closed. */
void neap_heap_close(neap_heap *heap);

#endif
