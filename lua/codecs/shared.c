#include "shared.h"

#include <ctype.h>
#include <lauxlib.h>
#include <stdio.h>

#include "decimal.h"
#include "neap/text.h"

#define SHOWN_NAME_BYTES 60

static const char registry_key;

void neap_codecs_push_null(const neap_codecs *codecs, lua_State *L)
{
    lua_rawgeti(L, LUA_REGISTRYINDEX, codecs->null_ref);
}

void neap_codecs_set_tombstone(neap_codecs *codecs, lua_State *L)
{
    codecs->tombstone = lua_touserdata(L, -1);
}

bool neap_codecs_is_null(const neap_codecs *codecs, lua_State *L, int index)
{
    return lua_topointer(L, index) == codecs->null;
}

bool neap_codecs_is_tombstone(const neap_codecs *codecs, lua_State *L, int index)
{
    return codecs->tombstone && lua_touserdata(L, index) == codecs->tombstone;
}

void neap_codecs_mark_array(const neap_codecs *codecs, lua_State *L)
{
    lua_rawgeti(L, LUA_REGISTRYINDEX, codecs->array_ref);
    lua_setmetatable(L, -2);
}

bool neap_codecs_has_metatable(lua_State *L, int index, const void *metatable)
{
    if (!lua_getmetatable(L, index))
        return false;
    bool same = lua_topointer(L, -1) == metatable;
    lua_pop(L, 1);
    return same;
}

static int null_tostring(lua_State *L)
{
    lua_pushliteral(L, "null");
    return 1;
}

static int codecs_gc(lua_State *L)
{
    neap_codecs *codecs = lua_touserdata(L, 1);
    neap_buffer_free(&codecs->scratch);
    neap_buffer_free(&codecs->members);
    neap_buffer_free(&codecs->encoded);
    return 0;
}

static void push_metatable(lua_State *L, const char *name, const luaL_Reg *methods)
{
    luaL_newmetatable(L, name);
    luaL_setfuncs(L, methods, 0);
}

/* Pops a value into the registry. */
static int keep(lua_State *L, const void **address)
{
    *address = lua_topointer(L, -1);
    return luaL_ref(L, LUA_REGISTRYINDEX);
}

neap_codecs *neap_codecs_open(lua_State *L)
{
    luaL_checkstack(L, 5, NULL);
    lua_rawgetp(L, LUA_REGISTRYINDEX, &registry_key);
    neap_codecs *codecs = lua_touserdata(L, -1);
    lua_pop(L, 1);
    if (codecs)
        return codecs;

    codecs = memset(lua_newuserdatauv(L, sizeof *codecs, 0), 0, sizeof *codecs);
    push_metatable(L, "neap.Codecs", (const luaL_Reg[]){{"__gc", codecs_gc}, {0}});
    lua_setmetatable(L, -2);

    lua_newuserdatauv(L, 0, 0);
    push_metatable(L, "neap.json.null", (const luaL_Reg[]){{"__tostring", null_tostring}, {0}});
    lua_setmetatable(L, -2);
    codecs->null_ref = keep(L, &codecs->null);

    neap_decimal_push_metatable(L, codecs);
    codecs->decimal_ref = keep(L, &codecs->decimal_metatable);
    lua_newtable(L);
    lua_createtable(L, 0, 1);
    lua_pushliteral(L, "v");
    lua_setfield(L, -2, "__mode");
    lua_setmetatable(L, -2);
    codecs->decimals_ref = luaL_ref(L, LUA_REGISTRYINDEX);
    lua_newtable(L);
    codecs->annotations_ref = luaL_ref(L, LUA_REGISTRYINDEX);
    lua_newtable(L);
    codecs->array_ref = keep(L, &codecs->array_metatable);
    lua_createtable(L, NEAP_COUNT(codecs->keys), 0);
    codecs->keys_ref = luaL_ref(L, LUA_REGISTRYINDEX);

    lua_rawsetp(L, LUA_REGISTRYINDEX, &registry_key);
    return codecs;
}

