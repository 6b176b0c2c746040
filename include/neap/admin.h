/* The HTTP endpoint for metrics, health and status. It has its own thread, so it answers while a script is
 * blocked, and no client can slow the job. */
#ifndef NEAP_ADMIN_H
#define NEAP_ADMIN_H

#include "neap/container.h"

typedef struct neap_admin neap_admin;

/* Whether `address` reads as [HOST:]PORT. */
bool neap_admin_check(const char *address, neap_error *error);
/* Listens, on loopback unless a host is given, and logs where. NULL on failure. Stop it before destroying the
 * container. */
neap_admin *neap_admin_start(const char *address, neap_container *container, neap_error *error);
void neap_admin_stop(neap_admin *admin);

#endif
