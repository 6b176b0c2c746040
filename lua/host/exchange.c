/* Plain data into and out of a job's state, for specs. */
#include "lua_host.h"

static int exchange(lua_State *L)
{
    enum { DATA = 2 };
    const neap_exchange *work = lua_touserdata(L, 1);
    neap_codecs *codecs = neap_bindings_of(L)->codecs;
    neap_bytes bytes;
    neap_error error;
    if (!neap_plain_unpack(codecs, L, work->in, &error))
        return luaL_error(L, "%s", error.message);

    if (work->action == NEAP_EVALUATE) {
        neap_lua_push_loader(L, "evaluate");
        lua_pushvalue(L, DATA);
        lua_call(L, 1, 1);
    } else if (work->action == NEAP_ENCODE) {
        if (!neap_serde_encode(L, work->serde, work->topic, DATA, false, &bytes, &error))
            return luaL_error(L, "cannot encode it as %s: %s", work->serde.name, error.message);
        neap_push_bytes(L, bytes);
    } else if (!neap_serde_decode(L, work->serde, work->topic, neap_to_bytes(L, DATA), &error)) {
        return luaL_error(L, "cannot decode it as %s: %s", work->serde.name, error.message);
    }
    if (!neap_plain_pack(codecs, L, -1, work->out, &error))
        return luaL_error(L, "only plain data can leave the job: %s", error.message);
    return 0;
}

bool neap_lua_exchange(neap_host *host, const neap_exchange *work, neap_error *error)
{
    return neap_lua_run((neap_lua_host *)host, exchange, work, error);
}
