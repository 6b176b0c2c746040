#include "client.h"
#include "framed.h"
#include "probe.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BATCH 1000
#define WRONG (-1)

typedef struct {
    int64_t messages;
    int64_t keys;
    framing framing;
} dataset;

/* What a right record is about. No two share a `number`, and `rank` never falls within a partition. */
typedef struct {
    int64_t number;
    int64_t rank;
    int64_t user;
} identity;

typedef struct {
    const char *name;
    int64_t (*expected)(dataset data);
    identity (*identify)(dataset data, const rd_kafka_message_t *record);
} workload_rule;

static const identity NOT_RIGHT = {.number = WRONG};

static identity event_identity(const event *view)
{
    return (identity){.number = view->id, .rank = view->id, .user = view->user};
}

static int64_t one_per_event(dataset data)
{
    return data.messages;
}

static int64_t one_per_passing_event(dataset data)
{
    int64_t count = 0;
    for (int64_t id = 0; id < data.messages; id++) {
        event view = event_make(id, data.keys);
        count += event_passes_filter(&view);
    }
    return count;
}

/* The input ends on a window's last event, so that window alone stays open. */
static int64_t one_per_closed_pane(dataset data)
{
    return (data.messages / (ROUNDS_PER_WINDOW * data.keys) - 1) * data.keys;
}

static identity identify_copy(dataset data, const rd_kafka_message_t *record)
{
    int64_t id = event_id_of_copy(record->payload, record->len, data.keys);
    if (id < 0)
        return NOT_RIGHT;
    event view = event_make(id, data.keys);
    return event_identity(&view);
}

static int64_t integer_field(const json_t *object, const char *name)
{
    const json_t *field = json_object_get(object, name);
    return json_is_integer(field) ? json_integer_value(field) : WRONG;
}

static bool has_text(const json_t *object, const char *name, event_name expected)
{
    const char *text = json_string_value(json_object_get(object, name));
    return text && strcmp(text, expected.text) == 0;
}

static event framed_event(dataset data, const rd_kafka_message_t *record)
{
    return event_make(framed_id(data.framing, record->payload, record->len), data.keys);
}

static identity identify_framed(const rd_kafka_message_t *record, const event *view, framed_record expected)
{
    bool right = record->len == expected.size && memcmp(record->payload, expected.bytes, expected.size) == 0;
    return right ? event_identity(view) : NOT_RIGHT;
}

static identity identify_projection(dataset data, const rd_kafka_message_t *record)
{
    if (data.framing.format != FORMAT_JSON) {
        event view = framed_event(data, record);
        return event_passes_filter(&view)
                   ? identify_framed(record, &view, framed_projection(data.framing, &view))
                   : NOT_RIGHT;
    }
    json_t *value = json_loadb(record->payload, record->len, 0, NULL);
    int64_t id = integer_field(value, "id");
    event view = event_make(llabs(id), data.keys);
    bool right = id >= 0 && json_object_size(value) == 4 && event_passes_filter(&view) &&
                 has_text(value, "user", event_user(view.user)) &&
                 has_text(value, "page", event_page(&view)) && integer_field(value, "bytes") == view.bytes;
    json_decref(value);
    return right ? event_identity(&view) : NOT_RIGHT;
}

static identity identify_count(dataset data, const rd_kafka_message_t *record)
{
    if (data.framing.format != FORMAT_JSON) {
        event view = framed_event(data, record);
        return identify_framed(record, &view, framed_count(data.framing, &view, view.id / data.keys + 1));
    }
    json_t *value = json_loadb(record->payload, record->len, 0, NULL);
    int64_t id = integer_field(value, "id");
    event view = event_make(llabs(id), data.keys);
    bool right = id >= 0 && json_object_size(value) == 3 && has_text(value, "user", event_user(view.user)) &&
                 integer_field(value, "count") == id / data.keys + 1;
    json_decref(value);
    return right ? event_identity(&view) : NOT_RIGHT;
}

static identity identify_pane(dataset data, const rd_kafka_message_t *record)
{
    json_t *value = json_loadb(record->payload, record->len, 0, NULL);
    const char *name = json_string_value(json_object_get(value, "user"));
    int64_t user = name && strlen(name) > 5 ? strtoll(name + 5, NULL, 10) : WRONG;
    int64_t since_ms = integer_field(value, "start") - FIRST_EVENT_MS;
    identity pane = {since_ms / WINDOW_MS * data.keys + user, since_ms, user};
    bool right = json_object_size(value) == 3 && user >= 0 && user < data.keys &&
                 has_text(value, "user", event_user(user)) && since_ms >= 0 && since_ms % WINDOW_MS == 0 &&
                 pane.number < one_per_closed_pane(data) &&
                 integer_field(value, "count") == ROUNDS_PER_WINDOW;
    json_decref(value);
    return right ? pane : NOT_RIGHT;
}

