/* Turns signals into flags, which a busy loop reads with no system call, and wakes a loop that sleeps. */
#ifndef NEAP_CLI_SIGNALS_H
#define NEAP_CLI_SIGNALS_H

#include <signal.h>
#include <stdbool.h>

extern volatile sig_atomic_t neap_stop_asked, neap_reload_asked;

/* A closed pipe or a file past its size limit makes the write fail, instead of ending the process. */
void neap_signals_survive_write_errors(void);

/* From now on SIGHUP asks for a reload, and SIGTERM or SIGINT for a stop; a second of those exits at once.
 * Returns an eventfd that counts them all. */
int neap_signals_listen(void);

/* The process exits with `status` unless this is called again, with 0 seconds, in time. */
void neap_signals_exit_after(unsigned seconds, int status);

#endif
