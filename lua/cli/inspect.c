/* `neap check` and `neap describe`: the commands that load a job and do not run it. */
#include <stdlib.h>

#include "command.h"
#include "host.h"
#include "neap/schema_registry.h"
#include "registry_check.h"

static bool check_settings(const neap_job *job, neap_error *error)
{
    return neap_kafka_check(job, error) && neap_schema_registry_check_settings(job, error);
}

/* NULL if the job is invalid. */
static neap_job *load(const neap_options *options)
{
    neap_loaded loaded;
    neap_error error;
    neap_divert_stdout(true);
    bool valid = neap_load(&loaded, &(neap_lua_options){.path = options->operand},
                           &(neap_job_options){.overrides = options->overrides}, check_settings, &error);
    if (valid)
        loaded.host->methods->destroy(loaded.host); /* Its finalizers may print too. */
    else
        (void)neap_complain(NEAP_EXIT_USAGE, &error);
    neap_divert_stdout(false);
    return valid ? loaded.job : NULL;
}

int neap_command_check(const neap_options *options)
{
    neap_job *job = load(options);
    if (!job)
        return NEAP_EXIT_USAGE;
    int status = neap_check_against_registry(job);
    if (status == NEAP_EXIT_CLEAN)
        neap_say("The job '%s' is valid.", job->name);
    else if (status == NEAP_EXIT_FAILED)
        neap_say("The rest of the job '%s' is valid. To check only that, add --set schema.registry.url=",
                 job->name);
    neap_job_destroy(job);
    return status;
}

int neap_command_describe(const neap_options *options)
{
    neap_job *job = load(options);
    if (!job)
        return NEAP_EXIT_USAGE;
    char *json = neap_job_describe(job);
    int status = neap_print("%s\n", json);
    free(json);
    neap_job_destroy(job);
    return status;
}
