/* Dotted paths into a value, as neap.get and a stream's `time` take them. */
#ifndef NEAP_LUA_FIELD_PATH_H
#define NEAP_LUA_FIELD_PATH_H

#include <lua.h>

#include "neap/bytes.h"

/* Replaces the value on top of the stack with what is at a dotted path, or nil. False if a name is empty. */
bool neap_follow_path(lua_State *L, neap_bytes path);

#endif
