/* Runs a shell command for its output, within a time limit. */
#ifndef NEAP_KAFKA_SHELL_H
#define NEAP_KAFKA_SHELL_H

#include "thread.h"

/* Blocks. `output` gets its standard output and a NUL. On failure it gets the start of its standard error
 * instead, unless it had any output, and `error` goes on from the command's name. It is killed, with all that
 * it started, when the time is up or `cancelled` is set. */
bool kafka_shell_run(const char *command, int64_t timeout_ms, const atomic_bool *cancelled,
                     neap_buffer *output, neap_error *error);

#endif
