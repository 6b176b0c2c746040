/* What neap.retry returns: an error value that asks for the call to be made again. */
#include "bindings.h"

static const neap_handle_type retry_type;

const neap_retry *neap_retry_test(lua_State *L, int index)
{
    return neap_handle_test(L, index, &retry_type);
}

static int retry_to_string(lua_State *L)
{
    const neap_retry *retry = neap_handle_check(L, &retry_type);
    lua_pushfstring(L, "retry in %I ms%s%s", (lua_Integer)retry->delay_ms, *retry->reason ? ": " : "",
                    retry->reason);
    return 1;
}

static const neap_handle_type retry_type = {
    .name = "retry",
    .fields = (const luaL_Reg[]){{"delay_ms", NULL}, {"reason", NULL}, {NULL, NULL}},
    .metamethods = (const luaL_Reg[]){{"__tostring", retry_to_string}, {NULL, NULL}},
};

int neap_retry_create(lua_State *L)
{
    int64_t delay_ms = neap_check_ms(L, 1);
    luaL_argcheck(L, delay_ms >= 0, 1, "the delay cannot be negative");
    size_t size = 0;
    const char *reason = lua_isnoneornil(L, 2) ? "" : luaL_tolstring(L, 2, &size);
    neap_retry *retry = neap_handle_push(L, &retry_type, sizeof *retry + size + 1, NULL);
    retry->delay_ms = delay_ms;
    memcpy(retry->reason, reason, size);
    lua_pushinteger(L, delay_ms);
    neap_handle_set(L, "delay_ms");
    lua_pushstring(L, *reason ? reason : NULL);
    neap_handle_set(L, "reason");
    return 1;
}