bool neap_path_add(neap_codecs *codecs, const char *format, ...)
{
    neap_buffer path = {0};
    va_list arguments;
    va_start(arguments, format);
    neap_buffer_vprintf(&path, format, arguments);
    va_end(arguments);
    neap_buffer_printf(&path, "%s", codecs->path);

    size_t room = sizeof codecs->path - sizeof "...";
    size_t shown = neap_utf8_prefix((neap_bytes){path.data, path.size < room ? path.size : room});
    (void)snprintf(codecs->path, sizeof codecs->path, "%.*s%s", (int)shown, path.data,
                   shown < path.size ? "..." : "");
    neap_buffer_free(&path);
    codecs->public_size = 0;
    return false;
}

bool neap_path_add_name(neap_codecs *codecs, neap_bytes name)
{
    bool identifier = name.size > 0 && !isdigit((unsigned char)name.data[0]);
    size_t shown = name.size < SHOWN_NAME_BYTES ? name.size : SHOWN_NAME_BYTES;
    for (size_t i = 0; i < shown; i++)
        identifier &= isalnum((unsigned char)name.data[i]) || name.data[i] == '_';

    neap_buffer text = {0};
    neap_text_printable(&text, (neap_bytes){name.data, shown});
    neap_buffer_printf(&text, "%s", shown < name.size ? "..." : "");
    neap_path_add(codecs, identifier ? ".%s" : "[\"%s\"]", text.data);
    neap_buffer_free(&text);
    return false;
}

/* After a step was added to a path whose private part had `private_size` bytes. */
static bool make_step_public(neap_codecs *codecs, size_t private_size)
{
    size_t size = strlen(codecs->path);
    bool is_cut = size + 2 * sizeof "..." >= sizeof codecs->path;
    codecs->public_size = private_size > 0 && is_cut ? 0 : size - private_size;
    return false;
}

bool neap_path_add_field(neap_codecs *codecs, const char *name)
{
    size_t private_size = strlen(codecs->path) - codecs->public_size;
    neap_path_add_name(codecs, neap_bytes_of(name));
    return make_step_public(codecs, private_size);
}

bool neap_path_add_item(neap_codecs *codecs, lua_Integer position)
{
    size_t private_size = strlen(codecs->path) - codecs->public_size;
    neap_path_add(codecs, "[" LUA_INTEGER_FMT "]", position);
    return make_step_public(codecs, private_size);
}

bool neap_path_add_key(neap_codecs *codecs, lua_State *L, int index)
{
    if (lua_type(L, index) == LUA_TSTRING)
        return neap_path_add_name(codecs, (neap_bytes){lua_tostring(L, index), lua_rawlen(L, index)});
    if (lua_type(L, index) == LUA_TUSERDATA)
        return neap_path_add_name(codecs, neap_decimal_text(codecs, L, index));
    if (lua_isboolean(L, index))
        return neap_path_add(codecs, lua_toboolean(L, index) ? "[true]" : "[false]");
    if (lua_isinteger(L, index))
        return neap_path_add(codecs, "[" LUA_INTEGER_FMT "]", lua_tointeger(L, index));
    return neap_path_add(codecs, "[%.14g]", lua_tonumber(L, index));
}

bool neap_path_report(neap_codecs *codecs, const char *format_name, const char *problem, size_t offset,
                      neap_error *error)
{
    neap_error_set(error, "invalid %s at byte %zu%s%s: %s", format_name, offset + 1,
                   *codecs->path ? ", in value" : "", codecs->path, problem);
    return neap_path_end(codecs);
}

bool neap_path_end(neap_codecs *codecs)
{
    memcpy(codecs->last_path, codecs->path, sizeof codecs->path);
    codecs->last_public_size = codecs->public_size;
    *codecs->path = '\0';
    codecs->public_size = 0;
    return false;
}

const char *neap_codecs_last_path(const neap_codecs *codecs, size_t *public_size)
{
    *public_size = codecs->last_public_size;
    return codecs->last_path;
}

const char *neap_codecs_quote(neap_codecs *codecs, const char *label, const char *format, ...)
{
    size_t size = codecs->last_label_size = strlen(label);
    memcpy(codecs->last_quote, label, size + 1);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(codecs->last_quote + size, sizeof codecs->last_quote - size, format, arguments);
    va_end(arguments);
    return codecs->last_quote;
}

const char *neap_codecs_last_quote(const neap_codecs *codecs, size_t *public_size)
{
    *public_size = codecs->last_label_size;
    return codecs->last_quote;
}
