/* Tells when a job's code has been saved: some file's contents differ, and writing has stopped.
 *
 * Every name on the way to a file is watched, through symbolic links, and the file need not exist. So a
 * rename, a swapped link and a new module are all seen. A NULL watch sees nothing. */
#ifndef NEAP_CLI_WATCH_H
#define NEAP_CLI_WATCH_H

#include "neap/host.h"

typedef struct neap_watch neap_watch;

/* NULL on failure. */
neap_watch *neap_watch_create(neap_error *error);
void neap_watch_destroy(neap_watch *watch);

/* A neap_file_visitor for a watch. Call it before the file is read, so that no save can fall in between. */
void neap_watch_add(void *argument, const char *path);
/* Drops the files that `host` has no interest in. */
void neap_watch_narrow(neap_watch *watch, const neap_host *host);

/* Call neap_watch_read when this is readable; -1 for none. */
int neap_watch_descriptor(const neap_watch *watch);
void neap_watch_read(neap_watch *watch, int64_t now_ms);
/* The monotonic time from which writing counts as stopped; NEAP_NEVER if there has been none. */
int64_t neap_watch_quiet_ms(const neap_watch *watch);
/* Whether any contents differ from when they were added, or from the last call. */
bool neap_watch_take_changes(neap_watch *watch);

#endif
