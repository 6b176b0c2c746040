/* MessagePack. Tokens are read and written here: through libmpack, an integer took 1.5 times as
 * long, and a small map 1.3 times.
 *
 * Strings that are not UTF-8 are written as binary, and nil stands for `neap.json.null`. A decimal is an
 * extension that holds its JSON text, but for an unsigned integer of 64 bits that is too large for Lua's.
 *
 * An annotation of a table is an array of four: the extension 79 with no data, its name, its value, and the
 * table.
 */
#include <endian.h>
#include <inttypes.h>
#include <lauxlib.h>
#include <math.h>
#include <stdio.h>

#include "annotations.h"
#include "decimal.h"
#include "neap/text.h"
#include "walk.h"

#define DECIMAL_EXTENSION 78
#define ANNOTATION_OPENING "\x94\xC7\x00\x4F"
#define STACK_PER_TABLE 6
#define LARGEST_GUESS 1024 /* A count that the data only claims must not reserve much memory. */

/* A value's first byte. Most are the first of a run, for a number that takes 1, 2, 4 or 8 more bytes. */
enum {
    TAG_FIXMAP = 0x80,
    TAG_FIXARRAY = 0x90,
    TAG_FIXSTR = 0xA0,
    TAG_NIL = 0xC0,
    TAG_FALSE = 0xC2,
    TAG_TRUE = 0xC3,
    TAG_BIN8 = 0xC4,
    TAG_EXT8 = 0xC7,
    TAG_FLOAT32 = 0xCA,
    TAG_FLOAT64 = 0xCB,
    TAG_UINT8 = 0xCC,
    TAG_INT8 = 0xD0,
    TAG_FIXEXT1 = 0xD4,
    TAG_STR8 = 0xD9,
    TAG_ARRAY16 = 0xDC,
    TAG_MAP16 = 0xDE,
    TAG_NEGATIVE = 0xE0
};

static inline void write_token(neap_buffer *out, unsigned tag, uint64_t number, size_t width)
{
    char *room = neap_buffer_reserve(out, 1 + sizeof number);
    uint64_t big_endian = htobe64(width ? number << (64 - 8 * width) : 0);
    *room = (char)tag;
    memcpy(room + 1, &big_endian, sizeof big_endian);
    out->size += 1 + width;
}

/* Uses the narrowest of the run that starts at `tag8`. */
static void write_unsigned(neap_buffer *out, unsigned tag8, uint64_t number)
{
    unsigned step = (number > UINT8_MAX) + (number > UINT16_MAX) + (number > UINT32_MAX);
    write_token(out, tag8 + step, number, (size_t)1 << step);
}

static void write_integer(neap_buffer *out, int64_t number)
{
    if (number > INT8_MAX) {
        write_unsigned(out, TAG_UINT8, (uint64_t)number);
    } else if (number >= (int8_t)TAG_NEGATIVE) {
        neap_buffer_append_byte(out, (char)number);
    } else {
        unsigned step = (number < INT8_MIN) + (number < INT16_MIN) + (number < INT32_MIN);
        write_token(out, TAG_INT8 + step, (uint64_t)number, (size_t)1 << step);
    }
}

static void write_float(neap_buffer *out, double number)
{
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    write_token(out, TAG_FLOAT64, bits, sizeof bits);
}

static bool is_utf8(neap_bytes text)
{
    unsigned char all = 0;
    for (size_t i = 0; i < text.size; i++)
        all |= (unsigned char)text.data[i];
    return all < 0x80 || neap_utf8_prefix(text) == text.size;
}

static bool is_beyond_lua_integers(neap_bytes digits, uint64_t *number)
{
    *number = 0;
    for (size_t i = 0; i < digits.size; i++) {
        unsigned digit = (unsigned)(digits.data[i] - '0');
        if (digit > 9 || *number > (UINT64_MAX - digit) / 10)
            return false;
        *number = *number * 10 + digit;
    }
    return *number > INT64_MAX;
}

static void write_decimal(neap_buffer *out, neap_bytes digits)
{
    uint64_t number;
    if (is_beyond_lua_integers(digits, &number)) {
        write_unsigned(out, TAG_UINT8, number);
        return;
    }
    write_unsigned(out, TAG_EXT8, digits.size);
    neap_buffer_append_byte(out, DECIMAL_EXTENSION);
    neap_buffer_append(out, digits.data, digits.size);
}

