#include "neap/json_text.h"

#if defined(__SSE2__)
#include <emmintrin.h>
#elif defined(__ARM_NEON) && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
#include <arm_neon.h>
#define SCAN_WITH_NEON
#endif

#include "neap/text.h"

static bool is_plain(unsigned char byte)
{
    return byte >= ' ' && byte < 0x80 && byte != '"' && byte != '\\';
}

const char *neap_json_plain_end(const char *at, const char *end)
{
    /* As signed bytes, control characters and all that is not ASCII are both less than a space. */
#if defined(__SSE2__)
    for (; end - at >= 16; at += 16) {
        __m128i bytes = _mm_loadu_si128((const __m128i *)at);
        __m128i marks = _mm_or_si128(_mm_cmpeq_epi8(bytes, _mm_set1_epi8('"')),
                                     _mm_cmpeq_epi8(bytes, _mm_set1_epi8('\\')));
        int found = _mm_movemask_epi8(_mm_or_si128(marks, _mm_cmplt_epi8(bytes, _mm_set1_epi8(' '))));
        if (found)
            return at + __builtin_ctz((unsigned)found);
    }
#elif defined(SCAN_WITH_NEON)
    for (; end - at >= 16; at += 16) {
        int8x16_t bytes = vld1q_s8((const int8_t *)at);
        uint8x16_t marks = vorrq_u8(vceqq_s8(bytes, vdupq_n_s8('"')), vceqq_s8(bytes, vdupq_n_s8('\\')));
        marks = vorrq_u8(marks, vcltq_s8(bytes, vdupq_n_s8(' ')));
        /* Narrowing leaves four bits for each byte. */
        uint64_t found = vget_lane_u64(vreinterpret_u64_u8(vshrn_n_u16(vreinterpretq_u16_u8(marks), 4)), 0);
        if (found)
            return at + __builtin_ctzll(found) / 4;
    }
#endif
    while (at < end && is_plain((unsigned char)*at))
        at++;
    return at;
}

/* Like neap_json_plain_end, but passes over valid UTF-8 too. */
static const char *literal_end(const char *at, const char *end)
{
    for (;;) {
        at = neap_json_plain_end(at, end);
        if (at == end || (unsigned char)*at < 0x80)
            return at;
        do {
            size_t width = neap_utf8_width(at, (size_t)(end - at));
            if (width == 0)
                return at;
            at += width;
        } while (at < end && (unsigned char)*at >= 0x80);
    }
}

bool neap_json_refuse(neap_json_cursor *cursor, const char *problem)
{
    cursor->problem = cursor->at == cursor->end ? "the text ends too soon" : problem;
    return false;
}

/* The code unit of the \uXXXX at `at`, or -1. */
static int32_t code_unit(const char *at, const char *end)
{
    if (end - at < 6 || at[0] != '\\' || at[1] != 'u')
        return -1;
    int32_t unit = 0;
    for (int i = 2; i < 6; i++) {
        int letter = at[i] | 0x20;
        if (at[i] >= '0' && at[i] <= '9')
            unit = unit * 16 + (at[i] - '0');
        else if (letter >= 'a' && letter <= 'f')
            unit = unit * 16 + (letter - 'a' + 10);
        else
            return -1;
    }
    return unit;
}

static void append_code_point(neap_buffer *out, int32_t point)
{
    static const unsigned char leads[] = {0x00, 0xC0, 0xE0, 0xF0};
    int trailing = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    neap_buffer_append_byte(out, (char)(leads[trailing] | point >> 6 * trailing));
    while (trailing-- > 0)
        neap_buffer_append_byte(out, (char)(0x80 | (point >> 6 * trailing & 0x3F)));
}

static const char escape_letters[] = "\"\\bfnrt/";
static const char escaped_bytes[] = "\"\\\b\f\n\r\t/";

bool neap_json_read_escape(neap_json_cursor *cursor, neap_buffer *out)
{
    const char *at = cursor->at;
    const char *letter =
        cursor->end - at > 1 ? memchr(escape_letters, at[1], sizeof escape_letters - 1) : NULL;
    int32_t point = letter ? escaped_bytes[letter - escape_letters] : code_unit(at, cursor->end);
    if (point < 0)
        return neap_json_refuse(cursor, "invalid escape in a string");
    at += letter ? 2 : 6;

    if (point >= 0xD800 && point <= 0xDFFF) {
        int32_t low = code_unit(at, cursor->end);
        if (point >= 0xDC00 || low < 0xDC00 || low > 0xDFFF)
            return neap_json_refuse(cursor, "half of a surrogate pair, which UTF-8 cannot hold");
        point = 0x10000 + ((point - 0xD800) << 10) + (low - 0xDC00);
        at += 6;
    }
    if (out)
        append_code_point(out, point);
    cursor->at = at;
    return true;
}

bool neap_json_read_string(neap_json_cursor *cursor, neap_buffer *out)
{
    if (!neap_json_take(cursor, '"'))
        return neap_json_refuse(cursor, "expected a string in double quotes");
    for (;;) {
        const char *start = cursor->at;
        cursor->at = literal_end(start, cursor->end);
        if (out)
            neap_buffer_append(out, start, (size_t)(cursor->at - start));

        unsigned char stop = cursor->at < cursor->end ? (unsigned char)*cursor->at : 0;
        if (stop == '"') {
            cursor->at++;
            return true;
        }
        if (stop != '\\')
            return neap_json_refuse(cursor, stop < ' ' ? "unescaped control character in a string"
                                                       : "invalid UTF-8 in a string");
        if (!neap_json_read_escape(cursor, out))
            return false;
    }
}

