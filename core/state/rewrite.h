/* Makes the file of a local copy safe to open.
 *
 * The file is read only through a child process (dump.h). If it matches its saved stat, only its start is
 * read. Otherwise it is checked against its catalog and written to a new file, which also leaves behind any
 * damage that reading cannot see, as in the list of free pages. The same pass adds and drops stores, and
 * migrates an older format. It goes in slices, and the old file stays as it is until the new one replaces it
 * whole. */
#ifndef NEAP_REWRITE_H
#define NEAP_REWRITE_H

#include "neap/job.h"

typedef struct neap_rewrite neap_rewrite;

/* Once it is done there is no file at `path`, or a sound one that starts with these stores. A damaged one is
 * logged and removed. If it `is_sole`, a damaged one is set aside instead, and other stores are kept. A
 * failure, such as a newer format or a full disk, leaves the file as it was. */
neap_rewrite *neap_rewrite_begin(const char *path, bool is_sole, const neap_store_spec *specs, int count,
                                 neap_error *error);
/* The size of the file that it rewrites, or 0 once it is done. */
size_t neap_rewrite_bytes(const neap_rewrite *self);
bool neap_rewrite_advance(neap_rewrite *self, neap_error *error);
/* Ends it, done or not. Accepts NULL. */
void neap_rewrite_end(neap_rewrite *self);

#endif
