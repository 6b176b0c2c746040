#include "walk.h"

#include "annotations.h"

#include <math.h>
#include <stdlib.h>

#include "decimal_math.h"
#include "float_text.h"

#define FEW_MEMBERS 12
#define LARGE_TABLE_BYTES 4096
#define NEAR_ANCESTORS 16
#define NUMBER_TEXT_BYTES 32
#define STACK_PER_TABLE 4

static bool write_item(neap_walk *walk, const neap_item *item);

static void read_userdata(const neap_walk *walk, int index, neap_item *item)
{
    lua_State *L = walk->L;
    const void *address = lua_touserdata(L, index);
    if (address == walk->codecs->null)
        item->kind = NEAP_ITEM_NULL;
    else if (lua_checkstack(L, 1) && neap_codecs_has_metatable(L, index, walk->codecs->decimal_metatable))
        *item = (neap_item){NEAP_ITEM_DECIMAL, .text = {address, lua_rawlen(L, index)}};
    else
        *item = (neap_item){NEAP_ITEM_FOREIGN,
                            .type_name = address == walk->codecs->tombstone ? NULL : "userdata"};
}

static inline void read_item(const neap_walk *walk, int index, neap_item *item)
{
    lua_State *L = walk->L;
    int type = lua_type(L, index);
    if (type == LUA_TSTRING) {
        item->kind = NEAP_ITEM_STRING;
        item->text.data = lua_tolstring(L, index, &item->text.size);
    } else if (type == LUA_TNUMBER && lua_isinteger(L, index)) {
        item->kind = NEAP_ITEM_INTEGER;
        item->integer = lua_tointeger(L, index);
    } else if (type == LUA_TNUMBER) {
        item->kind = NEAP_ITEM_FLOAT;
        item->number = lua_tonumber(L, index);
    } else if (type == LUA_TTABLE) {
        item->kind = NEAP_ITEM_TABLE;
        item->index = lua_absindex(L, index);
    } else if (type == LUA_TBOOLEAN) {
        item->kind = NEAP_ITEM_BOOLEAN;
        item->integer = lua_toboolean(L, index);
    } else if (type == LUA_TUSERDATA) {
        read_userdata(walk, index, item);
    } else {
        item->kind = type <= LUA_TNIL ? NEAP_ITEM_NULL : NEAP_ITEM_FOREIGN;
        item->type_name = lua_typename(L, type);
    }
}

void neap_walk_append_number(neap_buffer *out, const neap_item *item)
{
    if (item->kind == NEAP_ITEM_INTEGER)
        neap_json_append_integer(out, item->integer);
    else
        neap_float_append(out, item->number);
}

static bool add_to_path(neap_walk *walk, const neap_item *key)
{
    if (key->kind == NEAP_ITEM_STRING || key->kind == NEAP_ITEM_DECIMAL)
        return neap_path_add_name(walk->codecs, key->text);
    if (key->kind == NEAP_ITEM_BOOLEAN)
        return neap_path_add(walk->codecs, key->integer ? "[true]" : "[false]");
    if (key->kind == NEAP_ITEM_FLOAT)
        return neap_path_add(walk->codecs, "[%.14g]", key->number);
    return neap_path_add(walk->codecs, "[" LUA_INTEGER_FMT "]", key->integer);
}

static inline int compare_keys(const neap_item *a, const neap_item *b)
{
    if (a->kind != b->kind)
        return (int)a->kind - (int)b->kind;
    if (a->kind == NEAP_ITEM_STRING) {
        /* Even an empty string has a first byte, its NUL, and most keys differ there. */
        int order = (unsigned char)a->text.data[0] - (unsigned char)b->text.data[0];
        return order ? order : neap_bytes_compare(a->text, b->text);
    }
    if (a->kind == NEAP_ITEM_DECIMAL)
        return neap_bytes_compare(a->text, b->text);
    if (a->kind == NEAP_ITEM_FLOAT)
        return (a->number > b->number) - (a->number < b->number);
    return (a->integer > b->integer) - (a->integer < b->integer);
}

