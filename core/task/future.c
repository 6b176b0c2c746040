#include "future.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <uthash.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "neap/text.h"

#define LONGEST_PAUSE_S 3600
#define SHARED_FOR_MS 1000 /* After its reply, while the call that asked waits for its turn. */

typedef struct neap_future_parts {
    neap_future future;
    neap_futures *futures;
    size_t holders;
    neap_http_call *call; /* While it is in flight. */
    int64_t began_us;
    bool retries, is_probe, is_shared;
    int retried_statuses[NEAP_RETRIED_STATUSES];
    char *reply_bytes;
    UT_hash_handle hh;
} parts;

static neap_env *env_of(const parts *self)
{
    return self->futures->services.env;
}

static int64_t now_us(const neap_env *env)
{
    return env->clock->manual ? (int64_t)((uint64_t)env->clock->now_ms * 1000) : neap_real_us();
}

static void add_to_digest(neap_digest *digest, neap_bytes part)
{
    XXH128_hash_t chain[] = {{digest->halves[0], digest->halves[1]},
                             XXH3_128bits_withSeed(part.data, part.size, part.data != NULL)};
    XXH128_hash_t hash = XXH3_128bits(chain, sizeof chain);
    *digest = (neap_digest){{hash.low64, hash.high64}};
}

neap_digest neap_fetch_digest(const neap_fetch *fetch)
{
    const neap_http_request *http = &fetch->http;
    const neap_bytes statuses = {(const char *)fetch->retried_statuses, sizeof fetch->retried_statuses};
    const neap_bytes identity[] = {neap_bytes_of(http->method),
                                   neap_bytes_of(http->url),
                                   http->headers,
                                   http->body,
                                   neap_bytes_of(http->tls.ca_location),
                                   neap_bytes_of(http->tls.certificate_location),
                                   fetch->retries ? statuses : NEAP_NIL};
    neap_digest digest = {0};
    for (size_t i = 0; i < NEAP_COUNT(identity); i++)
        add_to_digest(&digest, identity[i]);
    return digest;
}

neap_digest neap_sleep_digest(int64_t duration_ms)
{
    return (neap_digest){{(uint64_t)duration_ms, 0}};
}

static parts *create(neap_futures *futures, neap_digest digest)
{
    parts *self = neap_alloc(1, sizeof *self);
    self->future = (neap_future){digest, .began_ms = futures->services.env->now_ms, .bytes = sizeof *self};
    self->futures = futures;
    self->holders = 1;
    return self;
}

static void stop_sharing(parts *self)
{
    if (self->is_shared)
        HASH_DEL(self->futures->shared, self);
    self->is_shared = false;
}

static void end_request(parts *self)
{
    self->call = NULL;
    if (self->retries)
        neap_service_end_request(self->future.service, self->is_probe);
}

/* What a Retry-After asks for, in seconds or by a date; 0 for none. */
static int64_t read_pause_ms(const neap_env *env, neap_bytes headers)
{
    int64_t seconds = 0;
    for (neap_bytes name, value; neap_pairs_next(&headers, &name, &value);) {
        if (!neap_bytes_equal(name, neap_bytes_of("retry-after")) || neap_text_to_integer(value, &seconds))
            continue;
        char text[64];
        struct tm date = {0};
        (void)snprintf(text, sizeof text, "%.*s", (int)value.size, value.data);
        seconds = strptime(text, "%a, %d %b %Y %T GMT", &date) ? timegm(&date) - env->wall_ms / 1000 : 0;
    }
    return neap_time_earlier(neap_time_later(seconds, 0), LONGEST_PAUSE_S) * 1000;
}

static bool must_retry(const parts *self, const neap_http_reply *reply)
{
    for (size_t i = 0; i < NEAP_RETRIED_STATUSES && self->retried_statuses[i]; i++)
        if (self->retried_statuses[i] == reply->status)
            return true;
    return self->retries && reply->status == 0 && !reply->is_refused;
}

static void note_failure(parts *self, const neap_http_reply *reply)
{
    char status[32];
    (void)snprintf(status, sizeof status, "it answered %d", reply->status);
    int64_t pause_ms = read_pause_ms(env_of(self), reply->headers);
    neap_service_note_failure(self->future.service, self->is_probe, reply->status ? status : reply->failure,
                              pause_ms);
    self->future.state = NEAP_FUTURE_FAILED;
    self->future.due_ms = env_of(self)->now_ms + pause_ms;
    stop_sharing(self);
}

