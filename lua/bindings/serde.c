/* Gives each key and value of a job the methods of its serde. */
#include "serde.h"

static const neap_serde_methods *methods_of(const neap_serde *spec)
{
    static const struct {
        const char *name;
        const neap_serde_methods *methods;
    } built_in[] = {{"string", &neap_string_serde},
                    {"json", &neap_json_serde},
                    {"msgpack", &neap_msgpack_serde},
                    {"integer", &neap_integer_serde},
                    {"__plain", &neap_plain_serde}};
    if (spec->schema)
        return spec->schema->mode == NEAP_SCHEMAS_ON_WIRE ? &neap_schema_serde : &neap_offline_serde;
    for (size_t i = 0; i < NEAP_COUNT(built_in); i++)
        if (strcmp(built_in[i].name, spec->name) == 0)
            return built_in[i].methods;
    return &neap_module_serde;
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