static const workload_rule *find_rule(const char *name)
{
    static const workload_rule rules[] = {
        {"forward", one_per_event, identify_copy},
        {"filter", one_per_passing_event, identify_projection},
        {"count", one_per_event, identify_count},
        {"window", one_per_closed_pane, identify_pane},
    };
    for (size_t i = 0; i < sizeof rules / sizeof *rules; i++)
        if (strcmp(rules[i].name, name) == 0)
            return &rules[i];
    fail("there is no rule '%s'", name);
}

void probe_expect(const char *rule, int64_t messages, int64_t keys)
{
    printf("%" PRId64 "\n", find_rule(rule)->expected((dataset){.messages = messages, .keys = keys}));
}

typedef struct {
    const workload_rule *rule;
    dataset data;
    bool *seen;     /* By number. */
    int64_t *ranks; /* The latest, by partition. */
    bool *at_end;   /* By partition. */
    int ended;
    int64_t found;
} verifier;

static const char *find_fault(verifier *check, const rd_kafka_message_t *record)
{
    identity it = record->payload ? check->rule->identify(check->data, record) : NOT_RIGHT;
    if (it.number < 0 || it.number >= check->data.messages)
        return "a wrong value";
    event_name key = event_user(it.user);
    if (record->key_len != strlen(key.text) || memcmp(record->key, key.text, record->key_len) != 0)
        return "a wrong key";
    if (check->seen[it.number])
        return "a repeated record";
    if (it.rank < check->ranks[record->partition])
        return "a record out of order";
    check->seen[it.number] = true;
    check->ranks[record->partition] = it.rank;
    return NULL;
}

static void take_record(verifier *check, const rd_kafka_message_t *record)
{
    bool at_end = record->err == RD_KAFKA_RESP_ERR__PARTITION_EOF;
    if (!at_end) {
        check_kafka(record->err, "reading the output");
        const char *fault = find_fault(check, record);
        bool is_text = record->payload && check->data.framing.format == FORMAT_JSON;
        if (fault)
            fail("%s in partition %d at offset %" PRId64 ": %.*s", fault, record->partition, record->offset,
                 (int)record->len, is_text ? (const char *)record->payload : "");
        check->found++;
    }
    check->ended += at_end - check->at_end[record->partition];
    check->at_end[record->partition] = at_end;
}

void probe_verify(const char *topic, const char *rule, int64_t messages, int64_t keys)
{
    rd_kafka_t *consumer =
        client_consumer((const char *[]){"enable.partition.eof", "true", "fetch.wait.max.ms", "20", NULL});
    rd_kafka_topic_partition_list_t *partitions = client_partitions(consumer, topic, 0);
    check_kafka(rd_kafka_assign(consumer, partitions), topic);
    rd_kafka_queue_t *queue = rd_kafka_queue_get_consumer(consumer);
    verifier check = {
        .rule = find_rule(rule),
        .data = {messages, keys, framing_from_environment()},
        .seen = calloc(messages, sizeof(bool)),
        .ranks = calloc(partitions->cnt, sizeof(int64_t)),
        .at_end = calloc(partitions->cnt, sizeof(bool)),
    };
    if (!check.seen || !check.ranks || !check.at_end)
        fail("out of memory");

    int64_t expected = check.rule->expected(check.data);
    double progress_ms = now_ms();
    while (check.found < expected || check.ended < partitions->cnt) {
        rd_kafka_message_t *records[BATCH];
        ssize_t count = rd_kafka_consume_batch_queue(queue, 20, records, BATCH);
        int64_t before = check.found;
        for (ssize_t i = 0; i < count; i++) {
            take_record(&check, records[i]);
            rd_kafka_message_destroy(records[i]);
        }
        client_keep_fetching(consumer, topic, check.found - before);
        if (check.found > before)
            progress_ms = now_ms();
        if (now_ms() - progress_ms > REQUEST_TIMEOUT_MS)
            fail("the output has %" PRId64 " of %" PRId64 " records", check.found, expected);
    }
    free(check.seen);
    free(check.ranks);
    free(check.at_end);
}
