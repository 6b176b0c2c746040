#include <lauxlib.h>

#include "codecs/decimal.h"
#include "codecs/shared.h"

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

static bool read_value(decoder *json);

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

static bool read_any_string(decoder *json)
{
    neap_buffer *scratch = &json->codecs->scratch;
    scratch->size = 0;
    bool valid = neap_json_read_string(&json->cursor, scratch);
    if (valid)
        lua_pushlstring(json->L, scratch->data, scratch->size);
    neap_codecs_recycle(scratch);
    return valid;
}

/* Pushes a key from the cache, which spares Lua's hashing and takes a tenth off a flat object. Returns its
 * slot, or one that all longer keys share. */
static inline neap_key_slot *push_key(decoder *json, neap_bytes key)
{
    lua_State *L = json->L;
    neap_codecs *codecs = json->codecs;
    uint64_t head = 0, tail = 0;
    if (key.size == 0 || key.size > 16) {
        lua_pushlstring(L, key.data, key.size);
        return &codecs->keys[0];
    }
    /* Two loads that may overlap cover every byte. */
    if (key.size >= 8) {
        memcpy(&head, key.data, 8);
        memcpy(&tail, key.data + key.size - 8, 8);
    } else if (key.size >= 4) {
        memcpy(&head, key.data, 4);
        memcpy(&tail, key.data + key.size - 4, 4);
    } else {
        const unsigned char *bytes = (const unsigned char *)key.data;
        head = (uint64_t)bytes[0] << 16 | (uint64_t)bytes[key.size / 2] << 8 | bytes[key.size - 1];
    }

    uint64_t hash = (head * 31 + tail + key.size) * UINT64_C(0x9E3779B97F4A7C15);
    int number = (int)(hash >> (64 - NEAP_KEY_SLOT_BITS));
    neap_key_slot *slot = &codecs->keys[number];
    if (slot->head == head && slot->tail == tail && slot->size == key.size) {
        lua_rawgeti(L, json->keys, number + 1);
    } else {
        lua_pushlstring(L, key.data, key.size);
        lua_pushvalue(L, -1);
        lua_rawseti(L, json->keys, number + 1);
        *slot = (neap_key_slot){head, tail, (uint32_t)key.size, slot->members};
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

    if (!neap_json_skip_number(cursor))
        return false;
    neap_bytes text = {start, (size_t)(cursor->at - start)};
    double number;
    if (!whole && neap_decimal_parse(text, &number))
        lua_pushnumber(json->L, number);
    else
        neap_codecs_push_big(json->codecs, json->L, text);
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

    for (uint32_t members = 1;; members++) {
        if (!neap_json_take(&json->cursor, ':'))
            return neap_json_refuse(&json->cursor, "expected ':'");
        if (!read_value(json))
            return neap_path_add_key(json->codecs, L, table + 1);
        lua_rawset(L, table);
        if (!neap_json_take(&json->cursor, ',')) {
            first->members = members < LARGEST_GUESS ? members : LARGEST_GUESS;
            return neap_json_take(&json->cursor, '}') ||
                   neap_json_refuse(&json->cursor, "expected ',' or '}'");
        }
        if (!read_key(json))
            return false;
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

static bool read_table(decoder *json, bool array)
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

static bool read_value(decoder *json)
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
