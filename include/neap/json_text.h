/* Pieces of JSON text, for code that reads or writes it without building a tree. Safe from any thread.
 *
 * The grammar is RFC 8259's, in UTF-8. Half of a surrogate pair is refused, since UTF-8 cannot hold it.
 * Nothing here reads past the end of the text, or needs a NUL there. */
#ifndef NEAP_JSON_TEXT_H
#define NEAP_JSON_TEXT_H

#include "neap/bytes.h"

#define NEAP_JSON_DEPTH_LIMIT 1000

/* A read that succeeds moves `at` past what it read. One that fails leaves `at` on the fault, and sets
 * `problem` to a constant phrase, such as "expected ':'". */
typedef struct {
    const char *at, *end;
    const char *problem;
} neap_json_cursor;

static inline neap_json_cursor neap_json_cursor_of(neap_bytes text)
{
    const char *start = text.data ? text.data : "";
    return (neap_json_cursor){start, start + text.size, NULL};
}

/* Passes over white space, and gives the next byte without taking it; -1 at the end. */
static inline int neap_json_peek(neap_json_cursor *cursor)
{
    for (; cursor->at < cursor->end; cursor->at++) {
        unsigned char byte = (unsigned char)*cursor->at;
        if (byte > ' ' || (byte != ' ' && byte != '\n' && byte != '\r' && byte != '\t'))
            return byte;
    }
    return -1;
}

/* Passes over white space, and then over `byte` if that comes next. */
static inline bool neap_json_take(neap_json_cursor *cursor, char byte)
{
    if (neap_json_peek(cursor) != (unsigned char)byte)
        return false;
    cursor->at++;
    return true;
}

/* Sets the problem and returns false. At the end of the text, the problem is always that it ends there. */
bool neap_json_refuse(neap_json_cursor *cursor, const char *problem);

/* Validates one value, after any white space. `extent` is its text, with no white space around it. */
bool neap_json_skip_value(neap_json_cursor *cursor, neap_bytes *extent);
/* Validates one string, after any white space, and appends its unescaped bytes to `out`, which may be NULL.
 */
bool neap_json_read_string(neap_json_cursor *cursor, neap_buffer *out);
/* The same for the escape at the cursor, or the two of a surrogate pair. */
bool neap_json_read_escape(neap_json_cursor *cursor, neap_buffer *out);
/* These validate the number, or the `word` (true, false or null), that starts exactly at the cursor. */
bool neap_json_skip_number(neap_json_cursor *cursor);
bool neap_json_skip_word(neap_json_cursor *cursor, const char *word);

/* Appends `text`, quoted and escaped. If it is not UTF-8, appends nothing and returns false. */
bool neap_json_append_string(neap_buffer *out, neap_bytes text);
void neap_json_append_integer(neap_buffer *out, int64_t number);

/* The first byte from `at` on that is a quote, a backslash, a control character or not ASCII; else `end`. */
const char *neap_json_plain_end(const char *at, const char *end);

#endif
