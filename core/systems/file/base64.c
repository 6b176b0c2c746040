#include "formats.h"

static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

void neap_base64_encode(neap_buffer *out, neap_bytes bytes)
{
    const unsigned char *in = (const unsigned char *)bytes.data;
    char *at = neap_buffer_reserve(out, (bytes.size + 2) / 3 * 4);
    for (size_t i = 0; i < bytes.size; i += 3) {
        size_t left = bytes.size - i;
        uint32_t group =
            (uint32_t)in[i] << 16 | (left > 1 ? (uint32_t)in[i + 1] << 8 : 0) | (left > 2 ? in[i + 2] : 0);
        for (size_t digit = 0; digit < 4; digit++)
            *at++ = digit <= left ? digits[group >> (18 - 6 * digit) & 63] : '=';
    }
    out->size = (size_t)(at - out->data);
}

bool neap_base64_decode(neap_buffer *out, neap_bytes text)
{
    for (int padding = 0; padding < 2 && text.size > 0 && text.data[text.size - 1] == '='; padding++)
        text.size--;
    uint32_t bits = 0;
    int bit_count = 0;
    for (size_t i = 0; i < text.size; i++) {
        const char *digit = memchr(digits, text.data[i], sizeof digits - 1);
        if (!digit)
            return false;
        bits = (bits & 0xff) << 6 | (uint32_t)(digit - digits);
        bit_count += 6;
        if (bit_count >= 8) {
            bit_count -= 8;
            neap_buffer_append_byte(out, (char)(bits >> bit_count));
        }
    }
    return text.size % 4 != 1;
}
