/* Varints, little-endian numbers and text, as both Avro and Protobuf have them. It knows nothing of Lua. */
#ifndef NEAP_WIRE_H
#define NEAP_WIRE_H

#include <endian.h>

#include "neap/text.h"

#define NEAP_VARINT_BYTES 10 /* At most. */

static inline uint64_t neap_zigzag(int64_t number)
{
    return (uint64_t)number << 1 ^ (number < 0 ? UINT64_MAX : 0);
}

static inline int64_t neap_unzigzag(uint64_t bits)
{
    return (int64_t)(bits >> 1 ^ (0 - (bits & 1)));
}

/* Gives the number of bytes that it wrote. */
static inline size_t neap_varint_write(char *out, uint64_t number)
{
    size_t size = 0;
    for (; number >= 0x80; number >>= 7)
        out[size++] = (char)(number | 0x80);
    out[size] = (char)number;
    return size + 1;
}

static inline void neap_varint_append(neap_buffer *out, uint64_t number)
{
    out->size += neap_varint_write(neap_buffer_reserve(out, NEAP_VARINT_BYTES), number);
}

static inline void neap_fixed32_append(neap_buffer *out, uint32_t bits)
{
    bits = htole32(bits);
    neap_buffer_append(out, &bits, sizeof bits);
}

static inline void neap_fixed64_append(neap_buffer *out, uint64_t bits)
{
    bits = htole64(bits);
    neap_buffer_append(out, &bits, sizeof bits);
}

static inline uint32_t neap_fixed32_read(const char *in)
{
    uint32_t bits;
    memcpy(&bits, in, sizeof bits);
    return le32toh(bits);
}

static inline uint64_t neap_fixed64_read(const char *in)
{
    uint64_t bits;
    memcpy(&bits, in, sizeof bits);
    return le64toh(bits);
}

/* The bits of a float or a double, and the reverse. */
typedef union {
    float number;
    uint32_t bits;
} neap_float_bits;

typedef union {
    double number;
    uint64_t bits;
} neap_double_bits;

/* Quick for ASCII. */
static inline bool neap_is_utf8(neap_bytes text)
{
    uint64_t seen = 0;
    if (text.size >= sizeof seen) {
        for (size_t at = 0; at + sizeof seen < text.size; at += sizeof seen)
            seen |= neap_fixed64_read(text.data + at);
        seen |= neap_fixed64_read(text.data + text.size - sizeof seen);
    } else if (text.size >= sizeof(uint32_t)) {
        seen = neap_fixed32_read(text.data) | neap_fixed32_read(text.data + text.size - sizeof(uint32_t));
    } else if (text.size > 0) {
        seen = (unsigned char)(text.data[0] | text.data[text.size / 2] | text.data[text.size - 1]);
    }
    return !(seen & UINT64_C(0x8080808080808080)) || neap_utf8_prefix(text) == text.size;
}

#endif
