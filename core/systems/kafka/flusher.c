#include "flusher.h"

#define FLUSH_WAIT_MS 5
#define ROOM_WAIT_MS 100
/* A shorter linger is left to librdkafka, whose timer runs only while there are messages. */
#define SHORTEST_LINGER_MS 20
#define LONG_LINGER_MS 5000
#define IDLE_MS 1000
#define LONGEST_BACKOFF_MS 1000
#define PROMPT_RETRIES_MS 200

void kafka_flusher_count_request(kafka_flusher *flusher, bool answered)
{
    kafka_lock(&flusher->lock);
    flusher->requests += !answered;
    flusher->unanswered += !answered ? 1 : flusher->unanswered > 0 ? -1 : 0;
    bool awaited = flusher->unanswered == 0 && flusher->pulse_by_ms != NEAP_NEVER;
    (awaited ? kafka_unlock_changed : kafka_unlock)(&flusher->lock);
}

void kafka_flusher_configure(kafka_flusher *flusher, rd_kafka_conf_t *conf)
{
    int64_t linger_ms = kafka_settings_number(conf, "linger.ms");
    int64_t timeout_ms = kafka_settings_number(conf, "message.timeout.ms");
    int64_t longer_ms = timeout_ms > 0 ? neap_time_earlier(timeout_ms / 2, LONG_LINGER_MS) : LONG_LINGER_MS;
    bool ours = linger_ms >= SHORTEST_LINGER_MS && linger_ms < longer_ms;
    flusher->linger_ms = ours ? linger_ms : NEAP_NEVER;
    if (ours)
        kafka_settings_put_number(conf, "linger.ms", longer_ms);
    /* With reports as events, and none for success, a flush ends the moment that the queue is empty. */
    rd_kafka_conf_set_events(conf, RD_KAFKA_EVENT_DR);
    flusher->least_backoff_ms = flusher->backoff_ms = kafka_settings_number(conf, "retry.backoff.ms");
}

/* Reports of failure hold their messages' room in the queue until they are taken. */
static void discard_reports(rd_kafka_t *client)
{
    rd_kafka_queue_t *queue = rd_kafka_queue_get_main(client);
    while (rd_kafka_queue_length(queue) > 0) {
        rd_kafka_event_t *event = rd_kafka_queue_poll(queue, 0);
        if (rd_kafka_event_type(event) == RD_KAFKA_EVENT_ERROR)
            kafka_client_on_error(client, rd_kafka_event_error(event), rd_kafka_event_error_string(event),
                                  rd_kafka_opaque(client));
        rd_kafka_event_destroy(event);
    }
    rd_kafka_queue_destroy(queue);
}

static void on_report(rd_kafka_t *client, void *argument)
{
    (void)client;
    kafka_flusher *flusher = argument;
    pthread_cond_broadcast(&flusher->lock.changed);
}

static void want_pulse(kafka_flusher *flusher, int64_t max_wait_ms)
{
    flusher->pulse_by_ms = neap_time_earlier(flusher->pulse_by_ms, kafka_now_ms() + max_wait_ms);
}

/* With the lock held, which it lets go meanwhile. False if no request left. */
static bool pulse(kafka_flusher *flusher, int duration_ms)
{
    int64_t requests = flusher->requests;
    flusher->pulse_by_ms = NEAP_NEVER;
    kafka_unlock(&flusher->lock);
    bool emptied = rd_kafka_flush(flusher->client, duration_ms) == RD_KAFKA_RESP_ERR_NO_ERROR;
    kafka_lock(&flusher->lock);
    /* A connection that breaks may leave the count wrong. */
    if (emptied && requests == flusher->requests)
        flusher->unanswered = 0;
    return emptied || requests != flusher->requests;
}

/* `idle` is set before the queue is checked, so that a send that the check misses sees it. */
static void end_linger(kafka_flusher *flusher, int64_t now_ms)
{
    flusher->idle = true;
    flusher->idle = rd_kafka_outq_len(flusher->client) == 0;
    flusher->linger_at_ms = flusher->idle ? NEAP_NEVER : neap_time_after(now_ms, flusher->linger_ms);
    if (!flusher->idle)
        want_pulse(flusher, FLUSH_WAIT_MS);
}

