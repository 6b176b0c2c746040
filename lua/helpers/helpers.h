/* Functions of the `neap` module that need no job, so they work in any Lua state. docs/helpers.md describes
 * them. Their errors quote no argument that may be a message's text. */
#ifndef NEAP_LUA_HELPERS_H
#define NEAP_LUA_HELPERS_H

#include <lua.h>

/* Sets them in the table on top of the stack. It loads no library: each is loaded by its first use. */
void neap_helpers_open(lua_State *L);

#endif
