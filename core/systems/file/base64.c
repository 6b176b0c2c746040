#include "formats.h"

#include <openssl/evp.h>

#define DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"

void neap_base64_encode(neap_buffer *out, neap_bytes bytes)
{
    unsigned char *room = (unsigned char *)neap_buffer_reserve(out, (bytes.size + 2) / 3 * 4 + 1);
    out->size += (size_t)EVP_EncodeBlock(room, (const unsigned char *)bytes.data, (int)bytes.size);
}

/* OpenSSL needs the padding, and lets outer white space and an inner '=' pass. */
bool neap_base64_decode(neap_buffer *out, neap_buffer *text)
{
    size_t size = text->size;
    neap_buffer_printf(text, "===");
    size_t digits = strspn(text->data, DIGITS), padding = size - digits;
    if (padding > 2 || strspn(text->data + digits, "=") < padding || digits % 4 == 1)
        return false;
    unsigned char *room = (unsigned char *)neap_buffer_reserve(out, digits + 3);
    out->size += digits * 3 / 4;
    return EVP_DecodeBlock(room, (const unsigned char *)text->data, (int)(digits + 3) / 4 * 4) >= 0;
}
