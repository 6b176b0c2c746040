#include "fetcher.h"

#include <stdlib.h>
#include <utlist.h>

/* Few enough records to stay in the processor's cache until they are processed. */
#define BATCH_COUNT 128
#define PULL_BYTES (64 * NEAP_KIB)
/* Fetched bytes were written by another core, so they are asked for this many records early. */
#define LOOK_AHEAD 4
/* A neglected reader may hold the first amount, or only the second once all together hold the third. */
#define PAUSE_BYTES (4 * NEAP_MIB)
#define CROWDED_PAUSE_BYTES (256 * NEAP_KIB)
#define CROWDED_BYTES (16 * NEAP_MIB)
#define RECORD_FRAMING_BYTES 32
/* The first librdkafka whose source has not been read for how it lays out messages. */
#define UNREAD_VERSION 0x020F0000
#define QUEUE_BACKOFF_VERSION 0x02020000
#define WATCH_MS 900
#define LOOK_UP_MS 2000
/* Changelogs and tables share consumers apart from the inputs'. */
#define RESTORE_PRIORITY INT64_MIN

/* The system casts this to a neap_reader. */
typedef struct assignment {
    kafka_reader reader;
    kafka_fetcher *fetcher;
    struct assignment *next;
    uint64_t seen_pops; /* The reader's, when the fetcher was last served. */
    bool paused;        /* Its queue is full, so its partition is unassigned. */
} assignment;

static void on_arrival(rd_kafka_t *client, void *events)
{
    (void)client;
    kafka_events_wake(events);
}

static void on_request(kafka_callbacks *callbacks, int16_t kind)
{
    if (kind == KAFKA_METADATA)
        ((kafka_consumer *)callbacks)->metadata_requests++;
}

static void on_response(kafka_callbacks *callbacks, rd_kafka_t *client, int16_t kind, size_t size,
                        rd_kafka_resp_err_t code)
{
    (void)client, (void)code;
    if (kind == KAFKA_FETCH && kafka_fetch_size_note_answer(&((kafka_consumer *)callbacks)->size, size))
        kafka_events_wake(&callbacks->context->events);
}

static kafka_fetcher *create(kafka_context *context, int64_t priority)
{
    kafka_fetcher *fetcher = neap_alloc(1, sizeof *fetcher);
    fetcher->priority = priority;
    kafka_consumer *consumer = &fetcher->consumer;
    kafka_callbacks_init(
        &consumer->callbacks,
        (kafka_callbacks){context, KAFKA_FETCHER, .on_request = on_request, .on_response = on_response});
    fetcher->source_count = context->job->source_count;
    fetcher->topics = (rd_kafka_topic_t **)neap_alloc((size_t)fetcher->source_count, sizeof *fetcher->topics);
    fetcher->used = rd_kafka_topic_partition_list_new(0);
    consumer->round = 1;
    consumer->drained = true;
    consumer->client =
        kafka_client_create(&consumer->callbacks, kafka_settings_create(context, KAFKA_FETCHER));
    if (!consumer->client)
        return fetcher;

    fetcher->queue = rd_kafka_queue_get_consumer(consumer->client);
    rd_kafka_queue_cb_event_enable(fetcher->queue, on_arrival, &context->events);
    kafka_fetch_size_start(&consumer->size, consumer->client);
    if (rd_kafka_version() < QUEUE_BACKOFF_VERSION) {
        const rd_kafka_conf_t *conf = rd_kafka_conf(consumer->client);
        fetcher->wake_count = (size_t)kafka_settings_number(conf, "queued.min.messages") / 4 + 1;
        fetcher->wake_bytes =
            (size_t)kafka_settings_number(conf, "queued.max.messages.kbytes") * NEAP_KIB / 4;
        fetcher->username = kafka_settings_given(context->job, KAFKA_FETCHER, "sasl.username");
        fetcher->password = kafka_settings_given(context->job, KAFKA_FETCHER, "sasl.password");
    }
    return fetcher;
}

kafka_fetcher *kafka_fetcher_destroy(kafka_fetcher *fetcher)
{
    kafka_fetcher *next = fetcher->next;
    for (int i = 0; i < fetcher->source_count; i++)
        if (fetcher->topics[i])
            rd_kafka_topic_destroy(fetcher->topics[i]);
    if (fetcher->consumer.client) {
        rd_kafka_queue_cb_event_enable(fetcher->queue, NULL, NULL);
        rd_kafka_queue_destroy(fetcher->queue);
        rd_kafka_destroy(fetcher->consumer.client);
    }
    rd_kafka_topic_partition_list_destroy(fetcher->used);
    neap_buffer_free(&fetcher->headers);
    free((void *)fetcher->topics);
    free(fetcher);
    return next;
}

