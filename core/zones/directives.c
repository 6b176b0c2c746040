#include "directives.h"

#include "neap/text.h"

#define LONGEST_FORMAT 1000

static bool is_one_of(char byte, const char *set)
{
    return byte && strchr(set, byte);
}

static const char *expansion_of(char letter)
{
    static const char *const expansions[] = {
        ['D'] = "%m/%d/%y", ['F'] = "%Y-%m-%d", ['R'] = "%H:%M",
        ['T'] = "%H:%M:%S", ['X'] = "%H:%M:%S", ['c'] = "%a %b %e %H:%M:%S %Y",
        ['h'] = "%b",       ['n'] = "\n",       ['r'] = "%I:%M:%S %p",
        ['t'] = "\t",       ['x'] = "%m/%d/%y"};
    return (unsigned char)letter < NEAP_COUNT(expansions) ? expansions[(unsigned char)letter] : NULL;
}

static char take_byte(neap_bytes *text)
{
    if (text->size == 0)
        return 0;
    *text = neap_bytes_after(*text, 1);
    return text->data[-1];
}

/* False if the directive is unknown. */
static bool take(neap_bytes *format, neap_directive *out)
{
    *out = (neap_directive){.literal = take_byte(format)};
    if (out->literal != '%')
        return true;
    char letter = take_byte(format);
    if (letter == '%')
        return true;
    if (is_one_of(letter, "-_0^:123456789")) {
        out->modifier = letter;
        letter = take_byte(format);
    }
    out->letter = letter;
    switch (out->modifier) {
    case 0:
        return is_one_of(letter, "ABCGHIMPSUVWYZabdefgjklmpsuwyz") || expansion_of(letter);
    case '-':
    case '_':
    case '0':
        return is_one_of(letter, "HIMSUVWdejklm");
    case '^':
        return is_one_of(letter, "ABab");
    case ':':
        return letter == 'z';
    default:
        return letter == 'f';
    }
}

bool neap_directives_check(neap_bytes format, neap_error *error)
{
    if (format.size > LONGEST_FORMAT)
        return neap_fail(error, "the format is longer than %d bytes", LONGEST_FORMAT);
    if (!memchr(format.data, '%', format.size))
        return neap_fail(error,
                         "the format has no directive; write it as for strftime, such as \"%%Y-%%m-%%d\"");
    neap_directive directive;
    for (neap_bytes rest = format; rest.size > 0;) {
        const char *start = rest.data;
        if (take(&rest, &directive))
            continue;
        neap_buffer shown = {0};
        neap_text_preview(&shown, (neap_bytes){start, (size_t)(rest.data - start)});
        neap_error_set(error, "the format has the unknown directive %s at byte %td%s", shown.data,
                       start - format.data + 1,
                       is_one_of(directive.letter, "LNQ.") ? "; milliseconds are %3f" : "");
        neap_buffer_free(&shown);
        return false;
    }
    return true;
}

bool neap_directives_next(neap_directives *format, neap_directive *directive)
{
    for (;;) {
        neap_bytes *source = format->expansion.size > 0 ? &format->expansion : &format->rest;
        if (source->size == 0)
            return false;
        take(source, directive);
        const char *expansion = expansion_of(directive->letter);
        if (!expansion)
            return true;
        format->expansion = neap_bytes_of(expansion);
    }
}
