#include "neap/log.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "neap/clock.h"
#include "neap/json_text.h"
#include "neap/text.h"

#define BURST_ENTRIES 10
#define ENTRY_INTERVAL_MS 1000
#define ERASE_LINE "\r\033[K"
#define MASK "***"
#define MARK_BYTES (sizeof NEAP_PRIVATE_BEGIN - 1)
#define WITHHELD "[private]"

static const char *const level_names[] = {"debug", "info", "warn", "error"};
static const char *const level_labels[] = {"DEBUG", "INFO ", "WARN ", "ERROR"};

static _Atomic neap_log_level least_level = NEAP_LOG_INFO;
static _Atomic bool as_json, shows_private;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* For all below, and for writing. */
static neap_log_sink *redirect;
static void *redirect_argument;
static char *progress;
static char **secrets;
static size_t secret_count;

void neap_log_configure(neap_log_level threshold, bool json)
{
    least_level = threshold;
    as_json = json;
}

void neap_log_redirect(neap_log_sink *sink, void *argument)
{
    pthread_mutex_lock(&lock);
    redirect = sink;
    redirect_argument = argument;
    pthread_mutex_unlock(&lock);
}

/* The length of the longest secret that `text` starts with. */
static size_t secret_at(neap_bytes text)
{
    size_t longest = 0;
    for (size_t i = 0; i < secret_count; i++) {
        size_t size = strlen(secrets[i]);
        if (size > longest && size <= text.size && memcmp(text.data, secrets[i], size) == 0)
            longest = size;
    }
    return longest;
}

void neap_log_hide(const char *secret)
{
    pthread_mutex_lock(&lock);
    if (secret_at(neap_bytes_of(secret)) < strlen(secret)) {
        secrets = (char **)neap_realloc((void *)secrets, (secret_count + 1) * sizeof *secrets);
        secrets[secret_count++] = neap_strdup(secret);
    }
    pthread_mutex_unlock(&lock);
}

static bool has_mark(neap_bytes text, size_t at, const char *mark)
{
    return text.size - at >= MARK_BYTES && memcmp(text.data + at, mark, MARK_BYTES) == 0;
}

void neap_log_mask(neap_buffer *out, neap_bytes text)
{
    pthread_mutex_lock(&lock);
    bool in_private = false;
    for (size_t at = 0; at < text.size;) {
        in_private =
            in_private ? !has_mark(text, at, NEAP_PRIVATE_END) : has_mark(text, at, NEAP_PRIVATE_BEGIN);
        size_t hidden = secret_at((neap_bytes){text.data + at, text.size - at});
        if (hidden)
            neap_buffer_append(out, MASK, strlen(MASK));
        else
            neap_buffer_append_byte(out, text.data[at]);
        at += hidden ? hidden : 1;
    }
    if (in_private)
        neap_buffer_append(out, NEAP_PRIVATE_END, MARK_BYTES);
    pthread_mutex_unlock(&lock);
}

void neap_log_append_private(neap_buffer *out, neap_bytes text)
{
    neap_buffer_printf(out, NEAP_PRIVATE_BEGIN);
    for (size_t at = 0; at < text.size;) {
        bool ends = has_mark(text, at, NEAP_PRIVATE_END); /* It would end the part early. */
        neap_buffer_append_byte(out, ends ? '?' : text.data[at]);
        at += ends ? MARK_BYTES : 1;
    }
    neap_buffer_printf(out, NEAP_PRIVATE_END);
}

/* A part whose end was cut off goes on to the end of the text. */
static void disclose(neap_buffer *out, neap_bytes text, bool shown)
{
    bool inside = false;
    for (size_t at = 0; at < text.size; at++) {
        bool begins = has_mark(text, at, NEAP_PRIVATE_BEGIN);
        if (begins || has_mark(text, at, NEAP_PRIVATE_END)) {
            if (begins && !inside && !shown)
                neap_buffer_printf(out, WITHHELD);
            inside = begins;
            at += MARK_BYTES - 1;
        } else if (shown || !inside) {
            neap_buffer_append_byte(out, text.data[at]);
        }
    }
}

char *neap_log_disclose(const char *text, bool shown)
{
    neap_buffer out = {0};
    disclose(&out, neap_bytes_of(text), shown);
    neap_buffer_append_byte(&out, '\0');
    return out.data;
}

