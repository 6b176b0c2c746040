/* Floats to and from decimal text, exactly, whatever the locale. */
#ifndef NEAP_CODECS_DECIMAL_H
#define NEAP_CODECS_DECIMAL_H

#include "neap/bytes.h"

/* The float nearest to a valid JSON number. False if that is infinite, or zero though the number is not. */
bool neap_decimal_parse(neap_bytes text, double *number);

/* Appends the fewest digits that read back as the finite `number`, always with a point or an exponent. */
void neap_decimal_append(neap_buffer *out, double number);

#endif
