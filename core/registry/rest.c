#include "rest.h"

#include <stdlib.h>
#include <uthash.h>
#include <utlist.h>

#include "token.h"
#include "url.h"

#define MOST_AT_ONCE 8
#define FIRST_BACKOFF_MS 100
#define LONGEST_BACKOFF_MS 5000
#define REPLICA_LAG_MS 400
#define REPLY_LIMIT (16 * NEAP_MIB)
#define MEDIA_TYPE "application/vnd.schemaregistry.v1+json"

typedef struct neap_exchange {
    neap_inquiry *inquiry;
    neap_request_kind kind;
    char *key, *path, *body;
    int doubts; /* How many more refusals are not believed. */
    bool is_answered;
    neap_answer answer;
    char *trouble; /* Its own last one. */
    unsigned retries;
    int64_t due_ms;
    /* While it is out. */
    neap_http_call *call;
    size_t endpoint;
    unsigned epoch;
    UT_hash_handle hh;
    struct neap_exchange *prev, *next;
} exchange;

struct neap_rest {
    neap_network *network;
    const neap_clock *clock;
    neap_registry_settings settings;
    unsigned seed;
    exchange *unanswered; /* In the order of their turns. */
    int out_count;
    bool is_registering; /* Registrations that run at once make some registries fail. */
    size_t endpoint;     /* The one in use. */
    unsigned epoch;      /* Counts failures, so that the requests that were out at one do not count again. */
    size_t failures;     /* In a row. With any, the registry is away. */
    int64_t probe_at_ms;
    char *trouble;
    neap_token token;
    neap_http_call *token_call;
};

neap_rest *neap_rest_create(const neap_job *job, neap_network *network, const neap_clock *clock)
{
    neap_rest *rest = neap_alloc(1, sizeof *rest);
    /* A simulation must repeat itself, and containers must differ. */
    *rest = (neap_rest){network, clock, .seed = (unsigned)(clock->manual ? clock->now_ms : neap_real_us())};
    neap_error error;
    if (!neap_registry_settings_read(&rest->settings, job, &error)) {
        rest->trouble = neap_strdup(error.message);
    } else if (rest->settings.endpoint_count == 0) {
        rest->trouble = neap_strdup("schema.registry.url is not set");
    }
    return rest;
}

void neap_rest_destroy(neap_rest *rest)
{
    if (rest->token_call)
        rest->network->methods->cancel(rest->network, rest->token_call);
    neap_token_drop(&rest->token);
    neap_registry_settings_free(&rest->settings);
    free(rest->trouble);
    free(rest);
}

static int64_t after_backoff(neap_rest *rest, size_t attempts)
{
    int64_t delay_ms = attempts > 10 ? LONGEST_BACKOFF_MS : FIRST_BACKOFF_MS << (attempts - 1);
    delay_ms = neap_time_earlier(delay_ms, LONGEST_BACKOFF_MS);
    return neap_clock_monotonic_ms(rest->clock) + delay_ms - rand_r(&rest->seed) % (delay_ms / 2);
}

static void replace(char **text, char *next)
{
    free(*text);
    *text = next;
}

/* Takes over `trouble`. Every URL is tried before each pause. */
static void note_away(neap_rest *rest, char *trouble)
{
    size_t count = rest->settings.endpoint_count;
    replace(&rest->trouble, trouble);
    rest->epoch++;
    rest->failures++;
    rest->endpoint = (rest->endpoint + 1) % count;
    rest->probe_at_ms = rest->failures % count ? NEAP_AT_ONCE : after_backoff(rest, rest->failures / count);
}

static void note_trouble(neap_rest *rest, exchange *asked, const neap_answer *answer)
{
    char *trouble = neap_format("%s: %s", rest->settings.endpoints[asked->endpoint].url, answer->message);
    bool is_away = answer->verdict == NEAP_ANSWER_AWAY;
    if (is_away && asked->epoch != rest->epoch) {
        free(trouble);
    } else if (is_away && asked->endpoint == rest->endpoint) {
        note_away(rest, trouble);
    } else {
        replace(&asked->trouble, trouble);
        asked->due_ms = after_backoff(rest, ++asked->retries);
    }
}

