/* A field's occurrences become a Lua value. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "decimal.h"
#include "reading.h"

#define FIRST_OCCURRENCES 96
#define FIRST_UNKNOWN_BYTES 512
#define WORK_LIMIT (INT64_C(1) << 24)
#define WORK_PER_BYTE 64
#define LARGEST_EXACT_INTEGER 0x1p53

static bool read_message(reading *self, message_plan *plan, const occurrence *source);

#define refuse_at(self, found, ...)                                                                          \
    ((self)->in.at = (self)->in.start + (found)->start, neap_decoding_refuse(&(self)->in, __VA_ARGS__))

__attribute__((cold)) static bool refuse_range(reading *self, const field_plan *field,
                                               const occurrence *found)
{
    const char *type = neap_protobuf_type_name(field->source);
    return refuse_at(self, found, "the number does not fit in %s", type);
}

/* Whether a number is the same to the reader as it was to the writer. */
static inline bool fits(const field_plan *field, uint64_t bits)
{
    if (field->has_other_sign && bits >> (field->wire == WIRE_FIXED32 ? 31 : 63))
        return false;
    if (field->kind == NEAP_PROTOBUF_INT32 || field->kind == NEAP_PROTOBUF_ENUM)
        return (int64_t)bits == (int32_t)bits;
    return (field->kind != NEAP_PROTOBUF_UINT32 && field->kind != NEAP_PROTOBUF_SINT32) || bits <= UINT32_MAX;
}

__attribute__((noinline)) static void push_large_unsigned(reading *self, uint64_t number)
{
    char text[sizeof "18446744073709551615"];
    (void)snprintf(text, sizeof text, "%" PRIu64, number);
    neap_decimal_push(self->in.codecs, self->in.L, neap_bytes_of(text));
}

static inline int64_t integer_of(const field_plan *field, uint64_t bits)
{
    if (field->kind == NEAP_PROTOBUF_SINT32 || field->kind == NEAP_PROTOBUF_SINT64)
        return neap_unzigzag(bits);
    if (field->kind == NEAP_PROTOBUF_BOOL)
        return bits != 0;
    return field->kind == NEAP_PROTOBUF_SFIXED32 ? (int32_t)bits : (int64_t)bits;
}

static bool read_integer(reading *self, const field_plan *field, const occurrence *found)
{
    uint64_t bits = found->bits;
    if (!fits(field, bits))
        return refuse_range(self, field, found);
    int position = field->enumeration ? neap_protobuf_enum_position(field->enumeration, (int64_t)bits) : -1;
    if (position >= 0)
        lua_rawgeti(self->in.L, self->in.kept, field->enumeration->first_name + position);
    else if (bits > INT64_MAX &&
             (field->kind == NEAP_PROTOBUF_UINT64 || field->kind == NEAP_PROTOBUF_FIXED64))
        push_large_unsigned(self, bits);
    else
        lua_pushinteger(self->in.L, integer_of(field, bits));
    return true;
}

bool neap_protobuf_read_value(reading *self, const field_plan *field, const occurrence *found)
{
    lua_State *L = self->in.L;
    switch (field->kind) {
    case NEAP_PROTOBUF_STRING:
        return neap_text_cache_push(self->texts, L, self->in.kept, field->name, bytes_of(self, found)) ||
               neap_decoding_refuse_text(&self->in, bytes_of(self, found));
    case NEAP_PROTOBUF_BYTES:
        neap_push_bytes(L, bytes_of(self, found));
        return true;
    case NEAP_PROTOBUF_MESSAGE:
    case NEAP_PROTOBUF_GROUP:
        return read_message(self, field->message, found);
    case NEAP_PROTOBUF_DOUBLE:
        lua_pushnumber(L, (neap_double_bits){.bits = found->bits}.number);
        return true;
    case NEAP_PROTOBUF_FLOAT:
        lua_pushnumber(L, (neap_float_bits){.bits = (uint32_t)found->bits}.number);
        return true;
    case NEAP_PROTOBUF_BOOL:
        lua_pushboolean(L, found->bits != 0);
        return true;
    default:
        return read_integer(self, field, found);
    }
}

static inline bool is_unknown_number(const field_plan *field, const occurrence *found)
{
    return field->closed_enum && neap_protobuf_enum_position(field->closed_enum, (int64_t)found->bits) < 0;
}

