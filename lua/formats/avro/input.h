/* Avro's binary encoding as it is read, with no Lua values made: numbers, lengths, blocks, and skipping. */
#ifndef NEAP_AVRO_INPUT_H
#define NEAP_AVRO_INPUT_H

#include "decoding.h"
#include "neap/avro.h"

/* A null, an empty record and a default take no bytes, so a record's size does not bound what it holds. It
 * may hold this many values, and more for each of its bytes. */
#define AVRO_FREE_VALUES 1000000
#define AVRO_VALUES_PER_BYTE 16

typedef struct {
    neap_decoding bytes;
    uint64_t values_left;
} avro_input;

typedef struct {
    size_t count;    /* 0 after the last block. */
    const char *end; /* NULL unless the writer gave the block's size. */
} avro_block;

static inline bool avro_take_long(avro_input *in, int64_t *number)
{
    uint64_t bits;
    bool taken = neap_take_varint(&in->bytes, &bits);
    *number = neap_unzigzag(bits);
    return taken;
}

static inline bool avro_take_integer(avro_input *in, neap_avro_kind kind, int64_t *number)
{
    return avro_take_long(in, number) &&
           (kind == NEAP_AVRO_LONG || (*number >= INT32_MIN && *number <= INT32_MAX) ||
            neap_decoding_refuse(&in->bytes, "an int has more than 32 bits"));
}

static inline bool avro_take_length(avro_input *in, int64_t *length)
{
    return avro_take_long(in, length) &&
           (*length >= 0 || neap_decoding_refuse(&in->bytes, "a length is negative"));
}

__attribute__((always_inline)) static inline bool avro_take_string(avro_input *in, neap_bytes *text)
{
    int64_t length;
    return avro_take_length(in, &length) && neap_take_text(&in->bytes, (uint64_t)length, text);
}

/* `type` is that of a fixed, or else there is a length first. */
static inline bool avro_take_bytes(avro_input *in, const neap_avro_type *type, neap_bytes *bytes)
{
    bool is_fixed = type && type->kind == NEAP_AVRO_FIXED;
    int64_t length = is_fixed ? (int64_t)type->count : 0;
    return (is_fixed || avro_take_length(in, &length)) &&
           neap_take_bytes(&in->bytes, (uint64_t)length, bytes);
}

/* Which of a union's branches, or of an enum's symbols. */
static inline bool avro_take_index(avro_input *in, const neap_avro_type *type, int64_t *index)
{
    return avro_take_long(in, index) &&
           ((uint64_t)*index < type->count ||
            neap_decoding_refuse(&in->bytes, "%s is out of range: the writer's %s has %zu %s",
                                 neap_codecs_quote(in->bytes.codecs, "the index ", "%lld", (long long)*index),
                                 type->title, type->count, type->symbols ? "symbols" : "branches"));
}

static inline bool avro_count_values(avro_input *in, uint64_t count)
{
    return !__builtin_sub_overflow(in->values_left, count, &in->values_left) ||
           neap_decoding_refuse(&in->bytes, "too many values: a record may have %d, and %d for each byte",
                                AVRO_FREE_VALUES, AVRO_VALUES_PER_BYTE);
}

/* Goes from the end of one block of an array or a map to the items of the next. The first follows a zeroed
 * one. */
bool neap_avro_take_block(avro_input *in, const neap_avro_type *type, avro_block *block);

bool neap_avro_skip(avro_input *in, const neap_avro_type *type);

#endif
