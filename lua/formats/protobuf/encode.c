/* Lua values to bytes. Fields are written in the order of their numbers, and a map's entries by key. */
#include "writing.h"

#define STACK_SPARE 8
#define WORK_LIMIT (INT64_C(1) << 28) /* Fields, set or not. */
#define SHORT_STRING_BYTES 40         /* Lua keeps one copy of each string up to this size. */

static bool write_message(writing *self, const message_plan *plan, int index);

static inline int64_t get_integer(lua_State *L)
{
    int64_t integer = lua_tointeger(L, -1);
    lua_pop(L, 1);
    return integer;
}

static bool enum_number(neap_encoding *to, const enum_plan *plan, int index, int64_t *number)
{
    lua_State *L = to->L;
    if (lua_type(L, index) != LUA_TSTRING)
        return neap_value_to_integer(to, index, INT32_MIN, INT32_MAX, "an enum's name or number", number) &&
               (!plan->source->is_closed || neap_protobuf_enum_position(plan, *number) >= 0 ||
                neap_encoding_refuse(to, "%s has no value with the number %d", plan->source->name, (int)*number));
    lua_rawgeti(L, to->kept, plan->numbers);
    lua_pushvalue(L, index);
    bool found = lua_rawget(L, -2) != LUA_TNIL;
    *number = lua_tointeger(L, -1);
    lua_pop(L, 2);
    if (found)
        return true;
    neap_buffer shown = {0};
    neap_text_preview(&shown, neap_to_bytes(L, index));
    neap_error_set(to->error, "%s has no value %s", plan->source->name, shown.data);
    neap_buffer_free(&shown);
    return false;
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
        bool written = write_message(self, field->message, index);
        write_tag(self, field->number, WIRE_GROUP_END);
        return written;
    }
    size_t start = open_delimited(self, field->number);
    if (!write_message(self, field->message, index))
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
        if (!(field->kind == NEAP_PROTOBUF_STRING ? neap_value_to_text(to, index, &bytes)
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

/* Sets the fraction to what was noted under `key` for the array or the map at `table`. */
static void find_item_fraction(writing *self, int table, int64_t key)
{
    lua_State *L = self->to.L;
    lua_rawgeti(L, self->to.kept, FRACTIONS_SLOT);
    lua_pushvalue(L, table);
    self->fraction = 0;
    if (lua_rawget(L, -2) == LUA_TTABLE) {
        lua_rawgeti(L, -1, key);
        self->fraction = get_integer(L);
    }
    lua_pop(L, 2);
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
            return neap_path_add(to->codecs, "[%zu]", i);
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

static inline bool write_field(writing *self, const field_plan *field, int index)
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

bool neap_protobuf_write_field(writing *self, const field_plan *field, int index)
{
    return write_field(self, field, index);
}

/* A message's table, laid out on the stack: each field's value by position, and then for each oneof the
 * position of the member that is set. */
typedef struct {
    const message_plan *plan;
    int table, values, members;
    neap_bytes unknown; /* The fields, as remainders.h has them. */
    bool unknown_goes_first;
} message_frame;

/* The position of the field that the key at `index` names, or -1. */
static inline int field_named(writing *self, const message_plan *plan, int index)
{
    lua_State *L = self->to.L;
    const void *name = lua_topointer(L, index);
    for (uint32_t at = name_hash(name); plan->by_name[at & plan->name_mask].name; at++)
        if (plan->by_name[at & plan->name_mask].name == name)
            return (int)plan->by_name[at & plan->name_mask].position;
    if (lua_type(L, index) == LUA_TSTRING && lua_rawlen(L, index) > SHORT_STRING_BYTES)
        for (uint32_t i = 0; i < plan->field_count; i++)
            if (neap_bytes_equal(neap_bytes_of(plan->fields[i].source->name), neap_to_bytes(L, index)))
                return (int)i;
    return -1;
}

/* neap.json.null is a value only for a google.protobuf.Value. */
static inline bool is_set(const writing *self, const field_plan *field, int index)
{
    int type = lua_type(self->to.L, index);
    return !neap_value_is_null(&self->to, index, type) ||
           (type != LUA_TNIL && field->message && field->message->meaning == NEAP_PROTOBUF_VALUE &&
            field->label < NEAP_PROTOBUF_REPEATED);
}

static inline bool lay_out(writing *self, message_frame *frame)
{
    lua_State *L = self->to.L;
    const message_plan *plan = frame->plan;
    int size = (int)(plan->field_count + plan->oneof_count);
    if ((self->work_left -= size) < 0 || !lua_checkstack(L, size + STACK_SPARE))
        return neap_encoding_refuse(&self->to, "too large: its messages have too many fields");
    frame->values = lua_gettop(L) + 1;
    frame->members = frame->values + (int)plan->field_count;
    int key = frame->values + size;
    lua_settop(L, key);
    for (; lua_next(L, frame->table); lua_settop(L, key)) {
        int position = field_named(self, plan, key);
        if (position < 0)
            return neap_table_refuse_unknown(&self->to, frame->table, plan->fields[0].name, plan->field_count,
                                             plan->source->type.name);
        lua_copy(L, key + 1, frame->values + position);
    }
    return true;
}

static bool choose_members(writing *self, const message_frame *frame)
{
    lua_State *L = self->to.L;
    for (uint32_t i = 0; i < frame->plan->field_count; i++) {
        const field_plan *field = &frame->plan->fields[i];
        if (!field->oneof || !is_set(self, field, frame->values + (int)i))
            continue;
        int member = frame->members + (int)field->oneof - 1;
        if (!lua_isnil(L, member)) {
            neap_error_set(self->to.error, "the oneof %s already has %s set", field->source->oneof_name,
                           frame->plan->fields[lua_tointeger(L, member)].source->name);
            return neap_path_add_name(self->to.codecs, neap_bytes_of(field->source->name));
        }
        lua_pushinteger(L, i);
        lua_replace(L, member);
    }
    return true;
}

/* The string stays on the stack. */
static void find_unknown(writing *self, message_frame *frame)
{
    lua_State *L = self->to.L;
    lua_rawgeti(L, self->to.kept, UNKNOWN_SLOT);
    lua_pushvalue(L, frame->table);
    if (lua_rawget(L, -2) == LUA_TNIL)
        return;
    neap_bytes kept = neap_to_bytes(L, -1);
    unknown_header header;
    memcpy(&header, kept.data, sizeof header);
    const char *name = kept.data + sizeof header;
    if (strcmp(name, frame->plan->source->type.name) != 0)
        return;
    frame->unknown = neap_bytes_after(kept, sizeof header + strlen(name) + 1);
    frame->unknown_goes_first = header.goes_first;
}

static bool take_unknown(neap_bytes *rest, unknown_field *field, neap_bytes *bytes)
{
    if (rest->size == 0)
        return false;
    memcpy(field, rest->data, sizeof *field);
    *bytes = (neap_bytes){rest->data + sizeof *field, field->size};
    *rest = neap_bytes_after(*rest, sizeof *field + field->size);
    return true;
}

static bool has_unknown(const message_frame *frame, uint32_t number)
{
    unknown_field field;
    for (neap_bytes rest = frame->unknown, bytes; take_unknown(&rest, &field, &bytes);)
        if (field.number == number)
            return true;
    return false;
}

/* This schema may know a field that the reader's did not. What the table says of it then wins. */
static bool write_unknown(writing *self, const message_frame *frame)
{
    unknown_field kept;
    for (neap_bytes rest = frame->unknown, bytes; take_unknown(&rest, &kept, &bytes);) {
        const field_plan *field = field_numbered(frame->plan, kept.number);
        if (field) {
            bool in_table = is_set(self, field, frame->values + (int)(field - frame->plan->fields));
            if (kept.is_item && field->label >= NEAP_PROTOBUF_REPEATED ? !in_table : in_table)
                continue;
            if (field->oneof && !lua_isnil(self->to.L, frame->members + (int)field->oneof - 1))
                continue;
            if (!takes_wire_type(field, (wire_type)kept.wire)) {
                neap_error_set(self->to.error, "the decoded message has a field %u that is not %s; set this field",
                               field->number, neap_protobuf_type_name(field->source));
                return neap_path_add_name(self->to.codecs, neap_bytes_of(field->source->name));
            }
        }
        neap_buffer_append(self->to.out, bytes.data, bytes.size);
    }
    return true;
}

static inline bool write_fields(writing *self, const message_frame *frame)
{
    lua_State *L = self->to.L;
    for (uint32_t i = 0; i < frame->plan->field_count; i++) {
        const field_plan *field = &frame->plan->fields[i];
        int index = frame->values + (int)i;
        if (field->fractions && self->remainders->has_fractions) {
            lua_rawgeti(L, self->to.kept, field->fractions);
            lua_pushvalue(L, frame->table);
            lua_rawget(L, -2);
            self->fraction = lua_tointeger(L, -1);
            lua_pop(L, 2);
        }
        if (!(is_set(self, field, index)
                  ? write_field(self, field, index)
                  : field->label != NEAP_PROTOBUF_REQUIRED || has_unknown(frame, field->number) ||
                        neap_encoding_refuse(&self->to, "this required field is missing")))
            return neap_path_add_name(self->to.codecs, neap_bytes_of(field->source->name));
    }
    return true;
}

static bool write_message(writing *self, const message_plan *plan, int index)
{
    if (plan->meaning != NEAP_PROTOBUF_ORDINARY)
        return neap_protobuf_write_well_known(self, plan, index);
    message_frame frame = {.plan = plan, .table = index};
    if (!neap_encoding_descend(&self->to, index, "a table") || !lay_out(self, &frame) ||
        (plan->oneof_count && !choose_members(self, &frame)))
        return false;
    if (self->remainders->has_unknown)
        find_unknown(self, &frame);
    if ((frame.unknown_goes_first && !write_unknown(self, &frame)) || !write_fields(self, &frame) ||
        (frame.unknown.size && !frame.unknown_goes_first && !write_unknown(self, &frame)))
        return false;
    lua_settop(self->to.L, frame.values - 1);
    self->to.depth--;
    return true;
}

bool neap_protobuf_encode(void *encoder, lua_State *L, int index, neap_buffer *out, neap_error *error)
{
    const protobuf_plan *plan = encoder;
    writing self = {.remainders = plan->remainders, .work_left = WORK_LIMIT};
    index = lua_absindex(L, index);
    bool encoded =
        neap_encoding_begin(&self.to, &plan->compiled, L, out, error) && write_message(&self, plan->root, index);
    return neap_encoding_end(&self.to, encoded, FORMAT_NAME);
}
