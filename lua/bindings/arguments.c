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
    neap_decimal_to_number(neap_codecs_open(L), L, index); /* neap.retry also works outside a job. */
    luaL_checktype(L, index, LUA_TNUMBER);
    double rounded = ceil(lua_tonumber(L, index));
    luaL_argcheck(L, !isnan(rounded), index, "milliseconds expected, got NaN");
    return rounded >= 0x1p63 ? INT64_MAX : rounded <= -0x1p63 ? INT64_MIN : (int64_t)rounded;
}

void neap_push_list(lua_State *L, size_t count)
{
    lua_createtable(L, (int)count, 0);
    if (count == 0)
        neap_codecs_mark_array(neap_bindings_of(L)->codecs, L);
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

/* NULL past the last one. */
static const char *name_at(const neap_job *job, neap_name_kind kind, int i)
{
    switch (kind) {
    case NEAP_NAME_INPUT:
        return i < job->input_count ? job->sources[i].id : NULL;
    case NEAP_NAME_OUTPUT:
        return i < job->output_count ? job->outputs[i].id : NULL;
    case NEAP_NAME_STORE:
        return i < job->store_count ? job->stores[i].name : NULL;
    default:
        return i < job->table_count ? job->tables[i].id : NULL;
    }
}

int neap_check_name(lua_State *L, int index, neap_name_kind kind)
{
    static const char *const kinds[] = {"input", "output stream", "store", "table"};
    const neap_job *job = neap_bindings_of(L)->job;
    neap_bytes wanted = neap_check_bytes(L, index);
    const char *name;
    for (int i = 0; (name = name_at(job, kind, i)); i++)
        if (neap_string_is(L, index, name) &&
            (kind != NEAP_NAME_STORE || strcmp(name, NEAP_TIMER_STORE) != 0))
            return i;

    neap_error known = {""};
    for (int i = 0; (name = name_at(job, kind, i)); i++)
        if (kind != NEAP_NAME_STORE || !job->stores[i].reserved)
            neap_error_set(&known, "%s%s'%s'", known.message, *known.message ? ", " : "", name);
    return luaL_error(L, "unknown %s '%s'; the job declares %s", kinds[kind], wanted.data,
                      *known.message ? known.message : "none");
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
