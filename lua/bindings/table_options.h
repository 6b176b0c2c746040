/* The options of a lookup, which all kinds of table take. */
#ifndef NEAP_TABLE_OPTIONS_H
#define NEAP_TABLE_OPTIONS_H

#include "bindings.h"
#include "neap/table.h"

int64_t neap_table_options_read(lua_State *L, int index, bool has_versions);

/* The `as_of` in the options at `index`, as neap/table.h takes it. Raises for what the table cannot do. */
static inline int64_t neap_table_options_as_of(lua_State *L, int index, bool has_versions)
{
    return lua_gettop(L) < index ? NEAP_AS_OF_IN_HAND : neap_table_options_read(L, index, has_versions);
}

#endif
