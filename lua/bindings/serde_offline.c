/* The serdes of neap.avro and its kin on files and in specs. The bytes are JSON, and each value goes through
 * the job's schema, so that a script meets the values and the errors that it would on Kafka. */
#include "serde.h"

/* JSON's null, where a record on the wire would have nil. */
static void drop_nulls(lua_State *L, int table)
{
    const neap_codecs *codecs = neap_bindings_of(L)->codecs;
    luaL_checkstack(L, 4, NULL);
    for (lua_pushnil(L); lua_next(L, table); lua_pop(L, 1)) {
        if (lua_istable(L, -1)) {
            drop_nulls(L, lua_gettop(L));
        } else if (lua_type(L, -2) == LUA_TSTRING && neap_codecs_is_null(codecs, L, -1)) {
            lua_pushvalue(L, -2);
            lua_pushnil(L);
            lua_rawset(L, table);
        }
    }
}

static bool decode(lua_State *L, neap_lua_serde *serde, const neap_serde_record *record, neap_bytes bytes,
                   neap_error *error)
{
    const neap_serde_schema *declared = serde->spec->schema;
    if (!neap_plain_serde.decode(L, serde, record, bytes, error))
        return false;
    const int given = lua_gettop(L);
    if (!declared->type && declared->format != &neap_json_schema_format && lua_istable(L, given))
        drop_nulls(L, given);
    bool conforms = neap_serde_conform(L, serde, given, error);
    lua_remove(L, given);
    return conforms;
}

static bool encode(lua_State *L, neap_lua_serde *serde, neap_serde_record *record, int index,
                   neap_bytes *bytes, neap_error *error)
{
    if (!neap_serde_conform(L, serde, lua_absindex(L, index), error))
        return false;
    return (serde->spec->schema->mode == NEAP_SCHEMAS_AS_JSON &&
            neap_json_serde.encode(L, serde, record, lua_gettop(L), bytes, error)) ||
           neap_plain_serde.encode(L, serde, record, lua_gettop(L), bytes, error);
}

const neap_serde_methods neap_offline_serde = {encode, decode};
