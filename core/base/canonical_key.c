#include "neap/canonical_key.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

#include "neap/json_text.h"

#define DEPTH_LIMIT 64
#define PLAIN_ZEROS 20 /* A number that would need more has an exponent. */
#define EXPONENT_LIMIT 1000000

/* The members of an object or a map, which are sorted once all have been read. */
typedef struct {
    neap_buffer name, text;
    size_t place;
} member;

typedef struct {
    member *each;
    size_t count;
} members;

static member *add_member(members *all)
{
    all->each = neap_realloc(all->each, (all->count + 1) * sizeof *all->each);
    all->each[all->count] = (member){.place = all->count};
    return &all->each[all->count++];
}

static int compare_names(const member *a, const member *b)
{
    return neap_bytes_compare(neap_buffer_bytes(&a->name), neap_buffer_bytes(&b->name));
}

static int compare_members(const void *first, const void *second)
{
    const member *a = first, *b = second;
    return compare_names(a, b) ? compare_names(a, b) : (a->place > b->place) - (a->place < b->place);
}

/* Frees them too. Of two with one name the later counts, as in the decoders. Returns how many it appended. */
static size_t append_members(members *all, const char *separator, neap_buffer *out)
{
    size_t appended = 0;
    if (all->count > 1)
        qsort(all->each, all->count, sizeof *all->each, compare_members);
    for (size_t i = 0; i < all->count; i++) {
        member *each = &all->each[i];
        if (i + 1 == all->count || compare_names(each, each + 1) != 0) {
            neap_buffer_append(out, separator, appended++ ? strlen(separator) : 0);
            neap_buffer_append(out, each->text.data, each->text.size);
        }
        neap_buffer_free(&each->name);
        neap_buffer_free(&each->text);
    }
    free(all->each);
    return appended;
}

static void append_zeros(neap_buffer *out, int64_t count)
{
    for (; count > 0; count--)
        neap_buffer_append_byte(out, '0');
}

/* The number is `digits` times ten to the `exponent`, and they neither begin nor end with a zero. */
static void append_decimal(neap_buffer *out, neap_bytes digits, int64_t exponent)
{
    int64_t whole = (int64_t)digits.size + exponent;
    bool plain = exponent <= PLAIN_ZEROS && whole >= -PLAIN_ZEROS;
    size_t before = !plain || exponent >= 0 ? digits.size : whole > 0 ? (size_t)whole : 0;
    neap_buffer_append(out, before ? digits.data : "0", before ? before : 1);
    if (!plain) {
        neap_buffer_append_byte(out, 'e');
        neap_json_append_integer(out, exponent);
    } else if (exponent >= 0) {
        append_zeros(out, exponent);
    } else {
        neap_buffer_append_byte(out, '.');
        append_zeros(out, -whole);
        neap_buffer_append(out, digits.data + before, digits.size - before);
    }
}

/* It works on the digits, since a key may have more of them than a double holds. */
static bool copy_json_number(neap_json_cursor *in, neap_buffer *out)
{
    const char *at = in->at;
    if (!neap_json_skip_number(in))
        return false;
    bool negative = *at == '-', in_fraction = false;
    neap_buffer digits = {0};
    int64_t exponent = 0, written = 0;
    for (at += negative; at < in->at && tolower((unsigned char)*at) != 'e'; at++) {
        exponent -= in_fraction;
        in_fraction |= *at == '.';
        if (*at != '.' && (*at != '0' || digits.size > 0))
            neap_buffer_append_byte(&digits, *at);
    }
    int sign = at < in->at && at[1] == '-' ? -1 : 1;
    for (; at < in->at && written < EXPONENT_LIMIT; at++)
        written = isdigit((unsigned char)*at) ? written * 10 + *at - '0' : written;
    for (; digits.size > 0 && digits.data[digits.size - 1] == '0'; digits.size--)
        exponent++;
    neap_buffer_append(out, "-", negative && digits.size > 0);
    append_decimal(out, neap_buffer_bytes(&digits), digits.size > 0 ? exponent + sign * written : 0);
    neap_buffer_free(&digits);
    return written < EXPONENT_LIMIT;
}

