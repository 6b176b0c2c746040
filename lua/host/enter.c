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
    raised->retry_ms = 0;

    if (host->limit.late) {
        neap_error_set(&raised->error, "timed out: the call passed task.callback.timeout.ms (%" PRId64 " ms)",
                       host->limit.timeout_ms);
        return raise_at_site(host, raised);
    }
    if (status == LUA_ERRMEM) {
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

__attribute__((cold)) static neap_outcome recover(neap_lua_host *host, int status, neap_raised *raised)
{
    neap_outcome outcome = read_failure(host, status, raised);
    neap_site_pin(&host->bindings.site, false);
    lua_settop(host->L, HANDLER_INDEX);
    if (status == LUA_ERRMEM && !host->limit.late) {
        neap_watchdog_begin(&host->limit, host->L, host->limit.call);
        lua_gc(host->L, LUA_GCCOLLECT);
        neap_watchdog_end();
    }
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

bool neap_lua_proceed(neap_lua_host *host)
{
    const neap_call_args *call = host->limit.call;
    neap_watchdog_end(); /* The runtime may wait for its output, which is no fault of the script's. */
    if (host->limit.late || !call->proceed || !call->proceed(call))
        return false;
    neap_decode_failures_forget(&host->bindings);
    neap_watchdog_begin(&host->limit, host->L, call);
    return true;
}

bool neap_lua_run(neap_lua_host *host, lua_CFunction body, const void *argument, neap_error *error)
{
    neap_raised raised;
    return neap_lua_enter(host, body, argument, NULL, &raised) == NEAP_OK ||
           neap_fail(error, "%s", raised.error.message);
}
