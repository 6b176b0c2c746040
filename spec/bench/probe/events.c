#include "events.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* SplitMix64's finalizer. */
static uint64_t scramble(uint64_t x)
{
    x = (x ^ (x >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ (x >> 27)) * UINT64_C(0x94d049bb133111eb);
    return x ^ (x >> 31);
}

event event_make(int64_t id, int64_t keys)
{
    /* Multiplying by a prime above `keys` permutes the users. */
    static const int64_t primes[] = {2654435761, 2246822519, 3266489917, 668265263, 374761393};
    static const char *const countries[] = {"BR", "DE", "FR", "IN", "JP", "NG", "US"};
    static const char *const sources[] = {"search", "direct", "email"};
    int64_t round = id / keys;
    int64_t shift = (int64_t)(scramble(round) % keys);
    uint64_t random = scramble(id + 1);
    event view = {
        .id = id,
        .time_ms = FIRST_EVENT_MS + id * WINDOW_MS / (ROUNDS_PER_WINDOW * keys),
        .user = (id % keys * primes[round % 5] + shift) % keys,
        .page = (int)(random % 50000),
        .bytes = (int)((random >> 20) % 2250),
        .bot = (random >> 40) % 10 == 0,
    };
    view.thousandths = view.page % 1000;
    view.country = countries[view.page % 7];
    view.source = sources[view.bytes % 3];
    return view;
}

event_name event_user(int64_t user)
{
    event_name name;
    snprintf(name.text, sizeof name.text, "user-%08" PRId64, user);
    return name;
}

event_name event_page(const event *view)
{
    event_name name;
    snprintf(name.text, sizeof name.text, "/products/%d", view->page);
    return name;
}

size_t event_to_json(const event *view, char json[EVENT_JSON_SIZE])
{
    return snprintf(json, EVENT_JSON_SIZE,
                    "{\"id\":%" PRId64 ",\"time\":%" PRId64 ",\"user\":\"%s\",\"page\":\"%s\","
                    "\"country\":\"%s\",\"bytes\":%d,\"bot\":%s,\"score\":0.%03d,\"tags\":[\"web\",\"%s\"],"
                    "\"agent\":\"" EVENT_AGENT "\"}",
                    view->id, view->time_ms, event_user(view->user).text, event_page(view).text,
                    view->country, view->bytes, view->bot ? "true" : "false", view->thousandths,
                    view->source);
}

int64_t event_id_of_copy(const void *bytes, size_t size, int64_t keys)
{
    char start[18] = "", json[EVENT_JSON_SIZE];
    if (size < sizeof start)
        return -1;
    memcpy(start, bytes, sizeof start - 1);
    event view = event_make(llabs(strtoll(start + strlen("{\"id\":"), NULL, 10)), keys);
    return event_to_json(&view, json) == size && memcmp(json, bytes, size) == 0 ? view.id : -1;
}

bool event_passes_filter(const event *view)
{
    return !view->bot && view->bytes >= 1000;
}
