/* Floats of everyday size are converted in 128-bit integers, with no rounding on the way. The C library does
 * the others, in ways that no locale changes. */
#include "float_text.h"

#include <float.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "neap/json_text.h"

#define HIGHEST_POWER_OF_FIVE 27 /* That fits in 63 bits. */

/* digits * 10^exponent */
typedef struct {
    uint64_t digits;
    int exponent;
} decimal;

static bool is_digit(char byte)
{
    return byte >= '0' && byte <= '9';
}

static uint64_t power_of_five(int exponent)
{
    static const uint32_t small[] = {1, 5, 25, 125, 625, 3125, 15625, 78125};
    static const uint64_t large[] = {1, 390625, 152587890625, 59604644775390625};
    return large[exponent / 8] * small[exponent % 8];
}

static bool float_by_integers(decimal exact, double *number)
{
    int magnitude = abs(exact.exponent);
    if (magnitude > HIGHEST_POWER_OF_FIVE)
        return false;
    uint64_t fives = power_of_five(magnitude);
    if (FLT_EVAL_METHOD == 0 && exact.digits >> DBL_MANT_DIG == 0 && magnitude <= 22) {
        /* Both operands are exact, so the one operation rounds correctly. */
        double tens = (double)(int64_t)fives * (1 << magnitude);
        *number = exact.exponent < 0 ? (double)exact.digits / tens : (double)exact.digits * tens;
        return true;
    }
    if (exact.exponent >= 0) {
        *number = ldexp((double)((__uint128_t)exact.digits * fives), exact.exponent);
        return true;
    }
    /* The quotient has 63 or 64 bits. Its last stands for any remainder, which is all that rounding needs. */
    int shift = __builtin_clzll(exact.digits) + 63 - __builtin_clzll(fives);
    __uint128_t dividend = (__uint128_t)exact.digits << shift;
    uint64_t quotient = (uint64_t)(dividend / fives);
    quotient |= (__uint128_t)quotient * fives != dividend;
    *number = ldexp((double)quotient, exact.exponent - shift);
    return true;
}

__attribute__((noinline)) static double float_by_library(neap_bytes text)
{
    char *terminated = memcpy(neap_alloc(text.size + 1, 1), text.data, text.size);
    locale_t standard = newlocale(LC_ALL_MASK, "C", NULL);
    double number = strtod_l(terminated, NULL, standard);
    freelocale(standard);
    free(terminated);
    return number;
}

int64_t neap_exponent_read(neap_bytes text)
{
    const char *at = text.data, *end = at + text.size;
    int64_t exponent = 0;
    bool negative = end - at > 1 && at[1] == '-';
    for (; at < end; at++)
        if (is_digit(*at) && exponent < INT64_MAX / 100)
            exponent = exponent * 10 + (*at - '0');
    return negative ? -exponent : exponent;
}

/* The integers from `lowest` to `highest`, times 10^exponent, all read back as one float. */
typedef struct {
    uint64_t lowest, highest;
    uint64_t unit; /* The product of what they have been divided by. */
    int exponent;
} candidates;

static inline bool drop_digits(candidates *range, uint64_t divisor, int count)
{
    uint64_t lowest = (range->lowest + divisor - 1) / divisor, highest = range->highest / divisor;
    if (lowest > highest)
        return false;
    *range = (candidates){lowest, highest, range->unit * divisor, range->exponent + count};
    return true;
}

