/* The page at /, from status_page.html. It holds no data: its script asks for /status. */
#ifndef NEAP_STATUS_PAGE_H
#define NEAP_STATUS_PAGE_H

#include "neap/bytes.h"

/* Appends the page, and returns the Content-Security-Policy that goes with it, which the caller frees. */
char *neap_status_page_write(neap_buffer *out);

#endif
