/* The rig as a userdata. Its methods only convert: neap/testing.lua judges what a spec asks for.
 *
 * A method that can fail returns nil and the reason. The rig listens to the log only while no Lua of the
 * spec's can run, since a finalizer there may close another rig. */
#ifndef NEAP_TESTING_BINDING_H
#define NEAP_TESTING_BINDING_H

#include <lauxlib.h>

#include "codecs.h"
#include "rig.h"

typedef struct {
    neap_rig rig;
    neap_codecs *codecs;
    /* For the length of one method. They are kept here, so that nothing leaks when Lua raises. */
    neap_buffer given, result;
    neap_queue taken;
} neap_rig_handle;

/* `neap.core`: the native half of `neap.testing`, and the way into Neap for a Lua that is not Neap's own. */
__attribute__((visibility("default"))) int luaopen_neap_core(lua_State *L);

/* The first argument, which has not been closed. */
neap_rig_handle *neap_rig_check_open(lua_State *L);
/* The same, and it has been launched. Its buffers are emptied. */
neap_rig_handle *neap_rig_check(lua_State *L);
/* Pushes nil and the message. */
int neap_rig_refuse(lua_State *L, const neap_error *error);

/* Those that write to the job's topics or read what it has done. */
extern const luaL_Reg neap_rig_data_methods[];

static inline neap_bytes neap_rig_opt_bytes(lua_State *L, int index)
{
    neap_bytes bytes;
    bytes.data = luaL_optlstring(L, index, NULL, &bytes.size);
    return bytes;
}

#endif
