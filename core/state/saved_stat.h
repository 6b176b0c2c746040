/* What stat(2) said of a local copy when Neap last wrote it, kept in `<copy>.seal`. While the two match,
 * nothing else has touched the copy, and it needs no full check. Losing it costs only that check, so it is
 * never synced, and failures to write it are ignored. */
#ifndef NEAP_SAVED_STAT_H
#define NEAP_SAVED_STAT_H

#include <stdint.h>

/* Each takes the path of the copy. None allocates, so they work after a crash. */
void neap_saved_stat_write(const char *path);
void neap_saved_stat_remove(const char *path);
/* A hash of it if it matches the file, and otherwise 0. */
uint64_t neap_saved_stat_check(const char *path);

#endif
