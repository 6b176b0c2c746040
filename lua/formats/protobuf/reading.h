/* What the decoder's files share.
 *
 * Writers put each field once, so one_pass.c fills a table as the bytes go by. It gives up at anything else,
 * and at any fault. The record is then tried again in two steps. scan.c sorts a message's bytes into a list
 * of occurrences for each field, so that a message that occurs twice is merged without copying. decode.c
 * makes values of those. Each function that reads pushes one value, and may raise. */
#ifndef NEAP_PROTOBUF_READING_H
#define NEAP_PROTOBUF_READING_H

#include "annotating.h"
#include "decoding.h"

#define LARGEST_NUMBER ((1 << 29) - 1)
#define WORK_PER_VALUE 16

/* Zeroed is a field's zero value. */
typedef struct {
    uint64_t bits;  /* A number, or the size of the bytes. */
    uint32_t start; /* Their offset in the record. */
    uint32_t next;  /* The index of the field's next occurrence, or 0. */
    uint32_t last;  /* In the first: the index of the last, or 0 if the field is absent. */
    wire_type wire;
} occurrence;

/* A stack of bytes. It starts on the C stack and then moves into a userdata, so raising leaks nothing. */
typedef struct {
    char *data;
    size_t size, capacity;
    int anchor; /* The userdata's place on Lua's stack. */
} byte_stack;

typedef struct {
    neap_decoding in;
    neap_text_cache *texts;
    byte_stack occurrences; /* The first stays zeroed. */
    byte_stack unknown;     /* As annotating.h has them, for each message that is being read. */
    int64_t work_left;
    int64_t fraction;   /* Of the last Timestamp or Duration. */
    bool is_second_try; /* So every message is scanned. */
    bool is_for_json;   /* So the keys of maps are text. */
} reading;

/* A scanned message. Its field at position N has its first occurrence at `first` + N. */
typedef struct {
    uint32_t first, optional_count;
    size_t unknown_start;
} scanned;

static inline occurrence *occurrence_at(const reading *self, uint32_t index)
{
    return (occurrence *)self->occurrences.data + index;
}

static inline neap_bytes bytes_of(const reading *self, const occurrence *found)
{
    return (neap_bytes){self->in.start + found->start, found->bits};
}

/* Moves the cursor to those bytes. */
static inline void look_at(reading *self, const occurrence *found)
{
    self->in.at = self->in.start + found->start;
    self->in.end = self->in.at + found->bits;
}

/* Reads the value of a wire type that is a number. */
static inline bool take_number(neap_decoding *in, wire_type wire, uint64_t *bits)
{
    neap_bytes bytes;
    if (wire == WIRE_VARINT)
        return neap_take_varint(in, bits);
    if (!neap_take_bytes(in, wire == WIRE_FIXED64 ? 8 : 4, &bytes))
        return false;
    *bits = wire == WIRE_FIXED64 ? neap_fixed64_read(bytes.data) : neap_fixed32_read(bytes.data);
    return true;
}

/* Before each message, since two bytes can stand for one with a thousand zero values. */
static inline bool has_work_left(reading *self, const message_plan *plan)
{
    return (self->work_left -= plan->field_count + WORK_PER_VALUE * (int64_t)plan->never_nil) >= 0;
}

/* It may raise. */
void neap_protobuf_grow(lua_State *L, byte_stack *stack, size_t extra);

static inline void *extend(reading *self, byte_stack *stack, size_t extra)
{
    if (stack->capacity - stack->size < extra)
        neap_protobuf_grow(self->in.L, stack, extra);
    stack->size += extra;
    return stack->data + stack->size - extra;
}

static inline uint32_t next_index(const reading *self)
{
    return (uint32_t)(self->occurrences.size / sizeof(occurrence));
}

/* Scans `source` and the occurrences that follow it, as one message. It may raise. */
bool neap_protobuf_scan(reading *self, const message_plan *plan, occurrence source, scanned *message);

static inline void forget_scanned(reading *self, const scanned *message)
{
    self->occurrences.size = message->first * sizeof(occurrence);
    self->unknown.size = message->unknown_start;
}

static inline unknown_role role_in(const message_plan *plan)
{
    return plan->has_hidden_member ? UNKNOWN_MEMBER : UNKNOWN_FIELD;
}

/* Adds an occurrence to the unknown fields of the message that is being read. It may raise. */
void neap_protobuf_add_unknown(reading *self, uint32_t number, const occurrence *found, unknown_role role);
/* Puts those beside the table that is on top of the stack. It may raise. */
void neap_protobuf_attach_unknown(reading *self, const message_plan *plan, const scanned *message);

bool neap_protobuf_read_in_one_pass(reading *self, message_plan *plan, neap_bytes bytes);
bool neap_protobuf_read_value(reading *self, const field_plan *field, const occurrence *found);
/* `index` is that of the field's first occurrence. */
bool neap_protobuf_read_field(reading *self, const field_plan *field, uint32_t index);
/* `fields` are the seconds and the nanos. */
bool neap_protobuf_read_time(reading *self, const message_plan *plan, const occurrence *fields);
/* For a single well-known value that is on the stack, above its table and its name. It keeps a fraction. A
 * null becomes nil, and is kept as an unknown field. */
void neap_protobuf_finish_well_known(reading *self, const field_plan *field, const occurrence *last);

#endif