void kafka_fetcher_prepare(kafka_fetcher *fetcher, int source)
{
    if (!fetcher->consumer.client)
        return;
    if (!fetcher->topics[source])
        fetcher->topics[source] = rd_kafka_topic_new(
            fetcher->consumer.client, fetcher->consumer.callbacks.context->job->sources[source].topic, NULL);
    kafka_client_request_metadata(fetcher->consumer.client, fetcher->topics[source], 0);
}

static assignment *find(const kafka_fetcher *fetcher, const char *topic, int32_t partition)
{
    assignment *each = fetcher->first;
    while (each && (each->reader.partition != partition || strcmp(each->reader.topic->name, topic) != 0))
        each = each->next;
    return each;
}

kafka_fetcher *kafka_fetcher_for(kafka_fetcher **list, kafka_context *context, int source, int32_t partition)
{
    const neap_stream *stream = &context->job->sources[source];
    int64_t priority = source < context->job->input_count ? stream->priority : RESTORE_PRIORITY;
    while (*list && ((*list)->priority != priority || find(*list, stream->topic, partition)))
        list = &(*list)->next;
    return *list ? *list : (*list = create(context, priority));
}

neap_reader *kafka_fetcher_open(kafka_fetcher *fetcher, const kafka_topic *topic, kafka_partition *known,
                                int64_t offset, int64_t bound)
{
    if (!fetcher->topics[known->source])
        kafka_fetcher_prepare(fetcher, known->source);
    assignment *opened = neap_alloc(1, sizeof *opened);
    *opened = (assignment){.fetcher = fetcher, .next = fetcher->first};
    kafka_reader_init(&opened->reader, &fetcher->consumer, topic, known, offset, bound);
    fetcher->first = opened;
    return (neap_reader *)opened;
}

/* The next `serve` assigns it again, unless it is paused or finished. */
static void unassign(assignment *each)
{
    if (!each->reader.assigned)
        return;
    kafka_reader_unassign(&each->reader);
    /* What was prefetched for it may be large, and is dropped unseen. */
    each->fetcher->pulled_count = each->fetcher->wake_count;
}

void kafka_fetcher_close(neap_system *system, neap_reader *opaque)
{
    (void)system;
    assignment *closed = (assignment *)opaque;
    unassign(closed);
    LL_DELETE(closed->fetcher->first, closed);
    kafka_reader_free(&closed->reader);
    free(closed);
}

/* What a reader is given after its consumer asked for metadata may come from another log; see reader.h. */
static void recheck_positions(kafka_fetcher *fetcher)
{
    uint64_t requests = fetcher->consumer.metadata_requests;
    if (requests == fetcher->seen_requests)
        return;
    fetcher->seen_requests = requests;
    bool backlog = rd_kafka_queue_length(fetcher->queue) > 0;
    for (assignment *each = fetcher->first; each; each = each->next)
        if (kafka_reader_needs_check(&each->reader, requests, backlog))
            unassign(each);
}

static bool awaits_partition(const assignment *each)
{
    return !each->reader.assigned && !each->paused && !kafka_reader_is_finished(&each->reader);
}

/* All at once, or the first partition's long poll would hold up the others. */
static void assign_waiting(kafka_fetcher *fetcher)
{
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(0);
    for (assignment *each = fetcher->first; each; each = each->next) {
        kafka_reader *reader = &each->reader;
        if (!awaits_partition(each))
            continue;
        bool first =
            !rd_kafka_topic_partition_list_find(fetcher->used, reader->topic->name, reader->partition);
        if (first)
            rd_kafka_topic_partition_list_add(fetcher->used, reader->topic->name, reader->partition);
        rd_kafka_topic_partition_list_add(list, reader->topic->name, reader->partition)->offset =
            kafka_reader_assign(reader, first);
    }
    rd_kafka_error_t *error = rd_kafka_incremental_assign(fetcher->consumer.client, list);
    if (error)
        kafka_context_fail(fetcher->consumer.callbacks.context, "cannot start reading: %s",
                           rd_kafka_error_string(error));
    rd_kafka_error_destroy(error);
    rd_kafka_topic_partition_list_destroy(list);
}

