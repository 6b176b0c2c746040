#include "compiled.h"

static int release(lua_State *L)
{
    neap_compiled *self = lua_touserdata(L, 1);
    neap_arena_free(&self->arena);
    luaL_unref(L, LUA_REGISTRYINDEX, self->kept_ref);
    self->kept_ref = LUA_NOREF;
    return 0;
}

void *neap_compiled_push(neap_codecs *codecs, lua_State *L, size_t size)
{
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    neap_compiled *self = memset(lua_newuserdatauv(L, size, 0), 0, size);
    *self = (neap_compiled){.codecs = codecs, .kept_ref = LUA_NOREF};
    if (luaL_newmetatable(L, "neap.Compiled")) {
        lua_pushcfunction(L, release);
        lua_setfield(L, -2, "__gc");
    }
    lua_setmetatable(L, -2);
    lua_newtable(L);
    self->kept_ref = luaL_ref(L, LUA_REGISTRYINDEX);
    return self;
}

void *neap_compiled_alloc(neap_compiled *self, size_t count, size_t size)
{
    return neap_arena_alloc(&self->arena, count, size);
}

int neap_compiled_keep(neap_compiled *self, lua_State *L)
{
    neap_compiled_push_kept(self, L);
    lua_insert(L, -2);
    lua_rawseti(L, -2, self->kept_count + 1);
    lua_pop(L, 1);
    return ++self->kept_count;
}

int neap_compiled_keep_name(neap_compiled *self, lua_State *L, const char *name)
{
    lua_pushstring(L, name);
    return neap_compiled_keep(self, L);
}

int neap_compiled_keep_annotations(neap_compiled *self, lua_State *L, const char *name, int type)
{
    neap_annotations_push(self->codecs, L, name, type);
    return neap_compiled_keep(self, L);
}