/* Keeps the last fraction under `key`, for the array or the map at `table`. */
static void keep_item_fraction(reading *self, int table, int64_t key)
{
    lua_State *L = self->in.L;
    if (neap_push_annotation(L, self->in.kept, FRACTIONS_SLOT, table) == LUA_TNIL && self->fraction) {
        lua_pop(L, 1);
        lua_newtable(L);
        lua_pushvalue(L, -1);
        neap_decoding_annotate(&self->in, FRACTIONS_SLOT, table);
    }
    if (lua_istable(L, -1)) {
        lua_pushinteger(L, self->fraction);
        lua_rawseti(L, -2, key);
    }
    lua_pop(L, 1);
}

static inline bool is_packed(const field_plan *field, const occurrence *found)
{
    return found->wire != field->wire;
}

static size_t count_items(const reading *self, const field_plan *field, uint32_t index)
{
    size_t count = 0;
    for (; index; index = occurrence_at(self, index)->next) {
        const occurrence *found = occurrence_at(self, index);
        if (!is_packed(field, found))
            count++;
        else if (field->wire != WIRE_VARINT)
            count += found->bits / (field->wire == WIRE_FIXED64 ? 8 : 4);
        else
            for (size_t i = 0; i < found->bits; i++)
                count += !(self->in.start[found->start + i] & 0x80);
    }
    return count;
}

static inline bool append_item(reading *self, const field_plan *field, const occurrence *item,
                               lua_Integer *length)
{
    if (is_unknown_number(field, item)) {
        neap_protobuf_add_unknown(self, field->number, item, UNKNOWN_ITEM);
        return true;
    }
    if (!neap_protobuf_read_value(self, field, item))
        return false;
    lua_rawseti(self->in.L, -2, ++*length);
    if (is_time(field->message) && self->fraction)
        keep_item_fraction(self, lua_gettop(self->in.L), *length);
    return true;
}

static bool append_packed(reading *self, const field_plan *field, const occurrence *run, lua_Integer *length)
{
    look_at(self, run);
    while (self->in.at < self->in.end) {
        occurrence item = {.start = (uint32_t)(self->in.at - self->in.start), .wire = field->wire};
        if (!take_number(&self->in, field->wire, &item.bits) || !append_item(self, field, &item, length))
            return false;
    }
    return true;
}

/* `index` is that of the field's first occurrence, or 0. */
static bool read_array(reading *self, const field_plan *field, uint32_t index)
{
    lua_createtable(self->in.L, (int)count_items(self, field, index), 0);
    neap_codecs_mark_array(self->in.codecs, self->in.L);
    for (lua_Integer length = 0; index;) {
        occurrence item = *occurrence_at(self, index);
        index = item.next;
        item.next = 0;
        if (!(is_packed(field, &item) ? append_packed(self, field, &item, &length)
                                      : append_item(self, field, &item, &length)))
            return neap_path_add_item(self->in.codecs, length + 1);
    }
    return true;
}

static bool add_entry(reading *self, const field_plan *field, const occurrence *source)
{
    lua_State *L = self->in.L;
    const field_plan *key_field = &field->message->fields[0], *value_field = key_field + 1;
    scanned entry;
    if (!neap_protobuf_scan(self, field->message, *source, &entry))
        return false;
    occurrence key = *occurrence_at(self, entry.first), value = *occurrence_at(self, entry.first + 1);
    if (is_unknown_number(value_field, &value)) {
        forget_scanned(self, &entry);
        neap_protobuf_add_unknown(self, field->number, source, UNKNOWN_ENTRY);
        return true;
    }
    if (!neap_protobuf_read_value(self, key_field, &key))
        return false;
    int key_index = lua_gettop(L);
    if (self->is_for_json) {
        luaL_tolstring(L, key_index, NULL);
        lua_replace(L, key_index);
    }
    if (!neap_protobuf_read_value(self, value_field, &value))
        return neap_path_add_key(self->in.codecs, L, key_index);
    lua_rawset(L, -3);
    if (is_time(value_field->message))
        keep_item_fraction(
            self, key_index - 1,
            neap_protobuf_fraction_key(key_field->wire == WIRE_DELIMITED ? bytes_of(self, &key) : NEAP_NIL,
                                       integer_of(key_field, key.bits)));
    forget_scanned(self, &entry);
    return true;
}

static bool read_map(reading *self, const field_plan *field, uint32_t index)
{
    lua_createtable(self->in.L, 0, (int)count_items(self, field, index));
    while (index) {
        occurrence entry = *occurrence_at(self, index);
        index = entry.next;
        entry.next = 0;
        if (!add_entry(self, field, &entry))
            return false;
    }
    return true;
}

static bool read_repeated(reading *self, const field_plan *field, uint32_t index)
{
    index = occurrence_at(self, index)->last ? index : 0;
    if (!neap_decoding_descend(&self->in) ||
        !(field->label == NEAP_PROTOBUF_MAP ? read_map(self, field, index) : read_array(self, field, index)))
        return false;
    self->in.depth--;
    return true;
}

