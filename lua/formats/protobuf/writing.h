/* What the encoder's files share. Each function that writes takes a value's absolute index on the stack. */
#ifndef NEAP_PROTOBUF_WRITING_H
#define NEAP_PROTOBUF_WRITING_H

#include "annotating.h"
#include "encoding.h"

typedef struct {
    neap_encoding to;
    int64_t fraction; /* For the next Timestamp or Duration. */
    int64_t work_left;
} writing;

static inline void write_tag(writing *self, uint32_t number, wire_type wire)
{
    neap_varint_append(self->to.out, (uint64_t)number << 3 | wire);
}

static inline void write_bytes(writing *self, uint32_t number, neap_bytes bytes)
{
    write_tag(self, number, WIRE_DELIMITED);
    neap_varint_append(self->to.out, bytes.size);
    neap_buffer_append(self->to.out, bytes.data, bytes.size);
}

/* Leaves one byte for a length, which mostly will do. Gives where the contents start. */
static inline size_t open_delimited(writing *self, uint32_t number)
{
    write_tag(self, number, WIRE_DELIMITED);
    neap_buffer_append_byte(self->to.out, 0);
    return self->to.out->size;
}

static inline void close_delimited(neap_buffer *out, size_t start)
{
    size_t size = out->size - start;
    if (size >= 0x80) {
        char length[NEAP_VARINT_BYTES];
        size_t extra = neap_varint_write(length, size) - 1;
        neap_buffer_reserve(out, extra);
        memmove(out->data + start + extra, out->data + start, size);
        out->size += extra;
    }
    neap_varint_write(out->data + start - 1, size);
}

/* Writes a field with its tag, or tags. It leaves out a zero that has no presence. */
bool neap_protobuf_write_field(writing *self, const field_plan *field, int index);
/* These write a message's fields. The second is for one that is not ordinary. */
bool neap_protobuf_write_message(writing *self, const message_plan *plan, int index);
bool neap_protobuf_write_well_known(writing *self, const message_plan *plan, int index);

#endif
