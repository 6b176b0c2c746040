/* context.job.config. A subset of it is a plain table of text, which has the same methods. */
#include <ctype.h>
#include <math.h>
#include <strings.h>

#include "bindings.h"

#define SUBSET_METATABLE "neap.config_subset"

/* The setting that the arguments name. If it is not set, leaves the default on top and returns NULL. */
static const char *find_setting(lua_State *L)
{
    if (!lua_istable(L, 1))
        neap_handle_check(L, &neap_config_type);
    const char *key = neap_check_bytes(L, 2).data;
    lua_settop(L, 3);
    if (!lua_istable(L, 1))
        return neap_job_setting(neap_bindings_of(L)->job, key);
    lua_pushvalue(L, 2);
    lua_rawget(L, 1);
    const char *text = lua_tostring(L, -1);
    if (!text)
        lua_pop(L, 1);
    return text;
}

static int refuse_setting(lua_State *L, const char *text, const char *expected)
{
    return luaL_error(L, "config '%s' must be %s, but it is '%s'", lua_tostring(L, 2), expected, text);
}

static neap_bytes trim(neap_bytes text)
{
    while (text.size > 0 && isspace((unsigned char)text.data[0]))
        text = (neap_bytes){text.data + 1, text.size - 1};
    while (text.size > 0 && isspace((unsigned char)text.data[text.size - 1]))
        text.size--;
    return text;
}

static int config_get(lua_State *L)
{
    const char *text = find_setting(L);
    if (text)
        lua_pushstring(L, text);
    return 1;
}

static int config_get_integer(lua_State *L)
{
    const char *text = find_setting(L);
    if (!text)
        return 1;
    int64_t number;
    /* A job file may well say 1e6. Past 2^53, though, a float has lost digits. */
    if (!lua_stringtonumber(L, text) || !neap_to_integer(L, -1, &number) ||
        (!lua_isinteger(L, -1) && fabs(lua_tonumber(L, -1)) > 0x1p53))
        return refuse_setting(L, text, "an integer");
    lua_pushinteger(L, number);
    return 1;
}

static int config_get_number(lua_State *L)
{
    const char *text = find_setting(L);
    if (text && !lua_stringtonumber(L, text))
        return refuse_setting(L, text, "a number");
    return 1;
}

static int config_get_boolean(lua_State *L)
{
    const char *text = find_setting(L);
    if (!text)
        return 1;
    bool is_true = strcasecmp(text, "true") == 0;
    if (!is_true && strcasecmp(text, "false") != 0)
        return refuse_setting(L, text, "true or false");
    lua_pushboolean(L, is_true);
    return 1;
}

static int config_get_list(lua_State *L)
{
    const char *text = find_setting(L);
    if (!text)
        return 1;
    neap_push_list(L, 0);
    if (trim(neap_bytes_of(text)).size == 0)
        return 1;
    for (lua_Integer i = 1;; i++) {
        size_t size = strcspn(text, ",");
        neap_push_bytes(L, trim((neap_bytes){text, size}));
        lua_rawseti(L, -2, i);
        if (text[size] == '\0')
            return 1;
        text += size + 1;
    }
}

/* Sets the key without its prefix in the table at index 3, if it has that prefix. */
static void add_if_under(lua_State *L, neap_bytes prefix, const char *key, const char *text)
{
    if (strlen(key) < prefix.size || memcmp(key, prefix.data, prefix.size) != 0)
        return;
    lua_pushstring(L, text);
    lua_setfield(L, 3, key + prefix.size);
}

static int config_subset(lua_State *L)
{
    if (!lua_istable(L, 1))
        neap_handle_check(L, &neap_config_type);
    neap_bytes prefix = neap_check_bytes(L, 2);
    lua_settop(L, 2);
    lua_newtable(L);
    if (lua_istable(L, 1)) {
        for (lua_pushnil(L); lua_next(L, 1); lua_pop(L, 1))
            if (lua_type(L, -2) == LUA_TSTRING)
                add_if_under(L, prefix, lua_tostring(L, -2), lua_tostring(L, -1));
    } else {
        const neap_job *job = neap_bindings_of(L)->job;
        for (size_t i = 0; i < job->setting_count; i++)
            add_if_under(L, prefix, job->settings[i].key, job->settings[i].value);
    }

    if (lua_getfield(L, LUA_REGISTRYINDEX, SUBSET_METATABLE) == LUA_TNIL) {
        lua_createtable(L, 0, 1);
        lua_newtable(L);
        luaL_setfuncs(L, neap_config_type.methods, 0);
        lua_setfield(L, -2, "__index");
        lua_pushvalue(L, -1);
        lua_setfield(L, LUA_REGISTRYINDEX, SUBSET_METATABLE);
    }
    lua_setmetatable(L, 3);
    lua_settop(L, 3);
    return 1;
}

const neap_handle_type neap_config_type = {
    .name = "config",
    .methods = (const luaL_Reg[]){{"get", config_get},
                                  {"get_integer", config_get_integer},
                                  {"get_number", config_get_number},
                                  {"get_boolean", config_get_boolean},
                                  {"get_list", config_get_list},
                                  {"subset", config_subset},
                                  {NULL, NULL}},
    /* With a list of fields, even an empty one, reading config.name raises instead of giving nil. */
    .fields = (const luaL_Reg[]){{NULL, NULL}},
};
