/* The names of types, fields and symbols. */
#ifndef NEAP_AVRO_NAMES_H
#define NEAP_AVRO_NAMES_H

#include <jansson.h>

#include "neap/bytes.h"

#define AVRO_NAME_LIMIT 1000 /* Bytes, for a name and for its namespace. */

/* The string, if it can serve as a name at all, even an invalid one. Otherwise NULL. */
const char *neap_avro_name_in(const json_t *value);
/* By the specification. A full name may have dots. */
bool neap_avro_name_is_valid(const char *name, bool is_full);
/* The full name for `name` in a namespace, which may be empty. Free it. */
char *neap_avro_name_qualify(const char *name, neap_bytes space);
/* The two parts of a full name. */
neap_bytes neap_avro_name_space(const char *full_name);
const char *neap_avro_name_short(const char *full_name);

#endif
