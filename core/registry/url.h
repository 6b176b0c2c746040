/* The parts of URLs. */
#ifndef NEAP_REGISTRY_URL_H
#define NEAP_REGISTRY_URL_H

#include "neap/bytes.h"

/* Takes the user and password out of an http or https URL, and unescapes them into `user_info`, which stays
 * empty if there are none. Both get a NUL after them. Returns NULL, or what is wrong, without quoting it. */
const char *neap_url_split(neap_bytes url, neap_buffer *bare, neap_buffer *user_info);
/* Appends `text` so that it is one segment of a path, or one value of a form. Keeps a NUL after it. */
void neap_url_append_escaped(neap_buffer *out, const char *text);

#endif
