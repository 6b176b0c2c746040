#include "settings.h"

#include <ctype.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <strings.h>

#include "neap/schema_registry.h"
#include "neap/text.h"
#include "url.h"

#define PREFIX NEAP_SCHEMA_REGISTRY_PREFIX
#define TIMEOUT_MS 10000
#define KEY_LIMIT 32
#define BASIC_SOURCE "basic.auth.credentials.source"
#define BEARER_SOURCE "bearer.auth.credentials.source"
#define USER_INFO "basic.auth.user.info"
#define TOKEN "bearer.auth.token"
#define ISSUER "bearer.auth.issuer.endpoint.url"
#define HOST_CHECK "ssl.endpoint.identification.algorithm"
#define EXPORT_CA                                                                                            \
    "export its certificates with `keytool -list -rfc`, and give that file as " PREFIX "ssl.ca.location"

/* Keys of Confluent's clients that Neap does without, by how they start. */
static const struct {
    const char *start, *remedy;
} unused_keys[] = {
    {"ssl.truststore.password", "a trust store must be PEM, which has no password; " EXPORT_CA},
    {"http.", "set " PREFIX "request.timeout.ms"},
    {"timeout", "set " PREFIX "request.timeout.ms"},
    {"proxy", "set the environment variable https_proxy or http_proxy"},
    {"max.retries", "Neap asks until the registry answers"},
    {"retries.", "Neap asks until the registry answers"},
    {"cache.", "Neap keeps every schema that it has read"},
    {"auto.register.schemas", "give the output's serde register = true"},
    {"use.latest.version", "an output whose serde has no schema uses the latest version"},
};

/* Notes each key as it is read, so that the keys that exist are listed nowhere else. The first fault stays.
 */
typedef struct {
    const neap_job *job;
    neap_registry_settings *settings;
    const char *known[KEY_LIMIT];
    size_t known_count;
    neap_error *error;
    bool failed;
} key_reader;

static void refuse(key_reader *reader, const char *name, const char *problem)
{
    if (!reader->failed)
        neap_error_set(reader->error, "config key '" PREFIX "%s' %s", name, problem);
    reader->failed = true;
}

static char *keep(key_reader *reader, char *text)
{
    return neap_arena_adopt(&reader->settings->texts, text);
}

/* NULL if it is empty, too, which is what ${VAR:-} gives. */
static const char *read_text(key_reader *reader, const char *name)
{
    reader->known[reader->known_count++] = name;
    const char *value = neap_job_setting(reader->job, keep(reader, neap_format(PREFIX "%s", name)));
    return value && *value ? keep(reader, neap_strdup(value)) : NULL;
}

/* False for what is not set, or may be a reference that was left unexpanded. */
static bool is_known(const char *value)
{
    return value && !strstr(value, "${");
}

static bool is(const char *value, const char *word)
{
    return value && strcasecmp(value, word) == 0;
}

static const char *read_header(key_reader *reader, const char *name)
{
    const char *value = read_text(reader, name);
    for (const char *at = value; at && *at; at++)
        if (iscntrl((unsigned char)*at))
            refuse(reader, name, "has a line break or another control character");
    return value;
}

static const char *basic_authorization(key_reader *reader, const char *user_info)
{
    const char *colon = strchr(user_info, ':');
    const char *pair = colon ? user_info : keep(reader, neap_format("%s:", user_info));
    char *encoded = keep(reader, neap_alloc(strlen(pair) / 3 * 4 + 5, 1));
    (void)EVP_EncodeBlock((unsigned char *)encoded, (const unsigned char *)pair, (int)strlen(pair));
    neap_log_hide(encoded);
    if (colon)
        neap_job_hide_secret(neap_bytes_of(colon + 1));
    return keep(reader, neap_format("Basic %s", encoded));
}

static neap_endpoint parse_url(key_reader *reader, const char *name, neap_bytes url)
{
    neap_buffer bare = {0}, user_info = {0};
    const char *problem = neap_url_split(url, &bare, &user_info);
    if (problem)
        refuse(reader, name, keep(reader, neap_format("has a URL that %s", problem)));
    neap_endpoint endpoint = {keep(reader, bare.data),
                              user_info.size ? basic_authorization(reader, user_info.data) : NULL};
    neap_buffer_free(&user_info);
    return endpoint;
}

/* Whether any has a user. */
static bool read_urls(key_reader *reader, const char *list)
{
    neap_registry_settings *settings = reader->settings;
    bool has_user = false;
    for (const char *at = list; *(at += strspn(at, ", \t\r\n")); at += strcspn(at, ",")) {
        neap_bytes url = {at, strcspn(at, ",")};
        while (url.size > strlen("https://") && strchr("/ \t\r\n", url.data[url.size - 1]))
            url.size--;
        neap_endpoint endpoint = parse_url(reader, "url", url);
        if (endpoint.url && strchr(endpoint.url, '?'))
            refuse(reader, "url", "has a URL with a query; end it before the ?");
        has_user = has_user || endpoint.authorization;
        settings->endpoints =
            neap_realloc(settings->endpoints, (settings->endpoint_count + 1) * sizeof endpoint);
        settings->endpoints[settings->endpoint_count++] = endpoint;
    }
    return has_user;
}

