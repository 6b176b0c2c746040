/* MessagePack, on libmpack's tokens.
 *
 * Strings that are not UTF-8 are written as binary, and nil stands for `neap.json.null`. A big number is an
 * unsigned integer where it fits one, and otherwise an extension that holds its JSON text. */
#include <inttypes.h>
#include <lauxlib.h>
#include <math.h>
#include <mpack.h>
#include <stdio.h>

#include "codecs/walk.h"
#include "neap/text.h"

#define BIG_NUMBER_EXTENSION 78
#define STACK_PER_TABLE 6
#define LARGEST_GUESS 1024 /* A count that the data only claims must not reserve much memory. */

static void write_token(neap_buffer *out, mpack_token_t token)
{
    mpack_tokbuf_t state = MPACK_TOKBUF_INITIAL_VALUE;
    size_t room = 2 * MPACK_MAX_TOKEN_LEN;
    char *at = neap_buffer_reserve(out, room);
    mpack_write(&state, &at, &room, &token);
    out->size = (size_t)(at - out->data);
}

static bool is_utf8(neap_bytes text)
{
    unsigned char all = 0;
    for (size_t i = 0; i < text.size; i++)
        all |= (unsigned char)text.data[i];
    return all < 0x80 || neap_utf8_prefix(text) == text.size;
}

static void write_big(neap_buffer *out, neap_bytes digits)
{
    uint64_t number = 0;
    for (size_t i = 0; i < digits.size; i++) {
        unsigned digit = (unsigned)(digits.data[i] - '0');
        if (digit > 9 || number > (UINT64_MAX - digit) / 10) {
            write_token(out, mpack_pack_ext(BIG_NUMBER_EXTENSION, (uint32_t)digits.size));
            neap_buffer_append(out, digits.data, digits.size);
            return;
        }
        number = number * 10 + digit;
    }
    write_token(out, mpack_pack_uint(number));
}

static bool write_scalar(neap_walk *walk, const neap_item *item)
{
    neap_buffer *out = walk->out;
    if (item->kind == NEAP_ITEM_INTEGER) {
        write_token(out, mpack_pack_sint(item->integer));
    } else if (item->kind == NEAP_ITEM_STRING) {
        uint32_t size = (uint32_t)item->text.size;
        write_token(out, is_utf8(item->text) ? mpack_pack_str(size) : mpack_pack_bin(size));
        neap_buffer_append(out, item->text.data, item->text.size);
    } else if (item->kind == NEAP_ITEM_FLOAT) {
        write_token(out, mpack_pack_float(item->number));
    } else if (item->kind == NEAP_ITEM_BIG) {
        write_big(out, item->text);
    } else {
        write_token(out,
                    item->kind == NEAP_ITEM_NULL ? mpack_pack_nil() : mpack_pack_boolean(item->integer != 0));
    }
    return true;
}

static bool write_member(neap_walk *walk, size_t position, const neap_item *key)
{
    (void)position;
    return !key || write_scalar(walk, key);
}

static void open_table(neap_buffer *out, bool array, size_t count)
{
    write_token(out, array ? mpack_pack_array((uint32_t)count) : mpack_pack_map((uint32_t)count));
}

static void close_table(neap_buffer *out, bool array)
{
    (void)out, (void)array;
}

static const neap_format_writer writer = {"MessagePack", false,      write_scalar,
                                          write_member,  open_table, close_table};

bool neap_msgpack_encode(neap_codecs *codecs, lua_State *L, int index, neap_buffer *out, neap_error *error)
{
    return neap_walk_value(&writer, codecs, L, index, out, error);
}

typedef struct {
    neap_bytes rest;
    lua_State *L;
    neap_codecs *codecs;
    const char *problem;
    int depth;
} decoder;

static bool read_value(decoder *pack);

static bool refuse(decoder *pack, const char *problem)
{
    pack->problem = problem;
    return false;
}

static bool read_array(decoder *pack, uint32_t count)
{
    lua_createtable(pack->L, count < LARGEST_GUESS ? (int)count : LARGEST_GUESS, 0);
    neap_codecs_mark_array(pack->codecs, pack->L);
    for (lua_Integer position = 1; position <= count; position++) {
        if (!read_value(pack))
            return neap_path_add(pack->codecs, "[" LUA_INTEGER_FMT "]", position);
        lua_rawseti(pack->L, -2, position);
    }
    return true;
}