static bool copy_json_string(neap_json_cursor *in, neap_buffer *text, neap_buffer *out)
{
    return neap_json_read_string(in, text) && neap_json_append_string(out, neap_buffer_bytes(text));
}

static bool copy_json(neap_json_cursor *in, neap_buffer *out, int depth);

static bool copy_json_object(neap_json_cursor *in, neap_buffer *out, int depth)
{
    members all = {0};
    bool copied = true;
    while (copied && !neap_json_take(in, '}')) {
        member *next = add_member(&all);
        copied = (all.count == 1 || neap_json_take(in, ',')) &&
                 copy_json_string(in, &next->name, &next->text) && neap_json_take(in, ':');
        neap_buffer_append_byte(&next->text, ':');
        copied = copied && copy_json(in, &next->text, depth);
    }
    neap_buffer_append_byte(out, '{');
    append_members(&all, ",", out);
    neap_buffer_append_byte(out, '}');
    return copied;
}

static bool copy_json_array(neap_json_cursor *in, neap_buffer *out, int depth)
{
    neap_buffer_append_byte(out, '[');
    for (bool first = true; !neap_json_take(in, ']'); first = false) {
        neap_buffer_append(out, ",", !first);
        if (!(first || neap_json_take(in, ',')) || !copy_json(in, out, depth))
            return false;
    }
    neap_buffer_append_byte(out, ']');
    return true;
}

static bool copy_json(neap_json_cursor *in, neap_buffer *out, int depth)
{
    if (depth > DEPTH_LIMIT)
        return false;
    if (neap_json_take(in, '{'))
        return copy_json_object(in, out, depth + 1);
    if (neap_json_take(in, '['))
        return copy_json_array(in, out, depth + 1);
    int first = neap_json_peek(in);
    if (first == '-' || isdigit(first))
        return copy_json_number(in, out);
    neap_buffer text = {0};
    neap_bytes word = NEAP_NIL;
    bool copied = first == '"' ? copy_json_string(in, &text, out) : neap_json_skip_value(in, &word);
    neap_buffer_append(out, word.data, copied ? word.size : 0);
    neap_buffer_free(&text);
    return copied;
}

neap_bytes neap_canonical_json(neap_bytes key, neap_buffer *room)
{
    neap_json_cursor in = neap_json_cursor_of(key);
    room->size = 0;
    return copy_json(&in, room, 0) && neap_json_peek(&in) < 0 ? neap_buffer_bytes(room) : key;
}

static bool take_unsigned(neap_bytes *in, size_t size, uint64_t *number)
{
    if (in->size < size)
        return false;
    *number = 0;
    for (size_t i = 0; i < size; i++)
        *number = *number << 8 | (unsigned char)in->data[i];
    *in = neap_bytes_after(*in, size);
    return true;
}

static void append_tagged(neap_buffer *out, unsigned tag, uint64_t number, size_t size)
{
    char bytes[sizeof number];
    neap_int64_write(bytes, (int64_t)number);
    neap_buffer_append_byte(out, (char)tag);
    neap_buffer_append(out, bytes + sizeof bytes - size, size);
}

/* MessagePack's tags come in runs, for 1, 2, 4 and 8 bytes. This is the first in one that can hold `bits`. */
static unsigned width_of(uint64_t bits)
{
    return (bits > UINT8_MAX) + (bits > UINT16_MAX) + (bits > UINT32_MAX);
}

static void append_packed_integer(neap_buffer *out, uint64_t bits, bool negative)
{
    unsigned width = width_of(negative ? ~bits << 1 : bits);
    if (negative ? (int64_t)bits >= -32 : bits <= INT8_MAX)
        neap_buffer_append_byte(out, (char)bits);
    else
        append_tagged(out, (negative ? 0xd0 : 0xcc) + width, bits, 1U << width);
}