static const char *read_basic(key_reader *reader, bool url_has_user)
{
    const char *source = read_text(reader, BASIC_SOURCE), *user_info = read_text(reader, USER_INFO);
    if (is_known(source) && !is(source, "URL") && !is(source, "USER_INFO"))
        refuse(reader, BASIC_SOURCE, "must be USER_INFO or URL; give user:password as " PREFIX USER_INFO);
    if (is(source, "USER_INFO") && !user_info)
        refuse(reader, BASIC_SOURCE, "is USER_INFO, so set " PREFIX USER_INFO " to user:password");
    if (user_info && (url_has_user || is(source, "URL")))
        refuse(reader, USER_INFO, "is set, but the user is also to come from the URL; keep one");
    if (is_known(user_info) && !strchr(user_info, ':'))
        refuse(reader, USER_INFO, "must be user:password");
    return user_info ? basic_authorization(reader, user_info) : NULL;
}

/* Whether any part of it is set. */
static bool read_oauth(key_reader *reader)
{
    neap_registry_settings *settings = reader->settings;
    const char *url = read_text(reader, ISSUER);
    const char *id = read_text(reader, "bearer.auth.client.id");
    const char *secret = read_text(reader, "bearer.auth.client.secret");
    settings->scope = read_text(reader, "bearer.auth.scope");
    settings->issuer_ca_location = read_text(reader, "bearer.auth.issuer.ca.location");
    if (!url && !id && !secret)
        return false;
    if (!url || !id || !secret)
        refuse(reader,
               !url  ? ISSUER
               : !id ? "bearer.auth.client.id"
                     : "bearer.auth.client.secret",
               "is not set, and OAuth needs it");
    else if (is_known(url))
        settings->issuer =
            (neap_endpoint){parse_url(reader, ISSUER, neap_bytes_of(url)).url,
                            basic_authorization(reader, keep(reader, neap_format("%s:%s", id, secret)))};
    return true;
}

static void read_sign_in(key_reader *reader, bool url_has_user)
{
    neap_registry_settings *settings = reader->settings;
    const char *basic = read_basic(reader, url_has_user);
    const char *source = read_text(reader, BEARER_SOURCE), *token = read_header(reader, TOKEN);
    bool oauth = read_oauth(reader);
    settings->logical_cluster = read_header(reader, "bearer.auth.logical.cluster");
    settings->identity_pool = read_header(reader, "bearer.auth.identity.pool.id");
    if (is_known(source) && !is(source, "STATIC_TOKEN") && !is(source, "OAUTHBEARER"))
        refuse(reader, BEARER_SOURCE, "must be STATIC_TOKEN or OAUTHBEARER");
    if (is(source, "STATIC_TOKEN") && !token)
        refuse(reader, BEARER_SOURCE, "is STATIC_TOKEN, so set " PREFIX TOKEN);
    if (is(source, "OAUTHBEARER") && !oauth)
        refuse(reader, BEARER_SOURCE, "is OAUTHBEARER, so set " PREFIX ISSUER);
    if ((basic || url_has_user) + (token != NULL) + oauth > 1)
        refuse(reader, token ? TOKEN : ISSUER, "is set beside another way to sign in; keep one");

    const char *authorization = token ? keep(reader, neap_format("Bearer %s", token)) : basic;
    for (size_t i = 0; authorization && i < settings->endpoint_count; i++)
        settings->endpoints[i].authorization = authorization;
}

/* A Java store's type, by its key or else by its file's name. */
static const char *read_store_type(key_reader *reader, const char *name, const char *location)
{
    const char *type = read_text(reader, name), *ending = location ? strrchr(location, '.') : NULL;
    if (type || !is_known(location))
        return type;
    return is(ending, ".p12") || is(ending, ".pfx") ? "PKCS12" : is(ending, ".jks") ? "JKS" : "PEM";
}

/* Gives whichever is set of a value and the key `name`. */
static const char *read_instead(key_reader *reader, const char *name, const char *value, const char *rival)
{
    const char *other = read_text(reader, name);
    if (other && value)
        refuse(reader, name, keep(reader, neap_format("cannot be used with " PREFIX "%s; keep one", rival)));
    return other;
}

static void read_trust(key_reader *reader, neap_tls *tls)
{
    const char *file = read_text(reader, "ssl.ca.location");
    const char *store = read_instead(reader, "ssl.truststore.location", file, "ssl.ca.location");
    const char *type = read_store_type(reader, "ssl.truststore.type", store);
    if (store && is_known(type) && !is(type, "PEM"))
        refuse(reader, "ssl.truststore.location", "must be a PEM file; " EXPORT_CA);
    tls->ca_location = file ? file : store;
    tls->ca_pem = read_instead(reader, "ssl.truststore.certificates", tls->ca_location,
                               file ? "ssl.ca.location" : "ssl.truststore.location");

    const char *host_check = read_text(reader, HOST_CHECK);
    tls->allows_any_host = is(host_check, "none");
    if (is_known(neap_job_setting(reader->job, PREFIX HOST_CHECK)) && !tls->allows_any_host &&
        !is(host_check, "https"))
        refuse(reader, HOST_CHECK, "must be https, or none to accept a certificate for any host");
}

