#include "lines.h"

#include <errno.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define READ_BYTES (64 * NEAP_KIB)
#define SIGNATURE_BYTES 10
#define LITERAL(text)                                                                                        \
    {                                                                                                        \
        text, sizeof(text) - 1                                                                               \
    }

static const neap_bytes utf8_bom = LITERAL("\xef\xbb\xbf");

/* Files that people mistake for text, by their first bytes. */
static const struct {
    neap_bytes signature;
    const char *kind, *filter;
} foreign_files[] = {
    {LITERAL("\x1f\x8b"), "compressed with gzip", "gzip -dc"},
    {LITERAL("\x28\xb5\x2f\xfd"), "compressed with zstd", "zstd -dc"},
    {LITERAL("\xfd\x37zXZ"), "compressed with xz", "xz -dc"},
    {LITERAL("BZh91AY&SY"), "compressed with bzip2", "bzip2 -dc"},
    {LITERAL("\x04\x22\x4d\x18"), "compressed with lz4", "lz4 -dc"},
    {LITERAL("PK\x03\x04"), "a zip archive", "unzip -p"},
    {LITERAL("\xff\xfe\0\0"), "in UTF-32", "iconv -f UTF-32 -t UTF-8"},
    {LITERAL("\0\0\xfe\xff"), "in UTF-32", "iconv -f UTF-32 -t UTF-8"},
};

static bool starts_with(neap_bytes text, neap_bytes prefix)
{
    return text.size >= prefix.size && memcmp(text.data, prefix.data, prefix.size) == 0;
}

static neap_bytes unread(const neap_lines *lines)
{
    return (neap_bytes){neap_buffer_bytes(&lines->raw).data + lines->start, lines->raw.size - lines->start};
}

static bool is_ascii_text(char byte)
{
    return (byte >= ' ' && byte < 0x7f) || byte == '\n' || byte == '\r' || byte == '\t';
}

static neap_encoding encoding_of(neap_bytes head)
{
    const char *at = head.data;
    if (starts_with(head, (neap_bytes)LITERAL("\xff\xfe")) ||
        (head.size >= 4 && is_ascii_text(at[0]) && !at[1] && is_ascii_text(at[2]) && !at[3]))
        return NEAP_TEXT_UTF16LE;
    if (starts_with(head, (neap_bytes)LITERAL("\xfe\xff")) ||
        (head.size >= 4 && !at[0] && is_ascii_text(at[1]) && !at[2] && is_ascii_text(at[3])))
        return NEAP_TEXT_UTF16BE;
    return NEAP_TEXT_UTF8;
}

/* Leaves the encoding unknown while too few bytes have come to tell. */
static bool identify(neap_lines *lines, neap_error *error)
{
    char first[SIGNATURE_BYTES];
    neap_bytes head = unread(lines);
    if (lines->mark.byte > 0) {
        ssize_t size = pread(lines->descriptor, first, sizeof first, 0);
        head = (neap_bytes){first, size > 0 ? (size_t)size : 0};
    } else if (head.size < SIGNATURE_BYTES && !lines->ended && !memchr(head.data, '\n', head.size)) {
        return true;
    }
    for (size_t i = 0; i < NEAP_COUNT(foreign_files); i++)
        if (starts_with(head, foreign_files[i].signature))
            return neap_fail(error, "the file is %s; pipe it through `%s` and give - as its path",
                             foreign_files[i].kind, foreign_files[i].filter);
    lines->encoding = encoding_of(head);
    return true;
}

static size_t unit_bytes(const neap_lines *lines)
{
    return lines->encoding == NEAP_TEXT_UTF16LE || lines->encoding == NEAP_TEXT_UTF16BE ? 2 : 1;
}

static uint32_t unit_at(const neap_lines *lines, const char *at)
{
    const unsigned char *bytes = (const unsigned char *)at;
    if (lines->encoding == NEAP_TEXT_UTF16LE)
        return bytes[0] | (uint32_t)bytes[1] << 8;
    return lines->encoding == NEAP_TEXT_UTF16BE ? (uint32_t)bytes[0] << 8 | bytes[1] : bytes[0];
}