static void write_string(neap_buffer *out, neap_bytes text)
{
    if (!is_utf8(text))
        write_unsigned(out, TAG_BIN8, text.size);
    else if (text.size < TAG_NIL - TAG_FIXSTR)
        write_token(out, TAG_FIXSTR + (unsigned)text.size, 0, 0);
    else
        write_unsigned(out, TAG_STR8, text.size);
    neap_buffer_append(out, text.data, text.size);
}

static bool write_scalar(neap_walk *walk, const neap_item *item)
{
    if (item->kind == NEAP_ITEM_INTEGER)
        write_integer(walk->out, item->integer);
    else if (item->kind == NEAP_ITEM_STRING)
        write_string(walk->out, item->text);
    else if (item->kind == NEAP_ITEM_FLOAT)
        write_float(walk->out, item->number);
    else if (item->kind == NEAP_ITEM_BOOLEAN)
        write_token(walk->out, item->integer ? TAG_TRUE : TAG_FALSE, 0, 0);
    else if (item->kind == NEAP_ITEM_DECIMAL)
        write_decimal(walk->out, item->text);
    else
        write_token(walk->out, TAG_NIL, 0, 0);
    return true;
}

static bool write_member(neap_walk *walk, size_t position, const neap_item *key)
{
    (void)position;
    return !key || write_scalar(walk, key);
}

static void open_table(neap_buffer *out, bool array, size_t count)
{
    unsigned wide = count > UINT16_MAX;
    if (count < TAG_FIXARRAY - TAG_FIXMAP)
        write_token(out, (array ? TAG_FIXARRAY : TAG_FIXMAP) + (unsigned)count, 0, 0);
    else
        write_token(out, (array ? TAG_ARRAY16 : TAG_MAP16) + wide, count, (size_t)2 << wide);
}

static void close_table(neap_buffer *out, bool array)
{
    (void)out, (void)array;
}

static const neap_format_writer writer = {"MessagePack", false,       write_scalar, write_member,
                                          open_table,    close_table, NULL};

static bool open_annotation(neap_walk *walk)
{
    neap_buffer_append(walk->out, ANNOTATION_OPENING, sizeof ANNOTATION_OPENING - 1);
    return true;
}

bool neap_msgpack_encode_annotated(neap_codecs *codecs, lua_State *L, int index, neap_buffer *out,
                                   neap_error *error)
{
    static const neap_format_writer annotated = {"MessagePack", false,       write_scalar,   write_member,
                                                 open_table,    close_table, open_annotation};
    return neap_walk_value(&annotated, codecs, L, index, false, out, error);
}

bool neap_msgpack_encode(neap_codecs *codecs, lua_State *L, int index, neap_buffer *out, neap_error *error)
{
    return neap_walk_value(&writer, codecs, L, index, false, out, error);
}

bool neap_msgpack_encode_key(neap_codecs *codecs, lua_State *L, int index, neap_buffer *out,
                             neap_error *error)
{
    return neap_walk_value(&writer, codecs, L, index, true, out, error);
}

typedef struct {
    neap_bytes rest;
    lua_State *L;
    neap_codecs *codecs;
    const char *problem;
    int depth;
    bool takes_annotations;
} decoder;

static bool read_value(decoder *pack);

static bool refuse(decoder *pack, const char *problem)
{
    pack->problem = problem;
    return false;
}

static inline bool take(decoder *pack, uint64_t size, neap_bytes *taken)
{
    if (size > pack->rest.size)
        return refuse(pack, "the data ends too soon");
    *taken = (neap_bytes){pack->rest.data, (size_t)size};
    pack->rest = (neap_bytes){taken->data + taken->size, pack->rest.size - taken->size};
    return true;
}

static bool read_array(decoder *pack, uint64_t count)
{
    lua_createtable(pack->L, count < LARGEST_GUESS ? (int)count : LARGEST_GUESS, 0);
    neap_codecs_mark_array(pack->codecs, pack->L);
    for (lua_Integer position = 1; position <= (lua_Integer)count; position++) {
        if (!read_value(pack))
            return neap_path_add(pack->codecs, "[" LUA_INTEGER_FMT "]", position);
        lua_rawseti(pack->L, -2, position);
    }
    return true;
}

