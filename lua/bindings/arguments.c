/* Conversions and refusals that several bindings need. */
#include <math.h>

#include "bindings.h"

neap_bytes neap_check_bytes(lua_State *L, int index)
{
    luaL_checktype(L, index, LUA_TSTRING);
    return neap_to_bytes(L, index);
}

int64_t neap_check_ms(lua_State *L, int index)
{
    int64_t whole;
    if (neap_to_integer(L, index, &whole))
        return whole;
    luaL_checktype(L, index, LUA_TNUMBER);
    double rounded = ceil(lua_tonumber(L, index));
    luaL_argcheck(L, !isnan(rounded), index, "milliseconds expected, got NaN");
    return rounded >= 0x1p63 ? INT64_MAX : rounded <= -0x1p63 ? INT64_MIN : (int64_t)rounded;
}

void neap_push_list(lua_State *L, size_t count)
{
    lua_createtable(L, (int)count, 0);
    if (count == 0)
        neap_codecs_mark_array(neap_env_of(L)->codecs, L);
}

neap_lua_name neap_name_intern(lua_State *L, const char *text)
{
    const char *kept = lua_pushstring(L, text);
    return (neap_lua_name){kept, luaL_ref(L, LUA_REGISTRYINDEX)};
}

bool neap_string_is(lua_State *L, int index, const char *text)
{
    return lua_type(L, index) == LUA_TSTRING &&
           neap_bytes_equal(neap_to_bytes(L, index), neap_bytes_of(text));
}

int neap_refuse_name(lua_State *L, int index, const char *what, neap_name_source *name_at, int count)
{
    const neap_job *job = neap_env_of(L)->job;
    const char *unknown = luaL_tolstring(L, index, NULL);
    neap_error known = {""};
    for (int i = 0; i < count; i++)
        if (name_at(job, i))
            neap_error_set(&known, "%s%s'%s'", known.message, *known.message ? ", " : "", name_at(job, i));
    return luaL_error(L, "unknown %s '%s'; the job declares %s", what, unknown,
                      *known.message ? known.message : "none");
}

static const char *input_name(const neap_job *job, int position)
{
    return job->sources[position].id;
}

int neap_check_input(lua_State *L, int index)
{
    const neap_job *job = neap_env_of(L)->job;
    neap_check_bytes(L, index);
    for (int i = 0; i < job->input_count; i++)
        if (neap_string_is(L, index, job->sources[i].id))
            return i;
    return neap_refuse_name(L, index, "input", input_name, job->input_count);
}

void neap_lua_push_loader(lua_State *L, const char *function)
{
    lua_getfield(L, LUA_REGISTRYINDEX, NEAP_LUA_LOADER);
    lua_getfield(L, -1, function);
    lua_remove(L, -2);
}

void neap_lua_push_module(lua_State *L, const char *role, const char *name, const char *function)
{
    neap_lua_push_loader(L, "module");
    lua_pushstring(L, role);
    lua_pushstring(L, name);
    lua_pushstring(L, function);
    lua_call(L, 3, 1);
}
