/* Finds the secrets in config: the whole value of a key that is named like one, and in any value a URL's
 * password, or the right side of something like password=... */
#ifndef NEAP_JOB_SECRETS_H
#define NEAP_JOB_SECRETS_H

#include "neap/bytes.h"

/* Has the log hide them. False if one is only the mask that neap_secrets_mask leaves. */
bool neap_secrets_hide(const char *key, const char *value);
/* Appends `value` with its secrets masked. References stay, since they only say where a secret is. */
void neap_secrets_mask(neap_buffer *out, const char *key, const char *value);

#endif
