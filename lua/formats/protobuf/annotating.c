#include "annotating.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

static int keep_kind(protobuf_plan *plan, lua_State *L, const char *name, int type)
{
    neap_annotations_push(plan->compiled.codecs, L, name, type);
    return neap_compiled_keep(&plan->compiled, L);
}

void neap_protobuf_keep_annotations(protobuf_plan *plan, lua_State *L)
{
    keep_kind(plan, L, "p", LUA_TSTRING);
    keep_kind(plan, L, "p", LUA_TTABLE);
}

int neap_protobuf_keep_fractions(protobuf_plan *plan, lua_State *L, const char *name)
{
    int slot = keep_kind(plan, L, lua_pushfstring(L, "p.%s", name), LUA_TNUMBER);
    lua_pop(L, 1);
    return slot;
}

int64_t neap_protobuf_fraction_key(neap_bytes text, int64_t integer)
{
    return text.data ? (int64_t)XXH64(text.data, text.size, 0) : integer;
}
