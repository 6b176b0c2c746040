#include "decoding.h"

#include <inttypes.h>

bool neap_decoding_end(neap_decoding *in, bool decoded, const char *format_name)
{
    if (decoded)
        lua_copy(in->L, -1, in->kept);
    lua_settop(in->L, in->kept - !decoded);
    return decoded || neap_path_report(in->codecs, format_name, in->error->message,
                                       (size_t)(in->at - in->start), in->error);
}

void neap_decoding_annotate(neap_decoding *in, int slot, int table)
{
    neap_annotations_mark_used(in->codecs);
    lua_rawgeti(in->L, in->kept, slot);
    lua_pushvalue(in->L, table);
    lua_rotate(in->L, -3, -1);
    lua_rawset(in->L, -3);
    lua_pop(in->L, 1);
}

bool neap_take_long_varint(neap_decoding *in, uint64_t *number)
{
    size_t left = neap_decoding_left(in), most = left < NEAP_VARINT_BYTES ? left : NEAP_VARINT_BYTES;
    uint64_t bits = 0;
    *number = 0;
    for (size_t i = 0; i < most; i++) {
        uint64_t byte = (unsigned char)in->at[i];
        bits |= (byte & 0x7F) << (7 * i);
        if (byte < 0x80) {
            if (i == NEAP_VARINT_BYTES - 1 && byte > 1)
                break;
            in->at += i + 1;
            *number = bits;
            return true;
        }
    }
    return most == NEAP_VARINT_BYTES ? neap_decoding_refuse(in, "a varint has more than 64 bits")
                                     : neap_decoding_refuse(in, "the record ends too soon");
}

void neap_decoding_report_shortage(neap_decoding *in, uint64_t size)
{
    neap_error_set(in->error, "the record ends too soon: %s byte%s, with %zu left",
                   neap_codecs_quote(in->codecs, "this takes ", "%" PRIu64, size), size == 1 ? "" : "s",
                   neap_decoding_left(in));
}
