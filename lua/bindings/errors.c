/* What a script's errors are given on their way out: a place, a kind, and marks on their private parts. */
#include <stdlib.h>

#include "neap/log.h"
#include "serde.h"

#define DECODE_FAILURES "neap.decode_failures" /* In the registry: the set of those errors. */

void neap_decode_failure_raise(lua_State *L, const neap_lua_serde *serde, const char *problem)
{
    luaL_where(L, 1);
    lua_pushfstring(L, "cannot decode the %s as %s: %s", serde->is_key ? "key" : "value", serde->spec->name,
                    problem);
    lua_concat(L, 2);
    neap_decode_failure_raise_text(L);
}

void neap_decode_failure_raise_text(lua_State *L)
{
    neap_bindings *bindings = neap_bindings_of(L);
    if (!bindings->decode_failures.occurred) {
        lua_newtable(L);
        lua_setfield(L, LUA_REGISTRYINDEX, DECODE_FAILURES);
        bindings->decode_failures.occurred = true;
    }
    lua_getfield(L, LUA_REGISTRYINDEX, DECODE_FAILURES);
    lua_pushvalue(L, -2);
    lua_pushboolean(L, true);
    lua_rawset(L, -3);
    lua_pop(L, 1);
    lua_error(L);
    __builtin_unreachable();
}

void neap_decode_failures_forget(neap_bindings *bindings)
{
    bindings->decode_failures.occurred = bindings->decode_failures.was_fatal = false;
}

static bool top_is_global(lua_State *L, const char *name)
{
    lua_getglobal(L, name);
    bool is_same = lua_rawequal(L, -1, -2);
    lua_pop(L, 1);
    return is_same;
}

/* Whether the error at index 1 is a value that neap_decode_failure_raise raised. `error` and `assert` may put
 * a place before the value that they raise again, which is then still their first local. */
static bool is_decode_failure(lua_State *L)
{
    lua_getfield(L, LUA_REGISTRYINDEX, DECODE_FAILURES);
    const int failures = lua_gettop(L);
    lua_Debug raiser;
    if (!lua_getstack(L, 1, &raiser) || !lua_getinfo(L, "f", &raiser) ||
        !(top_is_global(L, "error") || top_is_global(L, "assert")) || !lua_getlocal(L, &raiser, 1))
        lua_pushvalue(L, 1);
    return lua_rawget(L, failures) != LUA_TNIL;
}

/* Pushes the best text there is for the error value at index 1. */
static const char *push_error_text(lua_State *L)
{
    if (lua_isstring(L, 1) || luaL_getmetafield(L, 1, "__tostring") != LUA_TNIL)
        return luaL_tolstring(L, 1, NULL);

    neap_bytes json;
    neap_error ignored;
    if (lua_istable(L, 1) && neap_json_serde.encode(L, &(neap_lua_serde){0}, NULL, 1, &json, &ignored))
        return lua_pushlstring(L, json.data, json.size);
    return lua_pushfstring(L, "an error was raised with a %s value", luaL_typename(L, 1));
}

int neap_lua_explain(lua_State *L)
{
    neap_bindings *bindings = neap_bindings_of(L);
    if (bindings->site.is_pinned) /* The call has timed out. */
        return 1;
    neap_site_capture(&bindings->site, L, 1);
    if (neap_retry_test(L, 1))
        return 1;

    bindings->decode_failures.was_fatal = bindings->decode_failures.occurred && is_decode_failure(L);
    neap_error located;
    neap_site_locate(&bindings->site, push_error_text(L), &located);
    lua_pushstring(L, located.message);
    return 1;
}

/* Where the error has `text` after `before`, marks it as private from `public_size` on. */
static void mark(neap_error *error, const char *before, const char *text, size_t public_size)
{
    if (!text[public_size])
        return;
    neap_error sought;
    neap_error_set(&sought, "%s%s", before, text);
    const char *found = strstr(error->message, sought.message);
    if (!found)
        return;
    neap_buffer marked = {0};
    neap_buffer_append(&marked, error->message,
                       (size_t)(found - error->message) + strlen(before) + public_size);
    neap_log_append_private(&marked, neap_bytes_of(text + public_size));
    neap_error_set(error, "%s%s", marked.data, found + strlen(sought.message));
    neap_buffer_free(&marked);
}

void neap_lua_mark_path(const neap_bindings *bindings, neap_error *error)
{
    const char *plain = bindings->disclosed.plain.message;
    const char *found = *plain ? strstr(error->message, plain) : NULL;
    if (found) {
        neap_error_set(error, "%.*s%s%s", (int)(found - error->message), error->message,
                       bindings->disclosed.marked.message, found + strlen(plain));
        return;
    }
    size_t public_size;
    const char *path = neap_codecs_last_path(bindings->codecs, &public_size);
    mark(error, " value", path, public_size);
    const char *quote = neap_codecs_last_quote(bindings->codecs, &public_size);
    mark(error, "", quote, public_size);
}

int neap_lua_private(lua_State *L)
{
    const char *given = luaL_tolstring(L, 1, NULL);
    neap_error text; /* No buffer may be held while Lua can raise. */
    neap_buffer marked = {0};
    neap_log_append_private(&marked, (neap_bytes){given, strnlen(given, 1000)});
    neap_error_set(&text, "%s", marked.data);
    neap_buffer_free(&marked);
    lua_pushstring(L, text.message);
    return 1;
}

int neap_lua_private_path(lua_State *L)
{
    neap_error error;
    neap_error_set(&error, "%s", luaL_tolstring(L, 1, NULL));
    if (lua_getfield(L, LUA_REGISTRYINDEX, NEAP_LUA_BINDINGS) != LUA_TNIL) /* A spec's own state has none. */
        neap_lua_mark_path(neap_bindings_of(L), &error);
    lua_pushstring(L, error.message);
    return 1;
}

int neap_lua_disclose(lua_State *L)
{
    neap_error plain, marked;
    neap_error_set(&marked, "%s", luaL_checkstring(L, 1));
    char *text = neap_log_disclose(marked.message, true);
    neap_error_set(&plain, "%s", text);
    free(text);
    if (lua_getfield(L, LUA_REGISTRYINDEX, NEAP_LUA_BINDINGS) != LUA_TNIL) {
        neap_bindings_of(L)->disclosed.plain = plain;
        neap_bindings_of(L)->disclosed.marked = marked;
    }
    lua_pushstring(L, plain.message);
    return 1;
}
