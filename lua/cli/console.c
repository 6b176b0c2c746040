/* What the command itself writes to the standard streams. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "command.h"
#include "neap/text.h"

void neap_say(const char *format, ...)
{
    neap_buffer text = {0}, masked = {0}, shown = {0};
    va_list arguments;
    va_start(arguments, format);
    neap_buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    neap_log_mask(&masked, neap_buffer_bytes(&text));
    neap_buffer_append_byte(&masked, '\n');

    for (const char *line = masked.data, *end = line + masked.size; line < end;) {
        const char *line_end = memchr(line, '\n', (size_t)(end - line));
        neap_text_printable(&shown, (neap_bytes){line, (size_t)(line_end - line)});
        neap_buffer_append_byte(&shown, '\n');
        line = line_end + 1;
    }
    (void)fwrite(shown.data, 1, shown.size, stderr);
    neap_buffer_free(&text);
    neap_buffer_free(&masked);
    neap_buffer_free(&shown);
}

int neap_complain(int status, const neap_error *error)
{
    neap_say("neap: %s", error->message);
    return status;
}

int neap_print(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    bool written = vprintf(format, arguments) >= 0 && fflush(stdout) == 0;
    va_end(arguments);
    if (written || errno == EPIPE)
        return NEAP_EXIT_CLEAN;
    neap_say("neap: cannot write to standard output: %s", strerror(errno));
    return NEAP_EXIT_FAILED;
}

/* The descriptor itself is moved, so that C modules and child processes are diverted too. */
void neap_divert_stdout(bool diverted)
{
    static int original = -1;
    if (diverted == (original >= 0))
        return;
    (void)fflush(stdout);
    if (diverted) {
        original = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
        (void)dup2(STDERR_FILENO, STDOUT_FILENO);
    } else {
        (void)dup2(original, STDOUT_FILENO);
        (void)close(original);
        original = -1;
    }
}