static bool read_map(decoder *pack, uint64_t count)
{
    lua_State *L = pack->L;
    lua_createtable(L, 0, count < LARGEST_GUESS ? (int)count : LARGEST_GUESS);
    int table = lua_gettop(L);
    for (; count > 0; count--) {
        if (!read_value(pack))
            return false;
        int type = lua_type(L, -1);
        if (type == LUA_TTABLE || (type == LUA_TUSERDATA && !neap_decimal_text(pack->codecs, L, -1).data) ||
            (type == LUA_TNUMBER && isnan(lua_tonumber(L, -1))))
            return refuse(pack, "a key that is not a string, a boolean or a number");
        if (!read_value(pack))
            return neap_path_add_key(pack->codecs, L, table + 1);
        lua_rawset(L, table);
    }
    return true;
}

static bool read_table(decoder *pack, bool array, uint64_t count)
{
    if (pack->depth == NEAP_JSON_DEPTH_LIMIT)
        return refuse(pack, "nested more than 1000 deep");
    luaL_checkstack(pack->L, STACK_PER_TABLE, NULL);
    pack->depth++;
    bool valid = array ? read_array(pack, count) : read_map(pack, count);
    pack->depth--;
    return valid;
}

static bool read_extension(decoder *pack, uint64_t size)
{
    neap_bytes type, contents;
    if (!take(pack, 1, &type) || !take(pack, size, &contents))
        return false;
    if (*type.data != DECIMAL_EXTENSION)
        return refuse(pack, "an extension type, which needs a serde module of its own");
    neap_json_cursor cursor = neap_json_cursor_of(contents);
    if (!neap_json_skip_number(&cursor) || cursor.at != cursor.end)
        return refuse(pack, "a decimal that is not a number");
    neap_decimal_push(pack->codecs, pack->L, contents);
    return true;
}

static bool read_string(decoder *pack, uint64_t size)
{
    neap_bytes text;
    if (!take(pack, size, &text))
        return false;
    lua_pushlstring(pack->L, text.data, text.size);
    return true;
}

static void push_unsigned(decoder *pack, uint64_t number)
{
    if (number <= INT64_MAX) {
        lua_pushinteger(pack->L, (lua_Integer)number);
        return;
    }
    char digits[24];
    (void)snprintf(digits, sizeof digits, "%" PRIu64, number);
    neap_decimal_push(pack->codecs, pack->L, neap_bytes_of(digits));
}

static void push_float(lua_State *L, unsigned tag, uint64_t bits)
{
    float narrow;
    double wide;
    memcpy(&narrow, &(uint32_t){(uint32_t)bits}, sizeof narrow);
    memcpy(&wide, &bits, sizeof wide);
    lua_pushnumber(L, tag == TAG_FLOAT32 ? narrow : wide);
}

/* For the tags from TAG_BIN8 on, which a number follows. */
static bool read_numbered(decoder *pack, unsigned tag)
{
    static const unsigned char widths[TAG_NEGATIVE - TAG_BIN8] = {1, 2, 4, 1, 2, 4, 4, 8, 1, 2, 4, 8, 1, 2,
                                                                  4, 8, 0, 0, 0, 0, 0, 1, 2, 4, 2, 4, 2, 4};
    neap_bytes bytes;
    if (!take(pack, widths[tag - TAG_BIN8], &bytes))
        return false;
    bool is_signed = tag >= TAG_INT8 && tag < TAG_FIXEXT1;
    uint64_t number = is_signed && (*bytes.data & 0x80) ? UINT64_MAX : 0;
    for (size_t i = 0; i < bytes.size; i++)
        number = number << 8 | (unsigned char)bytes.data[i];

    if (tag >= TAG_ARRAY16)
        return read_table(pack, tag < TAG_MAP16, number);
    if (tag >= TAG_STR8 || tag < TAG_EXT8)
        return read_string(pack, number);
    if (tag >= TAG_FIXEXT1 || tag < TAG_FLOAT32)
        return read_extension(pack, bytes.size ? number : UINT64_C(1) << (tag - TAG_FIXEXT1));
    if (is_signed)
        lua_pushinteger(pack->L, (lua_Integer)number);
    else if (tag >= TAG_UINT8)
        push_unsigned(pack, number);
    else
        push_float(pack->L, tag, number);
    return true;
}