static bool shortest_by_integers(double number, decimal *shortest)
{
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    uint64_t fraction = bits & ((UINT64_C(1) << 52) - 1), mantissa = fraction | UINT64_C(1) << 52;
    int binary_exponent = (int)(bits >> 52) - 1023;

    /* Times 10^scale, the number has 17 or 18 digits before the point. 1233 / 4096 is log10(2). */
    int scale = 16 - ((binary_exponent + 4096) * 1233 / 4096 - 1233);
    int shift = 54 - binary_exponent - scale;
    if (scale < 0 || scale > HIGHEST_POWER_OF_FIVE || shift < 0)
        return false;

    /* In quarters of the last place. The gap below a power of two is half as wide, and a midpoint reads back
     * as the float with the even mantissa. */
    __uint128_t fives = power_of_five(scale), scaled = 4 * mantissa * fives;
    __uint128_t below = scaled - (fraction ? 2 : 1) * fives + (mantissa & 1);
    __uint128_t above = scaled + 2 * fives - (mantissa & 1);
    candidates range = {(uint64_t)((below - 1) >> shift) + 1, (uint64_t)(above >> shift), 1, -scale};
    if (drop_digits(&range, 10, 1)) {
        while (drop_digits(&range, 100000000, 8))
            ;
        drop_digits(&range, 10000, 4);
        drop_digits(&range, 100, 2);
        drop_digits(&range, 10, 1);
    }

    uint64_t nearest = range.lowest;
    for (; nearest < range.highest; nearest++) {
        __uint128_t twice_midpoint = (__uint128_t)((2 * nearest + 1) * range.unit) << shift;
        if (2 * scaled < twice_midpoint + (nearest % 2 == 0))
            break;
    }
    *shortest = (decimal){nearest, range.exponent};
    return true;
}

static bool reads_back(decimal candidate, double number)
{
    char text[48];
    (void)snprintf(text, sizeof text, "%llue%d", (unsigned long long)candidate.digits, candidate.exponent);
    return strtod(text, NULL) == number;
}

/* `precision` counts the digits after the first. */
static decimal rounded_by_library(double number, int precision)
{
    char text[48], *at = text;
    (void)snprintf(text, sizeof text, "%.*e", precision, number);
    uint64_t digits = 0;
    for (; *at != 'e'; at++)
        if (is_digit(*at))
            digits = digits * 10 + (uint64_t)(*at - '0');
    return (decimal){digits, (int)strtol(at + 1, NULL, 10) - precision};
}

static decimal shortest_by_library(double number)
{
    decimal found;
    for (int precision = number < DBL_MIN ? 0 : DBL_DIG - 1;; precision++) {
        found = rounded_by_library(number, precision);
        if (precision == DBL_DECIMAL_DIG - 1 || reads_back(found, number))
            break;
        found.digits++; /* Above a power of two there is more room, so the next may do. */
        if (reads_back(found, number))
            break;
    }
    while (found.digits % 10 == 0)
        found = (decimal){found.digits / 10, found.exponent + 1};
    return found;
}

static decimal shortest_of(double number)
{
    decimal shortest;
    return shortest_by_integers(number, &shortest) ? shortest : shortest_by_library(number);
}

static bool is_same(decimal a, decimal b)
{
    return a.digits == b.digits && a.exponent == b.exponent;
}

/* A long double decides all but the near ties, and is much quicker than printing. */
__attribute__((noinline)) static bool rounds_to_at_any_scale(double number, decimal written, int count)
{
    long double scaled = number, doubt = 0;
    for (int left = abs(written.exponent); left > 0; left -= HIGHEST_POWER_OF_FIVE) {
        int step = left < HIGHEST_POWER_OF_FIVE ? left : HIGHEST_POWER_OF_FIVE;
        long double tens = (long double)power_of_five(step) * (1 << step);
        scaled = written.exponent < 0 ? scaled * tens : scaled / tens;
        doubt += LDBL_EPSILON * (long double)written.digits;
    }
    return (LDBL_MANT_DIG >= 64 && fabsl(scaled - (long double)written.digits) + doubt < 0.5L) ||
           is_same(rounded_by_library(number, count - 1), written);
}

/* Whether `number`, the nearest float, is within half a unit of the last of the `count` written digits. */
static bool rounds_to(double number, decimal written, int count)
{
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    int shift = 1075 - (int)(bits >> 52) + written.exponent;
    if (written.exponent > 0 || written.exponent < -HIGHEST_POWER_OF_FIVE || shift < 0)
        return rounds_to_at_any_scale(number, written, count);
    uint64_t mantissa = (bits & ((UINT64_C(1) << 52) - 1)) | UINT64_C(1) << 52;
    __int128_t error = (__int128_t)((__uint128_t)mantissa * power_of_five(-written.exponent) -
                                    ((__uint128_t)written.digits << shift));
    return 2 * (error < 0 ? -error : error) <= (__int128_t)1 << shift;
}