static bool skip_either(neap_json_cursor *cursor, char one, char other)
{
    bool found = cursor->at < cursor->end && (*cursor->at == one || *cursor->at == other);
    cursor->at += found;
    return found;
}

static bool skip_digits(neap_json_cursor *cursor)
{
    const char *at = cursor->at;
    while (at < cursor->end && *at >= '0' && *at <= '9')
        at++;
    if (at == cursor->at)
        return neap_json_refuse(cursor, "expected a digit");
    cursor->at = at;
    return true;
}

bool neap_json_skip_number(neap_json_cursor *cursor)
{
    skip_either(cursor, '-', '-');
    const char *first = cursor->at;
    if (!skip_digits(cursor))
        return false;
    if (*first == '0' && cursor->at - first > 1) {
        cursor->at = first;
        return neap_json_refuse(cursor, "a number with a leading zero");
    }
    if (skip_either(cursor, '.', '.') && !skip_digits(cursor))
        return false;
    if (!skip_either(cursor, 'e', 'E'))
        return true;
    skip_either(cursor, '+', '-');
    return skip_digits(cursor);
}

bool neap_json_skip_word(neap_json_cursor *cursor, const char *word)
{
    const char *at = cursor->at;
    for (; *word; word++, at++)
        if (at == cursor->end || *at != *word)
            return neap_json_refuse(cursor, "expected a value");
    cursor->at = at;
    return true;
}

static bool skip_nested(neap_json_cursor *cursor, int depth);

static bool skip_members(neap_json_cursor *cursor, char closer, int depth)
{
    if (depth == NEAP_JSON_DEPTH_LIMIT)
        return neap_json_refuse(cursor, "nested more than 1000 deep");
    cursor->at++;
    if (neap_json_take(cursor, closer))
        return true;
    do {
        if (closer == '}') {
            if (!neap_json_read_string(cursor, NULL))
                return false;
            if (!neap_json_take(cursor, ':'))
                return neap_json_refuse(cursor, "expected ':'");
        }
        if (!skip_nested(cursor, depth + 1))
            return false;
    } while (neap_json_take(cursor, ','));
    return neap_json_take(cursor, closer) ||
           neap_json_refuse(cursor, closer == '}' ? "expected ',' or '}'" : "expected ',' or ']'");
}

static bool skip_nested(neap_json_cursor *cursor, int depth)
{
    int first = neap_json_peek(cursor);
    if (first == '"')
        return neap_json_read_string(cursor, NULL);
    if (first == '{' || first == '[')
        return skip_members(cursor, first == '{' ? '}' : ']', depth);
    if (first == '-' || (first >= '0' && first <= '9'))
        return neap_json_skip_number(cursor);
    return neap_json_skip_word(cursor, first == 't' ? "true" : first == 'f' ? "false" : "null");
}

bool neap_json_skip_value(neap_json_cursor *cursor, neap_bytes *extent)
{
    neap_json_peek(cursor);
    const char *start = cursor->at;
    if (!skip_nested(cursor, 0))
        return false;
    *extent = (neap_bytes){start, (size_t)(cursor->at - start)};
    return true;
}

static void append_escape(neap_buffer *out, char byte)
{
    static const char hex[] = "0123456789abcdef";
    const char *known = memchr(escaped_bytes, byte, sizeof escaped_bytes - 1);
    if (known)
        neap_buffer_append(out, (char[]){'\\', escape_letters[known - escaped_bytes]}, 2);
    else
        neap_buffer_append(out, (char[]){'\\', 'u', '0', '0', hex[byte >> 4], hex[byte & 15]}, 6);
}

/* Most strings are short and plain, and are quickest checked and copied in one pass. */
static bool append_short_string(neap_buffer *out, neap_bytes text)
{
    char *room = neap_buffer_reserve(out, text.size + 2);
    for (size_t i = 0; i < text.size; i++) {
        if (!is_plain((unsigned char)text.data[i]))
            return false;
        room[i + 1] = text.data[i];
    }
    room[0] = room[text.size + 1] = '"';
    out->size += text.size + 2;
    return true;
}

bool neap_json_append_string(neap_buffer *out, neap_bytes text)
{
    if (text.size < 16 && append_short_string(out, text))
        return true;
    size_t size_before = out->size;
    neap_buffer_append_byte(out, '"');
    for (const char *at = text.data, *end = at + text.size; at < end;) {
        const char *stop = literal_end(at, end);
        neap_buffer_append(out, at, (size_t)(stop - at));
        if (stop == end)
            break;
        if ((unsigned char)*stop >= 0x80) {
            out->size = size_before;
            return false;
        }
        append_escape(out, *stop);
        at = stop + 1;
    }
    neap_buffer_append_byte(out, '"');
    return true;
}

void neap_json_append_integer(neap_buffer *out, int64_t number)
{
    char *room = neap_buffer_reserve(out, 20);
    uint64_t magnitude = number < 0 ? 0 - (uint64_t)number : (uint64_t)number;
    size_t size = 1 + (number < 0);
    for (uint64_t bound = 10; magnitude >= bound; bound *= 10) /* 2^63 is below 10^19, which fits. */
        size++;
    out->size += size;

    *room = '-';
    for (; magnitude >= 100; magnitude /= 100) {
        unsigned pair = (unsigned)(magnitude % 100);
        room[--size] = (char)('0' + pair % 10);
        room[--size] = (char)('0' + pair / 10);
    }
    room[--size] = (char)('0' + magnitude % 10);
    if (magnitude >= 10)
        room[size - 1] = (char)('0' + magnitude / 10);
}
