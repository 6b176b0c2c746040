#include <float.h>
#include <lauxlib.h>

#include "decimal.h"
#include "float_text.h"

#define STACK_PER_TABLE 6
#define LARGEST_GUESS 64 /* Bounds the memory that a wrong guess at an object's size wastes. */
#define FIRST_ELEMENTS 16

typedef struct {
    neap_json_cursor cursor;
    lua_State *L;
    neap_codecs *codecs;
    int keys; /* The stack index of the table of keys. */
    int depth;
} decoder;

static inline bool read_value(decoder *json);

/* Reads the string at the cursor, if it is all ASCII with no escapes. */
static inline bool read_plain_string(neap_json_cursor *cursor, neap_bytes *text)
{
    const char *start = cursor->at + 1, *stop = neap_json_plain_end(start, cursor->end);
    if (stop == cursor->end || *stop != '"')
        return false;
    *text = (neap_bytes){start, (size_t)(stop - start)};
    cursor->at = stop + 1;
    return true;
}

__attribute__((noinline)) static bool read_any_string(decoder *json)
{
    neap_buffer *scratch = &json->codecs->scratch;
    scratch->size = 0;
    bool valid = neap_json_read_string(&json->cursor, scratch);
    if (valid)
        lua_pushlstring(json->L, scratch->data, scratch->size);
    neap_codecs_recycle(scratch);
    return valid;
}

__attribute__((noinline)) static void spell_key(neap_key_slot *slot, neap_bytes key)
{
    char text[sizeof slot->spelled] = ",\"";
    slot->spelled_size = key.size + 4 <= sizeof text ? (uint8_t)(key.size + 4) : 0;
    if (!slot->spelled_size)
        return;
    memcpy(text + 2, key.data, key.size);
    text[key.size + 2] = '"';
    text[key.size + 3] = ':';
    memcpy(slot->spelled, text, sizeof text);
    memset(slot->spelled_mask, 0, sizeof slot->spelled_mask);
    memset(slot->spelled_mask, 0xFF, slot->spelled_size);
}

/* Messages mostly have the keys of the one before, in the same order. Then one comparison reads a comma, a
 * key and a colon. Pushes the key and returns its slot, or returns NULL having read nothing. */
static inline neap_key_slot *read_expected_key(decoder *json, const neap_key_slot *previous)
{
    neap_json_cursor *cursor = &json->cursor;
    neap_key_slot *slot = &json->codecs->keys[previous->next];
    uint64_t ahead[2];
    if (!slot->spelled_size || cursor->end - cursor->at < (ptrdiff_t)sizeof ahead)
        return NULL;
    memcpy(ahead, cursor->at, sizeof ahead);
    if ((ahead[0] & slot->spelled_mask[0]) != slot->spelled[0] ||
        (ahead[1] & slot->spelled_mask[1]) != slot->spelled[1])
        return NULL;
    cursor->at += slot->spelled_size;
    lua_rawgeti(json->L, json->keys, previous->next + 1);
    return slot;
}

/* Pushes a key from the cache, which spares Lua's hashing and takes a tenth off a flat object. Returns its
 * slot, or one that all longer keys share. */
static inline neap_key_slot *push_key(decoder *json, neap_bytes key)
{
    lua_State *L = json->L;
    neap_codecs *codecs = json->codecs;
    if (key.size == 0 || key.size > 16) {
        lua_pushlstring(L, key.data, key.size);
        return &codecs->keys[0];
    }
    const neap_text_ends ends = neap_text_ends_of(key);
    int number = neap_text_ends_hash(ends, key.size, NEAP_KEY_SLOT_BITS);
    neap_key_slot *slot = &codecs->keys[number];
    if (slot->head == ends.head && slot->tail == ends.tail && slot->size == key.size) {
        lua_rawgeti(L, json->keys, number + 1);
    } else {
        lua_pushlstring(L, key.data, key.size);
        lua_pushvalue(L, -1);
        lua_rawseti(L, json->keys, number + 1);
        *slot = (neap_key_slot){
            .head = ends.head, .tail = ends.tail, .size = (uint32_t)key.size, .members = slot->members};
        spell_key(slot, key);
    }
    return slot;
}

