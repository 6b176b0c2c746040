/* One field's Lua value to bytes. A map's entries are written by key. */
#include "writing.h"

static bool enum_number(neap_encoding *to, const enum_plan *plan, int index, int64_t *number)
{
    lua_State *L = to->L;
    if (lua_type(L, index) != LUA_TSTRING)
        return neap_value_to_integer(to, index, INT32_MIN, INT32_MAX, "an enum's name or number", number) &&
               (!plan->source->is_closed || neap_protobuf_enum_position(plan, *number) >= 0 ||
                neap_encoding_refuse(to, "%s has no value %s", plan->source->name,
                                     neap_codecs_quote(to->codecs, "with the number ", "%d", (int)*number)));
    lua_rawgeti(L, to->kept, plan->numbers);
    lua_pushvalue(L, index);
    bool found = lua_rawget(L, -2) != LUA_TNIL;
    *number = lua_tointeger(L, -1);
    lua_pop(L, 2);
    return found || neap_encoding_refuse(to, "the string names no value of %s", plan->source->name);
}

static const struct {
    int64_t least, most;
    const char *phrase;
} integers[] = {
    [NEAP_PROTOBUF_INT32] = {INT32_MIN, INT32_MAX, "an int32"},
    [NEAP_PROTOBUF_SINT32] = {INT32_MIN, INT32_MAX, "an sint32"},
    [NEAP_PROTOBUF_SFIXED32] = {INT32_MIN, INT32_MAX, "an sfixed32"},
    [NEAP_PROTOBUF_UINT32] = {0, UINT32_MAX, "a uint32"},
    [NEAP_PROTOBUF_FIXED32] = {0, UINT32_MAX, "a fixed32"},
    [NEAP_PROTOBUF_INT64] = {INT64_MIN, INT64_MAX, "an int64"},
    [NEAP_PROTOBUF_SINT64] = {INT64_MIN, INT64_MAX, "an sint64"},
    [NEAP_PROTOBUF_SFIXED64] = {INT64_MIN, INT64_MAX, "an sfixed64"},
};

static inline uint64_t integer_bits(const field_plan *field, int64_t integer)
{
    return field->kind == NEAP_PROTOBUF_SINT32 || field->kind == NEAP_PROTOBUF_SINT64 ? neap_zigzag(integer)
                                                                                      : (uint64_t)integer;
}

/* The bits of a value whose wire type is a number. */
static inline bool to_bits(neap_encoding *to, const field_plan *field, int index, uint64_t *bits)
{
    neap_double_bits wide = {0};
    neap_float_bits narrow = {0};
    int64_t integer = 0;
    bool valid;
    switch (field->kind) {
    case NEAP_PROTOBUF_DOUBLE:
        valid = neap_value_to_double(to, index, &wide.number);
        *bits = wide.bits;
        return valid;
    case NEAP_PROTOBUF_FLOAT:
        valid = neap_value_to_float(to, index, &narrow.number);
        *bits = narrow.bits;
        return valid;
    case NEAP_PROTOBUF_BOOL:
        *bits = (uint64_t)lua_toboolean(to->L, index);
        return lua_isboolean(to->L, index) || neap_encoding_mismatch(to, index, "a boolean");
    case NEAP_PROTOBUF_UINT64:
        return neap_value_to_unsigned(to, index, "a uint64", bits);
    case NEAP_PROTOBUF_FIXED64:
        return neap_value_to_unsigned(to, index, "a fixed64", bits);
    case NEAP_PROTOBUF_ENUM:
        valid = enum_number(to, field->enumeration, index, &integer);
        break;
    default:
        valid = neap_value_to_integer(to, index, integers[field->kind].least, integers[field->kind].most,
                                      integers[field->kind].phrase, &integer);
    }
    *bits = integer_bits(field, integer);
    return valid;
}

static inline void write_bits(neap_buffer *out, wire_type wire, uint64_t bits)
{
    if (wire == WIRE_VARINT)
        neap_varint_append(out, bits);
    else if (wire == WIRE_FIXED64)
        neap_fixed64_append(out, bits);
    else
        neap_fixed32_append(out, (uint32_t)bits);
}

static bool write_nested(writing *self, const field_plan *field, int index)
{
    if (field->wire == WIRE_GROUP) {
        write_tag(self, field->number, WIRE_GROUP);
        bool written = neap_protobuf_write_message(self, field->message, index);
        write_tag(self, field->number, WIRE_GROUP_END);
        return written;
    }
    size_t start = open_delimited(self, field->number);
    if (!neap_protobuf_write_message(self, field->message, index))
        return false;
    close_delimited(self->to.out, start);
    return true;
}

