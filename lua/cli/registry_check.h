/* The part of `neap check` that asks the schema registry. It writes nothing there. */
#ifndef NEAP_CLI_REGISTRY_CHECK_H
#define NEAP_CLI_REGISTRY_CHECK_H

#include "neap/job.h"

/* Says what it finds of each key and value that uses the registry, and returns the exit status: usage if one
 * does not fit, and otherwise failed if the registry did not answer. The job is unexpanded. */
int neap_check_against_registry(const neap_job *job);

#endif
