/* A job under test, as a userdata: the real container, over a memory cluster and a manual clock. Its methods
 * only convert, since neap/testing.lua judges what a spec asks for. One that can fail returns nil and why.
 *
 * A container that has stopped or crashed is kept, and never stepped again, until the next launch. So a spec
 * can still read its metrics and look into its Lua state. */
#ifndef NEAP_TESTING_RIG_H
#define NEAP_TESTING_RIG_H

#include <lauxlib.h>

#include "codecs.h"
#include "host.h"
#include "neap/container.h"
#include "neap/scripted_network.h"
#include "neap/store.h"
#include "neap/systems.h"

typedef struct {
    neap_cluster *cluster; /* NULL once the rig is closed. */
    neap_clock clock;
    neap_overrides *overrides;
    neap_container *container;
    neap_system *system;       /* The container's. */
    neap_network *network;     /* Likewise. Its requests wait for the spec's answers. */
    neap_loaded next;          /* The code of a reload, while calls drain. */
    int64_t load_us;           /* How long that took to load. */
    int64_t give_up_us;        /* On the job's present instant. 0 unless a run has stopped for a request. */
    int64_t deadline_ms;       /* The container's next, as of the last run. */
    neap_container *inspector; /* Holds the checkpointed stores while the job is not running. */
    bool crashed, failure_told;
    neap_buffer log; /* Pairs of level and message. */

    /* For the length of one method in data.c. They are kept here, so that nothing leaks when Lua raises. */
    neap_buffer given, result;
    neap_queue taken;
} neap_rig;

/* `neap.core`: the native half of `neap.testing`, and the way into Neap for a Lua that is not Neap's own. */
__attribute__((visibility("default"))) int luaopen_neap_core(lua_State *L);

/* The first argument, which has not been closed. Its buffers are emptied. */
neap_rig *neap_rig_check(lua_State *L);
bool neap_rig_is_running(const neap_rig *rig);
/* Sends the process's log to the rig, and shows only scripts' own lines, until the answer. No Lua of the
 * spec's may run meanwhile, since a finalizer there may close another rig. */
void neap_rig_listen(neap_rig *rig);
/* Stops listening. Pushes true, or nil and the message, and returns how many values that is. */
int neap_rig_answer(lua_State *L, bool succeeded, const neap_error *error);
/* A running task's store, or else what a restart would find in it. Valid until the rig next changes. */
neap_store *neap_rig_store(neap_rig *rig, int store, int32_t partition, neap_error *error);

/* `new_codec(format, files, writer's path, type, reader's path, type)`; the last three may be nil. */
int neap_codec_new(lua_State *L);

/* Those that write to the job's topics or read what it has done. */
extern const luaL_Reg neap_rig_data_methods[];

#endif
