/* Calls that may wait run in pooled coroutines. A script cannot tell: to the coroutine library, the call's
 * own is the main one. A wait in a coroutine of the script's suspends each one out to the call's. */
#ifndef NEAP_LUA_COROUTINES_H
#define NEAP_LUA_COROUTINES_H

#include "watchdog.h"

typedef struct neap_coroutine {
    lua_State *L;
    int reference;
    int64_t ran_us; /* Before it was last suspended. */
    struct neap_coroutine *next_spare;
} neap_coroutine;

/* One for each Lua state. */
typedef struct {
    neap_time_limit *limit;
    neap_coroutine *spare;
    lua_State *root;    /* The running call's; NULL if that is not in a coroutine. */
    bool can_yield;     /* Each coroutine from there to the one before the running one. */
    bool is_suspending; /* The yield that is under way is a wait. */
} neap_coroutines;

/* Wraps the coroutine library. */
void neap_coroutines_open(neap_coroutines *all, lua_State *L, neap_time_limit *limit);
/* Makes a spare. May raise. */
void neap_coroutines_add(neap_coroutines *all, lua_State *L);
/* There must be a spare. */
neap_coroutine *neap_coroutines_take(neap_coroutines *all);

/* As a status: a C module has yielded from the call's own coroutine. */
#define NEAP_STRAY_YIELD (-1)

/* Runs the function on its stack, or resumes it, under the time limit. Gives the status of lua_resume. */
int neap_coroutines_resume(neap_coroutines *all, neap_coroutine *coroutine, lua_State *from,
                           const neap_call_args *call);
/* One that is still suspended is closed, which runs its __close methods, and is not used again. */
void neap_coroutines_release(neap_coroutines *all, neap_coroutine *coroutine, lua_State *from);

/* Whether the running C function can suspend the call. */
bool neap_coroutines_can_suspend(const neap_coroutines *all, lua_State *L);
/* To return from that function. When the call is resumed, it runs again with the same arguments. */
int neap_coroutines_suspend(neap_coroutines *all, lua_State *L, lua_CFunction again);

#endif
