#include "annotating.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

void neap_protobuf_keep_annotations(protobuf_plan *plan, lua_State *L)
{
    neap_compiled_keep_annotations(&plan->compiled, L, "p", LUA_TSTRING);
    neap_compiled_keep_annotations(&plan->compiled, L, "p", LUA_TTABLE);
}

int neap_protobuf_keep_fractions(protobuf_plan *plan, lua_State *L, const char *name)
{
    int slot =
        neap_compiled_keep_annotations(&plan->compiled, L, lua_pushfstring(L, "p.%s", name), LUA_TNUMBER);
    lua_pop(L, 1);
    return slot;
}

int64_t neap_protobuf_fraction_key(neap_bytes text, int64_t integer)
{
    return text.data ? (int64_t)XXH64(text.data, text.size, 0) : integer;
}
