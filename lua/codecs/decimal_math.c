/* Comparisons read the digits in place. The rest is done on OpenSSL's integers. */
#include "decimal_math.h"

#include <inttypes.h>
#include <openssl/bn.h>
#include <openssl/crypto.h>
#include <stdlib.h>

#include "float_text.h"

#define MOST_ZEROS 100 /* A result that needs more to place its point is written with an exponent. */
#define UNSCALED_BYTES (NEAP_DECIMAL_DIGITS * 5 / 12 + 2) /* A digit takes less than 10/3 bits. */
#define EXPONENT_LIMIT INT64_C(1000000000000000)

/* The digits of `head` and then of `tail`, of which the first is not zero, times 10^exponent. */
typedef struct {
    bool negative;
    neap_bytes head, tail;
    int64_t count, exponent;
} parts;

static neap_bytes take_digits(neap_bytes *text)
{
    neap_bytes digits = {text->data, 0};
    while (digits.size < text->size && text->data[digits.size] >= '0' && text->data[digits.size] <= '9')
        digits.size++;
    *text = neap_bytes_after(*text, digits.size);
    return digits;
}

static bool take(neap_bytes *text, char byte)
{
    bool found = text->size > 0 && *text->data == byte;
    *text = neap_bytes_after(*text, found);
    return found;
}

static bool take_sign(neap_bytes *text)
{
    return !take(text, '+') && take(text, '-');
}

static neap_bytes without_leading_zeros(neap_bytes digits)
{
    while (take(&digits, '0'))
        ;
    return digits;
}

bool neap_decimal_normalize(neap_bytes text, neap_buffer *out)
{
    neap_buffer_append(out, "-", take_sign(&text));
    neap_bytes whole = take_digits(&text), fraction = take(&text, '.') ? take_digits(&text) : NEAP_NIL;
    if (whole.size + fraction.size == 0)
        return false;
    whole = without_leading_zeros(whole);
    neap_buffer_append(out, whole.size ? whole.data : "0", whole.size ? whole.size : 1);
    if (fraction.size)
        neap_buffer_append(out, fraction.data - 1, fraction.size + 1);
    neap_buffer_append(out, text.data, text.size);
    if (!take(&text, 'e') && !take(&text, 'E'))
        return text.size == 0;
    take_sign(&text);
    return take_digits(&text).size > 0 && text.size == 0;
}

static parts split(neap_bytes text)
{
    parts number = {.negative = take_sign(&text)};
    number.head = without_leading_zeros(take_digits(&text));
    take(&text, '.');
    neap_bytes fraction = take_digits(&text);
    number.tail = number.head.size ? fraction : without_leading_zeros(fraction);
    number.count = (int64_t)(number.head.size + number.tail.size);
    number.exponent = neap_exponent_read(text) - (int64_t)fraction.size;
    return number;
}

/* Zeros follow the last. */
static int digit_at(const parts *number, int64_t place)
{
    size_t at = (size_t)place;
    if (place >= number->count)
        return 0;
    return (at < number->head.size ? number->head.data[at] : number->tail.data[at - number->head.size]) - '0';
}

static int sign_of(const parts *number)
{
    return number->count == 0 ? 0 : number->negative ? -1 : 1;
}

neap_bytes neap_decimal_trim(neap_bytes number)
{
    neap_bytes rest = number;
    take_sign(&rest);
    take_digits(&rest);
    if (!take(&rest, '.') || take_digits(&rest).size == 0 || rest.size > 0)
        return number;
    while (number.data[number.size - 1] == '0')
        number.size--;
    number.size -= number.data[number.size - 1] == '.';
    return number;
}

size_t neap_decimal_precision(neap_bytes number)
{
    return (size_t)split(number).count;
}

int neap_decimal_compare(neap_bytes a, neap_bytes b)
{
    parts left = split(a), right = split(b);
    int sign = sign_of(&left);
    if (sign != sign_of(&right) || sign == 0)
        return sign - sign_of(&right);
    int64_t order = (left.count + left.exponent) - (right.count + right.exponent);
    for (int64_t place = 0; order == 0 && (place < left.count || place < right.count); place++)
        order = digit_at(&left, place) - digit_at(&right, place);
    return sign * ((order > 0) - (order < 0));
}

static bool to_magnitude(const parts *exact, uint64_t *magnitude)
{
    int64_t before_point = exact->count ? exact->count + exact->exponent : 0;
    *magnitude = 0;
    for (int64_t place = 0; place < before_point || place < exact->count; place++) {
        int digit = digit_at(exact, place);
        if (place >= before_point ? digit != 0
                                  : __builtin_mul_overflow(*magnitude, 10, magnitude) ||
                                        __builtin_add_overflow(*magnitude, digit, magnitude))
            return false;
    }
    return true;
}

