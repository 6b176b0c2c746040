#include "neap/arena.h"

#include <stdlib.h>

void *neap_arena_alloc(neap_arena *arena, size_t count, size_t size)
{
    return neap_arena_adopt(arena, neap_alloc(count, size));
}

void *neap_arena_adopt(neap_arena *arena, void *block)
{
    neap_buffer_append(&arena->blocks, (const void *)&block, sizeof block);
    return block;
}

void neap_arena_free(neap_arena *arena)
{
    for (size_t i = 0; i < arena->blocks.size / sizeof(void *); i++)
        free(((void **)arena->blocks.data)[i]);
    neap_buffer_free(&arena->blocks);
}
