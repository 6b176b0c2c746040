/* Small helpers for text that people read, and for paths. */
#ifndef NEAP_TEXT_H
#define NEAP_TEXT_H

#include "neap/bytes.h"

#define NEAP_UTF8_BOM "\xEF\xBB\xBF"

/* The length of the UTF-8 character that starts the `size` bytes at `text`, or 0 if they are invalid. */
size_t neap_utf8_width(const char *text, size_t size);
/* How many leading bytes are valid UTF-8. */
size_t neap_utf8_prefix(neap_bytes text);
/* Appends `text` with each invalid byte written as \xNN. */
void neap_text_repair(neap_buffer *out, neap_bytes text);
/* The same, and control characters other than tabs are escaped too. */
void neap_text_printable(neap_buffer *out, neap_bytes text);
/* Appends a short, quoted, one-line view of any bytes, and keeps a NUL after it. */
void neap_text_preview(neap_buffer *out, neap_bytes text);
/* Writes `text` with all but letters, digits and "-._~" as %XX, or for a form a space as '+'. `out` must have
 * room for three times its size. Returns how many bytes it wrote. */
size_t neap_text_percent_encode(char *out, neap_bytes text, bool is_form);
/* Reads decimal digits, after an optional minus sign. False for any other text, or past 64 bits. */
bool neap_text_to_integer(neap_bytes text, int64_t *number);
/* How many bytes must be added, removed or replaced. */
size_t neap_text_distance(const char *from, const char *to);
/* The known name that is fewest edits away from `name`; NULL if there are none. */
const char *neap_text_nearest(const char *name, const char *const *known, size_t count);

/* A relative `path` as seen from the folder of `file`; an absolute one as it is. The caller frees it. */
char *neap_path_beside(const char *file, const char *path);

/* Fills `id` with 16 random hexadecimal digits and a NUL. */
#define NEAP_ID_SIZE 17
void neap_text_random_id(char id[NEAP_ID_SIZE]);

#endif
