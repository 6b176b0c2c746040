#include "reading.h"

#include <inttypes.h>

/* A group has no length, so its bytes are passed over once for each group around it. */
#define GROUP_DEPTH_LIMIT 100

void neap_protobuf_grow(lua_State *L, byte_stack *stack, size_t extra)
{
    size_t capacity = 2 * (stack->size + extra);
    stack->data = memcpy(lua_newuserdatauv(L, capacity, 0), stack->data, stack->size);
    stack->capacity = capacity;
    lua_replace(L, stack->anchor);
}

void neap_protobuf_add_unknown(reading *self, uint32_t number, const occurrence *found, unknown_role role)
{
    char head[2 * NEAP_VARINT_BYTES], tail[NEAP_VARINT_BYTES];
    size_t head_size = neap_varint_write(head, (uint64_t)number << 3 | found->wire), tail_size = 0;
    neap_bytes body = {self->in.start + found->start, found->wire == WIRE_FIXED64   ? 8
                                                      : found->wire == WIRE_FIXED32 ? 4
                                                      : found->wire == WIRE_VARINT  ? 0
                                                                                    : found->bits};
    if (found->wire == WIRE_VARINT || found->wire == WIRE_DELIMITED)
        head_size += neap_varint_write(head + head_size, found->bits);
    if (found->wire == WIRE_GROUP)
        tail_size = neap_varint_write(tail, (uint64_t)number << 3 | WIRE_GROUP_END);

    unknown_field field = {number, (uint32_t)(head_size + body.size + tail_size), (uint16_t)found->wire,
                           (uint16_t)role};
    char *at = mempcpy(extend(self, &self->unknown, sizeof field + field.size), &field, sizeof field);
    memcpy(mempcpy(mempcpy(at, head, head_size), body.data, body.size), tail, tail_size);
}

void neap_protobuf_attach_unknown(reading *self, const message_plan *plan, const scanned *message)
{
    lua_State *L = self->in.L;
    const char *name = plan->source->type.name;
    size_t size = self->unknown.size - message->unknown_start, ahead = strlen(name) + 1;
    extend(self, &self->unknown, ahead);
    char *start = self->unknown.data + message->unknown_start;
    memmove(start + ahead, start, size);
    memcpy(start, name, ahead);

    lua_pushlstring(L, start, ahead + size);
    neap_decoding_annotate(&self->in, UNKNOWN_SLOT, lua_gettop(L) - 1);
}

static inline bool take_tag(neap_decoding *in, uint32_t *number, wire_type *wire)
{
    const char *start = in->at;
    uint64_t tag;
    if (!neap_take_varint(in, &tag))
        return false;
    *number = (uint32_t)(tag >> 3);
    *wire = (wire_type)(tag & 7);
    if ((tag >> 3) - 1 < LARGEST_NUMBER && *wire <= WIRE_FIXED32)
        return true;
    in->at = start;
    return *wire > WIRE_FIXED32
               ? neap_decoding_refuse(in, "there is no wire type %d", (int)*wire)
               : neap_decoding_refuse(in, "no field can have %s",
                                      neap_codecs_quote(in->codecs, "the number ", "%" PRIu64, tag >> 3));
}

static bool take_group(neap_decoding *in, uint32_t number, int depth, uint64_t *size);

/* Fills in the bits and the start of an occurrence whose wire type is set. */
static inline bool take_value(neap_decoding *in, uint32_t number, int group_depth, occurrence *found)
{
    neap_bytes bytes;
    if (found->wire == WIRE_DELIMITED && !neap_take_varint(in, &found->bits))
        return false;
    found->start = (uint32_t)(in->at - in->start);
    switch (found->wire) {
    case WIRE_DELIMITED:
        return neap_take_bytes(in, found->bits, &bytes);
    case WIRE_GROUP:
        return take_group(in, number, group_depth + 1, &found->bits);
    case WIRE_GROUP_END:
        return neap_decoding_refuse(in, "%s ends, but is not open",
                                    neap_codecs_quote(in->codecs, "group ", "%u", number));
    default:
        return take_number(in, found->wire, &found->bits);
    }
}

