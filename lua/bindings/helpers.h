/* Functions of the `neap` module that need no job, so they work in any Lua state. lua/neap/meta describes
 * them. */
#ifndef NEAP_LUA_HELPERS_H
#define NEAP_LUA_HELPERS_H

#include <lua.h>

#include "neap/bytes.h"

/* Sets `calendar`, `decimal`, `get` and `time` in the table on top of the stack. */
void neap_helpers_open(lua_State *L);

int neap_time_floor(lua_State *L);
/* calendar(unit, zone) gives function(ms) -> start_ms, end_ms; or else nil and the problem. */
int neap_calendar_create(lua_State *L);

/* Replaces the value on top of the stack with what is at a dotted path, or nil. False if a name is empty. */
bool neap_follow_path(lua_State *L, neap_bytes path);

#endif
