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

static bool is_read(lua_State *L, const neap_lua_serde *serde)
{
    return serde < neap_output_serde(neap_bindings_of(L), 0, false);
}

/* With no id, a whole value names its type as a union's branch does. Pushes what is under the name, or else
 * the value. If there is no schema, a dot tells a name from a field. */
static void push_named(lua_State *L, const neap_lua_serde *serde, int index)
{
    const neap_schema_type *type = serde->spec->schema->type;
    neap_bytes name = neap_subject_follows_record(serde->spec->schema) && lua_istable(L, index)
                          ? neap_table_only_key(L, index)
                          : NEAP_NIL;
    if (name.data &&
        (type ? type->name && strcmp(name.data, type->name) == 0 : strchr(name.data, '.') != NULL)) {
        lua_pushlstring(L, name.data, name.size);
        if (lua_rawget(L, index) == LUA_TTABLE) {
            neap_annotate_type(neap_bindings_of(L)->codecs, L, name.data);
            return;
        }
        lua_pop(L, 1);
    }
    lua_pushvalue(L, index);
}

/* Pushes one value if it succeeds. */
static bool conform(lua_State *L, neap_lua_serde *serde, int index, unsigned how, neap_error *error)
{
    if (!is_read(L, serde))
        return neap_serde_conform(L, serde, index, how, error);
    push_named(L, serde, index);
    const int given = lua_gettop(L);
    bool conforms = neap_serde_conform(L, serde, given, how | NEAP_CONFORM_INPUT, error);
    lua_remove(L, given);
    return conforms;
}

static bool decode(lua_State *L, neap_lua_serde *serde, const neap_serde_record *record, neap_bytes bytes,
                   neap_error *error)
{
    const neap_serde_schema *declared = serde->spec->schema;
    neap_frame frame;
    if (!neap_plain_serde.decode(L, serde, record, bytes, error))
        return neap_framing_read(bytes, record->headers, serde->is_key, &frame, NULL) &&
               neap_fail(error,
                         "it has a schema's id, as on Kafka, but with no registry this stream is JSON; "
                         "have the dump decoded, as by kafka-avro-console-consumer");
    const int given = lua_gettop(L);
    if (!declared->type && declared->format != &neap_json_schema_format && lua_istable(L, given))
        drop_nulls(L, given);
    bool conforms = conform(L, serde, given, 0, error);
    lua_remove(L, given);
    return conforms;
}

static bool encode(lua_State *L, neap_lua_serde *serde, neap_serde_record *record, int index,
                   neap_bytes *bytes, neap_error *error)
{
    if (!conform(L, serde, lua_absindex(L, index), NEAP_CONFORM_FOR_JSON, error))
        return false;
    return (serde->spec->schema->mode == NEAP_SCHEMAS_AS_JSON &&
            neap_json_serde.encode(L, serde, record, lua_gettop(L), bytes, error)) ||
           neap_plain_serde.encode(L, serde, record, lua_gettop(L), bytes, error);
}

const neap_serde_methods neap_offline_serde = {encode, decode};
