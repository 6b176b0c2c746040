/* The process's log, on standard error. Safe from any thread.
 *
 * Control characters and invalid UTF-8 in a message are escaped, and its further lines are indented, so
 * users' text cannot forge an entry. */
#ifndef NEAP_LOG_H
#define NEAP_LOG_H

#include "neap/bytes.h"

typedef enum { NEAP_LOG_DEBUG, NEAP_LOG_INFO, NEAP_LOG_WARN, NEAP_LOG_ERROR } neap_log_level;

void neap_log_configure(neap_log_level threshold, bool json);

__attribute__((format(printf, 2, 3))) void neap_log(neap_log_level level, const char *format, ...);
void neap_log_text(neap_log_level level, neap_bytes message);
/* Whatever the threshold: for data that has nowhere else to go. */
void neap_log_always(neap_log_level level, neap_bytes message);

/* Sends entries to `sink` in place of standard error; NULL undoes that. The sink must not log. */
typedef void neap_log_sink(void *argument, neap_log_level level, neap_bytes message);
void neap_log_redirect(neap_log_sink *sink, void *argument);

/* From now on `secret` is masked in the log and by neap_log_mask. */
void neap_log_hide(const char *secret);
/* Appends `text` to `out` with every hidden secret masked, and ends a private part that was cut short. */
void neap_log_mask(neap_buffer *out, neap_bytes text);

/* A message's key or value, and a store's contents, are private. Neap's own texts put any part of them
 * between these marks, which are Unicode noncharacters. */
#define NEAP_PRIVATE_BEGIN "\xEF\xB7\x90"
#define NEAP_PRIVATE_END "\xEF\xB7\x91"

/* Appends `text` as a private part, and keeps a NUL after it. */
void neap_log_append_private(neap_buffer *out, neap_bytes text);
/* The text without its marks, and unless `shown`, with "[private]" for each part. The caller frees it. */
char *neap_log_disclose(const char *text, bool shown);
/* Whether standard error gets private parts; at first it does not. A sink always does. */
void neap_log_show_private(bool shown);

/* Keeps one line of progress below the entries on a terminal; NULL removes it. */
void neap_log_progress(const char *line);

/* Lets a short burst through, then one entry a second. Zeroed is ready; one thread uses each. */
typedef struct {
    int64_t paid_until_ms;
    uint64_t suppressed;
} neap_log_limit;

__attribute__((format(printf, 4, 5))) void neap_log_limited(neap_log_limit *limit, int64_t now_ms,
                                                            neap_log_level level, const char *format, ...);

#endif
