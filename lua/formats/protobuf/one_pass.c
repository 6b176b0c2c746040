/* The quick way through a message. The cursor is in local variables, and no failure says why. */
#include "reading.h"

/* The functions that pass give the place after a value, or NULL if there is anything wrong with it. */
__attribute__((always_inline)) static inline const char *pass_varint(const char *at, const char *end,
                                                                     uint64_t *bits)
{
    *bits = 0;
    if (__builtin_expect(at < end && (signed char)*at >= 0, true)) {
        *bits = (uint64_t)*at;
        return at + 1;
    }
    const char *stop = end - at < NEAP_VARINT_BYTES ? end : at + NEAP_VARINT_BYTES;
    for (int shift = 0; at < stop; shift += 7) {
        uint64_t byte = (unsigned char)*at++;
        *bits |= (byte & 0x7F) << shift;
        if (byte < 0x80)
            return shift < 63 || byte <= 1 ? at : NULL;
    }
    return NULL;
}

__attribute__((always_inline)) static inline const char *
pass_value(const reading *self, const char *at, const char *end, uint64_t tag, occurrence *found)
{
    *found = (occurrence){.wire = (wire_type)(tag & 7)};
    if (found->wire == WIRE_VARINT)
        return pass_varint(at, end, &found->bits);
    size_t size = found->wire == WIRE_FIXED64 ? 8 : 4;
    if (found->wire == WIRE_DELIMITED) {
        if (!(at = pass_varint(at, end, &found->bits)) || (size = found->bits) > (size_t)(end - at))
            return NULL;
    } else if ((found->wire != WIRE_FIXED64 && found->wire != WIRE_FIXED32) || size > (size_t)(end - at)) {
        return NULL;
    } else {
        found->bits = size == 8 ? neap_fixed64_read(at) : neap_fixed32_read(at);
    }
    found->start = (uint32_t)(at - self->in.start);
    return at + size;
}

static const char *pass_unknown(reading *self, const message_plan *plan, const char *at, const char *end,
                                uint64_t tag)
{
    occurrence found;
    if ((at = pass_value(self, at, end, tag, &found)))
        neap_protobuf_add_unknown(self, (uint32_t)(tag >> 3), &found, role_in(plan));
    return at;
}

/* Reads a repeated field from all the occurrences that follow each other. */
__attribute__((noinline)) static const char *pass_run(reading *self, const field_plan *field, const char *at,
                                                      const char *end, uint64_t tag)
{
    const uint32_t first = next_index(self);
    for (uint32_t index = first;; index++) {
        occurrence *found = extend(self, &self->occurrences, sizeof *found);
        if (!(at = pass_value(self, at, end, tag, found)))
            return NULL;
        found->last = index;
        uint64_t next_tag;
        const char *next = pass_varint(at, end, &next_tag);
        if (!next || next_tag != tag)
            break;
        found->next = index + 1;
        at = next;
    }
    bool is_read = neap_protobuf_read_field(self, field, first);
    self->occurrences.size = first * sizeof(occurrence);
    return is_read ? at : NULL;
}

__attribute__((always_inline)) static inline const char *pass_text(reading *self, const field_plan *field,
                                                                   const char *at, const char *end)
{
    uint64_t size;
    if (!(at = pass_varint(at, end, &size)) || size > (size_t)(end - at) ||
        !neap_text_cache_push(self->texts, self->in.L, self->in.kept, field->name, (neap_bytes){at, size}))
        return NULL;
    return at + size;
}

/* As pass_run, for strings whose tag is one byte. They are counted first, so that the table is made once. */
__attribute__((noinline)) static const char *pass_texts(reading *self, const field_plan *field,
                                                        const char *at, const char *end, char tag)
{
    int count = 1;
    uint64_t size;
    for (const char *next = at;
         (next = pass_varint(next, end, &size)) && size < (size_t)(end - next) && next[size] == tag;
         next += size + 1)
        count++;
    if (!neap_decoding_descend(&self->in))
        return NULL;
    lua_createtable(self->in.L, count, 0);
    neap_codecs_mark_array(self->in.codecs, self->in.L);
    for (int i = 1; i <= count; i++) {
        if (!(at = pass_text(self, field, at + (i > 1), end)))
            return NULL;
        lua_rawseti(self->in.L, -2, i);
    }
    self->in.depth--;
    return at;
}

static bool read_time(reading *self, const field_plan *field, neap_bytes bytes)
{
    const char *at = bytes.data, *end = at + bytes.size;
    occurrence parts[2] = {{0}};
    for (int i = 0; i < 2; i++)
        if (at && at < end && *at == (char)((i + 1) << 3 | WIRE_VARINT))
            at = pass_varint(at + 1, end, &parts[i].bits);
    return at == end && neap_protobuf_read_time(self, field->message, parts);
}

/* Any single value that pass_field does not read itself. */
__attribute__((noinline)) static const char *pass_other(reading *self, const field_plan *field,
                                                        const char *at, const char *end)
{
    occurrence found;
    if (!(at = pass_value(self, at, end, field->wire, &found)) ||
        (field->closed_enum && neap_protobuf_enum_position(field->closed_enum, (int64_t)found.bits) < 0) ||
        !(field->fractions ? read_time(self, field, bytes_of(self, &found))
                           : neap_protobuf_read_value(self, field, &found)))
        return NULL;
    if (field->message)
        neap_protobuf_finish_well_known(self, field, &found);
    return at;
}

