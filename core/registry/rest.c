#include "rest.h"

#include <stdlib.h>
#include <uthash.h>
#include <utlist.h>

#include "token.h"
#include "url.h"

#define MAX_IN_FLIGHT 8
#define FIRST_BACKOFF_MS 100
#define LONGEST_BACKOFF_MS 5000
#define REPLICA_LAG_MS 400
#define REPLY_LIMIT (16 * NEAP_MIB)
#define MEDIA_TYPE "application/vnd.schemaregistry.v1+json"

typedef struct neap_tracked_request {
    neap_request_set *requests;
    neap_request_kind kind;
    char *key, *path, *body;
    int refusal_retries; /* Those left for a NOT_FOUND or a REJECTED. */
    bool is_done;
    neap_response response;
    char *last_error; /* Unless that was the whole registry's. */
    unsigned retries;
    int64_t due_ms;
    /* While it is in flight. */
    neap_http_call *call;
    size_t endpoint;
    unsigned epoch;
    UT_hash_handle hh;
    struct neap_tracked_request *prev, *next;
} tracked_request;

struct neap_rest {
    neap_network *network;
    const neap_clock *clock;
    neap_registry_settings settings;
    unsigned seed;
    tracked_request *pending; /* In the order of their turns. */
    int in_flight;
    bool is_registering; /* Registrations that run at once make some registries fail. */
    size_t endpoint;     /* The one in use. */
    unsigned epoch;      /* Counts failures, so that the requests in flight at one do not count again. */
    size_t failures;     /* In a row. With any, the registry is away. */
    int64_t probe_at_ms;
    char *last_error;
    neap_token token;
    neap_http_call *token_call;
};

neap_rest *neap_rest_create(const neap_job *job, neap_network *network, const neap_clock *clock)
{
    neap_rest *rest = neap_alloc(1, sizeof *rest);
    *rest = (neap_rest){network, clock, .seed = neap_clock_seed(clock)};
    neap_error error;
    if (!neap_registry_settings_read(&rest->settings, job, &error)) {
        rest->last_error = neap_strdup(error.message);
    } else if (rest->settings.endpoint_count == 0) {
        rest->last_error = neap_strdup("schema.registry.url is not set");
    }
    return rest;
}

void neap_rest_destroy(neap_rest *rest)
{
    if (rest->token_call)
        rest->network->methods->cancel(rest->network, rest->token_call);
    neap_token_drop(&rest->token);
    neap_registry_settings_free(&rest->settings);
    free(rest->last_error);
    free(rest);
}

static int64_t after_backoff(neap_rest *rest, size_t retries)
{
    return neap_clock_monotonic_ms(rest->clock) +
           neap_time_backoff(retries, FIRST_BACKOFF_MS, LONGEST_BACKOFF_MS, &rest->seed);
}

static void replace(char **text, char *next)
{
    free(*text);
    *text = next;
}

/* Takes over `last_error`. Every URL is tried before each pause. */
static void note_outage(neap_rest *rest, char *last_error)
{
    size_t count = rest->settings.endpoint_count;
    replace(&rest->last_error, last_error);
    rest->epoch++;
    rest->failures++;
    rest->endpoint = (rest->endpoint + 1) % count;
    rest->probe_at_ms = rest->failures % count ? NEAP_AT_ONCE : after_backoff(rest, rest->failures / count);
}

static void note_failure(neap_rest *rest, tracked_request *tracked, const neap_response *response)
{
    char *last_error =
        neap_format("%s: %s", rest->settings.endpoints[tracked->endpoint].url, response->message);
    bool is_outage = response->outcome == NEAP_RESPONSE_UNAVAILABLE;
    if (is_outage && tracked->epoch != rest->epoch) {
        free(last_error);
    } else if (is_outage && tracked->endpoint == rest->endpoint) {
        note_outage(rest, last_error);
    } else {
        replace(&tracked->last_error, last_error);
        tracked->due_ms = after_backoff(rest, ++tracked->retries);
    }
}

static void end_call(neap_rest *rest, tracked_request *tracked)
{
    tracked->call = NULL;
    rest->in_flight--;
    rest->is_registering &= tracked->kind != NEAP_REQUEST_REGISTER;
}