bool neap_protobuf_read_field(reading *self, const field_plan *field, uint32_t index)
{
    return field->label < NEAP_PROTOBUF_REPEATED
               ? neap_protobuf_read_value(self, field, occurrence_at(self, index))
               : read_repeated(self, field, index);
}

void neap_protobuf_finish_well_known(reading *self, const field_plan *field, const occurrence *last)
{
    lua_State *L = self->in.L;
    if (field->fractions && self->fraction) {
        int table = lua_absindex(L, -3);
        lua_pushinteger(L, self->fraction);
        neap_decoding_annotate(&self->in, field->fractions, table);
    } else if (field->message->meaning == NEAP_PROTOBUF_VALUE &&
               neap_codecs_is_null(self->in.codecs, L, -1)) {
        neap_protobuf_add_unknown(self, field->number, last, UNKNOWN_FIELD);
        lua_pop(L, 1);
        lua_pushnil(L);
    }
}

__attribute__((cold)) static bool refuse_missing(reading *self, const field_plan *field, const char *end)
{
    self->in.at = end;
    neap_error_set(self->in.error, "this required field is missing%s",
                   field->closed_enum ? ", or has a number that its enum lacks" : "");
    return neap_path_add_field(self->in.codecs, field->source->name);
}

static inline bool read_table(reading *self, const message_plan *plan, const scanned *message)
{
    lua_State *L = self->in.L;
    const char *end = self->in.end;
    if (!neap_decoding_descend(&self->in))
        return false;
    lua_createtable(L, 0, (int)(plan->never_nil + message->optional_count));
    const int kept = self->in.kept, table = lua_gettop(L);
    uint32_t index = message->first;
    for (const field_plan *field = plan->fields, *past = field + plan->field_count; field < past;
         field++, index++) {
        if (field->label != NEAP_PROTOBUF_IMPLICIT && !occurrence_at(self, index)->last) {
            if (field->label == NEAP_PROTOBUF_OPTIONAL)
                continue;
            if (field->label == NEAP_PROTOBUF_REQUIRED)
                return refuse_missing(self, field, end);
        }
        lua_rawgeti(L, kept, field->name);
        if (!neap_protobuf_read_field(self, field, index))
            return neap_path_add_field(self->in.codecs, field->source->name);
        if (field->message && field->label < NEAP_PROTOBUF_REPEATED)
            neap_protobuf_finish_well_known(self, field,
                                            occurrence_at(self, occurrence_at(self, index)->last));
        lua_rawset(L, table);
    }
    if (self->unknown.size > message->unknown_start)
        neap_protobuf_attach_unknown(self, plan, message);
    self->in.depth--;
    return true;
}

bool neap_protobuf_read_time(reading *self, const message_plan *plan, const occurrence *fields)
{
    int64_t seconds = (int64_t)fields[0].bits, nanos = (int64_t)fields[1].bits;
    if (nanos <= -NANOS_PER_SECOND || nanos >= NANOS_PER_SECOND)
        return refuse_at(self, &fields[1], "expected the nanos of less than a second%s",
                         neap_codecs_quote(self->in.codecs, ", got ", "%" PRId64, nanos));
    if (seconds > INT64_MIN && seconds < INT64_MAX)
        normalize_time(plan, &seconds, &nanos);
    if (seconds < least_ms(plan) / 1000 || seconds > most_ms(plan) / 1000)
        return refuse_at(self, &fields[0], "expected seconds in the range of a %s%s", plan->source->type.name,
                         neap_codecs_quote(self->in.codecs, ", got ", "%" PRId64, seconds));
    int64_t ms = seconds * 1000 + nanos / NANOS_PER_MS;
    self->fraction = fraction_pack(ms, nanos % NANOS_PER_MS);
    lua_pushinteger(self->in.L, ms);
    return true;
}

/* A whole number is an integer, as it would be in JSON. A Value with nothing set is null. */
static bool read_any_value(reading *self, const message_plan *plan, const scanned *message)
{
    uint32_t index = occurrence_at(self, message->first + plan->field_count)->last;
    if (index <= message->first + VALUE_NULL) {
        neap_codecs_push_null(self->in.codecs, self->in.L);
        return true;
    }
    double number = (neap_double_bits){.bits = occurrence_at(self, index)->bits}.number;
    if (index == message->first + VALUE_NUMBER && number == floor(number) &&
        fabs(number) <= LARGEST_EXACT_INTEGER && (number != 0 || !signbit(number))) {
        lua_pushinteger(self->in.L, (lua_Integer)number);
        return true;
    }
    return neap_protobuf_read_value(self, &plan->fields[index - message->first], occurrence_at(self, index));
}