/* Pushes the key, and returns its slot; NULL on failure. */
static inline neap_key_slot *read_key(decoder *json)
{
    neap_bytes text;
    if (neap_json_peek(&json->cursor) == '"' && read_plain_string(&json->cursor, &text))
        return push_key(json, text);
    return read_any_string(json) ? &json->codecs->keys[0] : NULL;
}

static bool continues_number(char byte)
{
    return byte == '.' || byte == 'e' || byte == 'E';
}

/* Goes on from the point of a number such as a price, if it has so few digits that it is surely a float. Both
 * operands are then exact, so the division rounds correctly. */
static inline bool read_short_fraction(decoder *json, const char *first, const char *point, uint64_t digits)
{
    const char *at = point + 1, *end = json->cursor.end;
    uint64_t scale = 1;
    for (; at < end && *at >= '0' && *at <= '9'; at++, scale *= 10)
        digits = digits * 10 + (uint64_t)(*at - '0');
    if (FLT_EVAL_METHOD != 0 || at == point + 1 || at - first - 1 > DBL_DIG ||
        (at < end && continues_number(*at)))
        return false;
    double magnitude = (double)(int64_t)digits / (double)(int64_t)scale;
    lua_pushnumber(json->L, first == json->cursor.at ? magnitude : -magnitude);
    json->cursor.at = at;
    return true;
}

static bool read_number(decoder *json)
{
    neap_json_cursor *cursor = &json->cursor;
    const char *start = cursor->at;
    bool negative = *start == '-';
    const char *first = start + negative, *at = first;
    uint64_t magnitude = 0;
    for (; at < cursor->end && *at >= '0' && *at <= '9'; at++)
        magnitude = magnitude * 10 + (uint64_t)(*at - '0');

    bool whole = at == cursor->end || !continues_number(*at);
    bool well_formed = at > first && (*first != '0' || at - first == 1);
    if (whole && well_formed && at - first <= 19 && magnitude <= (uint64_t)INT64_MAX + negative) {
        lua_pushinteger(json->L, (lua_Integer)(negative ? 0 - magnitude : magnitude));
        cursor->at = at;
        return true;
    }
    if (!whole && well_formed && *at == '.' && read_short_fraction(json, first, at, magnitude))
        return true;

    if (!neap_json_skip_number(cursor))
        return false;
    neap_bytes text = {start, (size_t)(cursor->at - start)};
    double number;
    if (!whole && neap_float_parse(text, &number))
        lua_pushnumber(json->L, number);
    else
        neap_decimal_push(json->codecs, json->L, text);
    return true;
}

/* An object is likely to be as large as the last one that began with the same key. */
static bool read_object(decoder *json)
{
    lua_State *L = json->L;
    if (neap_json_take(&json->cursor, '}')) {
        lua_newtable(L);
        return true;
    }
    neap_key_slot *first = read_key(json);
    if (!first)
        return false;
    lua_createtable(L, 0, (int)first->members);
    lua_insert(L, -2);
    int table = lua_gettop(L) - 1;

    neap_key_slot *key = first;
    bool past_colon = false;
    for (uint32_t members = 1;; members++) {
        if (!past_colon && !neap_json_take(&json->cursor, ':'))
            return neap_json_refuse(&json->cursor, "expected ':'");
        if (!read_value(json))
            return neap_path_add_key(json->codecs, L, table + 1);
        lua_rawset(L, table);

        neap_key_slot *previous = key;
        key = read_expected_key(json, previous);
        past_colon = key != NULL;
        if (key)
            continue;
        if (!neap_json_take(&json->cursor, ',')) {
            first->members = members < LARGEST_GUESS ? members : LARGEST_GUESS;
            return neap_json_take(&json->cursor, '}') ||
                   neap_json_refuse(&json->cursor, "expected ',' or '}'");
        }
        if (!(key = read_key(json)))
            return false;
        previous->next = (uint16_t)(key - json->codecs->keys);
    }
}