void neap_log_show_private(bool shown)
{
    shows_private = shown;
}

static void append_time(neap_buffer *line)
{
    int64_t now_ms = neap_clock_wall_ms(&(neap_clock){0});
    time_t seconds = (time_t)(now_ms / 1000);
    struct tm parts;
    char text[32];
    (void)strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%S", gmtime_r(&seconds, &parts));
    neap_buffer_printf(line, "%s.%03dZ", text, (int)(now_ms % 1000));
}

static void append_plain(neap_buffer *line, neap_log_level level, neap_bytes message)
{
    append_time(line);
    neap_buffer_printf(line, " %s ", level_labels[level]);
    for (const char *end; (end = memchr(message.data, '\n', message.size));) {
        size_t size = (size_t)(end - message.data);
        neap_text_printable(line, (neap_bytes){message.data, size});
        neap_buffer_printf(line, "\n    ");
        message = (neap_bytes){end + 1, message.size - size - 1};
    }
    neap_text_printable(line, message);
}

static void append_json(neap_buffer *line, neap_log_level level, neap_bytes message)
{
    neap_buffer text = {0};
    neap_text_repair(&text, message);
    neap_buffer_printf(line, "{\"time\":\"");
    append_time(line);
    neap_buffer_printf(line, "\",\"level\":\"%s\",\"message\":", level_names[level]);
    (void)neap_json_append_string(line, neap_buffer_bytes(&text));
    neap_buffer_append_byte(line, '}');
    neap_buffer_free(&text);
}

static void write_entry(neap_log_level level, neap_bytes message)
{
    neap_buffer line = {0};
    neap_buffer_printf(&line, "%s", progress ? ERASE_LINE : "");
    (as_json ? append_json : append_plain)(&line, level, message);
    neap_buffer_printf(&line, "\n%s", progress ? progress : "");
    (void)fwrite(line.data, 1, line.size, stderr);
    neap_buffer_free(&line);
}

void neap_log_text(neap_log_level level, neap_bytes message)
{
    if (level >= least_level)
        neap_log_always(level, message);
}

void neap_log_always(neap_log_level level, neap_bytes message)
{
    neap_buffer masked = {0};
    neap_buffer entry = {0};
    neap_log_mask(&masked, message);

    pthread_mutex_lock(&lock);
    disclose(&entry, neap_buffer_bytes(&masked), shows_private || redirect);
    if (redirect)
        redirect(redirect_argument, level, neap_buffer_bytes(&entry));
    else
        write_entry(level, neap_buffer_bytes(&entry));
    pthread_mutex_unlock(&lock);
    neap_buffer_free(&masked);
    neap_buffer_free(&entry);
}

__attribute__((format(printf, 3, 0))) static void log_formatted(neap_log_level level, uint64_t suppressed,
                                                                const char *format, va_list arguments)
{
    if (level < least_level)
        return;
    neap_buffer message = {0};
    neap_buffer_vprintf(&message, format, arguments);
    if (suppressed)
        neap_buffer_printf(&message, " (%" PRIu64 " more like it were not logged)", suppressed);
    neap_log_text(level, neap_buffer_bytes(&message));
    neap_buffer_free(&message);
}

void neap_log(neap_log_level level, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    log_formatted(level, 0, format, arguments);
    va_end(arguments);
}

void neap_log_limited(neap_log_limit *limit, int64_t now_ms, neap_log_level level, const char *format, ...)
{
    if (limit->paid_until_ms < now_ms)
        limit->paid_until_ms = now_ms;
    if (limit->paid_until_ms >= neap_time_after(now_ms, (int64_t)BURST_ENTRIES * ENTRY_INTERVAL_MS)) {
        limit->suppressed++;
        return;
    }
    limit->paid_until_ms = neap_time_after(limit->paid_until_ms, ENTRY_INTERVAL_MS);

    va_list arguments;
    va_start(arguments, format);
    log_formatted(level, limit->suppressed, format, arguments);
    va_end(arguments);
    limit->suppressed = 0;
}

void neap_log_progress(const char *line)
{
    pthread_mutex_lock(&lock);
    if (line || progress)
        (void)fprintf(stderr, ERASE_LINE "%s", line ? line : "");
    free(progress);
    progress = line ? neap_strdup(line) : NULL;
    pthread_mutex_unlock(&lock);
}
