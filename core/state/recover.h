/* Makes the file of a local copy safe to open.
 *
 * LMDB trusts its file and has no checksums. So a copy whose seal does not hold is read under a guard,
 * checked against its catalog, and written to a new file, which also leaves behind any damage that reading
 * cannot see, as in the list of free pages. The same pass adds and drops stores. */
#ifndef NEAP_RECOVER_H
#define NEAP_RECOVER_H

#include "neap/job.h"

/* On success there is no file at `path`, or a sound one with exactly these stores. A damaged one is logged
 * and removed. A failure, such as a newer format or a full disk, leaves the file as it was. */
bool neap_recover(const char *path, const neap_store_spec *specs, int count, neap_error *error);

#endif
