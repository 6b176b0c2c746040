/* `neap.core`: the native half of `neap.testing`, and the way into Neap for a Lua that is not Neap's own. */
#ifndef NEAP_TESTING_MODULE_H
#define NEAP_TESTING_MODULE_H

#include <lua.h>

__attribute__((visibility("default"))) int luaopen_neap_core(lua_State *L);

#endif
