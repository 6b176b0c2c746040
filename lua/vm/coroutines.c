#include "coroutines.h"

#include <lauxlib.h>

/* The upvalues of the library's wrappers. */
#define ALL lua_upvalueindex(1)
#define ORIGINAL lua_upvalueindex(2)
#define WRAPPED lua_upvalueindex(3)

#define HOOK_SIZE 4

/* In the registry. */
#define WAITERS "neap.waiters" /* From each script's coroutine that waits to its call's. */
#define POOL "neap.pool"       /* The set of the calls' coroutines, and the main one. */
#define HOOK "neap.hook"       /* debug.sethook, and its three arguments for those. */

static void push_coroutine(lua_State *L, lua_State *coroutine)
{
    if (!lua_checkstack(coroutine, 1))
        luaL_error(L, "stack overflow");
    lua_pushthread(coroutine);
    lua_xmove(coroutine, L, 1);
}

/* For the coroutine at index 1. */
static void set_waiter(lua_State *L, lua_State *root)
{
    lua_getfield(L, LUA_REGISTRYINDEX, WAITERS);
    lua_pushvalue(L, 1);
    if (root)
        push_coroutine(L, root);
    else
        lua_pushnil(L);
    lua_rawset(L, -3);
    lua_pop(L, 1);
}

/* If that call has been cancelled, the next to resume the coroutine takes over its wait. */
static void refuse_waiter(lua_State *L)
{
    int top = lua_gettop(L);
    lua_getfield(L, LUA_REGISTRYINDEX, WAITERS);
    lua_pushvalue(L, 1);
    if (lua_rawget(L, -2) == LUA_TTHREAD && lua_status(lua_tothread(L, -1)) == LUA_YIELD)
        luaL_error(L, "this coroutine waits in another call; make one for each call");
    lua_settop(L, top);
}

static int resume_waiter(lua_State *L, int status, lua_KContext context);

/* Calls the original with all but the first on the stack, which is the coroutine. It is protected so that the
 * time limit follows the running coroutine whatever happens. */
static int call_within(lua_State *L)
{
    neap_coroutines *all = lua_touserdata(L, ALL);
    lua_pushvalue(L, ORIGINAL);
    lua_insert(L, 2);
    lua_State *before = all->limit->running;
    bool could_yield = all->can_yield;
    all->can_yield &= lua_isyieldable(L);
    neap_watchdog_follow(lua_tothread(L, 1));
    int status = lua_pcall(L, lua_gettop(L) - 2, LUA_MULTRET, 0);
    neap_watchdog_follow(before);
    all->can_yield = could_yield;
    bool waits = all->is_suspending;
    all->is_suspending = false;
    if (status != LUA_OK)
        return lua_error(L);
    if (!waits)
        return lua_gettop(L) - 1;
    set_waiter(L, all->root);
    all->is_suspending = true;
    return lua_yieldk(L, 0, 0, resume_waiter);
}

static int resume_waiter(lua_State *L, int status, lua_KContext context)
{
    (void)status, (void)context;
    lua_settop(L, 1);
    set_waiter(L, NULL);
    if (lua_isnone(L, WRAPPED))
        lua_pushvalue(L, 1);
    return call_within(L);
}

/* Checks the first argument. A script knows its call's coroutine as the main one. */
static lua_State *check_coroutine(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TTHREAD);
    lua_State *root = ((neap_coroutines *)lua_touserdata(L, ALL))->root;
    lua_rawgeti(L, LUA_REGISTRYINDEX, LUA_RIDX_MAINTHREAD);
    if (root && lua_rawequal(L, 1, -1)) {
        push_coroutine(L, root);
        lua_replace(L, 1);
    }
    lua_pop(L, 1);
    return lua_tothread(L, 1);
}

/* The extra first slot keeps the coroutine alive for as long as the time limit points to it. */
static int resume_or_close(lua_State *L)
{
    if (lua_isnone(L, WRAPPED))
        check_coroutine(L);
    lua_pushvalue(L, lua_isnone(L, WRAPPED) ? 1 : WRAPPED);
    lua_insert(L, 1);
    refuse_waiter(L);
    return call_within(L);
}

