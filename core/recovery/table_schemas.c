#include "table_schemas.h"

#include "record_schemas.h"

#define ID_FORM "[iII]"

static const neap_schema_id *id_at(const neap_table_schemas *schemas, size_t index)
{
    return index < schemas->ids.size / sizeof(neap_schema_id)
               ? (const neap_schema_id *)schemas->ids.data + index
               : NULL;
}

neap_lookup neap_table_schemas_add(neap_table_schemas *schemas, const neap_env *env,
                                   const neap_record *record, neap_error *error)
{
    neap_schema_id id;
    if (neap_record_awaits_schema(env, record, &id)) {
        schemas->awaited = id;
        return NEAP_UNAVAILABLE;
    }
    if (!neap_record_names_schema(env, record, false, &id))
        return NEAP_FOUND;
    if (!neap_schema_registry_get(env->registry, &id, error))
        return NEAP_NOT_FOUND;
    const neap_schema_id *listed;
    for (size_t i = 0; (listed = id_at(schemas, i)); i++)
        if (memcmp(listed, &id, sizeof id) == 0)
            return NEAP_FOUND;
    neap_buffer_append(&schemas->ids, &id, sizeof id);
    return NEAP_FOUND;
}

neap_lookup neap_table_schemas_fetch(neap_table_schemas *schemas, const neap_env *env)
{
    neap_lookup all = NEAP_FOUND;
    const neap_schema_id *id;
    for (size_t i = 0; (id = id_at(schemas, i)); i++) {
        neap_lookup found = neap_schema_registry_fetch(env->registry, id);
        if (found == NEAP_NOT_FOUND)
            return found;
        if (found == NEAP_UNAVAILABLE) {
            schemas->awaited = *id;
            all = found;
        }
    }
    return all;
}

json_t *neap_table_schemas_pack(const neap_table_schemas *schemas)
{
    json_t *list = json_array();
    const neap_schema_id *id;
    for (size_t i = 0; (id = id_at(schemas, i)); i++)
        json_array_append_new(list,
                              json_pack(ID_FORM, id->bytes[0], (json_int_t)neap_int64_read(id->bytes + 1),
                                        (json_int_t)neap_int64_read(id->bytes + 9)));
    return list;
}

void neap_table_schemas_unpack(neap_table_schemas *schemas, json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        int magic = 0;
        json_int_t high = 0, low = 0;
        json_unpack(json_array_get(list, i), ID_FORM, &magic, &high, &low);
        neap_schema_id id = {{(char)magic}};
        neap_int64_write(id.bytes + 1, high);
        neap_int64_write(id.bytes + 9, low);
        neap_buffer_append(&schemas->ids, &id, sizeof id);
    }
}

void neap_table_schemas_free(neap_table_schemas *schemas)
{
    neap_buffer_free(&schemas->ids);
}
