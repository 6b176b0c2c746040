/* The part of encoding.h that reads tables. */
#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#include "decimal_math.h"
#include "encoding.h"

#define STACK_PER_ENTRY 8
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

size_t neap_table_count(lua_State *L, int table)
{
    size_t count = 0;
    for (lua_pushnil(L); lua_next(L, table); lua_pop(L, 1))
        count++;
    return count;
}

static bool add_key_to_path(neap_encoding *to, int key)
{
    int type = lua_type(to->L, key);
    if (type == LUA_TSTRING || type == LUA_TNUMBER || type == LUA_TBOOLEAN ||
        neap_decimal_text(to->codecs, to->L, key).data)
        return neap_path_add_key(to->codecs, to->L, key);
    return neap_path_add(to->codecs, "[a %s]", lua_typename(to->L, type));
}

bool neap_table_to_length(neap_encoding *to, int table, size_t *length)
{
    lua_State *L = to->L;
    size_t count = 0;
    bool is_within = true;
    *length = lua_rawlen(L, table);
    for (lua_pushnil(L); lua_next(L, table); lua_pop(L, 1), count++) {
        if (!lua_isinteger(L, -2) || lua_tointeger(L, -2) < 1)
            return neap_encoding_refuse(to, "expected an array, got a table with other keys than 1, 2, 3...");
        is_within &= (size_t)lua_tointeger(L, -2) <= *length;
    }
    return (is_within && count == *length) ||
           neap_encoding_refuse(to, "the array has a hole; a null in an array is neap.json.null");
}

static bool is_known(neap_encoding *to, int key, int first, size_t count)
{
    bool found = false;
    for (size_t i = 0; i < count && !found; i++) {
        lua_rawgeti(to->L, to->kept, first + (int)i);
        found = lua_rawequal(to->L, -1, key);
        lua_pop(to->L, 1);
    }
    return found;
}

bool neap_table_refuse_unknown(neap_encoding *to, int table, int first, size_t count, const char *type_name)
{
    lua_State *L = to->L;
    lua_pushnil(L);
    int least = lua_gettop(L), key = least + 1;
    for (lua_pushnil(L); lua_next(L, table); lua_pop(L, 1)) {
        bool is_less =
            lua_isnil(L, least) || (lua_type(L, key) == LUA_TSTRING &&
                                    (lua_type(L, least) != LUA_TSTRING ||
                                     neap_bytes_compare(neap_to_bytes(L, key), neap_to_bytes(L, least)) < 0));
        if (is_less && !is_known(to, key, first, count))
            lua_copy(L, key, least);
    }
    neap_error_set(to->error, "%s has no such field", type_name);
    const char *name = lua_type(L, least) == LUA_TSTRING ? lua_tostring(L, least) : "";
    size_t size = strspn(name, NAME_CHARACTERS);
    /* One that could be a field's is the script's slip, which the log must name. */
    return size > 0 && size == lua_rawlen(L, least) && !isdigit((unsigned char)*name)
               ? neap_path_add_field(to->codecs, name)
               : add_key_to_path(to, least);
}

static bool read_spelt_key(neap_bytes text, neap_key_kind kind, int64_t *integer)
{
    if (kind == NEAP_KEYS_BOOLEAN) {
        *integer = neap_bytes_equal(text, neap_bytes_of("true"));
        return *integer || neap_bytes_equal(text, neap_bytes_of("false"));
    }
    if (kind == NEAP_KEYS_SIGNED)
        return neap_text_to_integer(text, integer);
    return text.size > 0 && strspn(text.data, "0123456789") == text.size &&
           neap_decimal_to_unsigned(text, (uint64_t *)integer);
}

static bool read_key(neap_encoding *to, int key, neap_key_kind kind, neap_map_entry *entry)
{
    static const char *const phrases[] = {[NEAP_KEYS_TEXT] = "a string as a key",
                                          [NEAP_KEYS_SIGNED] = "an integer as a key",
                                          [NEAP_KEYS_UNSIGNED] = "an unsigned integer as a key",
                                          [NEAP_KEYS_BOOLEAN] = "a boolean as a key"};
    int type = lua_type(to->L, key);
    bool is_read = false;
    if (type == LUA_TSTRING && kind == NEAP_KEYS_TEXT)
        return neap_value_to_text(to, key, &entry->text);
    if (type == LUA_TSTRING) {
        is_read = read_spelt_key(neap_to_bytes(to->L, key), kind, &entry->integer);
    } else if (kind == NEAP_KEYS_SIGNED) {
        is_read = neap_value_is_whole(to, key, &entry->integer);
    } else if (kind == NEAP_KEYS_UNSIGNED) {
        is_read = neap_value_to_unsigned(to, key, phrases[kind], (uint64_t *)&entry->integer);
    } else if (kind == NEAP_KEYS_BOOLEAN) {
        is_read = type == LUA_TBOOLEAN;
        entry->integer = lua_toboolean(to->L, key);
    }
    return is_read || neap_encoding_mismatch(to, key, phrases[kind]);
}

static int compare_entries(const void *left, const void *right, void *kind)
{
    const neap_map_entry *a = left, *b = right;
    if (a->text.data)
        return neap_bytes_compare(a->text, b->text);
    if (*(neap_key_kind *)kind == NEAP_KEYS_UNSIGNED && (a->integer < 0) != (b->integer < 0))
        return a->integer < 0 ? 1 : -1;
    return (a->integer > b->integer) - (a->integer < b->integer);
}

bool neap_map_open(neap_encoding *to, int table, neap_key_kind kind, neap_map_entries *map)
{
    lua_State *L = to->L;
    neap_buffer *list = &to->codecs->members;
    *map = (neap_map_entries){list->size, 0, lua_gettop(L), kind};
    for (lua_pushnil(L); lua_next(L, table); map->count++) {
        neap_map_entry entry = {.value = map->top + 1 + (int)map->count};
        lua_insert(L, -2); /* The value stays, under the key. */
        if (!read_key(to, entry.value + 1, kind, &entry))
            return add_key_to_path(to, entry.value + 1);
        if (!lua_checkstack(L, STACK_PER_ENTRY))
            return neap_encoding_refuse(to, "too large: more entries than Lua's stack can hold");
        neap_buffer_append(list, &entry, sizeof entry);
    }
    if (map->count < 2)
        return true;
    neap_map_entry *entries = (neap_map_entry *)(list->data + map->start);
    qsort_r(entries, map->count, sizeof *entries, compare_entries, &kind);
    for (size_t i = 1; kind != NEAP_KEYS_TEXT && i < map->count; i++) {
        if (entries[i].integer == entries[i - 1].integer) {
            neap_error_set(to->error, "this key is there twice, spelt in different ways");
            return neap_map_add_to_path(to, map, i);
        }
    }
    return true;
}

bool neap_map_add_to_path(neap_encoding *to, const neap_map_entries *map, size_t position)
{
    neap_map_entry entry = neap_map_at(to, map, position);
    if (map->kind == NEAP_KEYS_TEXT)
        return neap_path_add_name(to->codecs, entry.text);
    if (map->kind == NEAP_KEYS_BOOLEAN)
        return neap_path_add(to->codecs, entry.integer ? "[true]" : "[false]");
    return map->kind == NEAP_KEYS_SIGNED
               ? neap_path_add(to->codecs, "[%" PRId64 "]", entry.integer)
               : neap_path_add(to->codecs, "[%" PRIu64 "]", (uint64_t)entry.integer);
}
