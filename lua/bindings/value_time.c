/* Finds a message's event time in its decoded value: by the stream's `time`, or by a graph's function. */
#include "bindings.h"
#include "field_path.h"

static bool read_time(lua_State *L, int index, neap_time_unit unit, int64_t *ms, neap_error *error)
{
    int64_t real_ms = neap_container_real_ms(neap_bindings_of(L)->container);
    if (lua_isinteger(L, index))
        return neap_time_from_integer(lua_tointeger(L, index), unit, real_ms, ms, error);
    switch (lua_type(L, index)) {
    case LUA_TNUMBER:
        return neap_time_from_float(lua_tonumber(L, index), unit, real_ms, ms, error);
    case LUA_TSTRING:
        return neap_time_from_text(neap_to_bytes(L, index), ms, error);
    case LUA_TNIL:
        return neap_fail(error, "is missing");
    case LUA_TUSERDATA: /* A decimal, or null. */
        if (lua_stringtonumber(L, luaL_tolstring(L, index, NULL)))
            return read_time(L, lua_gettop(L), unit, ms, error);
        return neap_fail(error, "is %s", lua_tostring(L, -1));
    default:
        return neap_fail(error, "is a %s, not a number or RFC 3339 text", luaL_typename(L, index));
    }
}

__attribute__((cold)) static void refuse(lua_State *L, int index, int source, int task, neap_error *error)
{
    const char *path = neap_bindings_of(L)->job->sources[source].time;
    if (path) {
        lua_pushfstring(L, "the time in the field '%s'", path);
    } else {
        lua_getiuservalue(L, task, NEAP_SLOT_TIMESTAMPS);
        lua_rawgeti(L, -1, -(source + 1));
    }
    if (lua_isstring(L, index)) {
        const char *format = lua_type(L, index) == LUA_TSTRING ? "'%s'" : "%s";
        lua_pushcfunction(L, neap_lua_private);
        lua_pushfstring(L, format, lua_tostring(L, index));
        lua_call(L, 1, 1);
        lua_pushfstring(L, "%s, %s, %s", lua_tostring(L, -2), lua_tostring(L, -1), error->message);
    } else {
        lua_pushfstring(L, "%s %s", lua_tostring(L, -1), error->message);
    }
    neap_decode_failure_raise_text(L);
}

int64_t neap_time_of_value(lua_State *L, int source, int task)
{
    const neap_stream *stream = &neap_bindings_of(L)->job->sources[source];
    int value = lua_gettop(L);
    if (stream->time) {
        neap_follow_path(L, neap_bytes_of(stream->time));
    } else {
        lua_getiuservalue(L, task, NEAP_SLOT_TIMESTAMPS);
        lua_rawgeti(L, -1, source + 1);
        lua_pushvalue(L, value);
        lua_pushvalue(L, value - 1);
        lua_call(L, 2, 1);
    }
    int64_t ms;
    neap_error error;
    int found = lua_gettop(L);
    if (!read_time(L, found, stream->time_unit, &ms, &error))
        refuse(L, found, source, task, &error);
    lua_settop(L, value - 1);
    return ms;
}
