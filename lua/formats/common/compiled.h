/* What every compiled decoder or encoder starts with: its userdata, its memory, and the Lua values that it
 * keeps, such as its fields' names. All but the last three may raise, and nothing leaks then. */
#ifndef NEAP_FORMATS_COMPILED_H
#define NEAP_FORMATS_COMPILED_H

#include <lauxlib.h>

#include "annotations.h"
#include "neap/arena.h"
#include "shared.h"

typedef struct {
    neap_codecs *codecs;
    int kept_ref, kept_count;
    neap_arena arena;
} neap_compiled;

/* Pushes a zeroed userdata of `size` bytes, whose struct starts with a neap_compiled. */
void *neap_compiled_push(neap_codecs *codecs, lua_State *L, size_t size);
/* Zeroed memory that keeps its address, and lasts as long as the userdata. */
__attribute__((returns_nonnull)) void *neap_compiled_alloc(neap_compiled *self, size_t count, size_t size);

/* These give the value's slot in the table of kept values. Slots are given in order, from 1. The first pops
 * the value. */
int neap_compiled_keep(neap_compiled *self, lua_State *L);
int neap_compiled_keep_name(neap_compiled *self, lua_State *L, const char *name);
/* Keeps what neap_annotations_push gives. */
int neap_compiled_keep_annotations(neap_compiled *self, lua_State *L, const char *name, int type);

/* Ask before each record. As a state closes, a script's finalizer may run after the userdata's. */
static inline bool neap_compiled_is_usable(const neap_compiled *self, neap_error *error)
{
    return self->kept_ref != LUA_NOREF || neap_fail(error, "the job's code is being unloaded");
}

/* Pushes that table, and gives its index on the stack. */
static inline int neap_compiled_push_kept(const neap_compiled *self, lua_State *L)
{
    lua_rawgeti(L, LUA_REGISTRYINDEX, self->kept_ref);
    return lua_gettop(L);
}

/* Pushes the annotation that those at `slot` have for a table, and gives its type. Both indexes are absolute.
 */
static inline int neap_push_annotation(lua_State *L, int kept, int slot, int table)
{
    lua_rawgeti(L, kept, slot);
    lua_pushvalue(L, table);
    int type = lua_rawget(L, -2);
    lua_replace(L, -2);
    return type;
}

#endif