static void append_utf8(neap_buffer *out, uint32_t code)
{
    static const unsigned char leads[] = {0x00, 0xc0, 0xe0, 0xf0};
    int trailing = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    neap_buffer_append_byte(out, (char)(leads[trailing] | code >> 6 * trailing));
    while (trailing-- > 0)
        neap_buffer_append_byte(out, (char)(0x80 | (code >> 6 * trailing & 0x3f)));
}

static bool convert_utf16(const neap_lines *lines, neap_bytes text, neap_buffer *out)
{
    for (size_t i = 0; i + 2 <= text.size; i += 2) {
        uint32_t code = unit_at(lines, text.data + i);
        if ((code & 0xf800) == 0xd800) {
            uint32_t low = i + 4 <= text.size ? unit_at(lines, text.data + i + 2) : 0;
            if (code >= 0xdc00 || (low & 0xfc00) != 0xdc00)
                return false;
            code = 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff));
            i += 2;
        }
        append_utf8(out, code);
    }
    return text.size % 2 == 0;
}

/* On success `scanned` is the line's size. */
static bool find_newline(neap_lines *lines)
{
    neap_bytes text = unread(lines);
    if (lines->encoding == NEAP_TEXT_UTF8) {
        const char *found = memchr(text.data + lines->scanned, '\n', text.size - lines->scanned);
        lines->scanned = found ? (size_t)(found - text.data) : text.size;
        return found != NULL;
    }
    for (; lines->scanned + 2 <= text.size; lines->scanned += 2)
        if (unit_at(lines, text.data + lines->scanned) == '\n')
            return true;
    return false;
}

int64_t neap_lines_bytes_read(const neap_lines *lines)
{
    return lines->mark.byte + (int64_t)unread(lines).size;
}

/* READY means that there is more to look at, be it only the end. */
static neap_line_result fill(neap_lines *lines, neap_error *error)
{
    /* Asking first leaves the descriptor's flags alone, which a shell may share. */
    struct pollfd wanted = {.fd = lines->descriptor, .events = POLLIN};
    if (!lines->seekable && poll(&wanted, 1, 0) <= 0)
        return NEAP_LINE_PENDING;

    if (lines->start > 0) {
        lines->raw.size -= lines->start;
        memmove(lines->raw.data, lines->raw.data + lines->start, lines->raw.size);
        lines->start = 0;
    }
    char *room = neap_buffer_reserve(&lines->raw, READ_BYTES);
    ssize_t size = lines->seekable ? pread(lines->descriptor, room, READ_BYTES, neap_lines_bytes_read(lines))
                                   : read(lines->descriptor, room, READ_BYTES);
    if (size < 0 && errno == EINTR)
        return NEAP_LINE_READY;
    if (size < 0 ? errno == EAGAIN : size == 0 && lines->seekable && lines->follow)
        return NEAP_LINE_PENDING;
    if (size < 0) {
        neap_error_set(error, "cannot read it: %s", strerror(errno));
        return NEAP_LINE_FAULT;
    }
    lines->raw.size += (size_t)size;
    lines->ended = size == 0;
    return NEAP_LINE_READY;
}

static bool is_space(uint32_t unit)
{
    return unit == ' ' || unit == '\t' || unit == '\r';
}

static bool is_blank(neap_bytes text)
{
    for (size_t i = 0; i < text.size; i++)
        if (!is_space((unsigned char)text.data[i]))
            return false;
    return true;
}

static bool refuse_long_line(neap_error *error)
{
    return neap_fail(error, "the line is longer than the limit of %zu MiB; give one record to a line",
                     NEAP_LINE_LIMIT / NEAP_MIB);
}

