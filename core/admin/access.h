/* Who may see messages' keys and values, and what stores hold. Everyone gets every page, with or without. */
#ifndef NEAP_ACCESS_H
#define NEAP_ACCESS_H

#include <microhttpd.h>
#include <stdbool.h>

/* `token` is admin.token; empty for none. */
bool neap_access_shows_private(struct MHD_Connection *connection, const char *token);

#endif
