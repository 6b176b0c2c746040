/* Plain data into and out of a job's state, for specs. */
#include "lua_host.h"
#include "serde.h"

enum { DATA = 2 };

static void encode(lua_State *L, const neap_exchange *work, neap_lua_serde *serde)
{
    neap_headers_push(L, NEAP_NIL);
    neap_serde_record record = {.topic = work->topic, .header_list = lua_gettop(L)};
    neap_bytes bytes;
    neap_error error;
    if (!serde->methods.encode(L, serde, &record, DATA, &bytes, &error))
        luaL_error(L, "cannot encode it as %s: %s", serde->spec->name, error.message);
    lua_createtable(L, 0, 2);
    neap_push_bytes(L, bytes);
    lua_setfield(L, -2, "bytes");
    lua_pushvalue(L, record.header_list);
    lua_setfield(L, -2, "headers");
}

static void decode(lua_State *L, const neap_exchange *work, neap_lua_serde *serde)
{
    neap_serde_record record = {.headers = work->headers, .topic = work->topic};
    neap_error error;
    if (!serde->methods.decode(L, serde, &record, neap_to_bytes(L, DATA), &error))
        luaL_error(L, "cannot decode it as %s: %s", serde->spec->name, error.message);
}

static int exchange(lua_State *L)
{
    const neap_exchange *work = lua_touserdata(L, 1);
    neap_codecs *codecs = neap_bindings_of(L)->codecs;
    neap_error error;
    if (!neap_plain_unpack(codecs, L, work->in, &error))
        return luaL_error(L, "%s", error.message);

    if (work->action == NEAP_EVALUATE) {
        neap_lua_push_loader(L, "evaluate");
        lua_pushvalue(L, DATA);
        lua_call(L, 1, 1);
    } else {
        neap_lua_bind(L);
        (work->action == NEAP_ENCODE ? encode : decode)(
            L, work, neap_source_serde(neap_bindings_of(L), work->stream, work->is_key));
    }
    if (!neap_plain_pack(codecs, L, -1, work->out, &error))
        return luaL_error(L, "only plain data can leave the job: %s", error.message);
    return 0;
}

bool neap_lua_exchange(neap_host *host, const neap_exchange *work, neap_error *error)
{
    return neap_lua_run((neap_lua_host *)host, exchange, work, error);
}
