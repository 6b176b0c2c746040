#include "load.h"

#include <sys/stat.h>

#include "neap/systems.h"

static void name_job_file(const char *path, neap_error *error)
{
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISDIR(status.st_mode))
        neap_error_set(error, "%s: %s", path, error->message);
    else if (strcmp(path, ".") == 0)
        neap_error_set(error, "job.lua: %s", error->message);
    else
        neap_error_set(error, "%s%sjob.lua: %s", path, path[strlen(path) - 1] == '/' ? "" : "/",
                       error->message);
}

bool neap_load(neap_loaded *loaded, const neap_lua_options *code, const neap_job_options *config,
               neap_error *error)
{
    *loaded = (neap_loaded){.host = neap_lua_load(code, error)};
    if (!loaded->host)
        return false;
    loaded->job = neap_job_parse(neap_lua_descriptor(loaded->host), config, error);
    if (!loaded->job || !neap_kafka_check(loaded->job, error))
        name_job_file(code->path, error);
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