/* The first elements wait on the stack, so that a short array is made at its exact size. */
static bool read_array(decoder *json)
{
    lua_State *L = json->L;
    int waiting = 0;
    bool more = neap_json_peek(&json->cursor) != ']';
    for (; more && waiting < FIRST_ELEMENTS; more = neap_json_take(&json->cursor, ',')) {
        waiting++;
        if (!read_value(json))
            return neap_path_add(json->codecs, "[%d]", waiting);
    }
    lua_createtable(L, more ? 2 * waiting : waiting, 0);
    neap_codecs_mark_array(json->codecs, L);
    lua_insert(L, -1 - waiting);
    for (int i = waiting; i > 0; i--)
        lua_rawseti(L, -1 - i, i);

    for (lua_Integer position = waiting + 1; more; more = neap_json_take(&json->cursor, ',')) {
        if (!read_value(json))
            return neap_path_add(json->codecs, "[" LUA_INTEGER_FMT "]", position);
        lua_rawseti(L, -2, position++);
    }
    return neap_json_take(&json->cursor, ']') || neap_json_refuse(&json->cursor, "expected ',' or ']'");
}

__attribute__((noinline)) static bool read_table(decoder *json, bool array)
{
    if (json->depth == NEAP_JSON_DEPTH_LIMIT)
        return neap_json_refuse(&json->cursor, "nested more than 1000 deep");
    luaL_checkstack(json->L, STACK_PER_TABLE + (array ? FIRST_ELEMENTS : 0), NULL);
    json->cursor.at++;
    json->depth++;
    bool valid = array ? read_array(json) : read_object(json);
    json->depth--;
    return valid;
}

/* Inlined, since for a scalar the call would cost as much as the work. */
__attribute__((always_inline)) static inline bool read_value(decoder *json)
{
    neap_json_cursor *cursor = &json->cursor;
    int first = neap_json_peek(cursor);
    if (first == '"') {
        neap_bytes text;
        if (!read_plain_string(cursor, &text))
            return read_any_string(json);
        lua_pushlstring(json->L, text.data, text.size);
        return true;
    }
    if (first == '-' || (first >= '0' && first <= '9'))
        return read_number(json);
    if (first == '{' || first == '[')
        return read_table(json, first == '[');
    if (first == 't' || first == 'f') {
        lua_pushboolean(json->L, first == 't');
        return neap_json_skip_word(cursor, first == 't' ? "true" : "false");
    }
    neap_codecs_push_null(json->codecs, json->L);
    return neap_json_skip_word(cursor, "null");
}

bool neap_json_decode(neap_codecs *codecs, lua_State *L, neap_bytes bytes, neap_error *error)
{
    luaL_checkstack(L, STACK_PER_TABLE, NULL);
    lua_rawgeti(L, LUA_REGISTRYINDEX, codecs->keys_ref);
    decoder json = {neap_json_cursor_of(bytes), L, codecs, lua_gettop(L), 0};
    const char *start = json.cursor.at;
    if (bytes.size >= 3 && memcmp(start, "\xEF\xBB\xBF", 3) == 0)
        json.cursor.at += 3;

    if (read_value(&json) &&
        (neap_json_peek(&json.cursor) < 0 || neap_json_refuse(&json.cursor, "more text after the value"))) {
        lua_replace(L, json.keys);
        return true;
    }
    lua_settop(L, json.keys - 1);
    return neap_path_report(codecs, "JSON", bytes.size ? json.cursor.problem : "the text is empty",
                            (size_t)(json.cursor.at - start), error);
}
