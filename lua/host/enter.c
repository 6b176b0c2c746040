/* The one way into a host's state, and the way back for errors. */
#include <inttypes.h>

#include "lua_host.h"

enum { HANDLER_INDEX = 1 };

static neap_outcome raise_at_site(const neap_lua_host *host, neap_raised *raised)
{
    neap_site_locate(&host->bindings.site, raised->error.message, &raised->error);
    return NEAP_RAISED;
}

/* Reads the error on top of the stack, without allocating. */
static neap_outcome read_failure(neap_lua_host *host, int status, neap_raised *raised)
{
    lua_State *L = host->L;
    if (host->limit.late)
        neap_site_clear(
            &host->bindings.site); /* Unless the call was interrupted, it is that of an older error. */
    neap_error_set(&raised->traceback, "%s", host->bindings.site.traceback.message);
    raised->decoding = false;
    raised->out_of_memory = status == LUA_ERRMEM && !host->limit.late;
    raised->retry_ms = 0;

    if (host->limit.late) {
        neap_error_set(&raised->error, "timed out: the call passed task.callback.timeout.ms (%" PRId64 " ms)",
                       host->limit.timeout_ms);
        return raise_at_site(host, raised);
    }
    if (raised->out_of_memory) {
        neap_error_set(&raised->error, "not enough memory: scripts may hold lua.memory.limit.mb (%zu MiB)",
                       host->heap.limit_bytes / NEAP_MIB);
        return raise_at_site(host, raised);
    }
    const neap_retry *retry = neap_retry_test(L, -1);
    const neap_call_args *call = host->limit.call;
    bool can_retry = call && call->kind >= NEAP_CALL_CREATE && call->kind <= NEAP_CALL_UNLOAD;
    if (retry && !can_retry) {
        neap_error_set(&raised->error,
                       "neap.retry is not allowed here, as this call cannot be made again%s%s",
                       *retry->reason ? ": " : "", retry->reason);
        return raise_at_site(host, raised);
    }
    if (retry) {
        raised->retry_ms = retry->delay_ms;
        neap_error_set(&raised->error, "%s", retry->reason);
        return NEAP_RETRY;
    }
    neap_error_set(&raised->error, "%s",
                   lua_type(L, -1) == LUA_TSTRING ? lua_tostring(L, -1) : "an error was raised");
    raised->decoding = host->bindings.decode_failures.was_fatal;
    if (call)
        neap_lua_mark_path(&host->bindings, &raised->error);
    return NEAP_RAISED;
}

/* Lua's buffers raise for want of memory without collecting first. */
__attribute__((cold)) static void collect_garbage(neap_lua_host *host, const neap_call_args *call)
{
    neap_watchdog_begin(&host->limit, host->L, call);
    lua_gc(host->L, LUA_GCCOLLECT);
    neap_watchdog_end();
}

__attribute__((cold)) static neap_outcome recover(neap_lua_host *host, int status, neap_raised *raised)
{
    neap_outcome outcome = read_failure(host, status, raised);
    neap_site_pin(&host->bindings.site, false);
    lua_settop(host->L, HANDLER_INDEX);
    if ((host->ran_out = raised->out_of_memory))
        collect_garbage(host, host->limit.call);
    return outcome;
}

neap_outcome neap_lua_enter(neap_lua_host *host, lua_CFunction body, const void *argument,
                            const neap_call_args *call, neap_raised *raised)
{
    neap_decode_failures_forget(&host->bindings);
    lua_pushcfunction(host->L, body);
    lua_pushlightuserdata(host->L, (void *)argument);
    neap_watchdog_begin(&host->limit, host->L, call);
    int status = lua_pcall(host->L, 1, 0, HANDLER_INDEX);
    neap_watchdog_end();
    neap_envelope_set_batch_task(&host->bindings, NULL);
    if (status == LUA_OK && !host->limit.late)
        return NEAP_OK;
    return recover(host, status, raised);
}

static int add_coroutine(lua_State *L)
{
    neap_coroutines_add(&neap_bindings_of(L)->coroutines, L);
    return 0;
}

/* Leaves the error, if there is one, below the status. */
static int give_status(lua_State *L, int status, lua_KContext context)
{
    (void)context;
    lua_pushinteger(L, status == LUA_YIELD ? LUA_OK : status);
    return 2;
}

/* (message handler, body, argument) */
static int protect(lua_State *L)
{
    return give_status(L, lua_pcallk(L, 1, 0, HANDLER_INDEX, 0, give_status), 0);
}

neap_outcome neap_lua_enter_coroutine(neap_lua_host *host, lua_CFunction body, const neap_call_args *call,
                                      neap_raised *raised)
{
    neap_coroutines *all = &host->bindings.coroutines;
    neap_coroutine *coroutine = *call->suspended;
    if (host->ran_out) { /* Calls may have been cancelled since, to make room. */
        host->ran_out = false;
        collect_garbage(host, call);
    }
    if (!coroutine) {
        if (!all->spare && neap_lua_enter(host, add_coroutine, NULL, call, raised) != NEAP_OK)
            return NEAP_RAISED;
        coroutine = neap_coroutines_take(all);
        lua_pushcfunction(coroutine->L, protect);
        lua_pushcfunction(coroutine->L, neap_lua_explain);
        lua_pushcfunction(coroutine->L, body);
        lua_pushlightuserdata(coroutine->L, (void *)call);
    }
    neap_decode_failures_forget(&host->bindings);
    int status = neap_coroutines_resume(all, coroutine, host->L, call);
    neap_envelope_set_batch_task(&host->bindings, NULL);
    *call->suspended = status == LUA_YIELD ? coroutine : NULL;
    if (status == LUA_YIELD)
        return NEAP_WAITS;
    if (status == LUA_OK) {
        status = (int)lua_tointeger(coroutine->L, -1);
        lua_pop(coroutine->L, 1);
    }

    neap_outcome outcome = NEAP_OK;
    if (status == NEAP_STRAY_YIELD) {
        *raised = (neap_raised){.error = {"a C module tried to yield from outside a coroutine"}};
        outcome = NEAP_RAISED;
    } else if (status != LUA_OK || host->limit.late) {
        lua_xmove(coroutine->L, host->L, 1);
        outcome = recover(host, status, raised);
    }
    neap_coroutines_release(all, coroutine, host->L);
    return outcome;
}

void neap_lua_cancel(neap_host *base, const neap_call_args *call)
{
    neap_lua_host *host = (neap_lua_host *)base;
    neap_coroutines_release(&host->bindings.coroutines, *call->suspended, host->L);
    neap_site_pin(&host->bindings.site, false);
    *call->suspended = NULL;
}

bool neap_lua_proceed(neap_lua_host *host)
{
    const neap_call_args *call = host->limit.call;
    neap_watchdog_end(); /* The runtime may wait for its output, which is no fault of the script's. */
    if (host->limit.late || !call->proceed || !call->proceed(call))
        return false;
    neap_decode_failures_forget(&host->bindings);
    neap_watchdog_begin(&host->limit, host->limit.running, call);
    return true;
}

bool neap_lua_run(neap_lua_host *host, lua_CFunction body, const void *argument, neap_error *error)
{
    neap_raised raised;
    return neap_lua_enter(host, body, argument, NULL, &raised) == NEAP_OK ||
           neap_fail(error, "%s", raised.error.message);
}
