#include "oauth.h"

#include <jansson.h>
#include <openssl/evp.h>
#include <stdlib.h>

#include "shell.h"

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
    bool ran = kafka_shell_run(oauth->command, COMMAND_MS, cancelled, &output, &oauth->failure);
    /* Not part of the failure, which the admin port shows to anyone: it may quote a secret. */
    if (!ran && output.size > 0 && !*cancelled)
        neap_log(NEAP_LOG_WARN, KAFKA_TOKEN_COMMAND_KEY " said: %s", output.data);
    if (!ran || !take_token(oauth, output.data)) {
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