static int compare_members(const void *a, const void *b)
{
    return compare_keys(&((const neap_member *)a)->key, &((const neap_member *)b)->key);
}

static void sort_members(neap_member *members, size_t count)
{
    if (count > FEW_MEMBERS) {
        qsort(members, count, sizeof *members, compare_members);
        return;
    }
    for (size_t sorted = 1; sorted < count; sorted++) {
        neap_member moving = members[sorted];
        size_t at = sorted;
        for (; at > 0 && compare_keys(&moving.key, &members[at - 1].key) < 0; at--)
            members[at] = members[at - 1];
        members[at] = moving;
    }
}

/* Turns number keys into strings, whose bytes `names` holds. */
static bool spell_keys(neap_walk *walk, neap_member *members, size_t count, neap_buffer *names)
{
    neap_buffer_reserve(names, (count + 1) * NUMBER_TEXT_BYTES); /* So that it never moves. */
    for (size_t i = 0; i < count; i++) {
        neap_item *key = &members[i].key;
        if (key->kind == NEAP_ITEM_DECIMAL)
            key->kind = NEAP_ITEM_STRING;
        if (key->kind == NEAP_ITEM_STRING)
            continue;
        if (key->kind == NEAP_ITEM_BOOLEAN || (key->kind == NEAP_ITEM_FLOAT && isinf(key->number))) {
            add_to_path(walk, key);
            return neap_walk_refuse(walk, "a key must be a string or a finite number");
        }
        size_t start = names->size;
        neap_walk_append_number(names, key);
        *key = (neap_item){NEAP_ITEM_STRING, .text = {names->data + start, names->size - start}};
    }
    return true;
}

/* Adds the table's members to the codecs' list. `all_strings` tells of its keys. */
static bool collect_members(neap_walk *walk, int table, bool *all_strings)
{
    lua_State *L = walk->L;
    neap_buffer *list = &walk->codecs->members;
    lua_pushnil(L);
    while (lua_next(L, table)) {
        neap_member *member = (neap_member *)neap_buffer_reserve(list, sizeof *member);
        list->size += sizeof *member;
        read_item(walk, -2, &member->key);
        read_item(walk, -1, &member->value);
        if (member->key.kind > NEAP_ITEM_STRING && member->key.kind != NEAP_ITEM_DECIMAL)
            return neap_walk_refuse(walk, "it has a %s as a key", lua_typename(L, lua_type(L, -2)));
        *all_strings &= member->key.kind == NEAP_ITEM_STRING;

        if (member->value.kind < NEAP_ITEM_DECIMAL) {
            lua_pop(L, 1);
            continue;
        }
        lua_insert(L, -2); /* The value stays, under the key. */
        if (member->value.kind == NEAP_ITEM_TABLE)
            member->value.index--;
        if (!lua_checkstack(L, 2 * STACK_PER_TABLE))
            return neap_walk_refuse(walk, "too large: more subtables under keys than Lua's stack can hold");
    }
    return true;
}

/* `start` is where the members are in the codecs' list, which moves as subtables add theirs. */
static bool write_members(neap_walk *walk, size_t start, size_t count, bool may_collide)
{
    const neap_buffer *list = &walk->codecs->members;
    sort_members((neap_member *)(list->data + start), count);
    for (size_t i = 0; i < count; i++) {
        const neap_member *member = (neap_member *)(list->data + start) + i;
        bool written = may_collide && i > 0 && compare_members(member - 1, member) == 0
                           ? neap_walk_refuse(walk, "this key is there both as a number and as a string")
                           : walk->writer->member(walk, i, &member->key) && write_item(walk, &member->value);
        if (!written)
            return add_to_path(walk, &((neap_member *)(list->data + start))[i].key);
    }
    return true;
}

