/* Ends calls that pass their time limit, on real time. One thread watches for all hosts in the process.
 *
 * A call only counts itself in and out. The thread looks at that count now and then while calls are being
 * made, and sleeps when none is. It signals only a call that is late, and the handler sets a hook that raises
 * at every instruction. If that does not end the call, the process exits with status 1. */
#ifndef NEAP_LUA_WATCHDOG_H
#define NEAP_LUA_WATCHDOG_H

#include <signal.h>

#include "neap/host.h"
#include "trace.h"

/* One for each Lua state. The thread that runs scripts and its signal handler use it; the watchdog never. */
typedef struct {
    lua_State *volatile running; /* The coroutine that a late call is interrupted in. */
    volatile sig_atomic_t late;
    int64_t timeout_ms;
    neap_site *site;            /* Pinned where a late call was interrupted. */
    const neap_job *job;        /* With `call`, it names the message of a call that cannot be interrupted. */
    const neap_call_args *call; /* NULL unless the call is the runtime's. */
} neap_time_limit;

void neap_watchdog_configure(neap_time_limit *limit, int64_t timeout_ms, neap_site *site,
                             const neap_job *job);
/* A call starts in `L`, or with NULL in a state that is being closed, which takes no hook. */
void neap_watchdog_begin(neap_time_limit *limit, lua_State *L, const neap_call_args *call);
/* The same for one that has waited, which does not count. If it has run for too long already, it is late, and
 * the function in which it waited must check. */
void neap_watchdog_resume(neap_time_limit *limit, lua_State *L, const neap_call_args *call, int64_t ran_us);
/* How long the call has run so far, in all. */
int64_t neap_watchdog_ran_us(void);
/* Makes `coroutine` the one that is interrupted, at once if the call is late already. */
void neap_watchdog_follow(lua_State *coroutine);
/* After this, `late` no longer changes until the next call begins. It may be repeated. */
void neap_watchdog_end(void);
/* For C code that may run long, where no hook can end the call. It polls the first, lets go of what it holds,
 * and calls the second, which raises if the call is late. Outside a call nothing is late. */
bool neap_watchdog_is_late(void);
void neap_watchdog_check(lua_State *L);
/* For work that cannot poll. If the call is late, the signal handler leaves it at any instruction: so it must
 * take no lock, allocate nothing and not touch Lua. Call neap_watchdog_check before using its result. */
void neap_watchdog_run_abandonable(void (*work)(void *), void *argument);

#endif
