/* A host as its own files see it. host.c writes it, but for the parts that name another file. */
#ifndef NEAP_LUA_HOST_PARTS_H
#define NEAP_LUA_HOST_PARTS_H

#include "bindings.h"
#include "heap.h"
#include "host.h"
#include "source_cache.h"

typedef struct {
    neap_host base;
    lua_State *L;
    neap_lua_options options; /* Its path and stand-ins have expired; `sources` has them. */
    neap_sources *sources;

    neap_bindings bindings;             /* bindings/ */
    neap_heap heap;                     /* heap.c */
    neap_time_limit limit;              /* watchdog.c: the entry in progress, and whether it is late. */
    int methods[NEAP_CALL_DISPOSE + 1]; /* calls.c: references to the task's functions, or LUA_REFNIL. */
    bool ran_out;                       /* enter.c: the last call to fail did so for want of memory. */
    neap_buffer descriptor;             /* load.c */
    neap_buffer warning;                /* output.c */
} neap_lua_host;

/* Only for a host's own state and its coroutines, once the bindings are open. */
static inline neap_lua_host *neap_lua_host_of(lua_State *L)
{
    return (neap_lua_host *)((char *)neap_bindings_of(L) - offsetof(neap_lua_host, bindings));
}

/* Runs `body`, protected and under the time limit, with `argument` as a light userdata at index 1. `call` is
 * NULL unless the runtime asked for it. Never nested. */
neap_outcome neap_lua_enter(neap_lua_host *host, lua_CFunction body, const void *argument,
                            const neap_call_args *call, neap_raised *raised);
/* The same in a coroutine, for a call that may wait; or resumes that. */
neap_outcome neap_lua_enter_coroutine(neap_lua_host *host, lua_CFunction body, const neap_call_args *call,
                                      neap_raised *raised);
/* For a body that has served a message. True if the call now has another, whose time has begun; if false,
 * the body must return at once. */
bool neap_lua_proceed(neap_lua_host *host);
/* Like neap_lua_enter, for work of the host's own. */
bool neap_lua_run(neap_lua_host *host, lua_CFunction body, const void *argument, neap_error *error);

/* Sends `print`, warnings and the default output to the log or standard error. */
void neap_lua_capture_output(lua_State *L);
/* Pushes the table behind `neap.log`. */
void neap_lua_push_log(lua_State *L);
/* Bodies for neap_lua_run. The first takes the host, and fills `descriptor`; the second takes the job. */
int neap_lua_load_job(lua_State *L);
int neap_lua_load_modules(lua_State *L);
/* A lua_CFunction. Caches the methods of a task module, and returns the list of their names. */
int neap_lua_adopt_task(lua_State *L);
/* Makes what an attached host needs for its job, the first time. */
void neap_lua_bind(lua_State *L);
/* Methods of the host. */
neap_outcome neap_lua_call(neap_host *base, const neap_call_args *call, neap_raised *raised);
void neap_lua_cancel(neap_host *base, const neap_call_args *call);
bool neap_lua_transcode(neap_host *base, const neap_record *record, bool is_key, neap_serde_form form,
                        neap_buffer *out, neap_error *error);

#endif
