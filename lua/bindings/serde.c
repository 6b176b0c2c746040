/* Gives each key and value of a job the methods of its serde. */
#include "serde.h"

static const neap_serde_methods *methods_of(const neap_serde *spec)
{
    if (spec->schema)
        return spec->schema->mode == NEAP_SCHEMAS_ON_WIRE ? &neap_schema_serde : &neap_offline_serde;
    switch (spec->form) {
    case NEAP_FORM_TEXT:
        return &neap_string_serde;
    case NEAP_FORM_JSON:
        return strcmp(spec->name, "json") == 0 ? &neap_json_serde : &neap_plain_serde;
    case NEAP_FORM_MSGPACK:
        return &neap_msgpack_serde;
    case NEAP_FORM_INT64:
        return &neap_integer_serde;
    default:
        return &neap_module_serde;
    }
}

neap_lua_serde *neap_serdes_create(lua_State *L, const neap_job *job)
{
    int count = 2 * (job->source_count + job->output_count);
    neap_lua_serde *serdes = lua_newuserdatauv(L, (size_t)count * sizeof *serdes, 0);
    luaL_ref(L, LUA_REGISTRYINDEX);
    for (int i = 0; i < count; i++) {
        const neap_stream *stream = neap_job_stream(job, i / 2);
        const neap_serde *spec = neap_stream_serde(stream, i % 2);
        serdes[i] = (neap_lua_serde){*methods_of(spec), stream, spec, i % 2, NULL};
    }
    return serdes;
}
