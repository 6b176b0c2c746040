/* What the files of this folder give to helpers.c, and what they share. */
#ifndef NEAP_LUA_HELPERS_BINDING_H
#define NEAP_LUA_HELPERS_BINDING_H

#include "bindings.h"

extern const luaL_Reg neap_base64_functions[], neap_hash_functions[], neap_hex_functions[],
    neap_time_functions[], neap_url_functions[];

/* Pushes `neap.re`. */
void neap_regex_open(lua_State *L);
/* calendar(unit, zone) gives function(ms) -> start_ms, end_ms; or else nil and the problem. */
int neap_calendar_create(lua_State *L);
int neap_uuid_create(lua_State *L);

/* The last argument, at `index`, is nil or a table. Pushes its value for each of `names`, which end with
 * NULL, right after it. Raises for any other key. */
void neap_helper_push_options(lua_State *L, int index, const char *const *names);
/* Writes two lower-case digits for each byte. */
void neap_hex_write(char *out, const void *bytes, size_t size);
void neap_hex_push(lua_State *L, const void *bytes, size_t size);

#endif
