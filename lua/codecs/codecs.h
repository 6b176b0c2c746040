/* Lua values to and from JSON and MessagePack. Called from the thread that owns the Lua state.
 *
 * Plain data is booleans, numbers, strings, tables of plain data, `neap.json.null` and decimals. Tables
 * are read raw, and their keys are written sorted, so equal values give equal bytes.
 *
 * A fault in the data is reported in `error`, with its path, and leaves the stack and `out` as they were.
 * Encoding never raises and runs no Lua code. Decoding raises when Lua has no memory left, and leaks nothing
 * then; it may run finalizers, so the bytes must not be in a buffer that a script can cause to change. */
#ifndef NEAP_CODECS_H
#define NEAP_CODECS_H

#include <lua.h>

#include "neap/bytes.h"
#include "neap/error.h"

/* A small table that holds one subtable many times over can stand for a document of any size. */
#define NEAP_ENCODED_BYTES_LIMIT (64 * NEAP_MIB)

/* One Lua state's sentinels, caches and scratch memory. The state owns it. */
typedef struct neap_codecs neap_codecs;

static inline neap_bytes neap_to_bytes(lua_State *L, int index)
{
    neap_bytes bytes;
    bytes.data = lua_tolstring(L, index, &bytes.size);
    return bytes;
}

/* Pushes nil for nil. */
static inline void neap_push_bytes(lua_State *L, neap_bytes bytes)
{
    if (bytes.data)
        lua_pushlstring(L, bytes.data, bytes.size);
    else
        lua_pushnil(L);
}

/* Nil unless the table at this absolute index has one key, and that is a string. */
static inline neap_bytes neap_table_only_key(lua_State *L, int table)
{
    lua_pushnil(L);
    if (!lua_next(L, table))
        return NEAP_NIL;
    lua_pop(L, 1);
    neap_bytes key = lua_type(L, -1) == LUA_TSTRING ? neap_to_bytes(L, -1) : NEAP_NIL;
    if (!lua_next(L, table))
        return key;
    lua_pop(L, 2);
    return NEAP_NIL;
}

/* Finds the state's codecs, or makes them, which may raise. The pointer holds for all of the state's
 * coroutines until it is closed: keep it. */
neap_codecs *neap_codecs_open(lua_State *L);

/* A lua_CFunction that pushes the `neap.json` module: encode, decode, array and null. */
int neap_json_open(lua_State *L);

/* The function `neap.type_of`. Its upvalue is the codecs. */
int neap_type_of(lua_State *L);
/* Gives the value on top of the stack the name of its type, if it is a table. May raise. */
void neap_annotate_type(neap_codecs *codecs, lua_State *L, const char *name);

/* Pushes the function `neap.decimal`. */
void neap_decimal_push_constructor(neap_codecs *codecs, lua_State *L);
/* Makes tonumber, math, string.format and the like take decimals. Call it before any script has kept one of
 * them. */
void neap_decimal_extend_library(neap_codecs *codecs, lua_State *L);
/* The JSON number that a decimal holds, or nil for any other value. Never raises. */
neap_bytes neap_decimal_text(const neap_codecs *codecs, lua_State *L, int index);
/* Whether it is a decimal with a whole value that fits. Never raises. */
bool neap_decimal_is_integer(const neap_codecs *codecs, lua_State *L, int index, int64_t *integer);
/* Replaces a decimal with the nearest Lua number. False for any other value. Never raises. */
bool neap_decimal_to_number(const neap_codecs *codecs, lua_State *L, int index);

/* Encoders append the value at `index` to `out`; nil is written as null. Decoders push one value, never nil.
 */
bool neap_json_encode(neap_codecs *codecs, lua_State *L, int index, neap_buffer *out, neap_error *error);
bool neap_json_decode(neap_codecs *codecs, lua_State *L, neap_bytes bytes, neap_error *error);
bool neap_msgpack_encode(neap_codecs *codecs, lua_State *L, int index, neap_buffer *out, neap_error *error);
bool neap_msgpack_decode(neap_codecs *codecs, lua_State *L, neap_bytes bytes, neap_error *error);

/* For what only Neap reads again. These keep the annotations of tables; see annotations.h. */
bool neap_msgpack_encode_annotated(neap_codecs *codecs, lua_State *L, int index, neap_buffer *out,
                                   neap_error *error);
bool neap_msgpack_decode_annotated(neap_codecs *codecs, lua_State *L, neap_bytes bytes, neap_error *error);

/* Also refuses what would not decode as it was, and `with_annotations` a table that has one. */
bool neap_json_encode_exactly(neap_codecs *codecs, lua_State *L, int index, bool with_annotations,
                              neap_buffer *out, neap_error *error);

/* For a message's key, where equal values must give equal bytes: a number is written as the simplest that has
 * its value, so 42.0 as 42. */
bool neap_json_encode_key(neap_codecs *codecs, lua_State *L, int index, neap_buffer *out, neap_error *error);
bool neap_msgpack_encode_key(neap_codecs *codecs, lua_State *L, int index, neap_buffer *out,
                             neap_error *error);

void neap_codecs_push_null(const neap_codecs *codecs, lua_State *L);
/* The first names the value on top of the stack as `neap.TOMBSTONE`, so that an error can say what that is
 * for. */
void neap_codecs_set_tombstone(neap_codecs *codecs, lua_State *L);
bool neap_codecs_is_tombstone(const neap_codecs *codecs, lua_State *L, int index);
bool neap_codecs_is_null(const neap_codecs *codecs, lua_State *L, int index);
/* Marks the table on top of the stack as an array. */
void neap_codecs_mark_array(const neap_codecs *codecs, lua_State *L);

/* The path that the last error gave after the word "value"; may be empty. It is private from
 * `public_size` on. */
const char *neap_codecs_last_path(const neap_codecs *codecs, size_t *public_size);
/* Likewise the last data that an error quoted, with the words before it. */
const char *neap_codecs_last_quote(const neap_codecs *codecs, size_t *public_size);

/* Plain data crosses between states as MessagePack, with no bytes at all for nil. */
bool neap_plain_pack(neap_codecs *codecs, lua_State *L, int index, neap_buffer *out, neap_error *error);
bool neap_plain_unpack(neap_codecs *codecs, lua_State *L, neap_bytes bytes, neap_error *error);

#endif
