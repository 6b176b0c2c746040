#include "neap/text.h"

#include <ctype.h>
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define PREVIEW_BYTES 200

size_t neap_utf8_width(const char *text, size_t size)
{
    const unsigned char *bytes = (const unsigned char *)text;
    if (size == 0)
        return 0;
    unsigned lead = bytes[0];
    if (lead < 0x80)
        return 1;
    size_t width = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
    if (lead < 0xC2 || lead > 0xF4 || size < width)
        return 0;

    /* The second byte's range rules out overlong forms, surrogates and code points past U+10FFFF. */
    unsigned lowest = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
    unsigned highest = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
    if (bytes[1] < lowest || bytes[1] > highest)
        return 0;
    for (size_t i = 2; i < width; i++)
        if ((bytes[i] & 0xC0) != 0x80)
            return 0;
    return width;
}

size_t neap_utf8_prefix(neap_bytes text)
{
    size_t at = 0;
    while (at < text.size) {
        size_t width = neap_utf8_width(text.data + at, text.size - at);
        if (width == 0)
            break;
        at += width;
    }
    return at;
}

static void escape(neap_buffer *out, neap_bytes text, bool controls_too)
{
    for (size_t at = 0; at < text.size;) {
        unsigned char byte = (unsigned char)text.data[at];
        size_t width = neap_utf8_width(text.data + at, text.size - at);
        bool control = (byte < 0x20 && byte != '\t') || byte == 0x7F ||
                       (byte == 0xC2 && width == 2 && (unsigned char)text.data[at + 1] < 0xA0);
        if (width == 0 || (control && controls_too)) {
            neap_buffer_printf(out, byte == '\n' ? "\\n" : "\\x%02X", byte);
            at++;
        } else {
            neap_buffer_append(out, text.data + at, width);
            at += width;
        }
    }
}

void neap_text_repair(neap_buffer *out, neap_bytes text)
{
    escape(out, text, false);
}

void neap_text_printable(neap_buffer *out, neap_bytes text)
{
    escape(out, text, true);
}

void neap_text_preview(neap_buffer *out, neap_bytes text)
{
    size_t shown = text.size < PREVIEW_BYTES ? text.size : PREVIEW_BYTES;
    neap_buffer_append_byte(out, '\'');
    neap_text_printable(out, (neap_bytes){text.data, shown});
    if (shown < text.size)
        neap_buffer_printf(out, "'... (%zu bytes)", text.size);
    else
        neap_buffer_printf(out, "'");
}

bool neap_text_to_integer(neap_bytes text, int64_t *number)
{
    bool negative = text.size > 0 && text.data[0] == '-';
    *number = 0;
    for (size_t i = negative; i < text.size; i++) {
        int digit = text.data[i] - '0';
        if (digit < 0 || digit > 9 || __builtin_mul_overflow(*number, 10, number) ||
            __builtin_add_overflow(*number, negative ? -digit : digit, number))
            return false;
    }
    return text.size > (size_t)negative;
}

size_t neap_text_distance(const char *from, const char *to)
{
    size_t length = strlen(to);
    size_t *row = neap_alloc(length + 1, sizeof *row);
    for (size_t column = 0; column <= length; column++)
        row[column] = column;
    for (; *from; from++) {
        size_t diagonal = row[0]++;
        for (size_t column = 1; column <= length; column++) {
            size_t replaced = diagonal + (*from != to[column - 1]);
            size_t shifted = 1 + (row[column] < row[column - 1] ? row[column] : row[column - 1]);
            diagonal = row[column];
            row[column] = replaced < shifted ? replaced : shifted;
        }
    }
    size_t distance = row[length];
    free(row);
    return distance;
}

size_t neap_text_percent_encode(char *out, neap_bytes text, bool is_form)
{
    static const char digits[] = "0123456789ABCDEF";
    size_t size = 0;
    for (size_t at = 0; at < text.size; at++) {
        unsigned char byte = (unsigned char)text.data[at];
        if (byte && byte < 0x80 && (isalnum(byte) || strchr("-._~", byte))) {
            out[size++] = (char)byte;
        } else if (is_form && byte == ' ') {
            out[size++] = '+';
        } else {
            out[size++] = '%';
            out[size++] = digits[byte >> 4];
            out[size++] = digits[byte & 15];
        }
    }
    return size;
}

const char *neap_text_nearest(const char *name, const char *const *known, size_t count)
{
    const char *nearest = NULL;
    size_t least = SIZE_MAX;
    for (size_t i = 0; i < count; i++) {
        size_t distance = neap_text_distance(name, known[i]);
        if (distance < least) {
            least = distance;
            nearest = known[i];
        }
    }
    return nearest;
}

char *neap_path_beside(const char *file, const char *path)
{
    const char *slash = *path == '/' ? NULL : strrchr(file, '/');
    return neap_format("%.*s%s", slash ? (int)(slash + 1 - file) : 0, file, path);
}

void neap_text_random_id(char id[NEAP_ID_SIZE])
{
    uint64_t bits;
    if (getentropy(&bits, sizeof bits) != 0)
        err(EXIT_FAILURE, "cannot get random bytes from the kernel");
    (void)snprintf(id, NEAP_ID_SIZE, "%016" PRIx64, bits);
}
