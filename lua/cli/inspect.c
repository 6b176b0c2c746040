/* `neap check` and `neap describe`: the commands that load a job and do not run it. */
#include <stdlib.h>

#include "command.h"
#include "host.h"

/* Loads the job, and gives what `view` makes of it; NULL if it is invalid. */
static char *inspect(const neap_options *options, char *(*view)(const neap_job *job))
{
    neap_loaded loaded;
    neap_error error;
    char *text = NULL;
    neap_divert_stdout(true);
    if (neap_load(&loaded, &(neap_lua_options){.path = options->operand},
                  &(neap_job_options){.overrides = options->overrides}, neap_kafka_check, &error)) {
        text = view(loaded.job);
        neap_unload(&loaded);
    } else {
        (void)neap_complain(NEAP_EXIT_USAGE, &error);
    }
    neap_divert_stdout(false);
    return text;
}

static char *verdict(const neap_job *job)
{
    return neap_format("The job '%s' is valid.", job->name);
}

int neap_command_check(const neap_options *options)
{
    char *text = inspect(options, verdict);
    if (!text)
        return NEAP_EXIT_USAGE;
    neap_say("%s", text);
    free(text);
    return NEAP_EXIT_CLEAN;
}

int neap_command_describe(const neap_options *options)
{
    char *json = inspect(options, neap_job_describe);
    if (!json)
        return NEAP_EXIT_USAGE;
    char *text = neap_format("%s\n", json);
    int status = neap_print(text);
    free(text);
    free(json);
    return status;
}
