/* Makes the file of a local copy safe to open.
 *
 * A copy whose seal does not hold is read under a guard, checked against its catalog, and written to a new
 * file, which also leaves behind any damage that reading cannot see, as in the list of free pages. The same
 * pass adds and drops stores, and migrates an older format. It goes in slices, and the old file stays as it
 * is until the new one replaces it whole. */
#ifndef NEAP_RECOVER_H
#define NEAP_RECOVER_H

#include "neap/job.h"

typedef struct neap_recovery neap_recovery;

/* Once it is done there is no file at `path`, or a sound one that starts with these stores. A damaged one is
 * logged and removed. If it `is_sole`, a damaged one is set aside instead, and other stores are kept. A
 * failure, such as a newer format or a full disk, leaves the file as it was. */
neap_recovery *neap_recovery_begin(const char *path, bool is_sole, const neap_store_spec *specs, int count,
                                   neap_error *error);
/* The size of the file that it rewrites, or 0 once it is done. */
size_t neap_recovery_bytes(const neap_recovery *self);
bool neap_recovery_advance(neap_recovery *self, neap_error *error);
/* Ends it, done or not. Accepts NULL. */
void neap_recovery_end(neap_recovery *self);

#endif
