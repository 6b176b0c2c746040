#include "logical.h"

#include <inttypes.h>

#include "decimal.h"

#define UUID_PATTERN "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"
#define MOST_ZEROS 100 /* That a big-decimal spells out, before its scale turns negative. */

bool neap_avro_decimal_holds(const neap_avro_type *type, neap_bytes digits)
{
    if (type->logical == NEAP_AVRO_BIG_DECIMAL)
        return true;
    return neap_decimal_fits(
        digits, type->precision < NEAP_DECIMAL_DIGITS ? type->precision : NEAP_DECIMAL_DIGITS, type->scale);
}

/* Within its bytes, a big-decimal has the unscaled value as bytes again, and then the scale. */
static bool unwrap_big_decimal(avro_input *in, neap_bytes *unscaled, int64_t *scale)
{
    const char *end = in->bytes.end;
    in->bytes.end = in->bytes.at;
    in->bytes.at = unscaled->data;
    bool taken = avro_take_bytes(in, NULL, unscaled) && avro_take_integer(in, NEAP_AVRO_INT, scale) &&
                 (in->bytes.at == in->bytes.end ||
                  neap_decoding_refuse(&in->bytes, "a big-decimal has bytes after its scale"));
    in->bytes.end = end;
    return taken;
}

/* Replaces the digits in `text` with those of the same number at the reader's scale. */
static bool rescale(avro_input *in, const neap_avro_step *step, neap_buffer *text)
{
    neap_buffer scaled = {0};
    bool is_exact = neap_avro_decimal_holds(step->reader, neap_buffer_bytes(text)) &&
                    neap_decimal_divide(neap_buffer_bytes(text), neap_bytes_of("1"), step->reader->scale,
                                        NEAP_ROUND_FLOOR, &scaled);
    text->size = 0;
    neap_buffer_append(text, scaled.data, scaled.size);
    neap_buffer_free(&scaled);
    return is_exact || neap_decoding_refuse(&in->bytes, "the reader's %s cannot hold this %s exactly",
                                            step->reader->title, step->writer->title);
}

bool neap_avro_read_decimal(avro_input *in, const neap_avro_step *step)
{
    const neap_avro_type *reader = step->reader, *written = step->writer->logical ? step->writer : reader;
    neap_buffer *text = &in->bytes.codecs->scratch;
    neap_bytes unscaled;
    int64_t scale = written->scale;
    if (!avro_take_bytes(in, written, &unscaled) ||
        (written->logical == NEAP_AVRO_BIG_DECIMAL && !unwrap_big_decimal(in, &unscaled, &scale)))
        return false;
    neap_codecs_recycle(text);
    if (!neap_decimal_from_unscaled(unscaled, scale, text))
        return neap_decoding_refuse(&in->bytes, "a decimal has more than %d digits", NEAP_DECIMAL_DIGITS);
    if (reader->logical == NEAP_AVRO_DECIMAL && (step->problem || scale != reader->scale) &&
        !rescale(in, step, text))
        return false;
    neap_decimal_push(in->bytes.codecs, in->bytes.L, neap_buffer_bytes(text));
    return true;
}

/* The unscaled value has been appended from `start` on. This puts its length, or its sign's bytes, before it.
 */
static void frame(neap_buffer *out, size_t start, const neap_avro_type *type)
{
    char length[NEAP_VARINT_BYTES];
    size_t size = out->size - start;
    bool is_fixed = type->kind == NEAP_AVRO_FIXED;
    size_t extra = is_fixed ? type->count - size : neap_varint_write(length, neap_zigzag((int64_t)size));
    neap_buffer_reserve(out, extra);
    char *at = out->data + start;
    memmove(at + extra, at, size);
    if (is_fixed)
        memset(at, (signed char)at[extra] < 0 ? 0xFF : 0, extra);
    else
        memcpy(at, length, extra);
    out->size += extra;
}

static bool write_big_decimal(neap_encoding *to, const neap_avro_type *type, neap_bytes digits)
{
    size_t start = to->out->size;
    int64_t scale = neap_decimal_scale(digits);
    scale = scale < 0 && scale >= -MOST_ZEROS ? 0 : scale;
    if (scale < INT32_MIN || scale > INT32_MAX || !neap_decimal_fits(digits, NEAP_DECIMAL_DIGITS, scale))
        return neap_encoding_refuse(to, "a big-decimal may have %d digits, and a scale of 32 bits",
                                    NEAP_DECIMAL_DIGITS);
    neap_decimal_to_unscaled(digits, scale, to->out);
    frame(to->out, start, type);
    avro_append_long(to->out, scale);
    frame(to->out, start, type);
    return true;
}

bool neap_avro_write_decimal(neap_encoding *to, const neap_avro_type *type, int index)
{
    neap_bytes digits;
    if (!neap_value_to_digits(to, index, "a decimal or a number", &digits) ||
        !neap_encoding_has_room(to, type->count))
        return false;
    if (type->logical == NEAP_AVRO_BIG_DECIMAL)
        return write_big_decimal(to, type,
                                 lua_type(to->L, index) == LUA_TNUMBER ? neap_decimal_trim(digits) : digits);
    if (!neap_avro_decimal_holds(type, digits)) {
        neap_encoding_report_mismatch(to, index, type->title);
        if (!neap_decimal_fits(digits, INT64_MAX, type->scale))
            return neap_encoding_refuse(to, "%s, which has more places; use neap.decimal(x):round(%d)",
                                        to->error->message, type->scale);
        return neap_encoding_refuse(to, "%s, which has too many digits", to->error->message);
    }
    size_t start = to->out->size;
    neap_decimal_to_unscaled(digits, type->scale, to->out);
    frame(to->out, start, type);
    return true;
}

