/* The part of neap.native through which a call waits. These also serve a Lua state that runs no job. */
#include "neap/waits.h"

#include "bindings.h"

#define REPLY_LIMIT (64 * NEAP_MIB)

/* NULL in a state that is not a host's. */
static neap_bindings *bindings_of(lua_State *L)
{
    return lua_touserdata(L, lua_upvalueindex(1));
}

static neap_task *running_task(const neap_bindings *bindings)
{
    const neap_call_args *call =
        bindings && bindings->coroutines.root ? bindings->coroutines.limit->call : NULL;
    return call ? call->task : NULL;
}

static const char *place_without_waits(const neap_call_args *call)
{
    switch (call ? call->kind : NEAP_CALL_CREATE) {
    case NEAP_CALL_CONTAINER_START:
    case NEAP_CALL_CONTAINER_STOP:
        return "in the container context or a serde's init";
    case NEAP_CALL_DECODE:
    case NEAP_CALL_TIME:
        return "in a serde or a timestamp function";
    case NEAP_CALL_FLUSH:
    case NEAP_CALL_PRE_COMMIT:
        return "in flush or pre_commit, as a checkpoint cannot";
    default:
        return call ? "while a task stops" : "outside a task's call, as while a module is loaded";
    }
}

/* With the script's line, and not that of neap.http, for a script that catches it. */
static void refuse(lua_State *L, const char *problem)
{
    neap_site site = {0};
    neap_error located;
    neap_site_capture(&site, L, 1);
    neap_site_locate(&site, problem, &located);
    lua_pushstring(L, located.message);
    lua_error(L);
}

/* Raises even if the answer is at hand, so that this does not depend on timing. */
static neap_task *check_can_wait(lua_State *L, const char *name)
{
    const neap_bindings *bindings = bindings_of(L);
    neap_task *task = running_task(bindings);
    if (!task)
        refuse(L, lua_pushfstring(
                      L, "%s cannot wait %s; it can in init, process, put, window, timers and a remote table",
                      name, place_without_waits(bindings ? bindings->coroutines.limit->call : NULL)));
    if (!neap_coroutines_can_suspend(&bindings->coroutines, L))
        refuse(L,
               lua_pushfstring(
                   L,
                   "%s cannot wait here, since Lua cannot yield inside a function that C has called, as for "
                   "table.sort, gsub, require, tostring, __gc, a serde or a timestamp function; wait before "
                   "that",
                   name));
    neap_watchdog_check(L);
    return task;
}

static int suspend(lua_State *L, lua_CFunction again)
{
    return neap_coroutines_suspend(&bindings_of(L)->coroutines, L, again);
}

static int sleep_for(lua_State *L)
{
    int64_t duration_ms = neap_check_ms(L, 1);
    luaL_argcheck(L, duration_ms >= 0, 1, "the time cannot be negative");
    return neap_task_sleep(check_can_wait(L, "neap.sleep"), duration_ms) ? 0 : suspend(L, sleep_for);
}

enum { HOST = 1, METHOD, URL, HEADERS, BODY, TIMEOUT, RETRIES, TLS };

/* The table keeps the text. */
static const char *read_tls_field(lua_State *L, const char *name)
{
    const char *text = lua_getfield(L, TLS, name) == LUA_TSTRING ? lua_tostring(L, -1) : NULL;
    lua_pop(L, 1);
    return text;
}

static bool is_in_lookup(lua_State *L)
{
    lua_Debug frame;
    bool found = false;
    for (int level = 1; !found && lua_getstack(L, level, &frame) && lua_getinfo(L, "f", &frame); level++) {
        found = lua_tocfunction(L, -1) == neap_remote_table_get;
        lua_pop(L, 1);
    }
    return found;
}

static neap_fetch read_fetch(lua_State *L)
{
    neap_fetch fetch = {.http = {.method = luaL_checkstring(L, METHOD),
                                 .url = luaL_checkstring(L, URL),
                                 .body = neap_to_bytes(L, BODY),
                                 .timeout_ms = luaL_checkinteger(L, TIMEOUT),
                                 .reply_limit = REPLY_LIMIT,
                                 .is_sent_once = !lua_istable(L, RETRIES)},
                        .host = luaL_checkstring(L, HOST),
                        .retries = lua_istable(L, RETRIES),
                        .is_shared = is_in_lookup(L)};
    for (int i = 0; fetch.retries && i < NEAP_RETRIED_STATUSES; i++, lua_pop(L, 1)) {
        lua_rawgeti(L, RETRIES, i + 1);
        fetch.retried_statuses[i] = (int)lua_tointeger(L, -1);
    }
    if (lua_istable(L, TLS))
        fetch.http.tls = (neap_tls){.ca_location = read_tls_field(L, "ca_file"),
                                    .certificate_location = read_tls_field(L, "certificate_file"),
                                    .key_location = read_tls_field(L, "key_file"),
                                    .key_password = read_tls_field(L, "key_password")};
    fetch.http.headers = neap_headers_pack(L, HEADERS);
    return fetch;
}

/* Gives the status, the headers and the body; or nil, the reason, and whether it is final. */
static int fetch(lua_State *L)
{
    neap_task *task = check_can_wait(L, "neap.http");
    lua_settop(L, TLS);
    neap_fetch request = read_fetch(L);
    const neap_http_reply *reply = neap_task_fetch(task, &request);
    if (!reply)
        return suspend(L, fetch);
    if (reply->status) {
        lua_pushinteger(L, reply->status);
        neap_headers_push(L, reply->headers);
        neap_push_bytes(L, reply->body);
    } else {
        lua_pushnil(L);
        lua_pushstring(L, reply->failure);
        lua_pushboolean(L, reply->is_refused);
    }
    return 3;
}

static int runs_ahead(lua_State *L)
{
    const neap_task *task = running_task(bindings_of(L));
    lua_pushboolean(L, task && neap_task_runs_ahead(task));
    return 1;
}

bool neap_lua_must_await_turn(lua_State *L, neap_task *task)
{
    if (!neap_task_runs_ahead(task))
        return false;
    bool can_suspend = neap_coroutines_can_suspend(&neap_bindings_of(L)->coroutines, L);
    if (!can_suspend)
        neap_task_note_conflict(task);
    return can_suspend;
}

static int await_turn(lua_State *L)
{
    return neap_task_runs_ahead(check_can_wait(L, "a graph")) ? suspend(L, await_turn) : 0;
}

static int begin_again(lua_State *L)
{
    neap_task_note_conflict(check_can_wait(L, "a graph"));
    return suspend(L, begin_again);
}

void neap_lua_repeat_value(const neap_bindings *bindings, void *value, size_t size, bool is_time)
{
    neap_task *task = running_task(bindings);
    if (task)
        neap_task_repeat_value(task, value, size, is_time);
}

void neap_lua_add_waits(lua_State *L)
{
    static const luaL_Reg functions[] = {{"sleep", sleep_for},         {"fetch", fetch},
                                         {"runs_ahead", runs_ahead},   {"await_turn", await_turn},
                                         {"begin_again", begin_again}, {NULL, NULL}};
    lua_getfield(L, LUA_REGISTRYINDEX, NEAP_LUA_BINDINGS);
    luaL_setfuncs(L, functions, 1);
}
