/* Blocks of memory that keep their addresses, and are freed together. Zeroed is empty. */
#ifndef NEAP_ARENA_H
#define NEAP_ARENA_H

#include "neap/bytes.h"

typedef struct {
    neap_buffer blocks;
} neap_arena;

__attribute__((returns_nonnull)) void *neap_arena_alloc(neap_arena *arena, size_t count,
                                                        size_t size); /* Zeroed. */
/* Takes over a block from malloc, and returns it. */
void *neap_arena_adopt(neap_arena *arena, void *block);
void neap_arena_free(neap_arena *arena);

#endif