static inline bool write_value(writing *self, const field_plan *field, int index, bool omits_zero)
{
    neap_encoding *to = &self->to;
    if (field->message)
        return write_nested(self, field, index);
    if (field->wire == WIRE_DELIMITED) {
        neap_bytes bytes;
        if (!(field->kind == NEAP_PROTOBUF_STRING
                  ? neap_value_to_text(to, index, &bytes)
                  : neap_value_to_bytes(to, index, "a string of bytes", &bytes)))
            return false;
        if (bytes.size || !omits_zero)
            write_bytes(self, field->number, bytes);
        return true;
    }
    uint64_t bits;
    if (!to_bits(to, field, index, &bits))
        return false;
    if (bits || !omits_zero) {
        write_tag(self, field->number, field->wire);
        write_bits(to->out, field->wire, bits);
    }
    return true;
}

/* Sets the fraction to what was kept under `key` for the array or the map at `table`. */
static void find_item_fraction(writing *self, int table, int64_t key)
{
    lua_State *L = self->to.L;
    self->fraction = 0;
    if (neap_push_annotation(L, self->to.kept, FRACTIONS_SLOT, table) == LUA_TTABLE) {
        lua_rawgeti(L, -1, key);
        self->fraction = lua_tointeger(L, -1);
        lua_pop(L, 1);
    }
    lua_pop(L, 1);
}

static bool write_array(writing *self, const field_plan *field, int table)
{
    neap_encoding *to = &self->to;
    size_t length;
    if (!neap_table_to_length(to, table, &length))
        return false;
    size_t start = field->is_packed && length ? open_delimited(self, field->number) : 0;
    int item = lua_gettop(to->L) + 1;
    for (size_t i = 1; i <= length; i++) {
        if (is_time(field->message))
            find_item_fraction(self, table, (int64_t)i);
        lua_rawgeti(to->L, table, (lua_Integer)i);
        uint64_t bits = 0;
        if (!(start ? to_bits(to, field, item, &bits) : write_value(self, field, item, false)))
            return neap_path_add_item(to->codecs, (lua_Integer)i);
        if (start)
            write_bits(to->out, field->wire, bits);
        lua_pop(to->L, 1);
    }
    if (start)
        close_delimited(to->out, start);
    return true;
}

static bool write_key(writing *self, const field_plan *field, const neap_map_entry *entry)
{
    if (entry->text.data) {
        write_bytes(self, field->number, entry->text);
        return true;
    }
    if (integers[field->kind].phrase &&
        (entry->integer < integers[field->kind].least || entry->integer > integers[field->kind].most))
        return neap_encoding_refuse(&self->to, "the key does not fit in %s", integers[field->kind].phrase);
    write_tag(self, field->number, field->wire);
    write_bits(self->to.out, field->wire, integer_bits(field, entry->integer));
    return true;
}

static bool write_map(writing *self, const field_plan *field, int table)
{
    const field_plan *key = &field->message->fields[0], *value = key + 1;
    neap_key_kind kind = key->kind == NEAP_PROTOBUF_STRING ? NEAP_KEYS_TEXT
                         : key->kind == NEAP_PROTOBUF_BOOL ? NEAP_KEYS_BOOLEAN
                         : integers[key->kind].phrase      ? NEAP_KEYS_SIGNED
                                                           : NEAP_KEYS_UNSIGNED;
    neap_map_entries map;
    if (!neap_map_open(&self->to, table, kind, &map))
        return false;
    for (size_t i = 0; i < map.count; i++) {
        neap_map_entry entry = neap_map_at(&self->to, &map, i);
        if (is_time(value->message))
            find_item_fraction(self, table, neap_protobuf_fraction_key(entry.text, entry.integer));
        size_t start = open_delimited(self, field->number);
        if (!write_key(self, key, &entry) || !write_value(self, value, entry.value, false))
            return neap_map_add_to_path(&self->to, &map, i);
        close_delimited(self->to.out, start);
    }
    neap_map_close(&self->to, &map);
    return true;
}

bool neap_protobuf_write_field(writing *self, const field_plan *field, int index)
{
    if (field->label < NEAP_PROTOBUF_REPEATED)
        return write_value(self, field, index, field->label == NEAP_PROTOBUF_IMPLICIT);
    bool is_map = field->label == NEAP_PROTOBUF_MAP;
    if (!neap_encoding_descend(&self->to, index, is_map ? "a table" : "an array") ||
        !(is_map ? write_map(self, field, index) : write_array(self, field, index)))
        return false;
    self->to.depth--;
    return true;
}
