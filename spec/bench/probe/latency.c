#include "client.h"
#include "events.h"
#include "probe.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define KEYS 100000
/* Events leave in a group each tick. A request for each would saturate a small broker, and time only that. */
#define TICK_MS 5
/* A p99 is mostly the machine's own hiccups, which come in spells. Short turns share them out evenly. */
#define TURN_MS 250

/* The first events, one for each partition, are not timed: they wait for the job and its connections. */
typedef struct {
    rd_kafka_t *producer, *consumer;
    rd_kafka_topic_t *topic;
    int partitions;
    int64_t total;
    int64_t per_second;
    int64_t turn_start, turn_end; /* Ids. */
    _Atomic double *sent_ms;      /* By id. Zero before it is sent, and again once it has arrived. */
    double *latencies_ms;
} trial;

static void send_event(trial *run, int64_t id)
{
    event view = event_make(id, KEYS);
    event_name key = event_user(view.user);
    char json[EVENT_JSON_SIZE];
    size_t size = event_to_json(&view, json);
    int32_t partition = id < run->partitions ? (int32_t)id : RD_KAFKA_PARTITION_UA;
    run->sent_ms[id] = now_ms();
    client_send(run->producer, run->topic, partition, key.text, strlen(key.text), json, size, 0);
}

/* It keeps to its schedule whatever comes back, so a stall counts against every message that it delays. */
static void *send_steadily(void *argument)
{
    trial *run = argument;
    double start_ms = now_ms();
    for (int64_t id = run->turn_start; id < run->turn_end; id++) {
        int64_t tick = (id - run->turn_start) * 1000 / run->per_second / TICK_MS;
        double wait_ms = start_ms + tick * TICK_MS - now_ms();
        if (wait_ms > 0)
            usleep((useconds_t)(wait_ms * 1e3));
        send_event(run, id);
    }
    return NULL;
}

/* Returns the latency of the next record to arrive. */
static double receive(trial *run)
{
    rd_kafka_message_t *record = rd_kafka_consumer_poll(run->consumer, 2 * REQUEST_TIMEOUT_MS);
    double arrived_ms = now_ms();
    if (!record)
        fail("a message never arrived");
    check_kafka(record->err, "reading the output");
    int64_t id = event_id_of_copy(record->payload, record->len, KEYS);
    double sent_ms = id >= 0 && id < run->total ? atomic_exchange(&run->sent_ms[id], 0) : 0;
    if (sent_ms == 0)
        fail("a wrong or repeated record at offset %" PRId64, record->offset);
    rd_kafka_message_destroy(record);
    return arrived_ms - sent_ms;
}

static int ascending(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static void open_trial(trial *run, const char *input, const char *output, int64_t messages)
{
    run->consumer = client_consumer((const char *[]){NULL});
    rd_kafka_topic_partition_list_t *ends = client_partitions(run->consumer, output, 0);
    client_find_ends(run->consumer, ends);
    check_kafka(rd_kafka_assign(run->consumer, ends), output);

    run->producer = client_producer((const char *[]){"linger.ms", "0", NULL});
    run->topic = rd_kafka_topic_new(run->producer, input, NULL);
    run->partitions = client_partitions(run->producer, input, 0)->cnt;
    run->turn_end = run->partitions;
    run->total = run->partitions + messages;
    run->sent_ms = calloc(run->total, sizeof *run->sent_ms);
    run->latencies_ms = calloc(messages, sizeof *run->latencies_ms);
    if (!run->sent_ms || !run->latencies_ms)
        fail("out of memory");

    for (int id = 0; id < run->partitions; id++)
        send_event(run, id);
    for (int id = 0; id < run->partitions; id++)
        receive(run);
}

static void take_turn(trial *run)
{
    run->turn_start = run->turn_end;
    run->turn_end += (run->per_second * TURN_MS + 999) / 1000;
    if (run->turn_end > run->total)
        run->turn_end = run->total;
    pthread_t sender;
    if (pthread_create(&sender, NULL, send_steadily, run) != 0)
        fail("cannot start a thread");
    for (int64_t id = run->turn_start; id < run->turn_end; id++)
        run->latencies_ms[id - run->partitions] = receive(run);
    pthread_join(sender, NULL);
    /* So that the next job does not pay for what this one does after its last message. */
    usleep(2 * TICK_MS * 1000);
}

static void close_trial(trial *run)
{
    int64_t count = run->total - run->partitions;
    qsort(run->latencies_ms, count, sizeof *run->latencies_ms, ascending);
    printf("%.3f %.3f\n", run->latencies_ms[(count - 1) / 2], run->latencies_ms[(count - 1) * 99 / 100]);
    free(run->latencies_ms);
    free((void *)run->sent_ms);
}

void probe_latency(int64_t per_second, int64_t messages, char *const *topics, size_t job_count)
{
    trial *runs = calloc(job_count, sizeof *runs);
    if (!runs)
        fail("out of memory");
    for (size_t i = 0; i < job_count; i++) {
        runs[i].per_second = per_second;
        open_trial(&runs[i], topics[2 * i], topics[2 * i + 1], messages);
    }
    /* A partition that started late joins the fetch only when the long poll in flight ends. */
    usleep(600000);

    while (runs[0].turn_end < runs[0].total)
        for (size_t i = 0; i < job_count; i++)
            take_turn(&runs[i]);
    for (size_t i = 0; i < job_count; i++)
        close_trial(&runs[i]);
    free(runs);
}
