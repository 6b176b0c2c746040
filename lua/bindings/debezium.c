/* Takes the row out of one of Debezium's change events. */
#include "bindings.h"

/* Pushes a field of the value at `index`, or nil, and says whether there is one. */
static bool push_field(lua_State *L, int index, const char *name)
{
    if (lua_istable(L, index))
        return lua_getfield(L, index, name) != LUA_TNIL;
    lua_pushnil(L);
    return false;
}

static bool is_null(lua_State *L, int index)
{
    return lua_isnil(L, index) || neap_codecs_is_null(neap_bindings_of(L)->codecs, L, index);
}

bool neap_debezium_unwrap(lua_State *L, neap_error *error)
{
    const int event = lua_gettop(L), op = event + 1, after = event + 2;
    if (push_field(L, event, "schema") && push_field(L, event, "payload"))
        lua_copy(L, -1, event);
    lua_settop(L, event);
    push_field(L, event, "op");
    push_field(L, event, "after");

    const char *problem = NULL;
    if (is_null(L, event) || neap_string_is(L, op, "d"))
        lua_pushnil(L);
    else if (lua_type(L, op) != LUA_TSTRING)
        problem = "it has no 'op', so it is no change event; is it unwrapped already?";
    else if (neap_string_is(L, op, "t"))
        problem = "it is a truncate, which does not say which rows to delete; Debezium leaves those out if "
                  "its skipped.operations has t";
    else if (is_null(L, after))
        problem = "its change event has no row in 'after'";
    lua_copy(L, -1, op);
    lua_settop(L, problem ? event - 1 : op);
    return !problem || neap_fail(error, "unwrap is \"debezium\", but %s", problem);
}

void neap_debezium_unwrap_key(lua_State *L)
{
    const int key = lua_gettop(L);
    int count = 0;
    lua_pushvalue(L, key);
    for (lua_pushnil(L); lua_istable(L, key) && lua_next(L, key); lua_pop(L, 1))
        lua_copy(L, count++ == 0 ? -1 : key, key + 1);
    lua_settop(L, key + 1);
}