static bool write_map(neap_walk *walk, int table)
{
    neap_buffer *list = &walk->codecs->members;
    size_t start = list->size;
    int top = lua_gettop(walk->L);
    bool all_strings = true;
    if (!collect_members(walk, table, &all_strings))
        return false;

    size_t count = (list->size - start) / sizeof(neap_member);
    bool array = count == 0 && neap_codecs_has_metatable(walk->L, table, walk->codecs->array_metatable);
    bool written;
    walk->writer->open(walk->out, array, count);
    if (all_strings || !walk->writer->keys_are_text) {
        written = count == 0 || write_members(walk, start, count, false);
    } else {
        neap_buffer names = {0};
        written = spell_keys(walk, (neap_member *)(list->data + start), count, &names) &&
                  write_members(walk, start, count, true);
        neap_buffer_free(&names);
    }
    walk->writer->close(walk->out, array);
    list->size = start;
    lua_settop(walk->L, top);
    return written;
}

/* Whether the table's keys are exactly 1 to `length`. */
static bool is_sequence(lua_State *L, int table, size_t length)
{
    size_t count = 0;
    for (lua_pushnil(L); lua_next(L, table); count++) {
        lua_pop(L, 1);
        if (!lua_isinteger(L, -1) || (lua_Unsigned)lua_tointeger(L, -1) - 1 >= length) {
            lua_pop(L, 1);
            return false;
        }
    }
    return count == length;
}

static bool write_array(neap_walk *walk, int table, size_t length)
{
    walk->writer->open(walk->out, true, length);
    for (size_t i = 0; i < length; i++) {
        neap_item item;
        lua_rawgeti(walk->L, table, (lua_Integer)i + 1);
        read_item(walk, -1, &item);
        if (!walk->writer->member(walk, i, NULL) || !write_item(walk, &item))
            return neap_path_add(walk->codecs, "[%zu]", i + 1);
        lua_pop(walk->L, 1);
    }
    walk->writer->close(walk->out, true);
    return true;
}

/* Looks at the outermost ancestors, for a short path, and at the middle one, which any cycle meets in time.
 */
static bool is_own_ancestor(const neap_walk *walk, const void *address)
{
    const void *const *ancestors = walk->codecs->ancestors;
    for (int i = 0; i < walk->depth && i < NEAR_ANCESTORS; i++)
        if (ancestors[i] == address)
            return true;
    return walk->depth > NEAR_ANCESTORS && ancestors[walk->depth / 2] == address;
}

static neap_written_table *written_slot(const neap_walk *walk, const void *address)
{
    return &walk->codecs->written[(uintptr_t)address % NEAP_COUNT(walk->codecs->written)];
}

static void remember_table(neap_walk *walk, const void *address, size_t start)
{
    if (!walk->remembers)
        memset(walk->codecs->written, 0, sizeof walk->codecs->written);
    walk->remembers = true;
    *written_slot(walk, address) = (neap_written_table){address, start, walk->out->size - start, walk->depth};
}

/* Copies the bytes of a large table that was met before, so that sharing reaches the size limit quickly. At
 * a greater depth it is walked again, as it may be nested too deep there. */
static bool repeat_table(neap_walk *walk, const void *address)
{
    const neap_written_table *earlier = written_slot(walk, address);
    if (earlier->address != address || earlier->depth < walk->depth)
        return false;
    neap_buffer_reserve(walk->out, earlier->size);
    neap_buffer_append(walk->out, walk->out->data + earlier->start, earlier->size);
    return true;
}

__attribute__((noinline)) static bool write_annotations(neap_walk *walk, int table)
{
    bool written = true;
    walk->is_in_annotation = true;
    for (lua_Integer at = 0; written && neap_annotations_next(walk->codecs, walk->L, table, &at);
         lua_pop(walk->L, 2)) {
        neap_item name, annotation;
        read_item(walk, -2, &name);
        read_item(walk, -1, &annotation);
        written = walk->writer->annotation(walk) && write_item(walk, &name) && write_item(walk, &annotation);
    }
    walk->is_in_annotation = false;
    return written;
}

