/* References in config values: ${VAR}, ${VAR:-default} and ${file:PATH}. $${ stands for ${ itself. */
#ifndef NEAP_JOB_EXPAND_H
#define NEAP_JOB_EXPAND_H

#include <jansson.h>

#include "neap/bytes.h"
#include "neap/error.h"

/* Appends `text` with its references replaced; what they give is not expanded again. `memory` is an object
 * that keeps what each variable and file first gave. If it is NULL, only the syntax is checked. */
bool neap_expand(neap_buffer *out, neap_bytes text, json_t *memory, neap_error *error);

/* The size of the reference that `text` starts with; 0 if there is none, or it is not closed. */
size_t neap_reference_size(neap_bytes text);
/* The default inside a whole reference; nil if it has none. */
neap_bytes neap_reference_default(neap_bytes reference);

#endif
