/* Plain data into and out of a job's state, for specs. */
#include "generation.h"

typedef struct {
    neap_bytes in;
    neap_buffer *out;
    neap_serde serde;
    const char *topic;
} exchange;

static int pack_top(lua_State *L, neap_buffer *out)
{
    neap_error error;
    if (!neap_plain_pack(neap_env_of(L)->codecs, L, -1, out, &error))
        return luaL_error(L, "only plain data can leave the job: %s", error.message);
    return 0;
}

static int evaluate(lua_State *L)
{
    const exchange *work = lua_touserdata(L, 1);
    neap_lua_push_loader(L, "evaluate");
    lua_pushlstring(L, work->in.data, work->in.size);
    lua_call(L, 1, 1);
    return pack_top(L, work->out);
}

static int encode(lua_State *L)
{
    const exchange *work = lua_touserdata(L, 1);
    neap_bytes bytes;
    neap_error error;
    if (!neap_plain_unpack(neap_env_of(L)->codecs, L, work->in, &error) ||
        !neap_serde_encode(L, work->serde, work->topic, 2, false, &bytes, &error))
        return luaL_error(L, "cannot encode it as %s: %s", work->serde.name, error.message);
    neap_buffer_append(work->out, bytes.data, bytes.size);
    return 0;
}

static int decode(lua_State *L)
{
    const exchange *work = lua_touserdata(L, 1);
    neap_error error;
    if (!neap_serde_decode(L, work->serde, work->topic, work->in, &error))
        return luaL_error(L, "cannot decode it as %s: %s", work->serde.name, error.message);
    return pack_top(L, work->out);
}

bool neap_lua_eval(neap_host *host, neap_bytes source, neap_buffer *result, neap_error *error)
{
    return neap_lua_run((neap_lua_host *)host, evaluate, &(exchange){.in = source, .out = result}, error);
}

bool neap_lua_encode(neap_host *host, neap_serde serde, const char *topic, neap_bytes data, neap_buffer *out,
                     neap_error *error)
{
    return neap_lua_run((neap_lua_host *)host, encode, &(exchange){data, out, serde, topic}, error);
}

bool neap_lua_decode(neap_host *host, neap_serde serde, const char *topic, neap_bytes bytes, neap_buffer *out,
                     neap_error *error)
{
    return neap_lua_run((neap_lua_host *)host, decode, &(exchange){bytes, out, serde, topic}, error);
}
