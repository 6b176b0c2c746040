/* What all handles share: their metatables, and their refusals. */
#include "bindings.h"
#include "neap/text.h"

enum { NAMES_LIMIT = 16 };

/* In place of a metatable, which they could change, scripts get this and the type's name. */
#define LOCK_PREFIX "neap "

int neap_handle_refuse_field(lua_State *L, const char *type_name, const char *const *known, size_t count)
{
    const char *name = luaL_tolstring(L, 2, NULL);
    return luaL_error(L, "the %s has no field '%s'; did you mean '%s'?", type_name, name,
                      neap_text_nearest(name, known, count));
}

static size_t add_names(const char **names, size_t count, const luaL_Reg *entries)
{
    for (; entries && entries->name && count < NAMES_LIMIT; entries++)
        names[count++] = entries->name;
    return count;
}

void neap_handle_push_table(lua_State *L, int index)
{
    if (lua_getiuservalue(L, index, NEAP_HANDLE_EXTRA) != LUA_TNIL)
        return;
    lua_pop(L, 1);
    lua_newtable(L);
    lua_pushvalue(L, -1);
    lua_setiuservalue(L, index, NEAP_HANDLE_EXTRA);
}

void neap_handle_set(lua_State *L, const char *field)
{
    neap_handle_push_table(L, lua_gettop(L) - 1);
    lua_insert(L, -2);
    lua_setfield(L, -2, field);
    lua_pop(L, 1);
}

/* Upvalues: the type, and a table from names to methods and to entries of `fields`. */
static int read_field(lua_State *L)
{
    const neap_handle_type *type = lua_touserdata(L, lua_upvalueindex(1));
    neap_handle_check(L, type);
    lua_pushvalue(L, 2);
    if (lua_rawget(L, lua_upvalueindex(2)) == LUA_TFUNCTION)
        return 1;
    const luaL_Reg *field = lua_touserdata(L, -1);
    if (!field) {
        const char *names[NAMES_LIMIT];
        size_t count = add_names(names, add_names(names, 0, type->fields), type->methods);
        return neap_handle_refuse_field(L, type->name, names, count);
    }
    if (field->func)
        return field->func(L);
    neap_handle_push_table(L, 1);
    lua_getfield(L, -1, field->name);
    return 1;
}

static int refuse_write(lua_State *L)
{
    const neap_handle_type *type = lua_touserdata(L, lua_upvalueindex(1));
    return luaL_error(L, "cannot set '%s': the %s is read-only", luaL_tolstring(L, 2, NULL), type->name);
}

/* With no fields it is a plain table, which Lua reads without a call. */
static void push_index(lua_State *L, const neap_handle_type *type)
{
    lua_newtable(L);
    if (type->methods)
        luaL_setfuncs(L, type->methods, 0);
    if (!type->fields)
        return;
    for (const luaL_Reg *field = type->fields; field->name; field++) {
        lua_pushlightuserdata(L, (void *)field);
        lua_setfield(L, -2, field->name);
    }
    lua_pushlightuserdata(L, (void *)type);
    lua_insert(L, -2);
    lua_pushcclosure(L, read_field, 2);
}

void neap_handle_push_metatable(lua_State *L, const neap_handle_type *type)
{
    if (lua_rawgetp(L, LUA_REGISTRYINDEX, type) != LUA_TNIL)
        return;
    lua_pop(L, 1);
    lua_createtable(L, 0, 4);
    push_index(L, type);
    lua_setfield(L, -2, "__index");
    lua_pushlightuserdata(L, (void *)type);
    lua_pushcclosure(L, refuse_write, 1);
    lua_setfield(L, -2, "__newindex");
    lua_pushstring(L, type->name);
    lua_setfield(L, -2, "__name");
    lua_pushfstring(L, LOCK_PREFIX "%s", type->name);
    lua_setfield(L, -2, "__metatable");
    if (type->metamethods)
        luaL_setfuncs(L, type->metamethods, 0);
    lua_pushvalue(L, -1);
    lua_rawsetp(L, LUA_REGISTRYINDEX, type);
}

void *neap_handle_push(lua_State *L, const neap_handle_type *type, size_t size, neap_lua_task *owner)
{
    neap_handle *handle = memset(lua_newuserdatauv(L, size, NEAP_HANDLE_EXTRA), 0, size);
    *handle = (neap_handle){type, owner};
    if (owner) {
        neap_lua_push_reference(L, owner->reference);
        lua_setiuservalue(L, -2, 1);
    }
    neap_handle_push_metatable(L, type);
    lua_setmetatable(L, -2);
    return handle;
}

bool neap_is_handle(lua_State *L, int index)
{
    if (luaL_getmetafield(L, index, "__metatable") == LUA_TNIL)
        return false;
    bool is_handle =
        lua_type(L, -1) == LUA_TSTRING && strncmp(lua_tostring(L, -1), LOCK_PREFIX, strlen(LOCK_PREFIX)) == 0;
    lua_pop(L, 1);
    return is_handle;
}

void neap_handle_refuse(lua_State *L, const neap_handle_type *type)
{
    const neap_handle *handle = neap_handle_test(L, 1, type);
    if (handle)
        luaL_error(L, "this %s belongs to the task for partition %d, which has ended; keep handles in `self`",
                   type->name, (int)handle->owner->partition);
    luaL_error(L, "a method of the %s was called on a %s; call it with ':', not '.'", type->name,
               luaL_typename(L, 1));
    __builtin_unreachable();
}

void neap_handle_refuse_in_finalizer(lua_State *L, const neap_handle *handle)
{
    if (lua_gc(L, LUA_GCISRUNNING) < 0)
        luaL_error(L, "a %s cannot be used in a __gc finalizer", handle->type->name);
}

neap_task *neap_handle_acting_task(lua_State *L, const neap_handle *handle)
{
    neap_task *task = handle->owner->task;
    neap_handle_refuse_in_finalizer(L, handle);
    if (!neap_task_is_calling(task))
        luaL_error(L,
                   "this %s belongs to task '%s', and acts only in that task's calls; keep handles in `self`",
                   handle->type->name, neap_task_name(task));
    return task;
}
