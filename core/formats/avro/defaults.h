/* Fields' defaults, from JSON to Avro's own bytes. */
#ifndef NEAP_AVRO_DEFAULTS_H
#define NEAP_AVRO_DEFAULTS_H

#include <jansson.h>

#include "neap/avro.h"

/* For all of a schema's defaults, in values tried and bytes written. One may be made of others. */
#define AVRO_DEFAULTS_LIMIT (4 * NEAP_MIB)

typedef enum { AVRO_DEFAULT_VALID, AVRO_DEFAULT_INVALID, AVRO_DEFAULTS_TOO_LARGE } avro_default_verdict;

/* `definitions` has the JSON of each type, by its number. It adds its work to `effort`. */
avro_default_verdict neap_avro_default_encode(const json_t *definitions, const neap_avro_type *type,
                                              json_t *value, size_t *effort, neap_buffer *out);

#endif