static void read_identity(key_reader *reader, neap_tls *tls)
{
    const char *file = read_text(reader, "ssl.certificate.location");
    const char *store = read_instead(reader, "ssl.keystore.location", file, "ssl.certificate.location");
    const char *type = read_store_type(reader, "ssl.keystore.type", store);
    tls->is_pkcs12 = store && is(type, "PKCS12");
    if (store && is_known(type) && !is(type, "PEM") && !tls->is_pkcs12)
        refuse(
            reader, "ssl.keystore.location",
            "must be a PKCS12 or PEM file; convert it with `keytool -importkeystore -deststoretype PKCS12`");
    tls->certificate_location = file ? file : store;
    tls->certificate_pem = read_instead(reader, "ssl.keystore.certificate.chain", tls->certificate_location,
                                        file ? "ssl.certificate.location" : "ssl.keystore.location");
    tls->key_location = read_instead(reader, "ssl.key.location", store, "ssl.keystore.location");
    tls->key_pem = read_instead(reader, "ssl.keystore.key", tls->key_location, "ssl.key.location");
    if ((tls->key_location || tls->key_pem) && !tls->certificate_location && !tls->certificate_pem)
        refuse(reader, "ssl.certificate.location", "is not set, and the client's key needs it");
    const char *of_key = read_text(reader, "ssl.key.password");
    const char *of_store = read_text(reader, "ssl.keystore.password");
    tls->key_password = of_store && (tls->is_pkcs12 || !of_key) ? of_store : of_key;
}

static bool is_among_known(const key_reader *reader, const char *name)
{
    for (size_t i = 0; i < reader->known_count; i++)
        if (strcmp(reader->known[i], name) == 0)
            return true;
    return false;
}

static bool check_name(const key_reader *reader, const char *key, neap_error *error)
{
    neap_bytes whole = neap_bytes_of(key);
    if (!neap_bytes_start_with(whole, PREFIX)) {
        /* Confluent's clients take these bare. Here they would be the job's own, and sign nobody in. */
        bool is_bare = strstr(key, ".auth.") && is_among_known(reader, key);
        return !is_bare || !neap_job_setting(reader->job, PREFIX "url") ||
               neap_fail(error, "config key '%s' is not read; write '" PREFIX "%s'", key, key);
    }
    neap_bytes name = neap_bytes_after(whole, strlen(PREFIX));
    if (is_among_known(reader, name.data))
        return true;
    for (size_t i = 0; i < NEAP_COUNT(unused_keys); i++)
        if (neap_bytes_start_with(name, unused_keys[i].start))
            return neap_fail(error, "config key '%s' is not used: %s", key, unused_keys[i].remedy);
    return neap_fail(error, "unknown config key '%s'; did you mean '" PREFIX "%s'?", key,
                     neap_text_nearest(name.data, reader->known, reader->known_count));
}

bool neap_registry_settings_read(neap_registry_settings *settings, const neap_job *job, neap_error *error)
{
    *settings = (neap_registry_settings){.timeout_ms = TIMEOUT_MS};
    key_reader reader = {job, settings, .error = error};
    const char *urls = read_text(&reader, "url"), *timeout = read_text(&reader, "request.timeout.ms");
    if (is_known(timeout) && (!neap_text_to_integer(neap_bytes_of(timeout), &settings->timeout_ms) ||
                              settings->timeout_ms < 1 || settings->timeout_ms > INT32_MAX))
        refuse(&reader, "request.timeout.ms", "must be a whole number from 1 to 2147483647");
    bool had_failed = reader.failed, url_has_user = urls && read_urls(&reader, urls);
    if (urls && !is_known(urls) && reader.failed && !had_failed) {
        reader.failed = url_has_user = false;
        settings->endpoint_count = 0;
    }
    read_sign_in(&reader, url_has_user);
    read_trust(&reader, &settings->tls);
    read_identity(&reader, &settings->tls);
    /* A misspelt key explains what else is amiss. */
    bool is_spelt_right = true;
    for (size_t i = 0; i < job->setting_count && is_spelt_right; i++)
        is_spelt_right = check_name(&reader, job->settings[i].key, error);
    if (reader.failed || !is_spelt_right)
        settings->endpoint_count = 0;
    return !reader.failed && is_spelt_right;
}

void neap_registry_settings_free(neap_registry_settings *settings)
{
    neap_arena_free(&settings->texts);
    free(settings->endpoints);
}

bool neap_schema_registry_check_settings(const neap_job *job, neap_error *error)
{
    neap_registry_settings settings;
    bool valid = neap_registry_settings_read(&settings, job, error);
    neap_registry_settings_free(&settings);
    return valid;
}
