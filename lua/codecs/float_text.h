/* Floats to and from decimal text, exactly, whatever the locale. */
#ifndef NEAP_CODECS_FLOAT_TEXT_H
#define NEAP_CODECS_FLOAT_TEXT_H

#include "neap/bytes.h"

/* The float nearest to a valid JSON number. Returns whether that float prints as the number: in the fewest
 * digits that read back, or rounded to at most 17, as printf and Java do. */
bool neap_float_parse(neap_bytes text, double *number);

/* What follows a JSON number's digits: nothing, or an exponent such as "e-7". It stops growing near 10^17. */
int64_t neap_exponent_read(neap_bytes text);

/* Appends the fewest digits that read back as the finite `number`, always with a point or an exponent. */
void neap_float_append(neap_buffer *out, double number);

#endif
