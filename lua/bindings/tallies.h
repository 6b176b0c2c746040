/* Carries a graph's counts from Lua into the container's metrics; see neap/streams/metrics.lua.
 *
 * A metric is the sum over the container's tasks, each of which adds what has changed since it last did. */
#ifndef NEAP_LUA_TALLIES_H
#define NEAP_LUA_TALLIES_H

#include "bindings.h"

/* For neap.native: (context, nodes, tallies, ids, entries). For each of the job's operators, `nodes` has its
 * key in `tallies`, and `ids` that in `entries`. One with no tally passes on all that comes in. */
int neap_tallies_set(lua_State *L);

/* These never raise or allocate, and do nothing for a task that has no tallies. */
void neap_tallies_report(neap_bindings *bindings, const neap_task *task);
/* Before a task is forgotten: its stored entries no longer count. */
void neap_tallies_withdraw(neap_bindings *bindings, const neap_task *task);

#endif
