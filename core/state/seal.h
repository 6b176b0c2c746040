/* A note beside a local copy of how the file stood when Neap last wrote it: its inode, size and times. While
 * that holds, nothing else has touched the copy, and it can be trusted unread. Losing the note costs only a
 * check, so it is never synced, and failures to write it are ignored. */
#ifndef NEAP_SEAL_H
#define NEAP_SEAL_H

#include <stdbool.h>

/* Each takes the path of the copy. */
void neap_seal_write(const char *path);
bool neap_seal_holds(const char *path);
void neap_seal_remove(const char *path);

#endif
