/* A message's table to bytes: its fields in the order of their numbers, and those that it kept. */
#include "writing.h"

#define STACK_SPARE 8
#define WORK_LIMIT (INT64_C(1) << 28) /* Fields, set or not. */
#define SHORT_STRING_BYTES 40         /* Lua keeps one copy of each string up to this size. */

/* A message's table, laid out on the stack: each field's value by position, and then for each oneof the
 * position of the member that is set. */
typedef struct {
    const message_plan *plan;
    int table, values, members;
    neap_bytes unknown; /* The fields, as annotating.h has them. */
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
            return neap_path_add_field(self->to.codecs, field->source->name);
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
    if (neap_push_annotation(L, self->to.kept, UNKNOWN_SLOT, frame->table) == LUA_TNIL)
        return;
    neap_bytes kept = neap_to_bytes(L, -1);
    if (strlen(kept.data) < kept.size && strcmp(kept.data, frame->plan->source->type.name) == 0)
        frame->unknown = neap_bytes_after(kept, strlen(kept.data) + 1);
}

static bool take_unknown(neap_bytes *rest, unknown_field *field, neap_bytes *bytes)
{
    if (rest->size < sizeof *field)
        return false;
    memcpy(field, rest->data, sizeof *field);
    if (field->size > rest->size - sizeof *field || field->wire > WIRE_FIXED32)
        return false;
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
static bool write_unknown(writing *self, const message_frame *frame, bool is_before)
{
    unknown_field kept;
    for (neap_bytes rest = frame->unknown, bytes; take_unknown(&rest, &kept, &bytes);) {
        if ((kept.role >= UNKNOWN_ENTRY) != is_before)
            continue;
        const field_plan *field = field_numbered(frame->plan, kept.number);
        if (field) {
            bool in_table = is_set(self, field, frame->values + (int)field->position);
            bool is_part = kept.role == UNKNOWN_ITEM || kept.role == UNKNOWN_ENTRY;
            if (is_part && field->label >= NEAP_PROTOBUF_REPEATED ? !in_table : in_table)
                continue;
            if (field->oneof && !lua_isnil(self->to.L, frame->members + (int)field->oneof - 1))
                continue;
            if (!takes_wire_type(field, (wire_type)kept.wire)) {
                neap_error_set(self->to.error,
                               "the decoded message has a field %u that is not %s; set this field",
                               field->number, neap_protobuf_type_name(field->source));
                return neap_path_add_field(self->to.codecs, field->source->name);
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
        if (field->fractions && self->to.codecs->has_annotations) {
            neap_push_annotation(L, self->to.kept, field->fractions, frame->table);
            self->fraction = lua_tointeger(L, -1);
            lua_pop(L, 1);
        }
        if (!(is_set(self, field, index)
                  ? neap_protobuf_write_field(self, field, index)
                  : field->label != NEAP_PROTOBUF_REQUIRED || has_unknown(frame, field->number) ||
                        neap_encoding_refuse(&self->to, "this required field is missing")))
            return neap_path_add_field(self->to.codecs, field->source->name);
    }
    return true;
}

bool neap_protobuf_write_message(writing *self, const message_plan *plan, int index)
{
    if (plan->meaning != NEAP_PROTOBUF_ORDINARY)
        return neap_protobuf_write_well_known(self, plan, index);
    message_frame frame = {.plan = plan, .table = index};
    if (!neap_encoding_descend(&self->to, index, "a table") || !lay_out(self, &frame) ||
        (plan->oneof_count && !choose_members(self, &frame)))
        return false;
    if (self->to.codecs->has_annotations)
        find_unknown(self, &frame);
    if ((frame.unknown.size && !write_unknown(self, &frame, true)) || !write_fields(self, &frame) ||
        (frame.unknown.size && !write_unknown(self, &frame, false)))
        return false;
    lua_settop(self->to.L, frame.values - 1);
    self->to.depth--;
    return true;
}

static bool encode(void *encoder, lua_State *L, int index, neap_buffer *out, bool is_input, neap_error *error)
{
    const protobuf_plan *plan = encoder;
    writing self = {.work_left = WORK_LIMIT};
    index = lua_absindex(L, index);
    bool encoded = neap_encoding_begin(&self.to, &plan->compiled, L, out, is_input, error) &&
                   neap_protobuf_write_message(&self, plan->root, index);
    return neap_encoding_end(&self.to, encoded, FORMAT_NAME);
}

bool neap_protobuf_encode(void *encoder, lua_State *L, int index, neap_buffer *out, neap_error *error)
{
    return encode(encoder, L, index, out, false, error);
}

bool neap_protobuf_encode_input(void *encoder, lua_State *L, int index, neap_buffer *out, neap_error *error)
{
    return encode(encoder, L, index, out, true, error);
}