static int wrap(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TFUNCTION);
    lua_pushvalue(L, ALL);
    lua_pushvalue(L, ORIGINAL);
    lua_pushvalue(L, 1);
    lua_call(L, 1, 1);
    lua_getupvalue(L, -1, 1); /* The library keeps the new coroutine there. */
    lua_pushcclosure(L, resume_or_close, 3);
    return 1;
}

static bool is_root(lua_State *L, const lua_State *coroutine)
{
    return coroutine == ((neap_coroutines *)lua_touserdata(L, ALL))->root;
}

static int yield(lua_State *L)
{
    if (is_root(L, L))
        return luaL_error(L, "attempt to yield from outside a coroutine");
    return lua_yield(L, lua_gettop(L));
}

static int is_yieldable(lua_State *L)
{
    lua_State *coroutine = lua_isnone(L, 1) ? L : check_coroutine(L);
    lua_pushboolean(L, !is_root(L, coroutine) && lua_isyieldable(coroutine));
    return 1;
}

static int running(lua_State *L)
{
    bool is_main = lua_pushthread(L) || is_root(L, L);
    if (is_main)
        lua_rawgeti(L, LUA_REGISTRYINDEX, LUA_RIDX_MAINTHREAD);
    lua_pushboolean(L, is_main);
    return 2;
}

static int status_of(lua_State *L)
{
    check_coroutine(L);
    return lua_tocfunction(L, ORIGINAL)(L);
}

/* For the coroutine on top of the stack. */
static void apply_hook(lua_State *L)
{
    int coroutine = lua_gettop(L);
    if (lua_getfield(L, LUA_REGISTRYINDEX, HOOK) != LUA_TNIL) {
        for (int i = 1; i <= HOOK_SIZE; i++)
            lua_rawgeti(L, coroutine + 1, i);
        lua_pushvalue(L, coroutine);
        lua_insert(L, -HOOK_SIZE);
        lua_call(L, HOOK_SIZE, 0);
    }
    lua_settop(L, coroutine);
}

/* A debugger's hook for the main coroutine is meant for all calls. */
static int set_hook(lua_State *L)
{
    bool is_main = lua_pushthread(L) || is_root(L, L);
    lua_pop(L, 1);
    if (lua_isthread(L, 1) || !is_main)
        return lua_tocfunction(L, ORIGINAL)(L);
    lua_settop(L, HOOK_SIZE - 1);
    lua_tocfunction(L, ORIGINAL)(L);
    lua_createtable(L, HOOK_SIZE, 0);
    for (int i = 1; i <= HOOK_SIZE; i++) {
        lua_pushvalue(L, i == 1 ? ORIGINAL : i - 1);
        lua_rawseti(L, -2, i);
    }
    lua_setfield(L, LUA_REGISTRYINDEX, HOOK);
    lua_getfield(L, LUA_REGISTRYINDEX, POOL);
    for (lua_pushnil(L); lua_next(L, -2); apply_hook(L))
        lua_pop(L, 1);
    return 0;
}

static void add_weak_table(lua_State *L, const char *name)
{
    lua_newtable(L);
    lua_createtable(L, 0, 1);
    lua_pushliteral(L, "kv");
    lua_setfield(L, -2, "__mode");
    lua_setmetatable(L, -2);
    lua_setfield(L, LUA_REGISTRYINDEX, name);
}

static void wrap_library(neap_coroutines *all, lua_State *L, const char *name, const luaL_Reg *wrappers)
{
    lua_getglobal(L, name);
    for (; wrappers->name; wrappers++) {
        lua_pushlightuserdata(L, all);
        lua_getfield(L, -2, wrappers->name);
        lua_pushcclosure(L, wrappers->func, 2);
        lua_setfield(L, -2, wrappers->name);
    }
    lua_pop(L, 1);
}