static void end_call(neap_rest *rest, exchange *asked)
{
    asked->call = NULL;
    rest->out_count--;
    rest->is_registering &= asked->kind != NEAP_ASK_REGISTER;
}

static void take_reply(void *owner, const neap_http_reply *reply)
{
    exchange *asked = owner;
    neap_rest *rest = asked->inquiry->rest;
    end_call(rest, asked);
    DL_DELETE(rest->unanswered, asked);
    neap_answer answer = neap_answer_read(asked->kind, reply, rest->token.text);
    neap_verdict verdict = answer.verdict;
    if (reply->status == 401)
        neap_token_expire(&rest->token);
    if (verdict != NEAP_ANSWER_AWAY && rest->failures > 0) {
        rest->failures = 0;
        rest->endpoint = asked->endpoint;
    }

    if (verdict >= NEAP_ANSWER_FAILED) {
        note_trouble(rest, asked, &answer);
    } else if (verdict != NEAP_ANSWER_GIVEN && verdict != NEAP_ANSWER_UNSUPPORTED && asked->doubts > 0) {
        asked->doubts--;
        asked->due_ms = after_backoff(rest, 1) + REPLICA_LAG_MS;
        replace(&asked->trouble, NULL);
    } else {
        asked->answer = answer;
        asked->is_answered = asked->inquiry->has_news = true;
        return;
    }
    neap_answer_free(&answer);
    DL_APPEND(rest->unanswered, asked);
}

static void take_token(void *owner, const neap_http_reply *reply)
{
    neap_rest *rest = owner;
    rest->token_call = NULL;
    neap_buffer trouble = {0};
    neap_buffer_printf(&trouble, "its OAuth issuer %s: ", rest->settings.issuer.url);
    if (neap_token_read(&rest->token, reply, neap_clock_monotonic_ms(rest->clock), &trouble))
        neap_buffer_free(&trouble);
    else
        note_away(rest, trouble.data);
}

static void add_header(neap_buffer *headers, const char *name, const char *value)
{
    if (value)
        neap_pairs_append(headers, neap_bytes_of(name), neap_bytes_of(value));
}

static void send_request(neap_rest *rest, exchange *asked)
{
    const neap_registry_settings *settings = &rest->settings;
    asked->endpoint = (rest->endpoint + (rest->failures ? 0 : asked->retries)) % settings->endpoint_count;
    asked->epoch = rest->epoch;
    const neap_endpoint *endpoint = &settings->endpoints[asked->endpoint];
    char *url = neap_format("%s%s", endpoint->url, asked->path);
    char *bearer = rest->token.text ? neap_format("Bearer %s", rest->token.text) : NULL;
    neap_buffer headers = {0};
    add_header(&headers, "Accept", MEDIA_TYPE ", application/json");
    add_header(&headers, "Content-Type", asked->body ? MEDIA_TYPE : NULL);
    add_header(&headers, "Authorization", bearer ? bearer : endpoint->authorization);
    add_header(&headers, "target-sr-cluster", settings->logical_cluster);
    add_header(&headers, "Confluent-Identity-Pool-Id", settings->identity_pool);
    neap_http_request request = {.method = asked->body ? "POST" : "GET",
                                 .url = url,
                                 .headers = neap_buffer_bytes(&headers),
                                 .body = neap_bytes_of(asked->body),
                                 .timeout_ms = settings->timeout_ms,
                                 .reply_limit = REPLY_LIMIT,
                                 .tls = settings->tls};
    asked->call = rest->network->methods->start(rest->network, &request, take_reply, asked);
    rest->out_count++;
    rest->is_registering |= asked->kind == NEAP_ASK_REGISTER;
    neap_buffer_free(&headers);
    free(bearer);
    free(url);
}

