/* The part of neap.native by which a graph tells whether its streams' keys can meet. */
#include "neap/placement.h"

#include "bindings.h"

/* (key's bytes, partition, partition count) */
static int placed_by(lua_State *L)
{
    lua_pushinteger(L, neap_placement_explain(neap_check_bytes(L, 1), (int32_t)lua_tointeger(L, 2),
                                              (int32_t)lua_tointeger(L, 3), NEAP_PLACED_BY_ANY));
    return 1;
}

/* (number of keys, partition count) */
static int placement_is_certain(lua_State *L)
{
    lua_pushboolean(L, neap_placement_is_certain(lua_tointeger(L, 1), (int32_t)lua_tointeger(L, 2)));
    return 1;
}

static int partitioner_name(lua_State *L)
{
    lua_pushstring(L, neap_placement_name((unsigned)lua_tointeger(L, 1)));
    return 1;
}

/* Of an input or a repartition; nil for a module. Then whether the stream is Debezium's, and whether the
 * serde has a schema. */
static int key_serde(lua_State *L)
{
    const neap_stream *stream = &neap_bindings_of(L)->job->sources[neap_check_name(L, 1, NEAP_NAME_INPUT)];
    lua_pushstring(L, stream->key.is_module ? NULL : stream->key.name);
    lua_pushboolean(L, stream->value.unwraps);
    lua_pushboolean(L, stream->key.schema != NULL);
    return 3;
}

/* (envelope) gives the schema's id that its key starts with, or nil. */
static int key_prefix(lua_State *L)
{
    const neap_record *record = neap_envelope_check(L, 1);
    neap_frame frame;
    bool has_prefix = neap_serde_uses_registry(&neap_bindings_of(L)->job->sources[record->source].key) &&
                      neap_framing_read(record->key, record->headers, true, &frame, NULL) &&
                      !frame.in_header.data;
    neap_push_bytes(L, has_prefix ? neap_schema_id_prefix(&frame.id) : NEAP_NIL);
    return 1;
}

void neap_lua_add_placement(lua_State *L)
{
    static const luaL_Reg functions[] = {{"placed_by", placed_by},
                                         {"placement_is_certain", placement_is_certain},
                                         {"partitioner_name", partitioner_name},
                                         {"key_serde", key_serde},
                                         {"key_prefix", key_prefix},
                                         {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
}
