/* Loads one generation of a job: its code, and its validated descriptor. */
#ifndef NEAP_CLI_LOAD_H
#define NEAP_CLI_LOAD_H

#include "host.h"

typedef struct {
    neap_host *host;
    neap_job *job;
} neap_loaded;

/* A failure means that the job is invalid, and leaves nothing to free. */
bool neap_load(neap_loaded *loaded, const neap_lua_options *code, const neap_job_options *config,
               neap_error *error);
/* For a job that no container took over. */
void neap_unload(neap_loaded *loaded);

#endif
