/* Where a script was when something went wrong. Nothing here allocates, raises or changes a Lua stack, so it
 * also serves a script that has run out of memory or time. */
#ifndef NEAP_LUA_TRACE_H
#define NEAP_LUA_TRACE_H

#include <lua.h>

#include "neap/embedded.h"
#include "neap/error.h"

/* Neap's own modules, which the build embeds, by their paths under lua/: "neap/streams/init.lua". */
extern const neap_embedded_file neap_embedded_modules[];

typedef struct {
    char where[1024]; /* "file:line" of the innermost call in the user's own code; empty if there is none. */
    neap_error traceback;
    bool is_pinned;
} neap_site;

/* Describes the calls of `L` from `level` outwards. */
void neap_site_capture(neap_site *site, lua_State *L, int level);
void neap_site_clear(neap_site *site);
/* A pinned site ignores those two, so that it stays where a call timed out while the call unwinds. */
void neap_site_pin(neap_site *site, bool is_pinned);
/* Writes `message` so that it names a place in the user's code, and none in Neap's own modules. */
void neap_site_locate(const neap_site *site, const char *message, neap_error *error);

#endif