/* Takes the coroutine on top of the stack. */
static void join_pool(lua_State *L)
{
    apply_hook(L);
    lua_getfield(L, LUA_REGISTRYINDEX, POOL);
    lua_insert(L, -2);
    lua_pushboolean(L, true);
    lua_rawset(L, -3);
    lua_pop(L, 1);
}

void neap_coroutines_open(neap_coroutines *all, lua_State *L, neap_time_limit *limit)
{
    static const luaL_Reg wrappers[] = {
        {"resume", resume_or_close},   {"close", resume_or_close}, {"wrap", wrap},        {"yield", yield},
        {"isyieldable", is_yieldable}, {"running", running},       {"status", status_of}, {NULL, NULL}};
    all->limit = limit;
    add_weak_table(L, WAITERS);
    add_weak_table(L, POOL);
    lua_pushthread(L);
    join_pool(L);
    wrap_library(all, L, "coroutine", wrappers);
    wrap_library(all, L, "debug", (const luaL_Reg[]){{"sethook", set_hook}, {NULL, NULL}});
}

void neap_coroutines_add(neap_coroutines *all, lua_State *L)
{
    neap_coroutine *added = lua_newuserdatauv(L, sizeof *added, 1);
    *added = (neap_coroutine){.L = lua_newthread(L), .next_spare = all->spare};
    lua_pushvalue(L, -1);
    join_pool(L);
    lua_setiuservalue(L, -2, 1);
    added->reference = luaL_ref(L, LUA_REGISTRYINDEX);
    all->spare = added;
}

neap_coroutine *neap_coroutines_take(neap_coroutines *all)
{
    neap_coroutine *taken = all->spare;
    all->spare = taken->next_spare;
    taken->ran_us = 0;
    return taken;
}

int neap_coroutines_resume(neap_coroutines *all, neap_coroutine *coroutine, lua_State *from,
                           const neap_call_args *call)
{
    lua_State *L = all->root = coroutine->L;
    bool is_fresh = lua_status(L) == LUA_OK;
    int count;
    all->can_yield = true;
    if (is_fresh)
        neap_watchdog_begin(all->limit, L, call);
    else
        neap_watchdog_resume(all->limit, L, call, coroutine->ran_us);
    int status = lua_resume(L, from, is_fresh ? lua_gettop(L) - 1 : 0, &count);
    if (status == LUA_YIELD)
        coroutine->ran_us = neap_watchdog_ran_us();
    neap_watchdog_end();
    status = status == LUA_YIELD && !all->is_suspending ? NEAP_STRAY_YIELD : status;
    all->root = NULL;
    all->can_yield = all->is_suspending = false;
    return status;
}

void neap_coroutines_release(neap_coroutines *all, neap_coroutine *coroutine, lua_State *from)
{
    if (lua_status(coroutine->L) == LUA_OK) {
        lua_settop(coroutine->L, 0);
        coroutine->next_spare = all->spare;
        all->spare = coroutine;
        return;
    }
    neap_watchdog_begin(all->limit, coroutine->L, NULL);
    lua_resetthread(all->root = coroutine->L);
    all->root = NULL;
    neap_watchdog_end();
    neap_watchdog_follow(from);
    luaL_unref(from, LUA_REGISTRYINDEX, coroutine->reference);
}

bool neap_coroutines_can_suspend(const neap_coroutines *all, lua_State *L)
{
    /* A C module may have resumed a coroutine by itself. */
    return all->can_yield && all->limit->running == L && lua_isyieldable(L);
}

static int run_again(lua_State *L, int status, lua_KContext function_index)
{
    (void)status;
    lua_CFunction again = lua_tocfunction(L, (int)function_index);
    lua_settop(L, (int)function_index - 1);
    return again(L);
}

int neap_coroutines_suspend(neap_coroutines *all, lua_State *L, lua_CFunction again)
{
    lua_pushcfunction(L, again);
    all->is_suspending = true;
    return lua_yieldk(L, 0, lua_gettop(L), run_again);
}
