/* The commands of `neap`. Each returns the exit status. */
#ifndef NEAP_CLI_COMMAND_H
#define NEAP_CLI_COMMAND_H

#include "neap/embedded.h"
#include "options.h"

/* The files that the build puts inside the command, by their paths under lua/. */
extern const neap_embedded_file neap_bundled_files[];

enum { NEAP_EXIT_CLEAN = 0, NEAP_EXIT_FAILED = 1, NEAP_EXIT_USAGE = 2 };

int neap_command_run(const neap_options *options);
int neap_command_check(const neap_options *options);
int neap_command_describe(const neap_options *options);
int neap_command_new(const neap_options *options);
/* The arguments are busted's. */
int neap_command_test(int count, char **arguments);

/* Tells the user something on standard error, outside the log. Secrets are masked. */
__attribute__((format(printf, 1, 2))) void neap_say(const char *format, ...);
/* Says "neap: " and the error, and returns `status`. */
int neap_complain(int status, const neap_error *error);
/* Writes data to standard output, and returns the exit status. */
__attribute__((format(printf, 1, 2))) int neap_print(const char *format, ...);

/* While it is diverted, whatever scripts write to standard output goes to standard error. */
void neap_divert_stdout(bool diverted);

#endif
