/* One Lua value's way to bytes: what it is as each kind of scalar, a table as a record, an array or a map,
 * and the limits. Nothing here raises or runs Lua code. A function that fails has refused, and may leave
 * values on the stack; its callers add their steps with neap_path_add. `expected` is a phrase, such as "an
 * int". */
#ifndef NEAP_FORMATS_ENCODING_H
#define NEAP_FORMATS_ENCODING_H

#include "compiled.h"
#include "neap/wire.h"

typedef struct {
    neap_buffer *out;
    lua_State *L;
    neap_codecs *codecs;
    neap_error *error;
    size_t start; /* The size of `out` at first. */
    int kept;     /* The index of the table of kept values. */
    int depth;
    bool is_input; /* See encode_input in schema_codec.h. */
} neap_encoding;

/* Pushes the table of kept values, so make the value's index absolute first. Call neap_encoding_end either
 * way. That restores the stack, and after a fault restores `out` and gives the error its path. */
bool neap_encoding_begin(neap_encoding *to, const neap_compiled *compiled, lua_State *L, neap_buffer *out,
                         bool is_input, neap_error *error);
bool neap_encoding_end(neap_encoding *to, bool encoded, const char *format_name);

#define neap_encoding_refuse(to, ...) neap_fail((to)->error, __VA_ARGS__)

/* Refuses with "expected X, got Y". It does not show a string, which may be a secret. */
#define neap_encoding_mismatch(to, index, expected)                                                          \
    (neap_encoding_report_mismatch(to, index, expected), false)
__attribute__((cold)) void neap_encoding_report_mismatch(neap_encoding *to, int index, const char *expected);

/* Whether `extra` bytes more are within NEAP_ENCODED_BYTES_LIMIT. */
static inline bool neap_encoding_has_room(neap_encoding *to, size_t extra)
{
    return to->out->size - to->start + extra <= NEAP_ENCODED_BYTES_LIMIT ||
           neap_encoding_refuse(to, "too large: more than %zu MiB", NEAP_ENCODED_BYTES_LIMIT / NEAP_MIB);
}

/* Before a table is read. It checks that it is one, the size so far, and the depth, which also ends a cycle;
 * and makes room for a few values on the stack. Take one from `depth` after the table. */
bool neap_encoding_descend(neap_encoding *to, int index, const char *expected);

/* Nil, or neap.json.null. `type` is the value's Lua type. */
static inline bool neap_value_is_null(const neap_encoding *to, int index, int type)
{
    return type <= LUA_TNIL || (type == LUA_TUSERDATA && lua_touserdata(to->L, index) == to->codecs->null);
}

/* An integer, or a whole float or decimal. The first never refuses. */
bool neap_value_is_whole(const neap_encoding *to, int index, int64_t *integer);
bool neap_value_to_integer(neap_encoding *to, int index, int64_t least, int64_t most, const char *expected,
                           int64_t *integer);
bool neap_value_to_unsigned(neap_encoding *to, int index, const char *expected, uint64_t *integer);

/* The nearest to a number or a decimal. A finite one that would become infinite is refused, and so is an
 * integer that a double would round. */
bool neap_value_to_double(neap_encoding *to, int index, double *number);
bool neap_value_to_float(neap_encoding *to, int index, float *number);
/* The JSON number for a decimal or a finite number, which may be in the codecs' scratch buffer. A float
 * stands for the fewest digits that read back as it. */
bool neap_value_to_digits(neap_encoding *to, int index, const char *expected, neap_bytes *digits);

/* A string that there is room for. The second also refuses what is not UTF-8. */
static inline bool neap_value_to_bytes(neap_encoding *to, int index, const char *expected, neap_bytes *bytes)
{
    *bytes = lua_type(to->L, index) == LUA_TSTRING ? neap_to_bytes(to->L, index) : NEAP_NIL;
    return bytes->data ? neap_encoding_has_room(to, bytes->size)
                       : neap_encoding_mismatch(to, index, expected);
}

static inline bool neap_value_to_text(neap_encoding *to, int index, neap_bytes *text)
{
    return neap_value_to_bytes(to, index, "a string", text) &&
           (neap_is_utf8(*text) || neap_encoding_refuse(to, "the string is not UTF-8"));
}

/* The rest take the absolute index of a table, after neap_encoding_descend. */

size_t neap_table_count(lua_State *L, int table);
/* The length of an array. It refuses holes and other keys. */
bool neap_table_to_length(neap_encoding *to, int table, size_t *length);

/* Refuses the least key that is none of the `count` names that are kept from the slot `first` on, and puts it
 * in the path. Call it when neap_table_count is more than the fields that were found. Returns false. */
__attribute__((cold)) bool neap_table_refuse_unknown(neap_encoding *to, int table, int first, size_t count,
                                                     const char *type_name);

/* Keys that are not text may also be spelt as JSON spells them: "12", "true". */
typedef enum { NEAP_KEYS_TEXT, NEAP_KEYS_SIGNED, NEAP_KEYS_UNSIGNED, NEAP_KEYS_BOOLEAN } neap_key_kind;

typedef struct {
    neap_bytes text; /* Nil unless the keys are text. */
    int64_t integer; /* Cast it if they are unsigned. */
    int value;       /* On the stack. */
} neap_map_entry;

typedef struct {
    size_t start, count;
    int top;
    neap_key_kind kind;
} neap_map_entries;

/* Sorts a map's entries by key, and pushes their values until neap_map_close. */
bool neap_map_open(neap_encoding *to, int table, neap_key_kind kind, neap_map_entries *map);

static inline neap_map_entry neap_map_at(const neap_encoding *to, const neap_map_entries *map,
                                         size_t position)
{
    return ((const neap_map_entry *)(to->codecs->members.data + map->start))[position];
}

static inline void neap_map_close(neap_encoding *to, const neap_map_entries *map)
{
    to->codecs->members.size = map->start;
    lua_settop(to->L, map->top);
}

/* Puts an entry's key in the path. Returns false. */
__attribute__((cold)) bool neap_map_add_to_path(neap_encoding *to, const neap_map_entries *map,
                                                size_t position);

#endif
