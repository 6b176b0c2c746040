#include "input.h"

#include <inttypes.h>

bool neap_avro_take_block(avro_input *in, const neap_avro_type *type, avro_block *block)
{
    if (block->end && block->end != in->bytes.at)
        return neap_decoding_refuse(&in->bytes, "a block's items do not end where its size says");
    int64_t given;
    if (!avro_take_long(in, &given))
        return false;
    uint64_t count = given < 0 ? 0 - (uint64_t)given : (uint64_t)given;
    *block = (avro_block){count, NULL};
    if (given < 0) {
        neap_bytes items;
        if (!avro_take_bytes(in, NULL, &items))
            return false;
        block->end = in->bytes.at;
        in->bytes.at = items.data;
    }
    if (count > neap_decoding_left(&in->bytes) &&
        (type->kind == NEAP_AVRO_MAP || !type->items->takes_no_bytes))
        return neap_decoding_refuse(&in->bytes, "the record ends too soon: %s, with %zu bytes left",
                                    neap_codecs_quote(in->bytes.codecs, "a count of ", "%" PRIu64, count),
                                    neap_decoding_left(&in->bytes));
    return avro_count_values(in, count);
}

static bool skip_items(avro_input *in, const neap_avro_type *type)
{
    avro_block block = {0};
    neap_bytes key;
    while (neap_avro_take_block(in, type, &block)) {
        if (block.count == 0)
            return true;
        if (block.end)
            in->bytes.at = block.end;
        for (size_t i = 0; !block.end && i < block.count; i++)
            if ((type->kind == NEAP_AVRO_MAP && !avro_take_bytes(in, NULL, &key)) ||
                !neap_avro_skip(in, type->items))
                return false;
    }
    return false;
}

static bool skip_fields(avro_input *in, const neap_avro_type *type)
{
    if (!avro_count_values(in, type->count))
        return false;
    for (size_t i = 0; i < type->count; i++)
        if (!neap_avro_skip(in, type->fields[i].type))
            return neap_path_add_field(in->bytes.codecs, type->fields[i].name);
    return true;
}

bool neap_avro_skip(avro_input *in, const neap_avro_type *type)
{
    neap_bytes bytes;
    int64_t number;
    switch (type->kind) {
    case NEAP_AVRO_NULL:
        return true;
    case NEAP_AVRO_BOOLEAN:
        return neap_take_bytes(&in->bytes, 1, &bytes);
    case NEAP_AVRO_INT:
    case NEAP_AVRO_LONG:
        return avro_take_integer(in, type->kind, &number);
    case NEAP_AVRO_FLOAT:
        return neap_take_bytes(&in->bytes, sizeof(float), &bytes);
    case NEAP_AVRO_DOUBLE:
        return neap_take_bytes(&in->bytes, sizeof(double), &bytes);
    case NEAP_AVRO_BYTES:
    case NEAP_AVRO_STRING:
    case NEAP_AVRO_FIXED:
        return avro_take_bytes(in, type, &bytes);
    case NEAP_AVRO_ENUM:
        return avro_take_index(in, type, &number);
    case NEAP_AVRO_UNION:
        return avro_take_index(in, type, &number) && neap_avro_skip(in, type->branches[number]);
    default:
        if (!neap_decoding_descend(&in->bytes) || !(type->items ? skip_items : skip_fields)(in, type))
            return false;
        in->bytes.depth--;
        return true;
    }
}
