/* `neap test`: a Lua interpreter, with Neap built in, that runs cli/busted.lua. */
#include <lauxlib.h>
#include <limits.h>
#include <lualib.h>
#include <stdlib.h>

#include "command.h"
#include "rig.h"

#define LAUNCHER "cli/busted.lua"

static int launch(lua_State *L)
{
    int count = (int)lua_tointeger(L, 1);
    char **arguments = lua_touserdata(L, 2);
    luaL_openlibs(L);
    luaL_requiref(L, "neap.core", luaopen_neap_core, false);

    lua_createtable(L, count, 1);
    for (int i = -1; i < count; i++) {
        lua_pushstring(L, i < 0 ? "neap test" : arguments[i]);
        lua_rawseti(L, -2, i + 1);
    }
    lua_setglobal(L, "arg");

    const neap_embedded_file *file = neap_bundled_files;
    while (strcmp(file->path, LAUNCHER) != 0)
        file++;
    /* Busted takes its own name, in help and errors, from this chunk's. */
    if (luaL_loadbuffer(L, file->text, strlen(file->text), "@neap test") != LUA_OK)
        return lua_error(L);
    char command[PATH_MAX];
    lua_pushstring(L, realpath("/proc/self/exe", command));
    lua_call(L, 1, 1);
    return 1;
}

int neap_command_test(int count, char **arguments)
{
    lua_State *L = luaL_newstate();
    lua_pushcfunction(L, launch);
    lua_pushinteger(L, count);
    lua_pushlightuserdata(L, (void *)arguments);
    int status = NEAP_EXIT_FAILED;
    if (lua_pcall(L, 2, 1, 0) == LUA_OK)
        status = (int)lua_tointeger(L, -1);
    else
        neap_say("neap: %s", lua_isstring(L, -1) ? lua_tostring(L, -1) : "busted failed");
    lua_close(L);
    return status;
}