static bool read_map(decoder *pack, uint32_t count)
{
    lua_State *L = pack->L;
    lua_createtable(L, 0, count < LARGEST_GUESS ? (int)count : LARGEST_GUESS);
    int table = lua_gettop(L);
    for (; count > 0; count--) {
        if (!read_value(pack))
            return false;
        int type = lua_type(L, -1);
        if (type == LUA_TTABLE || type == LUA_TUSERDATA ||
            (type == LUA_TNUMBER && isnan(lua_tonumber(L, -1))))
            return refuse(pack, "a key that is not a string, a boolean or a number that Lua can hold");
        if (!read_value(pack))
            return neap_path_add_key(pack->codecs, L, table + 1);
        lua_rawset(L, table);
    }
    return true;
}

static bool read_table(decoder *pack, mpack_token_t token)
{
    if (pack->depth == NEAP_JSON_DEPTH_LIMIT)
        return refuse(pack, "nested more than 1000 deep");
    luaL_checkstack(pack->L, STACK_PER_TABLE, NULL);
    pack->depth++;
    bool valid = (token.type == MPACK_TOKEN_ARRAY ? read_array : read_map)(pack, token.length);
    pack->depth--;
    return valid;
}

static bool read_extension(decoder *pack, int type, neap_bytes contents)
{
    if (type != BIG_NUMBER_EXTENSION)
        return refuse(pack, "an extension type, which needs a serde module of its own");
    neap_json_cursor cursor = neap_json_cursor_of(contents);
    if (!neap_json_skip_number(&cursor) || cursor.at != cursor.end)
        return refuse(pack, "a big number that is not a number");
    /* By way of JSON, so that a number which Lua can hold is never opaque. */
    return neap_json_decode(pack->codecs, pack->L, contents, &(neap_error){{0}});
}

static bool read_contents(decoder *pack, mpack_token_t token)
{
    if (token.length > pack->rest.size)
        return refuse(pack, "the data ends too soon");
    neap_bytes contents = {pack->rest.data, token.length};
    pack->rest = (neap_bytes){contents.data + contents.size, pack->rest.size - contents.size};
    if (token.type == MPACK_TOKEN_EXT)
        return read_extension(pack, token.data.ext_type, contents);
    lua_pushlstring(pack->L, contents.data, contents.size);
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
    neap_codecs_push_big(pack->codecs, pack->L, neap_bytes_of(digits));
}

static bool read_value(decoder *pack)
{
    mpack_tokbuf_t state = MPACK_TOKBUF_INITIAL_VALUE;
    mpack_token_t token;
    int status = pack->rest.size ? mpack_read(&state, &pack->rest.data, &pack->rest.size, &token) : MPACK_EOF;
    if (status != MPACK_OK)
        return refuse(pack, status == MPACK_EOF ? "the data ends too soon" : "a byte that starts no value");

    switch (token.type) {
    case MPACK_TOKEN_UINT:
        push_unsigned(pack, mpack_unpack_uint(token));
        return true;
    case MPACK_TOKEN_SINT:
        lua_pushinteger(pack->L, mpack_unpack_sint(token));
        return true;
    case MPACK_TOKEN_FLOAT:
        lua_pushnumber(pack->L, mpack_unpack_float(token));
        return true;
    case MPACK_TOKEN_BOOLEAN:
        lua_pushboolean(pack->L, mpack_unpack_boolean(token));
        return true;
    case MPACK_TOKEN_NIL:
        neap_codecs_push_null(pack->codecs, pack->L);
        return true;
    case MPACK_TOKEN_ARRAY:
    case MPACK_TOKEN_MAP:
        return read_table(pack, token);
    default:
        return read_contents(pack, token);
    }
}

bool neap_msgpack_decode(neap_codecs *codecs, lua_State *L, neap_bytes bytes, neap_error *error)
{
    luaL_checkstack(L, STACK_PER_TABLE, NULL);
    int top = lua_gettop(L);
    decoder pack = {bytes, L, codecs, NULL, 0};
    if (read_value(&pack) && (pack.rest.size == 0 || refuse(&pack, "more data after the value")))
        return true;
    lua_settop(L, top);
    return neap_path_report(codecs, writer.name, pack.problem, bytes.size - pack.rest.size, error);
}

bool neap_plain_pack(neap_codecs *codecs, lua_State *L, int index, neap_buffer *out, neap_error *error)
{
    return lua_isnoneornil(L, index) || neap_msgpack_encode(codecs, L, index, out, error);
}

bool neap_plain_unpack(neap_codecs *codecs, lua_State *L, neap_bytes bytes, neap_error *error)
{
    if (bytes.size > 0)
        return neap_msgpack_decode(codecs, L, bytes, error);
    lua_pushnil(L);
    return true;
}
