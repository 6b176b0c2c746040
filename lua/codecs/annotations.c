#include "annotations.h"

#include <lauxlib.h>

/* The codecs' list of kinds has these three items for each. */
enum { NAME, TYPE, ANNOTATIONS, KIND_SIZE };

/* Compares the kind that starts at `at` with another. */
static int compare_kind(lua_State *L, int kinds, lua_Integer at, const char *name, int type)
{
    lua_rawgeti(L, kinds, at + NAME);
    lua_rawgeti(L, kinds, at + TYPE);
    int order = strcmp(lua_tostring(L, -2), name);
    order = order ? order : (int)lua_tointeger(L, -1) - type;
    lua_pop(L, 2);
    return order;
}

/* Into a new list, so that running out of memory leaves the old one whole. */
static void insert_kind(neap_codecs *codecs, lua_State *L, int kinds, lua_Integer at, const char *name,
                        int type)
{
    lua_Integer length = (lua_Integer)lua_rawlen(L, kinds);
    lua_createtable(L, (int)length + KIND_SIZE, 0);
    for (lua_Integer i = 1; i <= length; i++) {
        lua_rawgeti(L, kinds, i);
        lua_rawseti(L, -2, i < at ? i : i + KIND_SIZE);
    }
    lua_pushstring(L, name);
    lua_rawseti(L, -2, at + NAME);
    lua_pushinteger(L, type);
    lua_rawseti(L, -2, at + TYPE);
    lua_newtable(L);
    lua_createtable(L, 0, 1);
    lua_pushliteral(L, "k");
    lua_setfield(L, -2, "__mode");
    lua_setmetatable(L, -2);
    lua_rawseti(L, -2, at + ANNOTATIONS);
    lua_copy(L, -1, kinds);
    lua_rawseti(L, LUA_REGISTRYINDEX, codecs->annotations_ref);
}

void neap_annotations_push(neap_codecs *codecs, lua_State *L, const char *name, int type)
{
    luaL_checkstack(L, 5, NULL);
    lua_rawgeti(L, LUA_REGISTRYINDEX, codecs->annotations_ref);
    int kinds = lua_gettop(L), order = 1;
    lua_Integer at = 1;
    for (; at <= (lua_Integer)lua_rawlen(L, kinds); at += KIND_SIZE)
        if ((order = compare_kind(L, kinds, at, name, type)) >= 0)
            break;
    if (order != 0)
        insert_kind(codecs, L, kinds, at, name, type);
    lua_rawgeti(L, kinds, at + ANNOTATIONS);
    lua_replace(L, kinds);
}

bool neap_annotations_next(const neap_codecs *codecs, lua_State *L, int table, lua_Integer *at)
{
    lua_rawgeti(L, LUA_REGISTRYINDEX, codecs->annotations_ref);
    int kinds = lua_gettop(L);
    for (; lua_rawgeti(L, kinds, *at + 1 + ANNOTATIONS) != LUA_TNIL; lua_settop(L, kinds)) {
        *at += KIND_SIZE;
        lua_pushvalue(L, table);
        if (lua_rawget(L, -2) == LUA_TNIL)
            continue;
        lua_replace(L, kinds + 1);
        lua_rawgeti(L, kinds, *at - KIND_SIZE + 1 + NAME);
        lua_replace(L, kinds);
        return true;
    }
    lua_settop(L, kinds - 1);
    return false;
}

void neap_annotations_restore(neap_codecs *codecs, lua_State *L, int table, int name)
{
    neap_annotations_push(codecs, L, lua_tostring(L, name), lua_type(L, name + 1));
    neap_annotations_mark_used(codecs);
    lua_pushvalue(L, table);
    lua_pushvalue(L, name + 1);
    lua_rawset(L, -3);
    lua_pop(L, 1);
}

void neap_annotate_type(neap_codecs *codecs, lua_State *L, const char *name)
{
    if (!lua_istable(L, -1))
        return;
    neap_annotations_push(codecs, L, NEAP_TYPE_ANNOTATION, LUA_TSTRING);
    neap_annotations_mark_used(codecs);
    lua_pushvalue(L, -2);
    lua_pushstring(L, name);
    lua_rawset(L, -3);
    lua_pop(L, 1);
}

int neap_type_of(lua_State *L)
{
    lua_settop(L, 1);
    neap_annotations_push(neap_codecs_of_upvalue(L), L, NEAP_TYPE_ANNOTATION, LUA_TSTRING);
    lua_pushvalue(L, 1);
    if (lua_rawget(L, -2) != LUA_TNIL && strcmp(lua_tostring(L, -1), "map") == 0)
        lua_pushnil(L);
    return 1;
}