/* Whether `mantissa`, digits with perhaps a point, is the shortest form of `number` and then only zeros. */
__attribute__((noinline)) static bool is_shortest(double number, neap_bytes mantissa, size_t count,
                                                  int64_t exponent)
{
    for (char last; (last = mantissa.data[mantissa.size - 1]) == '0' || last == '.'; mantissa.size--) {
        count -= last == '0';
        exponent += last == '0';
    }
    if (count > DBL_DECIMAL_DIG || (count <= DBL_DIG && number >= DBL_MIN))
        return count <= DBL_DIG;
    decimal written = {0, (int)exponent};
    for (size_t i = 0; i < mantissa.size; i++)
        if (is_digit(mantissa.data[i]))
            written.digits = written.digits * 10 + (uint64_t)(mantissa.data[i] - '0');
    return is_same(shortest_of(number), written);
}

bool neap_float_parse(neap_bytes text, double *number)
{
    bool negative = *text.data == '-';
    const char *at = text.data + negative, *end = text.data + text.size, *point = NULL;
    uint64_t digits = 0;
    for (; at < end && (*at == '0' || *at == '.'); at++)
        point = *at == '.' ? at : point;
    const char *first = at;
    for (; at < end; at++) {
        if (is_digit(*at))
            digits = digits * 10 + (uint64_t)(*at - '0');
        else if (*at == '.')
            point = at;
        else
            break;
    }
    size_t significant = (size_t)(at - first) - (point && point > first);
    int64_t exponent = (at < end ? neap_exponent_read((neap_bytes){at, (size_t)(end - at)}) : 0) -
                       (point ? at - point - 1 : 0);

    double magnitude = 0;
    bool small = significant <= 19 && exponent > -1000 && exponent < 1000;
    if (significant > 0 && !(small && float_by_integers((decimal){digits, (int)exponent}, &magnitude)))
        magnitude = fabs(float_by_library(text));
    *number = negative ? -magnitude : magnitude;
    if (significant <= DBL_DIG && magnitude >= DBL_MIN && magnitude <= DBL_MAX)
        return true;
    if (magnitude == 0 || magnitude > DBL_MAX)
        return significant == 0;
    return (significant <= DBL_DECIMAL_DIG &&
            rounds_to(magnitude, (decimal){digits, (int)exponent}, (int)significant)) ||
           is_shortest(magnitude, (neap_bytes){text.data, (size_t)(at - text.data)}, significant, exponent);
}

/* Puts `size` bytes of `text` into the buffer at `position`. */
static void insert(neap_buffer *out, size_t position, const char *text, size_t size)
{
    neap_buffer_reserve(out, size);
    memmove(out->data + position + size, out->data + position, out->size - position);
    memcpy(out->data + position, text, size);
    out->size += size;
}

void neap_float_append(neap_buffer *out, double number)
{
    if (signbit(number))
        neap_buffer_append_byte(out, '-');
    number = fabs(number);
    decimal shortest = number > 0 ? shortest_of(number) : (decimal){0, 0};

    size_t start = out->size;
    neap_json_append_integer(out, (int64_t)shortest.digits);
    int length = (int)(out->size - start), before_point = length + shortest.exponent;
    if (before_point < -3 || before_point > 16) {
        if (length > 1)
            insert(out, start + 1, ".", 1);
        neap_buffer_append(out, "e+", before_point > 0 ? 2 : 1);
        neap_json_append_integer(out, before_point - 1);
    } else if (before_point <= 0) {
        insert(out, start, "0.000", (size_t)(2 - before_point));
    } else if (before_point < length) {
        insert(out, start + (size_t)before_point, ".", 1);
    } else {
        neap_buffer_append(out, "000000000000000", (size_t)shortest.exponent);
        neap_buffer_append(out, ".0", 2);
    }
}
