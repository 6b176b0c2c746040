/* The part of the status that shows a graph. */
#ifndef NEAP_STATUS_OPERATORS_H
#define NEAP_STATUS_OPERATORS_H

#include "container.h"

/* A list of the job's operators with their counts, which is empty unless it is a graph. */
json_t *neap_status_operators(const neap_env *env);

#endif
