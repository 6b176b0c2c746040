#include "load.h"

#include "neap/systems.h"

bool neap_load(neap_loaded *loaded, const neap_lua_options *code, const neap_job_options *config,
               neap_error *error)
{
    *loaded = (neap_loaded){.host = neap_lua_load(code, error)};
    if (!loaded->host)
        return false;
    loaded->job = neap_job_parse(neap_lua_descriptor(loaded->host), config, error);
    if (!loaded->job || !neap_kafka_check(loaded->job, error))
        neap_error_set(error, "%s: %s", neap_lua_job_path(loaded->host), error->message);
    else if (neap_lua_prepare(loaded->host, loaded->job, error))
        return true;
    neap_unload(loaded);
    return false;
}

void neap_unload(neap_loaded *loaded)
{
    loaded->host->methods->destroy(loaded->host);
    neap_job_destroy(loaded->job);
}
