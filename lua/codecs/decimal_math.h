/* Exact arithmetic on the texts of JSON numbers, of any size and exponent. It knows nothing of Lua.
 *
 * A result keeps its trailing zeros, as in SQL: 1.10 + 2 is 3.10. Those that give one append its text to
 * `out`. They return false, at once, if it or a step towards it needs more than NEAP_DECIMAL_DIGITS. */
#ifndef NEAP_CODECS_DECIMAL_MATH_H
#define NEAP_CODECS_DECIMAL_MATH_H

#include "neap/bytes.h"

#define NEAP_DECIMAL_DIGITS 10000

typedef enum {
    NEAP_DECIMAL_ADD,
    NEAP_DECIMAL_SUBTRACT,
    NEAP_DECIMAL_MULTIPLY,
    NEAP_DECIMAL_MODULO /* With the sign of the divisor, as in Lua. */
} neap_decimal_operation;

typedef enum { NEAP_ROUND_HALF_EVEN, NEAP_ROUND_FLOOR, NEAP_ROUND_CEILING } neap_rounding;

/* Appends `text` as a JSON number. It may also have a plus sign, leading zeros, or digits on only one side of
 * its point. False for anything else, and `out` is then spoilt. */
bool neap_decimal_normalize(neap_bytes text, neap_buffer *out);

/* Without the zeros that end its fraction, unless it has an exponent. */
neap_bytes neap_decimal_trim(neap_bytes number);
/* How many digits there are from the first that is not zero; so 0 for zero. */
size_t neap_decimal_precision(neap_bytes number);
/* Negative, zero or positive, like strcmp. */
int neap_decimal_compare(neap_bytes a, neap_bytes b);
/* False unless the number is whole, and fits. */
bool neap_decimal_to_integer(neap_bytes number, int64_t *integer);
bool neap_decimal_to_unsigned(neap_bytes number, uint64_t *integer);

/* How many places it is written with; negative if an exponent stands for zeros. */
int64_t neap_decimal_scale(neap_bytes number);
/* Whether SQL's DECIMAL(precision, scale) holds it exactly. */
bool neap_decimal_fits(neap_bytes number, int64_t precision, int64_t scale);

/* The number times 10^scale is its unscaled value, which these have in big-endian two's complement. The first
 * appends the fewest bytes, for a number that fits that scale in NEAP_DECIMAL_DIGITS. */
void neap_decimal_to_unscaled(neap_bytes number, int64_t scale, neap_buffer *out);
bool neap_decimal_from_unscaled(neap_bytes unscaled, int64_t scale, neap_buffer *out);

/* A divisor must not be zero. */
bool neap_decimal_calculate(neap_decimal_operation operation, neap_bytes a, neap_bytes b, neap_buffer *out);
bool neap_decimal_divide(neap_bytes a, neap_bytes b, int places, neap_rounding rounding, neap_buffer *out);

#endif
