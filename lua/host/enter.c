/* The one way into a host's state, and the way back for errors. */
#include <inttypes.h>

#include "bindings/bindings.h"
#include "host/watchdog.h"

enum { HANDLER_INDEX = 1 };

/* Pushes the best text there is for the error value at index 1. */
static const char *push_error_text(lua_State *L)
{
    if (lua_isstring(L, 1) || luaL_getmetafield(L, 1, "__tostring") != LUA_TNIL)
        return luaL_tolstring(L, 1, NULL);

    neap_lua_host *host = neap_lua_host_of(L);
    neap_error ignored;
    host->value.size = 0;
    if (lua_istable(L, 1) && neap_json_encode(host->codecs, L, 1, &host->value, &ignored))
        return lua_pushlstring(L, host->value.data, host->value.size);
    return lua_pushfstring(L, "an error was raised with a %s value", luaL_typename(L, 1));
}

int neap_lua_explain(lua_State *L)
{
    neap_lua_host *host = neap_lua_host_of(L);
    if (host->interrupted)
        return 1;
    neap_site_capture(&host->site, L, 1);
    if (neap_retry_test(L, 1))
        return 1;

    neap_error located;
    neap_site_locate(&host->site, push_error_text(L), &located);
    lua_pushstring(L, located.message);
    return 1;
}

static void raise_at_site(const neap_lua_host *host, neap_raised *raised)
{
    neap_site_locate(&host->site, raised->error.message, &raised->error);
}

/* Reads the error on top of the stack, without allocating. */
static neap_outcome read_failure(neap_lua_host *host, int status, neap_raised *raised)
{
    lua_State *L = host->L;
    if (host->late && !host->interrupted)
        neap_site_clear(&host->site);
    neap_error_set(&raised->traceback, "%s", host->site.traceback.message);
    raised->decoding = false;
    raised->retry_ms = 0;

    if (host->late) {
        neap_error_set(&raised->error, "timed out: the call passed task.callback.timeout.ms (%" PRId64 " ms)",
                       host->timeout_ms);
        raise_at_site(host, raised);
        return NEAP_RAISED;
    }
    if (status == LUA_ERRMEM) {
        neap_error_set(&raised->error, "not enough memory: scripts may hold lua.memory.limit.mb (%zu MiB)",
                       host->memory_limit / NEAP_MIB);
        raise_at_site(host, raised);
        return NEAP_RAISED;
    }
    const neap_retry *retry = neap_retry_test(L, -1);
    if (retry) {
        raised->retry_ms = retry->delay_ms;
        neap_error_set(&raised->error, "%s", retry->reason);
        return NEAP_RETRY;
    }
    neap_error_set(&raised->error, "%s",
                   lua_type(L, -1) == LUA_TSTRING ? lua_tostring(L, -1) : "an error was raised");
    /* The script may have caught that failure, and raised for another reason. */
    raised->decoding = host->decode_failed && strstr(raised->error.message, host->reason.message);
    if (host->call)
        neap_lua_mark_path(host, &raised->error);
    return NEAP_RAISED;
}

__attribute__((cold)) static neap_outcome recover(neap_lua_host *host, int status, neap_raised *raised)
{
    neap_outcome outcome = read_failure(host, status, raised);
    bool ran_out_of_memory = status == LUA_ERRMEM && !host->late;
    host->late = host->interrupted = false;
    lua_settop(host->L, HANDLER_INDEX);
    if (ran_out_of_memory) {
        neap_watchdog_begin(host);
        lua_gc(host->L, LUA_GCCOLLECT);
        neap_watchdog_end();
        host->late = false;
    }
    return outcome;
}

neap_outcome neap_lua_enter(neap_lua_host *host, lua_CFunction body, void *argument, neap_raised *raised)
{
    host->argument = argument;
    host->decode_failed = false;
    lua_pushcfunction(host->L, body);
    neap_watchdog_begin(host);
    int status = lua_pcall(host->L, 0, 0, HANDLER_INDEX);
    neap_watchdog_end();
    if (status == LUA_OK && !host->late)
        return NEAP_OK;
    return recover(host, status, raised);
}

bool neap_lua_proceed(neap_lua_host *host)
{
    neap_watchdog_end(); /* The runtime may wait for its output, which is no fault of the script's. */
    if (host->late || !host->call->proceed || !host->call->proceed(host->call))
        return false;
    host->decode_failed = false;
    neap_watchdog_begin(host);
    return true;
}

void neap_lua_refuse_retry(const neap_lua_host *host, neap_raised *raised)
{
    const char *reason = raised->error.message;
    neap_error_set(&raised->error, "neap.retry is not allowed here, as this call cannot be made again%s%s",
                   *reason ? ": " : "", reason);
    raise_at_site(host, raised);
}

bool neap_lua_run(neap_lua_host *host, lua_CFunction body, void *argument, neap_error *error)
{
    neap_raised raised;
    neap_outcome outcome = neap_lua_enter(host, body, argument, &raised);
    if (outcome == NEAP_RETRY)
        neap_lua_refuse_retry(host, &raised);
    return outcome == NEAP_OK || neap_fail(error, "%s", raised.error.message);
}
