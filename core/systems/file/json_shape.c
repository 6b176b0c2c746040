/* Recognises JSON files that would be misread line by line. */
#include "formats.h"

#include "neap/json_text.h"

/* A first line that was merely cut short can swallow the line after it as a member, but never two. */
bool neap_json_spans_lines(neap_bytes text)
{
    neap_json_cursor cursor = neap_json_cursor_of(text);
    neap_bytes extent;
    if (neap_json_skip_value(&cursor, &extent))
        return memchr(extent.data, '\n', extent.size) != NULL;

    const char *fault = cursor.at;
    while (fault > text.data && strchr(" \t\r\n", fault[-1]))
        fault--;
    size_t lines_taken = 1;
    for (const char *at = text.data; at + 1 < fault; at++)
        lines_taken += at[0] == '\n' && at[1] != '\n' && at[1] != '\r';
    return lines_taken > 2;
}

bool neap_json_lists_objects(neap_bytes line)
{
    neap_json_cursor cursor = neap_json_cursor_of(line);
    if (!neap_json_take(&cursor, '['))
        return false;
    size_t count = 0;
    do {
        neap_bytes extent;
        if (neap_json_peek(&cursor) != '{' || !neap_json_skip_value(&cursor, &extent))
            return false;
        count++;
    } while (neap_json_take(&cursor, ','));
    return count > 1 && neap_json_take(&cursor, ']') && neap_json_peek(&cursor) < 0;
}