static inline const char *pass_field(reading *self, const field_plan *field, const char *at, const char *end,
                                     uint64_t tag)
{
    uint64_t bits;
    const char *next;
    switch (field->single_kind) {
    case NEAP_PROTOBUF_STRING:
        return pass_text(self, field, at, end);
    case NEAP_PROTOBUF_INT64:
    case NEAP_PROTOBUF_INT32:
        next = pass_varint(at, end, &bits);
        if (bits > (field->kind == NEAP_PROTOBUF_INT32 ? INT32_MAX : INT64_MAX))
            break;
        lua_pushinteger(self->in.L, (lua_Integer)bits);
        return next;
    case NEAP_PROTOBUF_MESSAGE:
        if (!field->message->takes_one_pass)
            break;
        if (!(at = pass_varint(at, end, &bits)) || bits > (size_t)(end - at))
            return NULL;
        return neap_protobuf_read_in_one_pass(self, field->message, (neap_bytes){at, bits}) ? at + bits
                                                                                            : NULL;
    case NEAP_PROTOBUF_ENUM: {
        next = pass_varint(at, end, &bits);
        int position = neap_protobuf_enum_position(field->enumeration, (int64_t)bits);
        if (position < 0 || field->has_other_sign)
            break;
        lua_rawgeti(self->in.L, self->in.kept, field->enumeration->first_name + position);
        return next;
    }
    case NEAP_PROTOBUF_BOOL:
        next = pass_varint(at, end, &bits);
        lua_pushboolean(self->in.L, bits != 0);
        return next;
    case NEAP_PROTOBUF_DOUBLE:
        if (end - at < 8)
            return NULL;
        lua_pushnumber(self->in.L, (neap_double_bits){.bits = neap_fixed64_read(at)}.number);
        return at + 8;
    default:
        break;
    }
    if (field->single_kind)
        return pass_other(self, field, at, end);
    return field->kind == NEAP_PROTOBUF_STRING && tag < 0x80 ? pass_texts(self, field, at, end, (char)tag)
                                                             : pass_run(self, field, at, end, tag);
}

/* Sets the fields that are never nil and were not seen, in the table on top of the stack, and records its
 * size.
 */
static inline bool finish_table(reading *self, message_plan *plan, const uint64_t *seen)
{
    plan->optional_guess = 0;
    for (uint32_t word = 0; 64 * word < plan->field_count; word++) {
        for (uint64_t left = seen[word] & ~plan->never_nil_bits[word]; left; left &= left - 1)
            plan->optional_guess++;
        for (uint64_t left = plan->never_nil_bits[word] & ~seen[word]; left; left &= left - 1) {
            const field_plan *field = &plan->fields[64 * word + (uint32_t)__builtin_ctzll(left)];
            lua_rawgeti(self->in.L, self->in.kept, field->name);
            if (field->label == NEAP_PROTOBUF_REQUIRED || !neap_protobuf_read_field(self, field, 0))
                return false;
            lua_rawset(self->in.L, -3);
        }
    }
    return true;
}

bool neap_protobuf_read_in_one_pass(reading *self, message_plan *plan, neap_bytes bytes)
{
    lua_State *L = self->in.L;
    const char *at = bytes.data, *const end = at + bytes.size;
    if (!has_work_left(self, plan) || !neap_decoding_descend(&self->in))
        return false;
    lua_createtable(L, 0, (int)(plan->never_nil + plan->optional_guess));
    const int kept = self->in.kept, table = lua_gettop(L);
    scanned message = {.unknown_start = self->unknown.size};
    uint64_t seen[ONE_PASS_FIELDS / 64] = {0};
    while (at < end) {
        uint64_t tag = (unsigned char)*at;
        const field_plan *field = tag < NEAP_COUNT(plan->by_tag) ? plan->by_tag[tag] : NULL;
        if (field) {
            at++;
        } else {
            if (!(at = pass_varint(at, end, &tag)) || (tag >> 3) - 1 >= LARGEST_NUMBER)
                return false;
            field = field_numbered(plan, (uint32_t)(tag >> 3));
            if (field ? !takes_wire_type(field, (wire_type)(tag & 7))
                      : !(at = pass_unknown(self, plan, at, end, tag)))
                return false;
            if (!field)
                continue;
        }
        if (seen[field->seen_word] & field->seen_bit)
            return false;
        seen[field->seen_word] |= field->seen_bit;
        lua_rawgeti(L, kept, field->name);
        if (!(at = pass_field(self, field, at, end, tag)))
            return false;
        lua_rawset(L, table);
    }
    if (!finish_table(self, plan, seen))
        return false;
    if (self->unknown.size > message.unknown_start)
        neap_protobuf_attach_unknown(self, plan, &message);
    self->unknown.size = message.unknown_start;
    self->in.depth--;
    return true;
}