static bool write_table(neap_walk *walk, int table)
{
    lua_State *L = walk->L;
    const void *address = lua_topointer(L, table);
    if (is_own_ancestor(walk, address))
        return neap_walk_refuse(walk, "a cycle: this table contains itself");
    if (walk->depth == NEAP_JSON_DEPTH_LIMIT || !lua_checkstack(L, STACK_PER_TABLE))
        return neap_walk_refuse(walk, "nested more than %d deep", walk->depth);
    if (walk->remembers && repeat_table(walk, address))
        return true;

    size_t start = walk->out->size;
    if (walk->codecs->has_annotations && walk->writer->annotation && !walk->is_in_annotation &&
        !write_annotations(walk, table))
        return false;
    walk->codecs->ancestors[walk->depth++] = address;
    size_t length = lua_rawlen(L, table);
    bool written = length > 0 && is_sequence(L, table, length) ? write_array(walk, table, length)
                                                               : write_map(walk, table);
    walk->depth--;
    if (walk->out->size - start >= LARGE_TABLE_BYTES)
        remember_table(walk, address, start);
    return written;
}

static neap_item simplest_decimal(neap_bytes text)
{
    int64_t integer;
    double number;
    if (neap_decimal_to_integer(text, &integer))
        return (neap_item){NEAP_ITEM_INTEGER, .integer = integer};
    text = neap_decimal_trim(text);
    if (memchr(text.data, '.', text.size) && neap_float_parse(text, &number))
        return (neap_item){NEAP_ITEM_FLOAT, .number = number};
    return (neap_item){NEAP_ITEM_DECIMAL, .text = text};
}

__attribute__((noinline)) static bool write_key_scalar(neap_walk *walk, const neap_item *item)
{
    neap_item simplest = item->kind == NEAP_ITEM_DECIMAL ? simplest_decimal(item->text) : *item;
    lua_Integer whole;
    if (item->kind == NEAP_ITEM_FLOAT && item->number == floor(item->number) &&
        lua_numbertointeger(item->number, &whole))
        simplest = (neap_item){NEAP_ITEM_INTEGER, .integer = whole};
    return walk->writer->scalar(walk, &simplest);
}

static bool write_item(neap_walk *walk, const neap_item *item)
{
    if (item->kind == NEAP_ITEM_FOREIGN)
        return item->type_name
                   ? neap_walk_refuse(walk, "a %s is not plain data", item->type_name)
                   : neap_walk_refuse(walk, "neap.TOMBSTONE is not plain data: it can only stand for a "
                                            "message's whole value. A null field is neap.json.null");
    /* A long string is refused before it is copied. */
    size_t ahead = item->kind == NEAP_ITEM_STRING ? item->text.size : 0;
    if (walk->out->size + ahead <= walk->size_limit) {
        if (!(item->kind == NEAP_ITEM_TABLE ? write_table(walk, item->index)
              : walk->is_key                ? write_key_scalar(walk, item)
                                            : walk->writer->scalar(walk, item)))
            return false;
        if (walk->out->size <= walk->size_limit)
            return true;
    }
    return neap_walk_refuse(walk, "too large: more than %zu MiB", NEAP_ENCODED_BYTES_LIMIT / NEAP_MIB);
}

bool neap_walk_value(const neap_format_writer *writer, neap_codecs *codecs, lua_State *L, int index,
                     bool is_key, neap_buffer *out, neap_error *error)
{
    size_t size = out->size;
    neap_walk walk = {out, writer, codecs, L, error, size + NEAP_ENCODED_BYTES_LIMIT, .is_key = is_key};
    int top = lua_gettop(L);
    neap_item item;
    read_item(&walk, index, &item);
    bool written = write_item(&walk, &item);
    neap_codecs_recycle(&codecs->members);
    if (written)
        return true;

    lua_settop(L, top);
    if (size == 0)
        neap_codecs_recycle(out);
    out->size = size;
    neap_error_set(error, "cannot encode value%s as %s: %s", codecs->path, writer->name, error->message);
    return neap_path_end(codecs);
}