bool neap_avro_read_uuid(avro_input *in)
{
    neap_bytes bytes;
    if (!neap_take_bytes(&in->bytes, NEAP_AVRO_UUID_BYTES, &bytes))
        return false;
    char text[] = UUID_PATTERN;
    for (size_t at = 0, digit = 0; text[at]; at++) {
        if (text[at] == '-')
            continue;
        text[at] = "0123456789abcdef"[(unsigned char)bytes.data[digit / 2] >> (digit % 2 ? 0 : 4) & 0xF];
        digit++;
    }
    lua_pushlstring(in->bytes.L, text, sizeof text - 1);
    return true;
}

bool neap_avro_parse_uuid(neap_bytes text, char bytes[NEAP_AVRO_UUID_BYTES])
{
    static const unsigned char places[NEAP_AVRO_UUID_BYTES] = {0,  2,  4,  6,  9,  11, 14, 16,
                                                               19, 21, 24, 26, 28, 30, 32, 34};
    /* Each hexadecimal digit's value, plus one. */
    static const unsigned char values[256] = {
        ['0'] = 1, 2,  3,  4,  5,  6,          7,  8,  9,  10, ['A'] = 11,
        12,        13, 14, 15, 16, ['a'] = 11, 12, 13, 14, 15, 16};
    const unsigned char *at = (const unsigned char *)text.data;
    if (text.size != strlen(UUID_PATTERN) || at[8] != '-' || at[13] != '-' || at[18] != '-' || at[23] != '-')
        return false;
    for (size_t i = 0; i < NEAP_AVRO_UUID_BYTES; i++) {
        unsigned high = values[at[places[i]]], low = values[at[places[i] + 1]];
        if (!high || !low)
            return false;
        bytes[i] = (char)((high - 1) << 4 | (low - 1));
    }
    return true;
}

bool neap_avro_write_uuid(neap_encoding *to, const neap_avro_type *type, int index)
{
    neap_bytes text;
    char bytes[NEAP_AVRO_UUID_BYTES];
    if (!neap_value_to_bytes(to, index, "a UUID as text", &text))
        return false;
    if (!neap_avro_parse_uuid(text, bytes))
        return neap_encoding_refuse(to, "the string is not a UUID, " UUID_PATTERN " in hexadecimal");
    if (type->kind == NEAP_AVRO_FIXED)
        neap_buffer_append(to->out, bytes, sizeof bytes);
    else
        avro_append_bytes(to->out, text);
    return true;
}

bool neap_avro_read_duration(avro_input *in, const neap_avro_type *reader)
{
    lua_State *L = in->bytes.L;
    neap_bytes bytes;
    if (!neap_take_bytes(&in->bytes, reader->count, &bytes) || !neap_decoding_descend(&in->bytes))
        return false;
    lua_createtable(L, 0, NEAP_AVRO_DURATION_PARTS);
    for (int i = 0; i < NEAP_AVRO_DURATION_PARTS; i++) {
        lua_rawgeti(L, in->bytes.kept, reader->first_word + i);
        lua_pushinteger(L, neap_fixed32_read(bytes.data + i * sizeof(uint32_t)));
        lua_rawset(L, -3);
    }
    in->bytes.depth--;
    return true;
}

bool neap_avro_write_duration(neap_encoding *to, const neap_avro_type *type, int index)
{
    lua_State *L = to->L;
    size_t found = 0;
    if (!neap_encoding_descend(to, index, "a table of months, days and milliseconds"))
        return false;
    for (int i = 0; i < NEAP_AVRO_DURATION_PARTS; i++) {
        int64_t part = 0;
        lua_rawgeti(L, to->kept, type->first_word + i);
        lua_pushvalue(L, -1);
        bool is_there = lua_rawget(L, index) != LUA_TNIL;
        if (is_there && !neap_value_to_integer(to, -1, 0, UINT32_MAX, "an integer", &part))
            return neap_path_add_key(to->codecs, L, -2);
        neap_fixed32_append(to->out, (uint32_t)part);
        found += is_there;
        lua_pop(L, 2);
    }
    to->depth--;
    return neap_table_count(L, index) == found ||
           neap_table_refuse_unknown(to, index, type->first_word, NEAP_AVRO_DURATION_PARTS, "a duration");
}

bool neap_avro_read_time(avro_input *in, const neap_avro_step *step)
{
    int64_t written, wanted, factor = 1;
    if (!avro_take_integer(in, step->writer->kind, &written))
        return false;
    int finer = step->reader->scale - step->writer->scale;
    for (int i = 0; i < finer || i < -finer; i++)
        factor *= 10;
    wanted = written / factor;
    if (finer > 0 ? __builtin_mul_overflow(written, factor, &wanted) : written % factor != 0)
        return neap_decoding_refuse(&in->bytes, "the reader's %s cannot hold this %s exactly",
                                    step->reader->title, step->writer->title);
    lua_pushinteger(in->bytes.L, wanted);
    return true;
}