/* Before 2.3 librdkafka retries at a fixed pace, and that must be quick for a transaction's first requests.
 */
static void back_off(kafka_flusher *flusher)
{
    int64_t waited_ms = kafka_tracker_waited_ms(flusher->tracker);
    int64_t backoff_ms =
        waited_ms < PROMPT_RETRIES_MS ? 0 : neap_time_earlier(waited_ms / 4, LONGEST_BACKOFF_MS);
    backoff_ms = backoff_ms > flusher->least_backoff_ms ? backoff_ms : flusher->least_backoff_ms;
    if (backoff_ms != flusher->backoff_ms)
        kafka_client_tune(flusher->client, "retry.backoff.ms", flusher->backoff_ms = backoff_ms);
}

static void *run(void *argument)
{
    kafka_flusher *flusher = argument;
    int futile_pulses = 0; /* Pulses in a row, as while the brokers are away; they get longer. */
    kafka_lock(&flusher->lock);
    while (!flusher->stopping) {
        int64_t now_ms = kafka_now_ms();
        back_off(flusher);
        if (now_ms >= flusher->linger_at_ms)
            end_linger(flusher, now_ms);
        if (!kafka_tracker_await(flusher->tracker, flusher->flush_through, 0))
            want_pulse(flusher, FLUSH_WAIT_MS);

        if (flusher->pulse_by_ms != NEAP_NEVER &&
            (flusher->unanswered == 0 || now_ms >= flusher->pulse_by_ms)) {
            int duration_ms = flusher->unanswered > 0 ? 1 : 1 + futile_pulses / 4;
            futile_pulses = pulse(flusher, duration_ms) ? 0 : futile_pulses + (duration_ms < KAFKA_POLL_MS);
        } else {
            int64_t wake_ms = neap_time_earlier(flusher->pulse_by_ms, flusher->linger_at_ms);
            kafka_wait(&flusher->lock, neap_time_earlier(wake_ms - now_ms, IDLE_MS));
        }
        discard_reports(flusher->client);
    }
    kafka_unlock(&flusher->lock);
    return NULL;
}

void kafka_flusher_start(kafka_flusher *flusher, rd_kafka_t *client, kafka_delivery_tracker *tracker)
{
    rd_kafka_queue_t *reports = rd_kafka_queue_get_main(client);
    rd_kafka_queue_cb_event_enable(reports, on_report, flusher);
    rd_kafka_queue_destroy(reports);
    flusher->client = client;
    flusher->tracker = tracker;
    kafka_lock(&flusher->lock);
    flusher->stopping = false;
    flusher->linger_at_ms = 0;
    flusher->pulse_by_ms = NEAP_NEVER;
    kafka_unlock(&flusher->lock);
    flusher->thread = kafka_thread_start("neap:flush", run, flusher);
}

void kafka_flusher_stop(kafka_flusher *flusher)
{
    kafka_lock(&flusher->lock);
    flusher->stopping = true;
    kafka_unlock_changed(&flusher->lock);
    rd_kafka_purge(flusher->client, RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT);
    pthread_join(flusher->thread, NULL);
    discard_reports(flusher->client);
}

void kafka_flusher_wake(kafka_flusher *flusher)
{
    kafka_lock(&flusher->lock);
    if (flusher->idle)
        flusher->linger_at_ms = neap_time_after(kafka_now_ms(), flusher->linger_ms);
    flusher->idle = false;
    kafka_unlock_changed(&flusher->lock);
}

void kafka_flusher_flush(kafka_flusher *flusher, int64_t id)
{
    kafka_lock(&flusher->lock);
    bool news = id > flusher->flush_through;
    flusher->flush_through = id;
    (news ? kafka_unlock_changed : kafka_unlock)(&flusher->lock);
}

void kafka_flusher_make_room(kafka_flusher *flusher)
{
    kafka_lock(&flusher->lock);
    bool news = flusher->pulse_by_ms == NEAP_NEVER;
    want_pulse(flusher, ROOM_WAIT_MS);
    (news ? kafka_unlock_changed : kafka_unlock)(&flusher->lock);
}