static void keep_reply(parts *self, const neap_http_reply *reply)
{
    neap_bytes text = reply->status ? reply->body : neap_bytes_of(reply->failure);
    size_t size = text.size + 1 + reply->headers.size;
    char *bytes = self->reply_bytes = neap_realloc(NULL, size), *headers = bytes + text.size + 1;
    if (text.size)
        memcpy(bytes, text.data, text.size);
    bytes[text.size] = '\0';
    if (reply->headers.size)
        memcpy(headers, reply->headers.data, reply->headers.size);
    self->future.reply = (neap_http_reply){.status = reply->status,
                                           .failure = reply->status ? NULL : bytes,
                                           .body = {bytes, reply->status ? text.size : 0},
                                           .headers = {headers, reply->headers.size},
                                           .is_refused = reply->is_refused};
    self->future.bytes += size;
    self->future.due_ms = env_of(self)->now_ms;
    self->future.state = NEAP_FUTURE_DONE;
}

static void take_reply(void *owner, const neap_http_reply *reply)
{
    parts *self = owner;
    end_request(self);
    neap_service_count_reply(self->future.service, reply->status,
                             (double)(now_us(env_of(self)) - self->began_us) / 1e6);
    if (must_retry(self, reply)) {
        note_failure(self, reply);
        return;
    }
    if (self->retries && reply->status)
        neap_service_note_success(self->future.service);
    keep_reply(self, reply);
}

neap_future *neap_future_fetch(neap_futures *futures, const neap_fetch *fetch, neap_digest digest,
                               bool may_probe)
{
    parts *self = NULL;
    if (fetch->is_shared)
        HASH_FIND(hh, futures->shared, &digest, sizeof digest, self);
    if (self && !self->call && env_of(self)->now_ms > self->future.due_ms + SHARED_FOR_MS) {
        stop_sharing(self);
    } else if (self) {
        self->holders++;
        return &self->future;
    }
    self = create(futures, digest);
    self->future.is_read = strcmp(fetch->http.method, "GET") == 0 || strcmp(fetch->http.method, "HEAD") == 0;
    neap_service *service = self->future.service = neap_service_hold(&futures->services, fetch->host);
    if (fetch->retries && !neap_service_admits(service, may_probe)) {
        self->future.state = NEAP_FUTURE_WITHHELD;
        return &self->future;
    }
    if ((self->retries = fetch->retries)) {
        memcpy(self->retried_statuses, fetch->retried_statuses, sizeof self->retried_statuses);
        self->is_probe = neap_service_begin_request(service);
    }
    if ((self->is_shared = fetch->is_shared))
        HASH_ADD(hh, futures->shared, future.digest, sizeof digest, self);
    neap_network *network = env_of(self)->network;
    self->began_us = now_us(env_of(self));
    self->call = network->methods->start(network, &fetch->http, take_reply, self);
    return &self->future;
}

neap_future *neap_future_sleep(neap_futures *futures, int64_t duration_ms)
{
    parts *self = create(futures, neap_sleep_digest(duration_ms));
    const neap_clock *clock = env_of(self)->clock;
    /* The machine's clock is part of the way through its millisecond. */
    self->future.due_ms = neap_time_after(neap_clock_monotonic_ms(clock) + !clock->manual, duration_ms);
    return &self->future;
}

void neap_future_release(neap_future *future)
{
    parts *self = (parts *)future;
    if (--self->holders > 0)
        return;
    if (self->call) {
        env_of(self)->network->methods->cancel(env_of(self)->network, self->call);
        end_request(self);
    }
    stop_sharing(self);
    neap_service_release(future->service);
    free(self->reply_bytes);
    free(self);
}

neap_future_state neap_future_poll(neap_future *future)
{
    if (!future->service && neap_is_due(env_of((parts *)future), future->due_ms))
        future->state = NEAP_FUTURE_DONE;
    return future->state;
}

void neap_future_note_used(neap_future *future)
{
    stop_sharing((parts *)future);
}
