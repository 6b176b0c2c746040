#include "shell.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define POLL_US 2000
#define OUTPUT_BYTES (64 * NEAP_KIB)
#define COMPLAINT_BYTES 400

/* Returns an errno. The thread that calls has all signals blocked, which the child must not inherit. */
static int spawn(const char *command, int out, int err, pid_t *child)
{
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&files, out, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, err, STDERR_FILENO);
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    char *arguments[] = {"sh", "-c", (char *)command, NULL};
    int code = posix_spawn(child, "/bin/sh", &files, &attributes, arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return code;
}

static void read_start(int file, size_t most, neap_buffer *text)
{
    ssize_t size = pread(file, neap_buffer_reserve(text, most + 1), most, 0);
    text->size = size > 0 ? (size_t)size : 0;
    while (text->size > 0 && text->data[text->size - 1] == '\n')
        text->size--;
    text->data[text->size] = '\0';
}

static bool await_end(pid_t child, int out, int64_t timeout_ms, const atomic_bool *cancelled,
                      neap_error *error)
{
    int status = 0;
    for (int64_t deadline_ms = kafka_now_ms() + timeout_ms; waitpid(child, &status, WNOHANG) == 0;
         usleep(POLL_US)) {
        bool floods = lseek(out, 0, SEEK_CUR) > (off_t)OUTPUT_BYTES;
        if (!*cancelled && !floods && kafka_now_ms() < deadline_ms)
            continue;
        kill(-child, SIGKILL);
        waitpid(child, NULL, 0);
        return floods ? neap_fail(error, "printed more than %zu bytes", OUTPUT_BYTES)
                      : neap_fail(error, "did not end within %" PRId64 " s", timeout_ms / 1000);
    }
    if (WIFSIGNALED(status))
        return neap_fail(error, "was ended by signal %d", WTERMSIG(status));
    return WEXITSTATUS(status) == 0 || neap_fail(error, "ended with status %d", WEXITSTATUS(status));
}

/* Its output goes to files in memory, so that nothing waits for a daemon that it leaves behind. */
bool kafka_shell_run(const char *command, int64_t timeout_ms, const atomic_bool *cancelled,
                     neap_buffer *output, neap_error *error)
{
    int out = memfd_create("stdout", MFD_CLOEXEC), err = memfd_create("stderr", MFD_CLOEXEC);
    pid_t child = 0;
    int code = out < 0 || err < 0 ? errno : spawn(command, out, err, &child);
    bool succeeded = child > 0 && !code ? await_end(child, out, timeout_ms, cancelled, error)
                                        : neap_fail(error, "could not be started: %s", strerror(code));
    read_start(out, OUTPUT_BYTES, output);
    if (!succeeded) /* One that got as far as its secret may quote it in its complaint, as `set -x` does. */
        read_start(err, output->size > 0 ? 0 : COMPLAINT_BYTES, output);
    close(out);
    close(err);
    return succeeded;
}
