#include "secrets.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#include "draft.h"
#include "expand.h"

#define MASK "***"
/* Hiding every "a" or "10" would make the log unreadable, and would show what the secret is. */
#define SHORTEST_HIDDEN 3
#define SPACES " \t\r\n"

static bool is_among(neap_bytes word, neap_names names, bool as_suffix)
{
    for (size_t i = 0; i < names.count; i++) {
        size_t size = strlen(names.items[i]);
        if ((as_suffix ? size <= word.size : size == word.size) &&
            strncasecmp(word.data + word.size - size, names.items[i], size) == 0)
            return true;
    }
    return false;
}

/* Takes the next word off a name in any style: a.b, a_b, a-b or aB. */
static bool next_word(neap_bytes *name, neap_bytes *word)
{
    const unsigned char *text = (const unsigned char *)name->data;
    size_t start = 0;
    while (start < name->size && !isalpha(text[start]))
        start++;
    size_t end = start;
    while (end < name->size && isalpha(text[end]) &&
           !(end > start && isupper(text[end]) && islower(text[end - 1])))
        end++;
    *word = (neap_bytes){name->data + start, end - start};
    *name = (neap_bytes){name->data + end, name->size - end};
    return end > start;
}

static bool names_a_secret(neap_bytes name)
{
    neap_names endings = NEAP_NAMES("password", "passwd", "passphrase", "secret", "token", "credential",
                                    "credentials", "apikey", "accesskey", "secretkey", "privatekey");
    neap_names words = NEAP_NAMES("pass", "pwd", "pw", "jaas", "authorization", "passwords", "secrets");
    /* A bare "key" is far more often a record's. */
    neap_names kinds_of_key =
        NEAP_NAMES("api", "access", "account", "auth", "client", "encryption", "hmac", "keystore", "license",
                   "master", "private", "shared", "signing", "ssh", "ssl", "tls");
    neap_names about_a_secret = NEAP_NAMES("file", "path", "location", "endpoint", "url", "ms", "seconds",
                                           "enabled", "field", "length", "count", "limit", "type");
    /* Confluent's names. The first is user:password, and the second only says where that is. */
    if (is_among(name, NEAP_NAMES("auth.user.info"), true))
        return true;
    if (is_among(name, NEAP_NAMES("auth.credentials.source"), true))
        return false;
    bool secret = false;
    neap_bytes word, last = {"", 0};
    for (; next_word(&name, &word); last = word)
        secret =
            secret || is_among(word, endings, true) || is_among(word, words, false) ||
            (is_among(word, NEAP_NAMES("key"), false) && is_among(last, kinds_of_key, false)) ||
            (is_among(word, NEAP_NAMES("config"), false) && is_among(last, NEAP_NAMES("oauthbearer"), false));
    return secret && !is_among(last, about_a_secret, false);
}

/* Like strcspn, but it passes over references whole. */
static const char *skip_until(const char *at, const char *end, const char *stops)
{
    while (at < end && !strchr(stops, *at)) {
        size_t reference = neap_reference_size((neap_bytes){at, (size_t)(end - at)});
        at += reference ? reference : 1;
    }
    return at;
}

/* `at` is just past "://". */
static neap_bytes url_password(const char *at, const char *end)
{
    const char *colon = skip_until(at, end, ":/?#" SPACES);
    if (*colon != ':')
        return NEAP_NIL;
    /* After a port, an @ belongs to the path. Otherwise allow for a password that nobody escaped. */
    const char *start = colon + 1, *after_digits = start + strspn(start, "0123456789");
    if (after_digits > start && strchr("/?#,", *after_digits))
        return NEAP_NIL;
    const char *host = skip_until(start, end, "@" SPACES);
    if (*host != '@')
        return NEAP_NIL;
    for (const char *next; *(next = skip_until(host + 1, end, "@," SPACES)) == '@';)
        host = next;
    return (neap_bytes){start, (size_t)(host - start)};
}

/* `equals` points at the sign in name=value. */
static neap_bytes assigned_secret(const char *from, const char *equals, const char *end)
{
    const char *name = equals;
    while (name > from && (isalnum((unsigned char)name[-1]) || strchr("._-", name[-1])))
        name--;
    if (!names_a_secret((neap_bytes){name, (size_t)(equals - name)}))
        return NEAP_NIL;
    const char *start = equals + 1;
    const char *stops = *start == '"' ? "\"" : *start == '\'' ? "'" : "&;" SPACES;
    start += *start == '"' || *start == '\'';
    return (neap_bytes){start, (size_t)(skip_until(start, end, stops) - start)};
}

/* The first secret that is a part of the text; nil if there is none. */
static neap_bytes find_embedded(const char *from, const char *end)
{
    for (const char *at = from; at < end; at++) {
        neap_bytes secret = *at == '='                   ? assigned_secret(from, at, end)
                            : strncmp(at, "://", 3) == 0 ? url_password(at + 3, end)
                                                         : NEAP_NIL;
        if (secret.size > 0)
            return secret;
    }
    return NEAP_NIL;
}

static bool is_secret_whole(const char *key, const char *value)
{
    return !neap_config_is_builtin(key) && names_a_secret(neap_bytes_of(key)) && strcmp(value, "true") != 0 &&
           strcmp(value, "false") != 0;
}

void neap_job_hide_secret(neap_bytes secret)
{
    if (secret.size < SHORTEST_HIDDEN)
        return;
    char *text = neap_format("%.*s", (int)secret.size, secret.data);
    neap_log_hide(text);
    free(text);
}

static bool hide(neap_bytes secret)
{
    if (neap_bytes_equal(secret, neap_bytes_of(MASK)))
        return false;
    neap_job_hide_secret(secret);
    return true;
}

bool neap_secrets_hide(const char *key, const char *value)
{
    bool real = !is_secret_whole(key, value) || hide(neap_bytes_of(value));
    const char *end = value + strlen(value);
    for (neap_bytes secret; (secret = find_embedded(value, end)).data; value = secret.data + secret.size)
        real = hide(secret) && real;
    return real;
}

static void append_masked(neap_buffer *out, neap_bytes secret)
{
    if (neap_reference_size(secret) != secret.size) {
        neap_buffer_printf(out, MASK);
        return;
    }
    neap_bytes fallback = secret.size ? neap_reference_default(secret) : NEAP_NIL;
    if (!fallback.data) {
        neap_buffer_append(out, secret.data, secret.size);
        return;
    }
    neap_buffer_append(out, secret.data, (size_t)(fallback.data - secret.data));
    append_masked(out, fallback);
    neap_buffer_append_byte(out, '}');
}

void neap_secrets_mask(neap_buffer *out, const char *key, const char *value)
{
    if (is_secret_whole(key, value)) {
        append_masked(out, neap_bytes_of(value));
        return;
    }
    const char *end = value + strlen(value);
    for (neap_bytes secret; (secret = find_embedded(value, end)).data; value = secret.data + secret.size) {
        neap_buffer_append(out, value, (size_t)(secret.data - value));
        append_masked(out, secret);
    }
    neap_buffer_append(out, value, (size_t)(end - value));
}