static void take_reply(void *owner, const neap_http_reply *reply)
{
    tracked_request *tracked = owner;
    neap_rest *rest = tracked->requests->rest;
    end_call(rest, tracked);
    DL_DELETE(rest->pending, tracked);
    neap_response response = neap_response_read(tracked->kind, reply, rest->token.text);
    neap_response_outcome outcome = response.outcome;
    if (reply->status == 401)
        neap_token_expire(&rest->token);
    if (outcome != NEAP_RESPONSE_UNAVAILABLE && rest->failures > 0) {
        rest->failures = 0;
        rest->endpoint = tracked->endpoint;
    }

    if (outcome >= NEAP_RESPONSE_FAILED) {
        note_failure(rest, tracked, &response);
    } else if (outcome != NEAP_RESPONSE_OK && outcome != NEAP_RESPONSE_UNSUPPORTED &&
               tracked->refusal_retries > 0) {
        tracked->refusal_retries--;
        tracked->due_ms = after_backoff(rest, 1) + REPLICA_LAG_MS;
        replace(&tracked->last_error, NULL);
    } else {
        tracked->response = response;
        tracked->is_done = tracked->requests->has_progress = true;
        return;
    }
    neap_response_free(&response);
    DL_APPEND(rest->pending, tracked);
}

static void take_token(void *owner, const neap_http_reply *reply)
{
    neap_rest *rest = owner;
    rest->token_call = NULL;
    neap_buffer last_error = {0};
    neap_buffer_printf(&last_error, "its OAuth issuer %s: ", rest->settings.issuer.url);
    if (neap_token_read(&rest->token, reply, neap_clock_monotonic_ms(rest->clock), &last_error))
        neap_buffer_free(&last_error);
    else
        note_outage(rest, last_error.data);
}

static void add_header(neap_buffer *headers, const char *name, const char *value)
{
    if (value)
        neap_pairs_append(headers, neap_bytes_of(name), neap_bytes_of(value));
}

static void send_request(neap_rest *rest, tracked_request *tracked)
{
    const neap_registry_settings *settings = &rest->settings;
    tracked->endpoint = (rest->endpoint + (rest->failures ? 0 : tracked->retries)) % settings->endpoint_count;
    tracked->epoch = rest->epoch;
    const neap_endpoint *endpoint = &settings->endpoints[tracked->endpoint];
    char *url = neap_format("%s%s", endpoint->url, tracked->path);
    char *bearer = rest->token.text ? neap_format("Bearer %s", rest->token.text) : NULL;
    neap_buffer headers = {0};
    add_header(&headers, "Accept", MEDIA_TYPE ", application/json");
    add_header(&headers, "Content-Type", tracked->body ? MEDIA_TYPE : NULL);
    add_header(&headers, "Authorization", bearer ? bearer : endpoint->authorization);
    add_header(&headers, "target-sr-cluster", settings->logical_cluster);
    add_header(&headers, "Confluent-Identity-Pool-Id", settings->identity_pool);
    neap_http_request request = {.method = tracked->body ? "POST" : "GET",
                                 .url = url,
                                 .headers = neap_buffer_bytes(&headers),
                                 .body = neap_bytes_of(tracked->body),
                                 .timeout_ms = settings->timeout_ms,
                                 .reply_limit = REPLY_LIMIT,
                                 .tls = settings->tls};
    tracked->call = rest->network->methods->start(rest->network, &request, take_reply, tracked);
    rest->in_flight++;
    rest->is_registering |= tracked->kind == NEAP_REQUEST_REGISTER;
    neap_buffer_free(&headers);
    free(bearer);
    free(url);
}

