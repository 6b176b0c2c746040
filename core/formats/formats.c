/* The list of the schemas' formats. */
#include "neap/schema.h"

static const neap_schema_format *find(const char *name, bool in_registry)
{
    const neap_schema_format *const formats[] = {&neap_avro_format, &neap_protobuf_format,
                                                 &neap_json_schema_format};
    for (size_t i = 0; i < NEAP_COUNT(formats); i++)
        if (strcmp(in_registry ? formats[i]->registry_name : formats[i]->name, name) == 0)
            return formats[i];
    return NULL;
}

const neap_schema_format *neap_schema_format_named(const char *name)
{
    return find(name, false);
}

const neap_schema_format *neap_schema_format_in_registry(const char *registry_name)
{
    return find(registry_name, true);
}
