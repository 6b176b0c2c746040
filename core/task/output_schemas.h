/* The ids with which outputs write. Those for a job's own topics are found before its code starts, so that a
 * subject that is missing fails the job, and not each message. The registry's client keeps the answers. */
#ifndef NEAP_OUTPUT_SCHEMAS_H
#define NEAP_OUTPUT_SCHEMAS_H

#include "environment.h"
#include "neap/task.h"

/* For the keys or the values that `output` sends to `topic`, which may be NULL if it has none of its own. */
neap_lookup neap_output_schemas_find(const neap_env *env, const neap_stream *output, bool is_key,
                                     const char *topic, neap_writer_schema *writer, neap_error *error);
/* Asks for all that do not depend on a send. `error` gives a refusal, or else what the wait is for. */
neap_lookup neap_output_schemas_resolve(const neap_env *env, const neap_job *job, neap_error *error);

#endif
