/* How well a Lua value fits each branch of a union. It never refuses, and leaves the stack as it was. */
#ifndef NEAP_AVRO_FIT_H
#define NEAP_AVRO_FIT_H

#include "encoding.h"
#include "neap/avro.h"

/* The lower the better. A branch that keeps a value as it is comes before one that changes its Lua type, and
 * that before one that rounds it. Of equals, the first in the union is best, but records tie. */
typedef uint64_t avro_fit;

#define AVRO_NO_FIT UINT64_MAX

typedef struct {
    int index; /* Absolute. */
    const char
        *label; /* Of the branch that it was decoded from, or NULL. That one is best, if it is exact. */
    const int *symbol_slots;     /* For each enum, by its number: a kept table of its symbols' indexes. */
    const neap_avro_type *named; /* From neap_avro_named_branch, or NULL. That one is worst. */
} avro_candidate;

/* The branch that a table names with its only key, as in Avro's JSON encoding; or NULL. */
const neap_avro_type *neap_avro_named_branch(lua_State *L, const neap_avro_type *type, int table);

/* The best fit that is worse than `after`, which is 0 at first. A table is judged only by its keys, so it may
 * still fail. */
avro_fit neap_avro_next_fit(neap_encoding *to, const neap_avro_type *type, const avro_candidate *value,
                            avro_fit after);

static inline size_t avro_branch_of(avro_fit fit)
{
    return (uint32_t)fit;
}

/* Whether the branch takes the table's only member, and not the table. */
bool neap_avro_fits_by_name(avro_fit fit);
/* Whether both are records, and only their order tells them apart. `later` may be AVRO_NO_FIT. */
bool neap_avro_fits_equally(const neap_avro_type *type, avro_fit fit, avro_fit later);

/* The branch whose error says most about a value that fits none. NULL if none is of its kind. */
const neap_avro_type *neap_avro_nearest_branch(neap_encoding *to, const neap_avro_type *type, int index);

/* -1 if the value is none of the enum's symbols. */
static inline lua_Integer avro_symbol_index(neap_encoding *to, int slot, int index)
{
    lua_rawgeti(to->L, to->kept, slot);
    lua_pushvalue(to->L, index);
    lua_Integer symbol = lua_rawget(to->L, -2) == LUA_TNIL ? -1 : lua_tointeger(to->L, -1);
    lua_pop(to->L, 2);
    return symbol;
}

static inline bool avro_is_nullable(const neap_avro_type *type)
{
    return type->null_branch >= 0 || type->kind == NEAP_AVRO_NULL;
}

#endif