bool neap_decimal_to_integer(neap_bytes number, int64_t *integer)
{
    parts exact = split(number);
    uint64_t magnitude;
    return to_magnitude(&exact, &magnitude) && !__builtin_mul_overflow(magnitude, sign_of(&exact), integer);
}

bool neap_decimal_to_unsigned(neap_bytes number, uint64_t *integer)
{
    parts exact = split(number);
    return to_magnitude(&exact, integer) && sign_of(&exact) >= 0;
}

int64_t neap_decimal_scale(neap_bytes number)
{
    return -split(number).exponent;
}

bool neap_decimal_fits(neap_bytes number, int64_t precision, int64_t scale)
{
    parts exact = split(number);
    int64_t kept = exact.count + exact.exponent + scale;
    for (int64_t place = kept > 0 ? kept : 0; place < exact.count; place++)
        if (digit_at(&exact, place) != 0)
            return false;
    return exact.count == 0 || kept <= precision;
}

/* With operands of bounded size, OpenSSL fails only for want of memory, which is fatal everywhere in C. */
static void require(bool succeeded)
{
    if (!succeeded)
        abort();
}

/* Two integers, and room for what is made of them. */
typedef struct {
    BN_CTX *context;
    BIGNUM *left, *right, *result, *remainder;
} workspace;

static void load(BIGNUM *integer, const parts *number, int64_t zeros)
{
    int64_t count = number->count ? number->count + zeros : 1;
    char *digits = neap_alloc((size_t)count + 1, 1);
    for (int64_t place = 0; place < count; place++)
        digits[place] = (char)('0' + digit_at(number, place));
    require(BN_dec2bn(&integer, digits));
    BN_set_negative(integer, number->negative);
    free(digits);
}

static bool fits(const parts *number, int64_t zeros)
{
    return llabs(number->exponent) < EXPONENT_LIMIT &&
           (number->count == 0 || number->count + zeros <= NEAP_DECIMAL_DIGITS);
}

/* Loads the digits of both, with `shift` zeros after the left one's, or if negative after the right one's. */
static bool begin(workspace *work, const parts *left, const parts *right, int64_t shift)
{
    int64_t left_zeros = shift > 0 ? shift : 0, right_zeros = left_zeros - shift;
    if (!fits(left, left_zeros) || !fits(right, right_zeros))
        return false;
    require((work->context = BN_CTX_new()));
    BN_CTX_start(work->context);
    work->left = BN_CTX_get(work->context);
    work->right = BN_CTX_get(work->context);
    work->result = BN_CTX_get(work->context);
    require((work->remainder = BN_CTX_get(work->context)));
    load(work->left, left, left_zeros);
    load(work->right, right, right_zeros);
    return true;
}

static void append_zeros(neap_buffer *out, int64_t count)
{
    memset(neap_buffer_reserve(out, (size_t)count), '0', (size_t)count);
    out->size += (size_t)count;
}

static void append_scaled(neap_buffer *out, neap_bytes digits, int64_t exponent)
{
    int64_t before_point = (int64_t)digits.size + exponent;
    if (exponent > MOST_ZEROS || before_point < -MOST_ZEROS) {
        neap_buffer_printf(out, "%se%+" PRId64, digits.data, exponent);
    } else if (exponent >= 0) {
        neap_buffer_append(out, digits.data, digits.size);
        append_zeros(out, *digits.data == '0' ? 0 : exponent);
    } else {
        size_t whole = before_point > 0 ? (size_t)before_point : 0;
        neap_buffer_append(out, whole ? digits.data : "0", whole ? whole : 1);
        neap_buffer_append_byte(out, '.');
        append_zeros(out, whole ? 0 : -before_point);
        neap_buffer_append(out, digits.data + whole, digits.size - whole);
    }
}

/* Appends the result times 10^exponent, and frees the workspace. */
static bool finish(workspace *work, int64_t exponent, neap_buffer *out)
{
    char *text = BN_bn2dec(work->result);
    require(text);
    neap_bytes digits = neap_bytes_of(text);
    neap_buffer_append(out, "-", take_sign(&digits));
    append_scaled(out, digits, exponent);
    OPENSSL_free(text);
    BN_CTX_end(work->context);
    BN_CTX_free(work->context);
    return digits.size <= NEAP_DECIMAL_DIGITS;
}

static void divide_rounding(workspace *work, neap_rounding rounding)
{
    bool negative = BN_is_negative(work->left) != BN_is_negative(work->right);
    require(BN_div(work->result, work->remainder, work->left, work->right, work->context));
    require(BN_lshift1(work->remainder, work->remainder));
    int to_half = BN_ucmp(work->remainder, work->right);
    bool away = rounding == NEAP_ROUND_HALF_EVEN
                    ? to_half > 0 || (to_half == 0 && BN_is_odd(work->result))
                    : !BN_is_zero(work->remainder) && negative == (rounding == NEAP_ROUND_FLOOR);
    if (away)
        require((negative ? BN_sub : BN_add)(work->result, work->result, BN_value_one()));
}