static neap_bytes pack_headers(kafka_fetcher *fetcher, const rd_kafka_message_t *message)
{
    rd_kafka_headers_t *headers;
    if (rd_kafka_message_headers(message, &headers))
        return NEAP_NIL;
    fetcher->headers.size = 0;
    const char *name;
    const void *value;
    size_t size;
    for (size_t i = 0; !rd_kafka_header_get_all(headers, i, &name, &value, &size); i++)
        neap_pairs_append(&fetcher->headers, neap_bytes_of(name), (neap_bytes){value, value ? size : 0});
    return (neap_bytes){fetcher->headers.data, fetcher->headers.size};
}

/* Asking librdkafka for headers allocates a parser even when there are none. But its messages point into the
 * fetched batch, where the count of headers is the byte after the value. That byte is known to be there when
 * the next record's value follows closely. Returning false is always correct; docs/architecture.md says what
 * this saves. */
static bool surely_lacks_headers(const rd_kafka_message_t *message, const rd_kafka_message_t *next)
{
    if (!next || next->err || !next->payload || !message->payload)
        return false;
    const char *count = (const char *)message->payload + message->len;
    uintptr_t gap = (uintptr_t)next->payload - (uintptr_t)count;
    return gap > next->key_len && gap - next->key_len <= RECORD_FRAMING_BYTES && *count == 0;
}

/* `next` is the message after it, or NULL if nothing may be inferred from that. */
static void take_record(assignment *to, const rd_kafka_message_t *message, const rd_kafka_message_t *next)
{
    neap_record record = {.key = {message->key, message->key_len},
                          .value = {message->payload, message->len},
                          .headers = surely_lacks_headers(message, next) ? NEAP_NIL
                                                                         : pack_headers(to->fetcher, message),
                          .offset = message->offset,
                          .timestamp_ms = rd_kafka_message_timestamp(message, NULL),
                          .partition = to->reader.partition,
                          .source = (int16_t)to->reader.source};
    neap_record_restore_time(&record);
    kafka_reader_take_record(&to->reader, &record);
}

/* Returns the bytes taken. */
static size_t distribute(kafka_fetcher *fetcher, rd_kafka_message_t **messages, size_t count)
{
    size_t bytes = 0;
    bool layout_is_known = rd_kafka_version() < UNREAD_VERSION;
    assignment *to = NULL;
    for (size_t i = 0; i < count; i++) {
        rd_kafka_message_t *message = messages[i];
        if (i + LOOK_AHEAD < count)
            neap_prefetch(messages[i + LOOK_AHEAD]->payload, messages[i + LOOK_AHEAD]->len);
        if (!to || message->partition != to->reader.partition ||
            message->rkt != fetcher->topics[to->reader.source])
            to = message->rkt ? find(fetcher, rd_kafka_topic_name(message->rkt), message->partition) : NULL;
        bool awaited = to && to->reader.assigned && !kafka_reader_is_finished(&to->reader);
        if (awaited && !message->err)
            take_record(to, message, layout_is_known && i + 1 < count ? messages[i + 1] : NULL);
        else if (awaited && kafka_reader_take_error(&to->reader, message))
            unassign(to);
        bytes += message->len + message->key_len + sizeof(neap_record);
        rd_kafka_message_destroy(message);
    }
    return bytes;
}

/* Before 2.2, a broker thread that found the queue full sleeps for a second. Setting the credentials, to what
 * they are, is the one public call that wakes it without waiting. That wakes every thread, so it is put off
 * while the queue is still half full. */
static void keep_fetching(kafka_fetcher *fetcher, size_t count, size_t bytes, size_t left)
{
    fetcher->pulled_count += count;
    fetcher->pulled_bytes += bytes;
    if (fetcher->wake_count == 0 || left > 2 * fetcher->wake_count ||
        (fetcher->pulled_count < fetcher->wake_count && fetcher->pulled_bytes < fetcher->wake_bytes))
        return;
    const char *username = fetcher->username ? fetcher->username : "";
    const char *password = fetcher->password ? fetcher->password : "";
    rd_kafka_error_destroy(rd_kafka_sasl_set_credentials(fetcher->consumer.client, username, password));
    fetcher->pulled_count = fetcher->pulled_bytes = 0;
}

