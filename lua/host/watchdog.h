/* Ends calls that pass their time limit, on real time. One thread watches for all hosts in the process.
 *
 * A call only counts itself in and out. The thread looks at that count now and then while calls are being
 * made, and sleeps when none is. It signals only a call that is late, and the handler sets a hook that raises
 * at every instruction. If that does not end the call, the process exits with status 1. */
#ifndef NEAP_LUA_WATCHDOG_H
#define NEAP_LUA_WATCHDOG_H

#include "host/state.h"

void neap_watchdog_begin(neap_lua_host *host);
/* After this, `host->late` no longer changes. It may be repeated. */
void neap_watchdog_end(void);
/* Makes `coroutine` the one that is interrupted, at once if the call is late already. */
void neap_watchdog_follow(neap_lua_host *host, lua_State *coroutine);

#endif