int64_t neap_rest_poll(neap_rest *rest)
{
    if (!rest->pending || rest->settings.endpoint_count == 0)
        return NEAP_NEVER;
    int64_t now_ms = neap_clock_monotonic_ms(rest->clock), wake_ms = NEAP_NEVER;
    for (tracked_request *tracked = rest->pending; tracked; tracked = tracked->next) {
        if (rest->token_call || rest->in_flight >= (rest->failures ? 1 : MAX_IN_FLIGHT))
            return NEAP_NEVER; /* A reply comes first. */
        if (tracked->call || (tracked->kind == NEAP_REQUEST_REGISTER && rest->is_registering))
            continue;
        int64_t due_ms =
            rest->failures ? neap_time_later(tracked->due_ms, rest->probe_at_ms) : tracked->due_ms;
        if (due_ms > now_ms)
            wake_ms = neap_time_earlier(wake_ms, due_ms);
        else if (rest->settings.issuer.url && (!rest->token.text || rest->token.renew_at_ms <= now_ms))
            rest->token_call = neap_token_request(rest->network, &rest->settings, take_token, rest);
        else
            send_request(rest, tracked);
    }
    return wake_ms;
}

bool neap_rest_is_stuck(const neap_rest *rest)
{
    size_t count = rest->settings.endpoint_count;
    for (const tracked_request *tracked = rest->pending; tracked && rest->failures < count;
         tracked = tracked->next)
        if (!tracked->last_error || tracked->retries <= count)
            return false;
    return rest->pending != NULL;
}

const neap_response *neap_request_set_fetch(neap_request_set *requests, const neap_rest_request *request)
{
    neap_buffer path = {0};
    neap_buffer_printf(&path, "%s", request->before);
    neap_url_append_escaped(&path, request->subject ? request->subject : "");
    neap_buffer_printf(&path, "%s", request->after ? request->after : "");
    char *body = request->body ? json_dumps(request->body, JSON_COMPACT) : NULL;
    char *key =
        neap_format("%d %d %s %s", request->kind, request->bypasses_cache, path.data, body ? body : "");
    tracked_request *tracked;
    HASH_FIND_STR(requests->by_key, key, tracked);
    if (tracked) {
        free(key);
        free(body);
        neap_buffer_free(&path);
        return tracked->is_done ? &tracked->response : NULL;
    }
    bool is_of_schema = request->kind == NEAP_REQUEST_SCHEMA || request->kind == NEAP_REQUEST_GUID ||
                        request->kind == NEAP_REQUEST_VERSION;
    int refusal_retries =
        request->kind == NEAP_REQUEST_REGISTER ? 2 : is_of_schema || request->bypasses_cache;
    tracked = neap_alloc(1, sizeof *tracked);
    *tracked = (tracked_request){requests,        request->kind,         key, path.data, body,
                                 refusal_retries, .due_ms = NEAP_AT_ONCE};
    HASH_ADD_KEYPTR(hh, requests->by_key, key, strlen(key), tracked);
    DL_APPEND(requests->rest->pending, tracked);
    return NULL;
}

bool neap_request_set_take_progress(neap_request_set *requests)
{
    bool had_progress = requests->has_progress;
    requests->has_progress = false;
    return had_progress;
}

void neap_request_set_explain(const neap_request_set *requests, neap_buffer *out)
{
    const neap_rest *rest = requests->rest;
    const char *last_error = rest->failures || rest->settings.endpoint_count == 0 ? rest->last_error : NULL;
    for (const tracked_request *tracked = requests->by_key; tracked && !last_error;
         tracked = tracked->hh.next)
        last_error = tracked->is_done ? NULL : tracked->last_error;
    if (last_error)
        neap_buffer_printf(out, "the schema registry (%s)", last_error);
    else
        neap_buffer_printf(out, "the schema registry (%s has not answered yet)",
                           rest->settings.endpoints[rest->endpoint].url);
}

void neap_request_set_clear(neap_request_set *requests)
{
    neap_rest *rest = requests->rest;
    tracked_request *tracked = requests->by_key;
    HASH_CLEAR(hh, requests->by_key);
    for (tracked_request *next; tracked; tracked = next) {
        next = tracked->hh.next;
        if (tracked->call) {
            rest->network->methods->cancel(rest->network, tracked->call);
            end_call(rest, tracked);
        }
        if (!tracked->is_done)
            DL_DELETE(rest->pending, tracked);
        neap_response_free(&tracked->response);
        free(tracked->key);
        free(tracked->path);
        free(tracked->body);
        free(tracked->last_error);
        free(tracked);
    }
}
