/* The benchmark's input: page views of about 200 bytes of JSON, each a pure function of its id.
 *
 * So the verifier needs no copy of the input. Ids come in rounds of `keys` events, and a round holds every
 * user once, in an order of its own. A one-minute window of event time holds ROUNDS_PER_WINDOW rounds. */
#ifndef BENCH_EVENTS_H
#define BENCH_EVENTS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define FIRST_EVENT_MS INT64_C(1700000040000)
#define WINDOW_MS 60000
#define ROUNDS_PER_WINDOW 5
#define EVENT_JSON_SIZE 256
#define EVENT_AGENT "Mozilla/5.0 (X11; Linux)"

typedef struct {
    int64_t id;
    int64_t time_ms;
    int64_t user;
    int page;
    int bytes;
    bool bot;
    int thousandths; /* Of its score. */
    const char *country, *source;
} event;

typedef struct {
    char text[32];
} event_name;

event event_make(int64_t id, int64_t keys);

/* The record's key, and its "user" field. */
event_name event_user(int64_t user);
event_name event_page(const event *view);

/* Returns the length. */
size_t event_to_json(const event *view, char json[EVENT_JSON_SIZE]);

/* The id of the event that has exactly these bytes, or -1. */
int64_t event_id_of_copy(const void *bytes, size_t size, int64_t keys);

/* The rule of the filter workload, which about half of the events meet. */
bool event_passes_filter(const event *view);

#endif
