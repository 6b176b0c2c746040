/* The logical types whose values are not those of their base: decimals, UUIDs and durations, and times that
 * the reader wants in another unit. */
#ifndef NEAP_AVRO_CODEC_LOGICAL_H
#define NEAP_AVRO_CODEC_LOGICAL_H

#include "encoding.h"
#include "input.h"

/* Each pushes the value. */
bool neap_avro_read_decimal(avro_input *in, const neap_avro_step *step);
bool neap_avro_read_uuid(avro_input *in);
bool neap_avro_read_duration(avro_input *in, const neap_avro_type *reader);
bool neap_avro_read_time(avro_input *in, const neap_avro_step *step);

bool neap_avro_write_decimal(neap_encoding *to, const neap_avro_type *type, int index);
bool neap_avro_write_uuid(neap_encoding *to, const neap_avro_type *type, int index);
bool neap_avro_write_duration(neap_encoding *to, const neap_avro_type *type, int index);

bool neap_avro_decimal_holds(const neap_avro_type *type, neap_bytes digits);
/* False unless `text` is a UUID, in either case. */
bool neap_avro_parse_uuid(neap_bytes text, char bytes[NEAP_AVRO_UUID_BYTES]);

static inline void avro_append_long(neap_buffer *out, int64_t number)
{
    neap_varint_append(out, neap_zigzag(number));
}

static inline void avro_append_bytes(neap_buffer *out, neap_bytes bytes)
{
    avro_append_long(out, (int64_t)bytes.size);
    neap_buffer_append(out, bytes.data, bytes.size);
}

#endif