static void pull(kafka_fetcher *fetcher)
{
    kafka_consumer *consumer = &fetcher->consumer;
    size_t bytes = 0, waiting = rd_kafka_queue_length(fetcher->queue), count = 0;
    consumer->drained = waiting == 0;
    while (!consumer->drained && bytes < PULL_BYTES) {
        rd_kafka_message_t *messages[BATCH_COUNT];
        ssize_t taken = rd_kafka_consume_batch_queue(fetcher->queue, 0, messages, BATCH_COUNT);
        taken = taken > 0 ? taken : 0;
        count += (size_t)taken;
        recheck_positions(fetcher);
        bytes += distribute(fetcher, messages, (size_t)taken);
        consumer->drained = taken < BATCH_COUNT && rd_kafka_queue_length(fetcher->queue) == 0;
    }
    consumer->round++;
    fetcher->burst_bytes += bytes;
    if (consumer->drained && fetcher->burst_bytes > 0) {
        fetcher->burst_bytes = 0;
        for (assignment *each = fetcher->first; each; each = each->next)
            kafka_reader_end_burst(&each->reader);
    }
    kafka_fetch_size_note_pull(&consumer->size, count, bytes,
                               consumer->drained || waiting < count ? !consumer->drained : waiting - count);
    /* Markers and outdated records fill the queue too, and are dropped unseen. */
    size_t unseen = waiting > count ? waiting - count : 0;
    keep_fetching(fetcher, count + (consumer->drained ? unseen : 0), bytes, consumer->drained ? 0 : unseen);
}

/* A frozen leader says nothing, not even that it is the leader no more. But a long aborted transaction gives
 * no records either, and each look-up sends its reader back to the start of it. So there is none while
 * fetches come back full, and the longer a reader has waited, the rarer they are. */
static void watch_readers(kafka_fetcher *fetcher)
{
    int64_t now_ms = kafka_now_ms();
    if (now_ms < fetcher->watch_at_ms)
        return;
    fetcher->watch_at_ms = now_ms + WATCH_MS;
    int64_t waited_ms = NEAP_NEVER;
    for (assignment *each = fetcher->first; each; each = each->next)
        if (kafka_reader_watch(&each->reader, now_ms))
            waited_ms = neap_time_earlier(waited_ms, now_ms - each->reader.waits_since_ms);
    int64_t pause_ms = now_ms - fetcher->looked_up_at_ms;
    if (waited_ms != NEAP_NEVER && !fetcher->consumer.size.last_was_full && pause_ms >= LOOK_UP_MS &&
        pause_ms >= waited_ms / 4) {
        fetcher->looked_up_at_ms = now_ms;
        kafka_client_request_metadata(fetcher->consumer.client, NULL, 0);
    }
}

void kafka_fetcher_serve(kafka_fetcher *fetcher)
{
    if (!fetcher->consumer.client)
        return;
    watch_readers(fetcher);
    recheck_positions(fetcher);
    size_t all_bytes = 0, busy_bytes = 0;
    for (const assignment *each = fetcher->first; each; each = each->next) {
        all_bytes += each->reader.queue.bytes;
        busy_bytes += each->reader.pops != each->seen_pops ? each->reader.queue.bytes : 0;
    }
    size_t pause_bytes = all_bytes > CROWDED_BYTES ? CROWDED_PAUSE_BYTES : PAUSE_BYTES;
    bool starved = false, unassigned = false;
    for (assignment *each = fetcher->first; each; each = each->next) {
        const kafka_reader *reader = &each->reader;
        each->paused &= reader->queue.bytes >= CROWDED_PAUSE_BYTES / 2;
        each->paused |= reader->pops == each->seen_pops && reader->queue.bytes > pause_bytes;
        each->seen_pops = reader->pops;
        if (each->paused || kafka_reader_is_finished(reader))
            unassign(each);
        unassigned |= awaits_partition(each);
        starved |= reader->starved_round == fetcher->consumer.round;
    }
    if (unassigned)
        assign_waiting(fetcher);
    /* With no readers, only errors and outdated records can be waiting. */
    if ((starved && busy_bytes < PULL_BYTES) || !fetcher->first)
        pull(fetcher);
}

bool kafka_fetcher_is_due(const kafka_fetcher *fetcher)
{
    bool starved = false;
    for (const assignment *each = fetcher->first; each && fetcher->consumer.client; each = each->next) {
        if (awaits_partition(each))
            return true;
        starved |= each->reader.starved_round == fetcher->consumer.round;
    }
    return starved && rd_kafka_queue_length(fetcher->queue) > 0;
}