int64_t neap_rest_poll(neap_rest *rest)
{
    if (!rest->unanswered || rest->settings.endpoint_count == 0)
        return NEAP_NEVER;
    int64_t now_ms = neap_clock_monotonic_ms(rest->clock), wake_ms = NEAP_NEVER;
    for (exchange *asked = rest->unanswered; asked; asked = asked->next) {
        if (rest->token_call || rest->out_count >= (rest->failures ? 1 : MOST_AT_ONCE))
            return NEAP_NEVER; /* A reply comes first. */
        if (asked->call || (asked->kind == NEAP_ASK_REGISTER && rest->is_registering))
            continue;
        int64_t due_ms = rest->failures ? neap_time_later(asked->due_ms, rest->probe_at_ms) : asked->due_ms;
        if (due_ms > now_ms)
            wake_ms = neap_time_earlier(wake_ms, due_ms);
        else if (rest->settings.issuer.url && (!rest->token.text || rest->token.renew_at_ms <= now_ms))
            rest->token_call = neap_token_request(rest->network, &rest->settings, take_token, rest);
        else
            send_request(rest, asked);
    }
    return wake_ms;
}

bool neap_rest_is_stuck(const neap_rest *rest)
{
    size_t count = rest->settings.endpoint_count;
    for (const exchange *asked = rest->unanswered; asked && rest->failures < count; asked = asked->next)
        if (!asked->trouble || asked->retries <= count)
            return false;
    return rest->unanswered != NULL;
}

const neap_answer *neap_inquiry_ask(neap_inquiry *inquiry, const neap_rest_request *request)
{
    neap_buffer path = {0};
    neap_buffer_printf(&path, "%s", request->before);
    neap_url_append_escaped(&path, request->subject ? request->subject : "");
    neap_buffer_printf(&path, "%s", request->after ? request->after : "");
    char *body = request->body ? json_dumps(request->body, JSON_COMPACT) : NULL;
    char *key = neap_format("%d %d %s %s", request->kind, request->is_afresh, path.data, body ? body : "");
    exchange *asked;
    HASH_FIND_STR(inquiry->exchanges, key, asked);
    if (asked) {
        free(key);
        free(body);
        neap_buffer_free(&path);
        return asked->is_answered ? &asked->answer : NULL;
    }
    bool is_of_schema = request->kind == NEAP_ASK_SCHEMA || request->kind == NEAP_ASK_GUID ||
                        request->kind == NEAP_ASK_VERSION;
    int doubts = request->kind == NEAP_ASK_REGISTER ? 2 : is_of_schema || request->is_afresh;
    asked = neap_alloc(1, sizeof *asked);
    *asked = (exchange){inquiry, request->kind, key, path.data, body, doubts, .due_ms = NEAP_AT_ONCE};
    HASH_ADD_KEYPTR(hh, inquiry->exchanges, key, strlen(key), asked);
    DL_APPEND(inquiry->rest->unanswered, asked);
    return NULL;
}

bool neap_inquiry_take_news(neap_inquiry *inquiry)
{
    bool had_news = inquiry->has_news;
    inquiry->has_news = false;
    return had_news;
}

void neap_inquiry_explain(const neap_inquiry *inquiry, neap_buffer *out)
{
    const neap_rest *rest = inquiry->rest;
    const char *trouble = rest->failures || rest->settings.endpoint_count == 0 ? rest->trouble : NULL;
    for (const exchange *asked = inquiry->exchanges; asked && !trouble; asked = asked->hh.next)
        trouble = asked->is_answered ? NULL : asked->trouble;
    if (trouble)
        neap_buffer_printf(out, "the schema registry (%s)", trouble);
    else
        neap_buffer_printf(out, "the schema registry (%s has not answered yet)",
                           rest->settings.endpoints[rest->endpoint].url);
}

void neap_inquiry_end(neap_inquiry *inquiry)
{
    neap_rest *rest = inquiry->rest;
    exchange *asked = inquiry->exchanges;
    HASH_CLEAR(hh, inquiry->exchanges);
    for (exchange *next; asked; asked = next) {
        next = asked->hh.next;
        if (asked->call) {
            rest->network->methods->cancel(rest->network, asked->call);
            end_call(rest, asked);
        }
        if (!asked->is_answered)
            DL_DELETE(rest->unanswered, asked);
        neap_answer_free(&asked->answer);
        free(asked->key);
        free(asked->path);
        free(asked->body);
        free(asked->trouble);
        free(asked);
    }
}