static bool take_group(neap_decoding *in, uint32_t number, int depth, uint64_t *size)
{
    if (depth > GROUP_DEPTH_LIMIT)
        return neap_decoding_refuse(in, "groups are nested more than %d deep", GROUP_DEPTH_LIMIT);
    for (const char *start = in->at; in->at < in->end;) {
        occurrence inner = {0};
        uint32_t inner_number;
        *size = (uint64_t)(in->at - start);
        if (!take_tag(in, &inner_number, &inner.wire))
            return false;
        if (inner.wire == WIRE_GROUP_END && inner_number == number)
            return true;
        if (!take_value(in, inner_number, depth, &inner))
            return false;
    }
    return neap_decoding_refuse(in, "%s does not end", neap_codecs_quote(in->codecs, "group ", "%u", number));
}

__attribute__((cold)) static bool refuse_type(reading *self, const field_plan *field, wire_type wire)
{
    static const char *const names[] = {"a varint", "8 bytes", "a string or a message",
                                        "a group",  "",        "4 bytes"};
    const char *type = neap_protobuf_type_name(field->source);
    if (field->has_other_type)
        return neap_decoding_refuse(&self->in,
                                    "field %u is %s, which cannot read the type in the writer's schema",
                                    field->number, type);
    return neap_decoding_refuse(&self->in, "field %u is %s, but the record has %s there", field->number, type,
                                names[wire]);
}

/* Of a oneof's members the last wins. Which one is set is kept after the fields' occurrences. */
static void choose_member(reading *self, const message_plan *plan, const scanned *message, uint32_t oneof,
                          uint32_t index)
{
    uint32_t *chosen = &occurrence_at(self, message->first + plan->field_count + oneof - 1)->last;
    if (*chosen && *chosen != index)
        *occurrence_at(self, *chosen) = (occurrence){0};
    *chosen = index;
}

static inline void add_known(reading *self, const message_plan *plan, scanned *message,
                             const field_plan *field, occurrence found)
{
    uint32_t index = message->first + field->position;
    if (field->oneof)
        choose_member(self, plan, message, field->oneof, index);
    occurrence *first = occurrence_at(self, index);
    if (!first->last || (field->label < NEAP_PROTOBUF_REPEATED && !field->message)) {
        message->optional_count += !first->last && field->label == NEAP_PROTOBUF_OPTIONAL;
        found.last = index;
        *first = found;
        return;
    }
    uint32_t added = next_index(self);
    occurrence_at(self, first->last)->next = added;
    first->last = added;
    *(occurrence *)extend(self, &self->occurrences, sizeof found) = found;
}

static inline bool scan_field(reading *self, const message_plan *plan, scanned *message)
{
    neap_decoding *in = &self->in;
    const char *start = in->at;
    occurrence found = {0};
    uint32_t number;
    if (!take_tag(in, &number, &found.wire))
        return false;
    const field_plan *field = field_numbered(plan, number);
    bool taken = take_value(in, number, 0, &found);
    if (taken && field && (!takes_wire_type(field, found.wire) || field->has_other_type)) {
        in->at = start;
        taken = refuse_type(self, field, found.wire);
    }
    if (!taken)
        return field && plan->meaning == NEAP_PROTOBUF_ORDINARY && !plan->source->is_map_entry &&
               neap_path_add_field(in->codecs, field->source->name);

    if (field &&
        (!field->closed_enum || field->label == NEAP_PROTOBUF_REPEATED || plan->source->is_map_entry ||
         neap_protobuf_enum_position(field->closed_enum, (int64_t)found.bits) >= 0))
        add_known(self, plan, message, field, found);
    else
        neap_protobuf_add_unknown(self, number, &found, role_in(plan));
    return true;
}

bool neap_protobuf_scan(reading *self, const message_plan *plan, occurrence source, scanned *message)
{
    look_at(self, &source);
    if (!has_work_left(self, plan))
        return neap_decoding_refuse(&self->in, "the record stands for too many fields that it leaves out");
    *message = (scanned){next_index(self), 0, self->unknown.size};
    size_t size = (plan->field_count + plan->oneof_count) * sizeof(occurrence);
    memset(extend(self, &self->occurrences, size), 0, size);
    for (;;) {
        while (self->in.at < self->in.end)
            if (!scan_field(self, plan, message))
                return false;
        if (!source.next)
            return true;
        source = *occurrence_at(self, source.next);
        look_at(self, &source);
    }
}
