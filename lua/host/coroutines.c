/* Wraps the functions that run another coroutine, since the watchdog must know which one to interrupt. */
#include "host/watchdog.h"

/* Calls upvalue 1 with all the arguments. It is protected so that `running` is put back whatever happens. */
static int call_within(lua_State *L, lua_State *coroutine)
{
    neap_lua_host *host = neap_lua_host_of(L);
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_rotate(L, 1, 1);
    /* The first slot keeps the coroutine alive for as long as the host points to it. */
    lua_pushvalue(L, lua_isnone(L, lua_upvalueindex(2)) ? 2 : lua_upvalueindex(2));
    lua_rotate(L, 1, 1);

    lua_State *before = host->running;
    neap_watchdog_follow(host, coroutine);
    int status = lua_pcall(L, lua_gettop(L) - 2, LUA_MULTRET, 0);
    neap_watchdog_follow(host, before);
    return status == LUA_OK ? lua_gettop(L) - 1 : lua_error(L);
}

static int resume_or_close(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TTHREAD);
    return call_within(L, lua_tothread(L, 1));
}

static int call_wrapped(lua_State *L)
{
    return call_within(L, lua_tothread(L, lua_upvalueindex(2)));
}

static int wrap(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TFUNCTION);
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_pushvalue(L, 1);
    lua_call(L, 1, 1);
    lua_getupvalue(L, -1, 1); /* The library keeps the new coroutine there. */
    lua_pushcclosure(L, call_wrapped, 2);
    return 1;
}

void neap_lua_track_coroutines(lua_State *L)
{
    static const luaL_Reg wrappers[] = {
        {"resume", resume_or_close}, {"close", resume_or_close}, {"wrap", wrap}};
    lua_getglobal(L, "coroutine");
    for (size_t i = 0; i < NEAP_COUNT(wrappers); i++) {
        lua_getfield(L, -1, wrappers[i].name);
        lua_pushcclosure(L, wrappers[i].func, 1);
        lua_setfield(L, -2, wrappers[i].name);
    }
    lua_pop(L, 1);
}