/* Takes `size` bytes and the newline, if there is one. `line` is nil if they are blank. */
static bool take_line(neap_lines *lines, size_t size, bool terminated, neap_bytes *line, neap_error *error)
{
    neap_bytes text = {unread(lines).data, size};
    if (lines->encoding != NEAP_TEXT_UTF8) {
        lines->converted.size = 0;
        if (!convert_utf16(lines, text, &lines->converted))
            return neap_fail(error, "the file starts as UTF-16, but this line is not; save it as UTF-8");
        text = neap_buffer_bytes(&lines->converted);
    }
    if (starts_with(text, utf8_bom))
        text = (neap_bytes){text.data + utf8_bom.size, text.size - utf8_bom.size};
    while (text.size > 0 && text.data[text.size - 1] == '\r')
        text.size--;
    if (text.size > NEAP_LINE_LIMIT)
        return refuse_long_line(error);
    if (!terminated && lines->mark.line == 0 && memchr(text.data, '\r', text.size))
        return neap_fail(error, "its lines end in a carriage return alone; convert it with tr '\\r' '\\n'");

    *line = is_blank(text) ? NEAP_NIL : text;
    if (lines->mark.mid_line && line->data)
        return neap_fail(error, "the line before had no newline when an earlier run read it, and has grown "
                                "since; put a newline where it ended then");
    size_t taken = size + (terminated ? unit_bytes(lines) : 0);
    lines->mark = (neap_line_mark){lines->mark.byte + (int64_t)taken,
                                   lines->mark.line + !lines->mark.mid_line, !terminated};
    lines->start += taken;
    lines->scanned = 0;
    return true;
}

neap_line_result neap_lines_next(neap_lines *lines, neap_bytes *line, neap_error *error)
{
    for (;;) {
        if (lines->encoding == NEAP_TEXT_UNKNOWN && !identify(lines, error))
            return NEAP_LINE_FAULT;
        bool terminated = lines->encoding != NEAP_TEXT_UNKNOWN && find_newline(lines);
        size_t waiting = unread(lines).size;
        if (terminated || (lines->ended && waiting > 0)) {
            if (!take_line(lines, terminated ? lines->scanned : waiting, terminated, line, error))
                return NEAP_LINE_FAULT;
            if (line->data)
                return NEAP_LINE_READY;
            continue;
        }
        if (lines->ended)
            return NEAP_LINE_END;
        if (waiting > (NEAP_LINE_LIMIT + SIGNATURE_BYTES) * unit_bytes(lines)) {
            (void)refuse_long_line(error);
            return NEAP_LINE_FAULT;
        }
        neap_line_result result = fill(lines, error);
        if (result != NEAP_LINE_READY)
            return result;
    }
}

void neap_lines_seek(neap_lines *lines, neap_line_mark mark)
{
    lines->mark = mark;
    lines->raw.size = lines->start = lines->scanned = 0;
    lines->ended = false;
}

typedef struct {
    int complete;
    bool begun; /* The line after those has something in it. */
} line_count;

static void count_lines(const neap_lines *lines, neap_bytes text, line_count *count)
{
    size_t step = unit_bytes(lines);
    for (size_t i = 0; i + step <= text.size && count->complete < 2; i += step) {
        uint32_t unit = unit_at(lines, text.data + i);
        count->complete += unit == '\n' && count->begun;
        count->begun = unit != '\n' && (count->begun || !is_space(unit));
    }
}

int neap_lines_ahead(const neap_lines *lines)
{
    line_count count = {0};
    count_lines(lines, unread(lines), &count);

    char chunk[4 * NEAP_KIB];
    int64_t at = neap_lines_bytes_read(lines);
    while (lines->seekable && !lines->ended && count.complete < 2) {
        ssize_t size = pread(lines->descriptor, chunk, sizeof chunk, at);
        if (size <= 0)
            break;
        count_lines(lines, (neap_bytes){chunk, (size_t)size}, &count);
        at += size;
    }
    if (count.complete >= 2)
        return 2;
    int piped = 0;
    if (!lines->seekable && !lines->ended && ioctl(lines->descriptor, FIONREAD, &piped) == 0 && piped > 0)
        return -1;
    return count.complete + (count.begun && (lines->ended || (lines->seekable && !lines->follow)));
}

void neap_lines_preview(const neap_lines *lines, neap_buffer *out)
{
    neap_bytes text = unread(lines);
    if (unit_bytes(lines) == 1)
        neap_buffer_append(out, text.data, text.size);
    else
        (void)convert_utf16(lines, text, out); /* What was read may end inside a character. */
}

void neap_lines_free(neap_lines *lines)
{
    neap_buffer_free(&lines->raw);
    neap_buffer_free(&lines->converted);
}
