/* Neap's own shared libraries. Each binds a large dependency, and is loaded when a job first needs it, so
 * that other jobs pay for it neither at the start nor in memory. */
#ifndef NEAP_LIBRARY_H
#define NEAP_LIBRARY_H

#include "neap/error.h"

/* The struct `neap_NAME_library` that libneap-NAME.so exports, or NULL. It is never unloaded. Keep it. */
const void *neap_library_load(const char *name, neap_error *error);

#define NEAP_LIBRARY_EXPORT __attribute__((visibility("default")))

#endif