bool neap_decimal_calculate(neap_decimal_operation operation, neap_bytes a, neap_bytes b, neap_buffer *out)
{
    parts left = split(a), right = split(b);
    bool multiplies = operation == NEAP_DECIMAL_MULTIPLY;
    workspace work;
    if (!begin(&work, &left, &right, multiplies ? 0 : left.exponent - right.exponent))
        return false;
    if (multiplies) {
        require(BN_mul(work.result, work.left, work.right, work.context));
        return finish(&work, left.exponent + right.exponent, out);
    }
    if (operation == NEAP_DECIMAL_MODULO) {
        divide_rounding(&work, NEAP_ROUND_FLOOR);
        require(BN_mul(work.right, work.right, work.result, work.context));
    }
    require((operation == NEAP_DECIMAL_ADD ? BN_add : BN_sub)(work.result, work.left, work.right));
    return finish(&work, left.exponent < right.exponent ? left.exponent : right.exponent, out);
}

bool neap_decimal_divide(neap_bytes a, neap_bytes b, int places, neap_rounding rounding, neap_buffer *out)
{
    parts left = split(a), right = split(b);
    workspace work;
    if (!begin(&work, &left, &right, left.exponent - right.exponent + places))
        return false;
    divide_rounding(&work, rounding);
    return finish(&work, -places, out);
}

/* Without the leading bytes that only repeat the sign. */
static neap_bytes shortest_unscaled(neap_bytes bytes)
{
    while (bytes.size > 1 && (signed char)bytes.data[0] == ((signed char)bytes.data[1] < 0 ? -1 : 0))
        bytes = neap_bytes_after(bytes, 1);
    return bytes;
}

static void negate_bytes(unsigned char *bytes, size_t size)
{
    for (unsigned carry = 1; size-- > 0; carry >>= 8) {
        carry += (unsigned char)~bytes[size];
        bytes[size] = (unsigned char)carry;
    }
}

void neap_decimal_to_unscaled(neap_bytes number, int64_t scale, neap_buffer *out)
{
    parts exact = split(number);
    exact.exponent += scale;
    unsigned char bytes[UNSCALED_BYTES];
    size_t size = 1 + sizeof(uint64_t);
    uint64_t magnitude;
    if (to_magnitude(&exact, &magnitude)) {
        bytes[0] = 0;
        neap_int64_write((char *)bytes + 1, (int64_t)magnitude);
    } else {
        BIGNUM *integer = BN_new();
        require(integer);
        load(integer, &exact, exact.exponent);
        size = (size_t)BN_num_bytes(integer) + 1;
        require(size <= sizeof bytes && BN_bn2binpad(integer, bytes, (int)size) > 0);
        BN_free(integer);
    }
    if (exact.negative)
        negate_bytes(bytes, size);
    neap_bytes shortest = shortest_unscaled((neap_bytes){(const char *)bytes, size});
    neap_buffer_append(out, shortest.data, shortest.size);
}

bool neap_decimal_from_unscaled(neap_bytes unscaled, int64_t scale, neap_buffer *out)
{
    unsigned char bytes[UNSCALED_BYTES];
    unscaled = shortest_unscaled(unscaled);
    if (unscaled.size > sizeof bytes)
        return false;
    memcpy(bytes, unscaled.data, unscaled.size);
    if (unscaled.size > 0 && bytes[0] >= 0x80) {
        neap_buffer_append_byte(out, '-');
        negate_bytes(bytes, unscaled.size);
    }
    if (unscaled.size <= sizeof(uint64_t)) {
        uint64_t magnitude = 0;
        for (size_t i = 0; i < unscaled.size; i++)
            magnitude = magnitude << 8 | bytes[i];
        char digits[sizeof "18446744073709551615"] = "", *end = digits + sizeof digits - 1, *first = end;
        do
            *--first = (char)('0' + magnitude % 10);
        while (magnitude /= 10);
        append_scaled(out, (neap_bytes){first, (size_t)(end - first)}, -scale);
        return true;
    }
    BIGNUM *integer = BN_bin2bn(bytes, (int)unscaled.size, NULL);
    require(integer);
    char *text = BN_bn2dec(integer);
    require(text);
    neap_bytes digits = neap_bytes_of(text);
    append_scaled(out, digits, -scale);
    OPENSSL_free(text);
    BN_free(integer);
    return digits.size <= NEAP_DECIMAL_DIGITS;
}
