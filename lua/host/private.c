/* Marks the parts of Neap's own errors that come from a message or a store; see neap/log.h. */
#include "bindings/bindings.h"

#define BEFORE_PATH " value"

void neap_lua_mark_path(const neap_lua_host *host, neap_error *error)
{
    const char *path = neap_codecs_last_path(host->codecs);
    if (!*path)
        return;
    neap_error sought;
    neap_error_set(&sought, BEFORE_PATH "%s", path);
    const char *found = strstr(error->message, sought.message);
    if (!found)
        return;
    neap_buffer marked = {0};
    neap_buffer_append(&marked, error->message, (size_t)(found - error->message) + strlen(BEFORE_PATH));
    neap_log_append_private(&marked, neap_bytes_of(path));
    neap_error_set(error, "%s%s", marked.data, found + strlen(sought.message));
    neap_buffer_free(&marked);
}

int neap_lua_private(lua_State *L)
{
    neap_error text; /* No buffer may be held while Lua can raise. */
    neap_error_set(&text, "%.1000s", luaL_tolstring(L, 1, NULL));
    neap_buffer marked = {0};
    neap_log_append_private(&marked, neap_bytes_of(text.message));
    neap_error_set(&text, "%s", marked.data);
    neap_buffer_free(&marked);
    lua_pushstring(L, text.message);
    return 1;
}

int neap_lua_private_path(lua_State *L)
{
    neap_error error;
    neap_error_set(&error, "%s", luaL_tolstring(L, 1, NULL));
    neap_lua_mark_path(neap_lua_host_of(L), &error);
    lua_pushstring(L, error.message);
    return 1;
}
