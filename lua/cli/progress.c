#include "progress.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "command.h"

#define REDRAW_MS 250

typedef struct {
    char text[32];
} figure;

/* With commas between the thousands, whatever the locale. */
static figure grouped(double number)
{
    char digits[24];
    int count = snprintf(digits, sizeof digits, "%lld", (long long)number);
    figure result = {0};
    for (int from = 0, to = 0; from < count; from++) {
        if (from > 0 && (count - from) % 3 == 0)
            result.text[to++] = ',';
        result.text[to++] = digits[from];
    }
    return result;
}

static double number_in(const json_t *object, const char *name)
{
    return json_number_value(json_object_get(object, name));
}

static bool is_in_state(const json_t *object, const char *state)
{
    const char *text = json_string_value(json_object_get(object, "state"));
    return text && strcmp(text, state) == 0;
}

static json_t *read_status(neap_container *container)
{
    char *json = neap_container_status(container).json;
    json_t *status = json_loads(json, JSON_ALLOW_NUL, NULL);
    free(json);
    return status;
}

/* What goes down a pipe is likely to reach the same terminal. */
static bool stdout_may_show(void)
{
    struct stat status;
    return isatty(STDOUT_FILENO) || (fstat(STDOUT_FILENO, &status) == 0 && S_ISFIFO(status.st_mode));
}

neap_progress neap_progress_begin(const neap_job *job, bool bounded, bool prints_data, int64_t now_ms)
{
    const char *kind = getenv("TERM");
    bool on_terminal = isatty(STDERR_FILENO) && !job->log_json && job->log_level <= NEAP_LOG_INFO;
    return (neap_progress){.on_terminal = on_terminal,
                           .has_line = on_terminal && !(kind && strcmp(kind, "dumb") == 0) &&
                                       !(prints_data && stdout_may_show()),
                           .bounded = bounded,
                           .began_ms = now_ms,
                           .next_ms = now_ms + REDRAW_MS};
}

/* Leaves `line` empty when there is nothing to tell. */
static void compose(neap_buffer *line, const neap_progress *progress, const json_t *status, int64_t now_ms)
{
    const json_t *tasks = json_object_get(status, "tasks");
    double restored = 0, to_restore = 0;
    size_t restoring = 0, held = 0;
    for (size_t i = 0; i < json_array_size(tasks); i++) {
        const json_t *task = json_array_get(tasks, i), *restore = json_object_get(task, "restore");
        restoring += is_in_state(task, "restoring");
        held += is_in_state(task, "held");
        restored += number_in(restore, "done");
        to_restore += number_in(restore, "total");
    }

    double read = number_in(status, "messages_in"), lag = number_in(status, "lag");
    if (restoring > 0) {
        neap_buffer_printf(line, "Restoring %zu of %zu tasks", restoring, json_array_size(tasks));
        if (to_restore > 0)
            neap_buffer_printf(line, ": %s of %s records", grouped(restored).text, grouped(to_restore).text);
    } else if (progress->bounded && held == 0) {
        neap_buffer_printf(line, "%s in, %s out, %s a second", grouped(read).text,
                           grouped(number_in(status, "messages_out")).text,
                           grouped(read * 1000 / (double)(now_ms - progress->began_ms)).text);
        if (lag > 0)
            neap_buffer_printf(line, ", %d%% done", (int)(100 * read / (read + lag)));
    }
}

int64_t neap_progress_update(neap_progress *progress, neap_container *container, int64_t now_ms)
{
    if (!progress->has_line)
        return NEAP_NEVER;
    if (now_ms < progress->next_ms)
        return progress->next_ms;
    progress->next_ms = now_ms + REDRAW_MS;

    json_t *status = read_status(container);
    neap_buffer line = {0};
    compose(&line, progress, status, now_ms);
    struct winsize window; /* A line that wrapped could not be erased. */
    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0 && line.size >= window.ws_col)
        line.data[window.ws_col - 1] = '\0';
    neap_log_progress(line.data);
    bool shown = line.data != NULL;
    neap_buffer_free(&line);
    json_decref(status);
    return shown ? progress->next_ms : NEAP_NEVER;
}

void neap_progress_end(neap_progress *progress, neap_container *container, bool with_summary, int64_t now_ms)
{
    neap_log_progress(NULL);
    if (!progress->on_terminal || !with_summary)
        return;
    json_t *status = read_status(container);
    double read = number_in(status, "messages_in"), errors = number_in(status, "errors");
    neap_say("%s after %.2f s: %s message%s in, %s out, %s error%s.",
             neap_container_failure(container) ? "Failed" : "Done",
             (double)(now_ms - progress->began_ms) / 1000, grouped(read).text, read == 1 ? "" : "s",
             grouped(number_in(status, "messages_out")).text, grouped(errors).text, errors == 1 ? "" : "s");
    json_decref(status);
}