/* Of what follows an array's first byte. */
static bool take_annotation_opening(decoder *pack, unsigned tag)
{
    const neap_bytes mark = {ANNOTATION_OPENING + 1, sizeof ANNOTATION_OPENING - 2};
    neap_bytes taken;
    return tag == (unsigned char)*ANNOTATION_OPENING && pack->takes_annotations &&
           pack->rest.size >= mark.size && memcmp(pack->rest.data, mark.data, mark.size) == 0 &&
           take(pack, mark.size, &taken);
}

/* In a loop, since a table's annotations do not count as nesting. */
__attribute__((noinline)) static bool read_annotations(decoder *pack)
{
    lua_State *L = pack->L;
    const int first = lua_gettop(L) + 1;
    neap_bytes before, tag;
    do {
        pack->takes_annotations = false;
        if (!lua_checkstack(L, 2 * STACK_PER_TABLE))
            return refuse(pack, "too many annotations");
        if (!read_value(pack))
            return false;
        if (lua_type(L, -1) != LUA_TSTRING)
            return refuse(pack, "an annotation with no name");
        if (!read_value(pack))
            return false;
        pack->takes_annotations = true;
        before = pack->rest;
    } while (take(pack, 1, &tag) && take_annotation_opening(pack, (unsigned char)*tag.data));
    pack->rest = before;
    if (!read_value(pack))
        return false;
    const int table = lua_gettop(L);
    if (!lua_istable(L, table))
        return refuse(pack, "an annotation with no table");
    for (int name = first; name < table; name += 2)
        neap_annotations_restore(pack->codecs, L, table, name);
    lua_replace(L, first);
    lua_settop(L, first);
    return true;
}

static bool read_value(decoder *pack)
{
    neap_bytes first;
    if (!take(pack, 1, &first))
        return false;
    unsigned tag = (unsigned char)*first.data;
    if (tag < TAG_FIXMAP || tag >= TAG_NEGATIVE)
        lua_pushinteger(pack->L, (int8_t)tag);
    else if (tag < TAG_FIXSTR)
        return take_annotation_opening(pack, tag) ? read_annotations(pack)
                                                  : read_table(pack, tag >= TAG_FIXARRAY, tag & 0x0F);
    else if (tag < TAG_NIL)
        return read_string(pack, tag - TAG_FIXSTR);
    else if (tag >= TAG_BIN8)
        return read_numbered(pack, tag);
    else if (tag >= TAG_FALSE)
        lua_pushboolean(pack->L, tag == TAG_TRUE);
    else if (tag == TAG_NIL)
        neap_codecs_push_null(pack->codecs, pack->L);
    else
        return refuse(pack, "a byte that starts no value");
    return true;
}

static bool decode(neap_codecs *codecs, lua_State *L, neap_bytes bytes, bool takes_annotations,
                   neap_error *error)
{
    luaL_checkstack(L, STACK_PER_TABLE, NULL);
    int top = lua_gettop(L);
    decoder pack = {bytes, L, codecs, NULL, 0, takes_annotations};
    if (read_value(&pack) && (pack.rest.size == 0 || refuse(&pack, "more data after the value")))
        return true;
    lua_settop(L, top);
    return neap_path_report(codecs, writer.name, pack.problem, bytes.size - pack.rest.size, error);
}

bool neap_msgpack_decode(neap_codecs *codecs, lua_State *L, neap_bytes bytes, neap_error *error)
{
    return decode(codecs, L, bytes, false, error);
}

bool neap_msgpack_decode_annotated(neap_codecs *codecs, lua_State *L, neap_bytes bytes, neap_error *error)
{
    return decode(codecs, L, bytes, true, error);
}

bool neap_plain_pack(neap_codecs *codecs, lua_State *L, int index, neap_buffer *out, neap_error *error)
{
    return lua_isnoneornil(L, index) || neap_msgpack_encode_annotated(codecs, L, index, out, error);
}

bool neap_plain_unpack(neap_codecs *codecs, lua_State *L, neap_bytes bytes, neap_error *error)
{
    if (bytes.size > 0)
        return neap_msgpack_decode_annotated(codecs, L, bytes, error);
    lua_pushnil(L);
    return true;
}
