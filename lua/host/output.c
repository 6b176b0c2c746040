/* What scripts print goes to the log, as standard output carries only data. */
#include "lua_host.h"
#include "neap/log.h"

static _Thread_local bool script_is_logging;

bool neap_lua_script_is_logging(void)
{
    return script_is_logging;
}

/* Upvalues: the level, and what stands between the arguments. */
static int write_entry(lua_State *L)
{
    int count = lua_gettop(L);
    luaL_Buffer line;
    luaL_buffinit(L, &line);
    for (int i = 1; i <= count; i++) {
        if (i > 1)
            luaL_addstring(&line, lua_tostring(L, lua_upvalueindex(2)));
        luaL_tolstring(L, i, NULL);
        luaL_addvalue(&line);
    }
    script_is_logging = true;
    neap_log_text((neap_log_level)lua_tointeger(L, lua_upvalueindex(1)),
                  (neap_bytes){luaL_buffaddr(&line), luaL_bufflen(&line)});
    script_is_logging = false;
    return 0;
}

static void push_writer(lua_State *L, neap_log_level level, const char *separator)
{
    lua_pushinteger(L, level);
    lua_pushstring(L, separator);
    lua_pushcclosure(L, write_entry, 2);
}

void neap_lua_push_log(lua_State *L)
{
    static const char *const names[] = {[NEAP_LOG_DEBUG] = "debug",
                                        [NEAP_LOG_INFO] = "info",
                                        [NEAP_LOG_WARN] = "warn",
                                        [NEAP_LOG_ERROR] = "error"};
    lua_createtable(L, 0, NEAP_COUNT(names));
    for (size_t level = 0; level < NEAP_COUNT(names); level++) {
        push_writer(L, (neap_log_level)level, " ");
        lua_setfield(L, -2, names[level]);
    }
}

/* Lua's warnings are the only word of an error in a finalizer. */
static void log_warning(void *argument, const char *piece, int continues)
{
    neap_buffer *warning = argument;
    neap_buffer_printf(warning, "%s", piece);
    if (continues)
        return;
    if (warning->data[0] != '@') /* Such a one is meant for the interpreter. */
        neap_log_text(NEAP_LOG_WARN, neap_buffer_bytes(warning));
    neap_buffer_free(warning);
}

void neap_lua_capture_output(lua_State *L)
{
    lua_setwarnf(L, log_warning, &neap_lua_host_of(L)->warning);
    push_writer(L, NEAP_LOG_INFO, "\t");
    lua_setglobal(L, "print");

    lua_getglobal(L, "io");
    lua_getfield(L, -1, "output");
    lua_getfield(L, -2, "stderr");
    lua_call(L, 1, 0);
    lua_pop(L, 1);
}
