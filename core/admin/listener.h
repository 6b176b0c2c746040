/* The socket that --admin names. */
#ifndef NEAP_LISTENER_H
#define NEAP_LISTENER_H

#include "neap/error.h"

/* A listening socket that does not block, or -1. Port 0 takes any free one. */
int neap_listener_open(const char *address, neap_error *error);
/* Where it listens, as HOST:PORT. The caller frees it. */
char *neap_listener_describe(int listener);

#endif
