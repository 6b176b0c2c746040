#include "lines.h"

#include <errno.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "neap/text.h"

#define READ_BYTES (64 * NEAP_KIB)
#define SIGNATURE_BYTES 10

/* Files that people mistake for text, by their first bytes. */
static const struct {
    neap_bytes signature;
    const char *kind, *filter;
} foreign_files[] = {
    {{"\x1f\x8b", 2}, "compressed with gzip", "gzip -dc"},
    {{"\x28\xb5\x2f\xfd", 4}, "compressed with zstd", "zstd -dc"},
    {{"\xfd\x37zXZ", 5}, "compressed with xz", "xz -dc"},
    {{"BZh91AY&SY", 10}, "compressed with bzip2", "bzip2 -dc"},
    {{"\x04\x22\x4d\x18", 4}, "compressed with lz4", "lz4 -dc"},
    {{"PK\x03\x04", 4}, "a zip archive", "unzip -p"},
    {{"\xff\xfe\0\0", 4}, "in UTF-32", "iconv -f UTF-32 -t UTF-8"},
    {{"\0\0\xfe\xff", 4}, "in UTF-32", "iconv -f UTF-32 -t UTF-8"},
};

void neap_lines_init(neap_lines *lines, int descriptor, bool seekable, bool follow)
{
    *lines = (neap_lines){.descriptor = descriptor, .seekable = seekable, .follow = follow};
}

static neap_bytes unread(const neap_lines *lines)
{
    return (neap_bytes){neap_buffer_bytes(&lines->raw).data + lines->start, lines->raw.size - lines->start};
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
    for (size_t i = 0; i < NEAP_COUNT(foreign_files); i++) {
        neap_bytes signature = foreign_files[i].signature;
        if (head.size >= signature.size && memcmp(head.data, signature.data, signature.size) == 0)
            return neap_fail(error,
                             "the file is %s, not UTF-8 text; pipe it through `%s` and give - as its path",
                             foreign_files[i].kind, foreign_files[i].filter);
    }
    bool little = neap_bytes_start_with(head, "\xff\xfe"), big = neap_bytes_start_with(head, "\xfe\xff");
    iconv_t converter = little || big ? iconv_open("UTF-8", little ? "UTF-16LE" : "UTF-16BE") : NULL;
    if ((intptr_t)converter == -1)
        return neap_fail(error, "the file is in UTF-16, which this system's iconv lacks; save it as UTF-8");
    lines->converter = converter;
    lines->encoding = little ? NEAP_TEXT_UTF16LE : big ? NEAP_TEXT_UTF16BE : NEAP_TEXT_UTF8;
    return true;
}

/* Appends the UTF-16 in `text` as UTF-8, as far as it is valid. */
static bool convert(const neap_lines *lines, neap_bytes text, neap_buffer *out)
{
    size_t room = text.size * 2;
    char *from = (char *)text.data, *to = neap_buffer_reserve(out, room);
    size_t result = iconv(lines->converter, &from, &text.size, &to, &room);
    out->size = (size_t)(to - out->data);
    return result != (size_t)-1;
}

static size_t unit_bytes(const neap_lines *lines)
{
    return lines->converter ? 2 : 1;
}

/* For finding newlines and blanks in the file's own bytes. */
static bool unit_is(const neap_lines *lines, const char *at, char ascii)
{
    bool big = lines->encoding == NEAP_TEXT_UTF16BE;
    return at[big] == ascii && (!lines->converter || at[!big] == 0);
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
        if (unit_is(lines, text.data + lines->scanned, '\n'))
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

static bool is_blank(neap_bytes text)
{
    for (size_t i = 0; i < text.size; i++)
        if (text.data[i] != ' ' && text.data[i] != '\t' && text.data[i] != '\r')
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
    if (lines->converter) {
        lines->converted.size = 0;
        if (!convert(lines, text, &lines->converted))
            return neap_fail(error, "the file starts as UTF-16, but this line is not; save it as UTF-8");
        text = neap_buffer_bytes(&lines->converted);
    }
    if (neap_bytes_start_with(text, NEAP_UTF8_BOM))
        text = neap_bytes_after(text, strlen(NEAP_UTF8_BOM));
    while (text.size > 0 && text.data[text.size - 1] == '\r')
        text.size--;
    if (text.size > NEAP_LINE_LIMIT)
        return refuse_long_line(error);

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

void neap_lines_stop_following(neap_lines *lines)
{
    lines->follow = false;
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
    for (const char *at = text.data; at + step <= text.data + text.size && count->complete < 2; at += step) {
        if (unit_is(lines, at, '\n')) {
            count->complete += count->begun;
            count->begun = false;
        } else if (!count->begun) {
            count->begun = !unit_is(lines, at, ' ') && !unit_is(lines, at, '\t') && !unit_is(lines, at, '\r');
        }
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
    if (lines->converter)
        (void)convert(lines, text, out); /* What was read may end inside a character. */
    else
        neap_buffer_append(out, text.data, text.size);
}

void neap_lines_free(neap_lines *lines)
{
    if (lines->converter)
        iconv_close(lines->converter);
    neap_buffer_free(&lines->raw);
    neap_buffer_free(&lines->converted);
}