static bool read_decimal(reading *self, const message_plan *plan, const occurrence *fields)
{
    neap_buffer *digits = &self->in.codecs->scratch;
    neap_codecs_recycle(digits);
    neap_bytes value = bytes_of(self, &fields[0]);
    if (plan->meaning == NEAP_PROTOBUF_GOOGLE_DECIMAL) {
        if (!neap_decimal_normalize(value.size ? value : neap_bytes_of("0"), digits))
            return refuse_at(self, &fields[0], "the text is not a decimal number");
    } else if (!fits(&plan->fields[2], fields[2].bits)) {
        return refuse_range(self, &plan->fields[2], &fields[2]);
    } else if (!neap_decimal_from_unscaled(value, (int64_t)fields[2].bits, digits)) {
        return refuse_at(self, &fields[0], "a decimal has more than %d digits", NEAP_DECIMAL_DIGITS);
    }
    neap_decimal_push(self->in.codecs, self->in.L, neap_buffer_bytes(digits));
    return true;
}

__attribute__((noinline)) static bool read_well_known(reading *self, const message_plan *plan,
                                                      const scanned *message)
{
    switch (plan->meaning) {
    case NEAP_PROTOBUF_WRAPPER:
        return neap_protobuf_read_field(self, plan->fields, message->first);
    case NEAP_PROTOBUF_VALUE:
        return read_any_value(self, plan, message);
    case NEAP_PROTOBUF_TIMESTAMP:
    case NEAP_PROTOBUF_DURATION:
        return neap_protobuf_read_time(self, plan, occurrence_at(self, message->first));
    default:
        return read_decimal(self, plan, occurrence_at(self, message->first));
    }
}

static bool read_message(reading *self, message_plan *plan, const occurrence *source)
{
    if (plan->takes_one_pass && !source->next && !self->is_second_try)
        return neap_protobuf_read_in_one_pass(self, plan, bytes_of(self, source));
    scanned message;
    if (!neap_protobuf_scan(self, plan, *source, &message) ||
        !(plan->meaning == NEAP_PROTOBUF_ORDINARY ? read_table(self, plan, &message)
                                                  : read_well_known(self, plan, &message)))
        return false;
    forget_scanned(self, &message);
    return true;
}

static bool try_record(const protobuf_plan *plan, lua_State *L, neap_bytes bytes, bool is_for_json,
                       bool is_second_try, neap_error *error)
{
    occurrence occurrences[FIRST_OCCURRENCES];
    char unknown[FIRST_UNKNOWN_BYTES];
    neap_decoding in = neap_decoding_begin(&plan->compiled, L, bytes, error);
    reading self = {
        .in = in,
        .texts = plan->texts,
        .occurrences = {(char *)occurrences, sizeof *occurrences, sizeof occurrences, in.kept + 1},
        .unknown = {unknown, 0, sizeof unknown, in.kept + 2},
        .work_left = WORK_LIMIT + WORK_PER_BYTE * (int64_t)bytes.size,
        .is_second_try = is_second_try,
        .is_for_json = is_for_json};
    occurrences[0] = (occurrence){0};
    lua_settop(L, self.unknown.anchor);
    bool decoded = bytes.size <= INT32_MAX
                       ? read_message(&self, plan->root, &(occurrence){.bits = bytes.size})
                       : neap_decoding_refuse(&in, "the record has 2 GiB or more");
    if (decoded && plan->root->meaning == NEAP_PROTOBUF_VALUE && neap_codecs_is_null(in.codecs, L, -1))
        lua_pushnil(L);
    if (decoded || is_second_try)
        return neap_decoding_end(&self.in, decoded, FORMAT_NAME);
    lua_settop(L, in.kept - 1);
    return neap_path_end(in.codecs);
}

static bool decode(void *plan, lua_State *L, neap_bytes bytes, bool is_for_json, neap_error *error)
{
    return neap_compiled_is_usable(plan, error) && (try_record(plan, L, bytes, is_for_json, false, error) ||
                                                    try_record(plan, L, bytes, is_for_json, true, error));
}

bool neap_protobuf_decode(void *plan, lua_State *L, neap_bytes bytes, neap_error *error)
{
    return decode(plan, L, bytes, false, error);
}

bool neap_protobuf_decode_for_json(void *plan, lua_State *L, neap_bytes bytes, neap_error *error)
{
    return decode(plan, L, bytes, true, error);
}
