/* The serdes that users write. */
#include "serde.h"

#define STARTED "neap.started_serdes" /* In the registry: the set of those modules' names. */

/* Pushes a function of the serde's module, or nil. */
static int push_field(lua_State *L, const neap_lua_serde *serde, const char *function)
{
    luaL_getsubtable(L, LUA_REGISTRYINDEX, NEAP_LUA_SERDES);
    if (lua_getfield(L, -1, serde->spec->name) == LUA_TNIL) {
        lua_pop(L, 1);
        neap_lua_push_module(L, "serde", serde->spec->name,
                             serde->stream->role == NEAP_STREAM_OUTPUT ? "encode" : "decode");
        lua_pushvalue(L, -1);
        lua_setfield(L, -3, serde->spec->name);
    }
    int type = lua_getfield(L, -1, function);
    lua_replace(L, -3);
    lua_pop(L, 1);
    return type;
}

static void push_function(lua_State *L, const neap_lua_serde *serde, const char *function)
{
    if (push_field(L, serde, function) == LUA_TNIL) /* A spec may ask for the way that its job does not go. */
        luaL_error(L, "the serde module '%s' has no function '%s'", serde->spec->name, function);
}

void neap_serde_modules_start(lua_State *L)
{
    const neap_bindings *bindings = neap_bindings_of(L);
    luaL_getsubtable(L, LUA_REGISTRYINDEX, STARTED);
    const int started = lua_gettop(L),
              count = 2 * (bindings->job->source_count + bindings->job->output_count);
    for (const neap_lua_serde *serde = bindings->serdes; serde < bindings->serdes + count; serde++) {
        if (serde->spec->is_module && lua_getfield(L, started, serde->spec->name) == LUA_TNIL &&
            push_field(L, serde, "init") != LUA_TNIL) {
            neap_serde_context_push(L);
            lua_call(L, 1, 0);
            lua_pushboolean(L, true);
            lua_setfield(L, started, serde->spec->name);
        }
        lua_settop(L, started);
    }
    lua_pop(L, 1);
}

static void push_topic(lua_State *L, const neap_lua_serde *serde, const neap_serde_record *record)
{
    lua_pushstring(L, record->topic ? record->topic : serde->stream->topic);
}

static bool encode(lua_State *L, neap_lua_serde *serde, neap_serde_record *record, int index,
                   neap_bytes *bytes, neap_error *error)
{
    index = lua_absindex(L, index);
    push_function(L, serde, "encode");
    lua_pushvalue(L, index);
    push_topic(L, serde, record);
    if (record->header_list)
        lua_pushvalue(L, record->header_list);
    else
        neap_headers_push(L, NEAP_NIL);
    lua_call(L, 3, 1);
    if (lua_type(L, -1) != LUA_TSTRING)
        return neap_fail(error, "its encode must return a string, but returned %s", luaL_typename(L, -1));
    *bytes = neap_to_bytes(L, -1);
    return true;
}

static bool decode(lua_State *L, neap_lua_serde *serde, const neap_serde_record *record, neap_bytes bytes,
                   neap_error *error)
{
    lua_pushcfunction(L, neap_lua_explain);
    int handler = lua_gettop(L);
    lua_pushlstring(L, bytes.data, bytes.size);
    push_topic(L, serde, record);
    neap_headers_push(L, record->headers);
    push_function(L, serde, "decode");
    lua_insert(L, handler + 1);
    int status = lua_pcall(L, 3, 1, handler);
    lua_remove(L, handler);
    if (status == LUA_OK)
        return true;
    if (status != LUA_ERRRUN || lua_type(L, -1) != LUA_TSTRING)
        lua_error(L); /* A retry, or a limit: the bytes are not at fault. */
    neap_error_set(error, "%s", lua_tostring(L, -1));
    lua_pop(L, 1);
    return false;
}

const neap_serde_methods neap_module_serde = {encode, decode};
