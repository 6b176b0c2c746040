#include "oauth.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <openssl/evp.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define POLL_US 2000
#define OUTPUT_BYTES (64 * NEAP_KIB)
#define COMPLAINT_BYTES 400
#define COMMAND_MS 10000
#define ASSUMED_LIFE_MS 300000
#define FAILURE_MS 1000

struct kafka_oauth {
    char *command;
    kafka_mutex lock; /* librdkafka's background threads write the rest under it, and run the command. */
    atomic_bool failing;
    char *token; /* NULL after a failure. */
    int64_t renew_at_ms, expires_ms;
    neap_error failure;
};

static int64_t wall_ms(void)
{
    return neap_clock_wall_ms(&(neap_clock){0});
}

kafka_oauth *kafka_oauth_create(const neap_job *job)
{
    const char *command = neap_job_setting(job, KAFKA_TOKEN_COMMAND_KEY);
    if (!command)
        return NULL;
    kafka_oauth *oauth = neap_alloc(1, sizeof *oauth);
    oauth->command = neap_strdup(command);
    return oauth;
}

void kafka_oauth_destroy(kafka_oauth *oauth)
{
    if (!oauth)
        return;
    free(oauth->command);
    free(oauth->token);
    free(oauth);
}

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

static bool await_end(pid_t child, int out, const atomic_bool *cancelled, neap_error *error)
{
    int status = 0;
    for (int64_t deadline_ms = kafka_now_ms() + COMMAND_MS; waitpid(child, &status, WNOHANG) == 0;
         usleep(POLL_US)) {
        bool floods = lseek(out, 0, SEEK_CUR) > (off_t)OUTPUT_BYTES;
        if (!*cancelled && !floods && kafka_now_ms() < deadline_ms)
            continue;
        kill(-child, SIGKILL);
        waitpid(child, NULL, 0);
        return floods ? neap_fail(error, "printed more than %zu bytes", OUTPUT_BYTES)
                      : neap_fail(error, "did not end within %d s", COMMAND_MS / 1000);
    }
    if (WIFSIGNALED(status))
        return neap_fail(error, "was ended by signal %d", WTERMSIG(status));
    return WEXITSTATUS(status) == 0 || neap_fail(error, "ended with status %d", WEXITSTATUS(status));
}

/* The command is killed, with all that it started, when the time is up or `cancelled` is set. Its output goes
 * to files in memory, so that nothing waits for a daemon that it leaves behind. */
static bool run_command(const char *command, const atomic_bool *cancelled, neap_buffer *output,
                        neap_error *error)
{
    int out = memfd_create("stdout", MFD_CLOEXEC), err = memfd_create("stderr", MFD_CLOEXEC);
    pid_t child = 0;
    int code = out < 0 || err < 0 ? errno : spawn(command, out, err, &child);
    bool succeeded = child > 0 && !code ? await_end(child, out, cancelled, error)
                                        : neap_fail(error, "could not be started: %s", strerror(code));
    read_start(out, OUTPUT_BYTES, output);
    /* One that got as far as its secret may quote it in its complaint, as `set -x` does. For the same reason
     * the complaint is no part of `error`, which the admin port shows to anyone. */
    if (!succeeded && output->size == 0) {
        read_start(err, COMPLAINT_BYTES, output);
        if (output->size > 0 && !*cancelled)
            neap_log(NEAP_LOG_WARN, KAFKA_TOKEN_COMMAND_KEY " said: %s", output->data);
    }
    close(out);
    close(err);
    return succeeded;
}

/* A JWT's claims are its second part, in base64url. Gives 0 for another token. */
static int64_t claimed_expiry_ms(const char *token)
{
    const char *part = strchr(token, '.');
    if (!part++)
        return 0;
    int size = (int)strcspn(part, ".=");
    char *text = neap_format("%.*s===", size, part);
    for (char *digit = text; (digit = strpbrk(digit, "-_"));)
        *digit = *digit == '-' ? '+' : '/';
    unsigned char *json = neap_alloc((size_t)size + 3, 1);
    EVP_DecodeBlock(json, (unsigned char *)text, (size + 3) / 4 * 4);
    json_t *claims = json_loads((char *)json, 0, NULL);
    double expiry_s = json_number_value(json_object_get(claims, "exp"));
    json_decref(claims);
    free(json);
    free(text);
    return expiry_s > 0 && expiry_s < 1e12 ? (int64_t)(expiry_s * 1000) : 0;
}

/* `output` is the token, or an issuer's answer that holds it. */
static bool take_token(kafka_oauth *oauth, const char *output)
{
    json_t *answer = json_loads(output, 0, NULL);
    const char *token = answer ? json_string_value(json_object_get(answer, "access_token")) : output;
    token = token ? token + strspn(token, " \t\r\n") : "";
    oauth->token = neap_format("%.*s", (int)strcspn(token, " \t\r\n"), token);
    const char *rest = token + strlen(oauth->token);
    bool alone = oauth->token[0] && rest[strspn(rest, " \t\r\n")] == '\0';
    double life_s = json_number_value(json_object_get(answer, "expires_in"));
    json_decref(answer);

    int64_t now_ms = wall_ms(), claimed_ms = claimed_expiry_ms(oauth->token);
    oauth->expires_ms =
        claimed_ms ? claimed_ms
                   : now_ms + (life_s > 0 && life_s < 1e9 ? (int64_t)(life_s * 1000) : ASSUMED_LIFE_MS);
    /* librdkafka asks again when a fifth of a token's life is left. */
    oauth->renew_at_ms = now_ms + (oauth->expires_ms - now_ms) / 2;
    if (!alone)
        return neap_fail(&oauth->failure,
                         "printed no token; it must print only the token, or JSON with an access_token");
    return oauth->expires_ms > now_ms || neap_fail(&oauth->failure, "printed a token that has expired");
}

static void renew(kafka_oauth *oauth, const atomic_bool *cancelled)
{
    free(oauth->token);
    oauth->token = NULL;
    neap_buffer output = {0};
    if (!run_command(oauth->command, cancelled, &output, &oauth->failure) ||
        !take_token(oauth, output.data)) {
        free(oauth->token);
        oauth->token = NULL;
        oauth->renew_at_ms = wall_ms() + FAILURE_MS;
    }
    neap_buffer_free(&output);
}

bool kafka_oauth_refresh(kafka_oauth *oauth, rd_kafka_t *client, const atomic_bool *cancelled,
                         neap_error *error)
{
    kafka_lock(&oauth->lock);
    if (wall_ms() >= oauth->renew_at_ms)
        renew(oauth, cancelled);
    char reason[256];
    bool given = oauth->token && !rd_kafka_oauthbearer_set_token(client, oauth->token, oauth->expires_ms,
                                                                 "neap", NULL, 0, reason, sizeof reason);
    if (!given)
        neap_error_set(error, KAFKA_TOKEN_COMMAND_KEY " %s",
                       oauth->token ? "printed something that is no bearer token" : oauth->failure.message);
    oauth->failing = !given;
    kafka_unlock(&oauth->lock);
    if (!given)
        rd_kafka_oauthbearer_set_token_failure(client, error->message);
    return given;
}

bool kafka_oauth_is_failing(const kafka_oauth *oauth)
{
    return oauth && oauth->failing;
}