static void append_packed_float(neap_buffer *out, uint64_t bits, bool is_single)
{
    union {
        uint32_t bits;
        float number;
    } single = {(uint32_t)bits};
    union {
        uint64_t bits;
        double number;
    } wide = {bits};
    if (is_single)
        wide.number = single.number;
    if (fabs(wide.number) < 0x1p63 && wide.number == floor(wide.number))
        append_packed_integer(out, (uint64_t)(int64_t)wide.number, wide.number < 0);
    else
        append_tagged(out, 0xcb, wide.bits, sizeof wide);
}

static bool copy_bytes(neap_bytes *in, uint64_t size, neap_buffer *out)
{
    if (in->size < size)
        return false;
    neap_buffer_append(out, in->data, size);
    *in = neap_bytes_after(*in, size);
    return true;
}

/* Lua has one kind of string, so binary ones are no different. */
static bool copy_packed_string(neap_bytes *in, uint64_t size, neap_buffer *out)
{
    append_tagged(out, size < 32 ? 0xa0 + size : 0xd9 + width_of(size), size,
                  size < 32 ? 0 : 1U << width_of(size));
    return copy_bytes(in, size, out);
}

static bool copy_packed(neap_bytes *in, neap_buffer *out, int depth);

static bool copy_packed_table(neap_bytes *in, uint64_t count, bool is_map, neap_buffer *out, int depth)
{
    members all = {0};
    neap_buffer items = {0};
    bool copied = true;
    for (uint64_t i = 0; copied && i < count; i++) {
        member *next = is_map ? add_member(&all) : NULL;
        if (next) {
            copied = copy_packed(in, &next->name, depth);
            neap_buffer_append(&next->text, next->name.data, next->name.size);
        }
        copied = copied && copy_packed(in, next ? &next->text : &items, depth);
    }
    count = is_map ? append_members(&all, "", &items) : count;
    if (count < 16)
        append_tagged(out, (is_map ? 0x80 : 0x90) + count, 0, 0);
    else
        append_tagged(out, (is_map ? 0xde : 0xdc) + (count > UINT16_MAX), count, count > UINT16_MAX ? 4 : 2);
    neap_buffer_append(out, items.data, items.size);
    neap_buffer_free(&items);
    return copied;
}

static bool copy_packed_number(neap_bytes *in, unsigned tag, neap_buffer *out)
{
    unsigned size = 1U << (tag & 3), spare_bits = (64 - 8 * size) % 64;
    uint64_t bits;
    if (!take_unsigned(in, size, &bits))
        return false;
    bool negative = tag >= 0xd0 && bits << spare_bits >> 63;
    if (tag <= 0xcb)
        append_packed_float(out, bits, tag == 0xca);
    else
        append_packed_integer(out, negative ? bits | ~(UINT64_MAX >> spare_bits) : bits, negative);
    return true;
}

static bool copy_packed(neap_bytes *in, neap_buffer *out, int depth)
{
    uint64_t tag, size;
    if (depth > DEPTH_LIMIT || !take_unsigned(in, 1, &tag))
        return false;
    if (tag >= 0x80 && tag <= 0x9f)
        return copy_packed_table(in, tag & 0xf, tag < 0x90, out, depth + 1);
    if (tag >= 0xdc && tag <= 0xdf)
        return take_unsigned(in, 2U << (tag & 1), &size) &&
               copy_packed_table(in, size, tag >= 0xde, out, depth + 1);
    if (tag >= 0xa0 && tag <= 0xbf)
        return copy_packed_string(in, tag & 0x1f, out);
    if ((tag >= 0xc4 && tag <= 0xc6) || (tag >= 0xd9 && tag <= 0xdb))
        return take_unsigned(in, 1U << (tag - (tag <= 0xc6 ? 0xc4 : 0xd9)), &size) &&
               copy_packed_string(in, size, out);
    if (tag >= 0xca && tag <= 0xd3)
        return copy_packed_number(in, (unsigned)tag, out);
    neap_buffer_append_byte(out, (char)tag);
    return tag <= 0xc3 || tag >= 0xe0; /* A key with an extension stays as it is. */
}

neap_bytes neap_canonical_msgpack(neap_bytes key, neap_buffer *room)
{
    neap_bytes in = key;
    room->size = 0;
    return copy_packed(&in, room, 0) && in.size == 0 ? neap_buffer_bytes(room) : key;
}
