#include "table_schemas.h"

#include "record_schemas.h"

#define ID_FORM "[iII]"

static const neap_schema_id *id_at(const neap_table_schemas *schemas, size_t index)
{
    return index < schemas->ids.size / sizeof(neap_schema_id)
               ? (const neap_schema_id *)schemas->ids.data + index
               : NULL;
}

bool neap_table_schemas_add(neap_table_schemas *schemas, const neap_env *env, const neap_record *record)
{
    neap_schema_id id;
    if (neap_record_awaits_schema(env, record, &id)) {
        schemas->awaited = id;
        return false;
    }
    if (neap_record_schema_fetch(env, record, false, &id) != NEAP_FOUND)
        return true;
    const neap_schema_id *listed;
    for (size_t i = 0; (listed = id_at(schemas, i)); i++)
        if (memcmp(listed, &id, sizeof id) == 0)
            return true;
    neap_buffer_append(&schemas->ids, &id, sizeof id);
    return true;
}

bool neap_table_schemas_are_known(neap_table_schemas *schemas, const neap_env *env)
{
    bool are_known = true;
    const neap_schema_id *id;
    for (size_t i = 0; (id = id_at(schemas, i)); i++) {
        if (neap_schema_registry_fetch(env->registry, id) == NEAP_UNAVAILABLE) {
            schemas->awaited = *id;
            are_known = false;
        }
    }
    return are_known;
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
