#include "reader.h"

#include <inttypes.h>
#include <stdlib.h>

#include "continuity.h"

/* Few enough records to stay in the processor's cache until they are processed. */
#define BATCH_COUNT 128
#define PULL_BYTES (64 * NEAP_KIB)
/* Fetched bytes were written by another core, so they are asked for this many records early. */
#define LOOK_AHEAD 4
/* After a fetch that had room to spare, this few offsets more are taken for an open transaction. */
#define QUIET_OFFSETS 100
/* A neglected reader may hold the first amount, or only the second once all together hold the third. */
#define PARK_BYTES (4 * NEAP_MIB)
#define CROWDED_PARK_BYTES (256 * NEAP_KIB)
#define CROWDED_BYTES (16 * NEAP_MIB)
#define RECORD_FRAMING_BYTES 32
/* The first librdkafka whose source has not been read for how it lays out messages. */
#define UNREAD_VERSION 0x020F0000
#define QUEUE_BACKOFF_VERSION 0x02020000
#define WATCH_MS 900
#define LOOK_UP_MS 2000
/* An assignment may itself cause a request for metadata. */
#define FRESH_CHECK_MS 1000

static void on_arrival(rd_kafka_t *client, void *link)
{
    (void)client;
    kafka_link_wake(link);
}

static void on_request(kafka_owner *owner, int16_t kind)
{
    if (kind == KAFKA_METADATA)
        ((kafka_fetcher *)owner)->doubts++;
}

static void on_response(kafka_owner *owner, rd_kafka_t *client, int16_t kind, size_t size,
                        rd_kafka_resp_err_t code)
{
    (void)client, (void)code;
    if (kind == KAFKA_FETCH && kafka_fetch_size_note_answer(&((kafka_fetcher *)owner)->size, size))
        kafka_link_wake(owner->link);
}

static const char *given_or_empty(const neap_job *job, const char *name)
{
    const char *value = kafka_settings_given(job, KAFKA_FETCHER, name);
    return value ? value : "";
}

kafka_fetcher *kafka_fetcher_create(kafka_link *link)
{
    kafka_fetcher *fetcher = neap_alloc(1, sizeof *fetcher);
    fetcher->owner = (kafka_owner){.link = link, .on_request = on_request, .on_response = on_response};
    fetcher->source_count = link->job->source_count;
    fetcher->topics = (rd_kafka_topic_t **)neap_alloc((size_t)fetcher->source_count, sizeof *fetcher->topics);
    fetcher->used = rd_kafka_topic_partition_list_new(0);
    fetcher->round = 1;
    fetcher->dry = true;
    fetcher->client =
        kafka_client_create(&fetcher->owner, KAFKA_FETCHER, kafka_settings_create(link, KAFKA_FETCHER));
    if (!fetcher->client)
        return fetcher;

    fetcher->queue = rd_kafka_queue_get_consumer(fetcher->client);
    rd_kafka_queue_cb_event_enable(fetcher->queue, on_arrival, link);
    kafka_fetch_size_start(&fetcher->size, fetcher->client);
    if (rd_kafka_version() < QUEUE_BACKOFF_VERSION) {
        fetcher->wake_count =
            (size_t)kafka_settings_number(rd_kafka_conf(fetcher->client), "queued.min.messages") / 4 + 1;
        fetcher->wake_bytes =
            (size_t)kafka_settings_number(rd_kafka_conf(fetcher->client), "queued.max.messages.kbytes") *
            NEAP_KIB / 4;
        fetcher->username = given_or_empty(link->job, "sasl.username");
        fetcher->password = given_or_empty(link->job, "sasl.password");
    }
    return fetcher;
}

void kafka_fetcher_destroy(kafka_fetcher *fetcher)
{
    for (int i = 0; i < fetcher->source_count; i++)
        if (fetcher->topics[i])
            rd_kafka_topic_destroy(fetcher->topics[i]);
    if (fetcher->client) {
        rd_kafka_queue_cb_event_enable(fetcher->queue, NULL, NULL);
        rd_kafka_queue_destroy(fetcher->queue);
        rd_kafka_destroy(fetcher->client);
    }
    rd_kafka_topic_partition_list_destroy(fetcher->used);
    neap_buffer_free(&fetcher->headers);
    free((void *)fetcher->topics);
    free(fetcher);
}

rd_kafka_t *kafka_fetcher_client(const kafka_fetcher *fetcher)
{
    return fetcher->client;
}

void kafka_fetcher_prepare(kafka_fetcher *fetcher, int source)
{
    if (!fetcher->client)
        return;
    if (!fetcher->topics[source])
        fetcher->topics[source] =
            rd_kafka_topic_new(fetcher->client, fetcher->owner.link->job->sources[source].topic, NULL);
    kafka_client_look_up(fetcher->client, fetcher->topics[source]);
}

static kafka_reader *find(const kafka_fetcher *fetcher, const char *topic, int32_t partition)
{
    kafka_reader *reader = fetcher->readers;
    while (reader && (reader->partition != partition || strcmp(reader->topic->name, topic) != 0))
        reader = reader->next;
    return reader;
}

bool kafka_fetcher_holds(const kafka_fetcher *fetcher, const char *topic, int32_t partition)
{
    return find(fetcher, topic, partition) != NULL;
}

neap_reader *kafka_fetcher_open(kafka_fetcher *fetcher, const kafka_topic *topic, kafka_partition *known,
                                int64_t offset, int64_t bound)
{
    int source = known->source;
    if (!fetcher->topics[source])
        kafka_fetcher_prepare(fetcher, source);
    kafka_reader *reader = neap_alloc(1, sizeof *reader);
    *reader = (kafka_reader){.fetcher = fetcher,
                             .next = fetcher->readers,
                             .topic = topic,
                             .known = known,
                             .source = source,
                             .partition = known->partition,
                             .fetched = offset,
                             .delivered = offset,
                             .bound = bound,
                             .high = -1};
    known->reader = reader;
    known->gap = known->replaced = false;
    known->high = NEAP_NO_OFFSET;
    known->popped = known->given = known->ahead = NEAP_NO_FINGERPRINT;
    fetcher->readers = reader;
    fetcher->unassigned = true;
    return (neap_reader *)reader;
}

/* Pausing would be simpler, but resuming is slow, and rewinds in older versions. */
static void unassign(kafka_reader *reader)
{
    if (!reader->assigned)
        return;
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(1);
    rd_kafka_topic_partition_list_add(list, reader->topic->name, reader->partition);
    rd_kafka_error_destroy(rd_kafka_incremental_unassign(reader->fetcher->client, list));
    rd_kafka_topic_partition_list_destroy(list);
    reader->assigned = false;
    /* What was prefetched for it may be large, and is dropped unseen. */
    reader->fetcher->pulled_count = reader->fetcher->wake_count;
}

static void reassign(kafka_reader *reader)
{
    unassign(reader);
    reader->fetcher->unassigned = true;
}

/* What a reader is given after its consumer asked for metadata may come from another log; see continuity.h.
 */
static void meet_doubts(kafka_fetcher *fetcher)
{
    uint64_t doubts = fetcher->doubts;
    if (doubts == fetcher->met_doubts)
        return;
    fetcher->met_doubts = doubts;
    /* A check under way will do, unless its answer may have lain in the queue since before the doubt. */
    bool unread = rd_kafka_queue_length(fetcher->queue) > 0;
    int64_t now_ms = kafka_now_ms();
    for (kafka_reader *reader = fetcher->readers; reader; reader = reader->next) {
        bool covered = reader->check && (!unread || now_ms - reader->assigned_at_ms < FRESH_CHECK_MS);
        if (reader->assigned && !covered && reader->doubts < doubts &&
            kafka_reader_latest(reader).offset >= 0)
            reassign(reader);
    }
}

void kafka_reader_close(neap_system *system, neap_reader *opaque)
{
    (void)system;
    kafka_reader *reader = (kafka_reader *)opaque;
    unassign(reader);
    kafka_reader **slot = &reader->fetcher->readers;
    while (*slot != reader)
        slot = &(*slot)->next;
    *slot = reader->next;
    reader->known->reader = NULL;
    reader->known->stuck = false;
    neap_queue_clear(&reader->queue);
    free(reader);
}

/* All at once, or the first partition's long poll would hold up the others. */
static void assign_waiting(kafka_fetcher *fetcher)
{
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(0);
    for (kafka_reader *reader = fetcher->readers; reader; reader = reader->next) {
        if (reader->assigned || reader->parked || kafka_reader_is_finished(reader))
            continue;
        rd_kafka_topic_partition_list_add(list, reader->topic->name, reader->partition)->offset =
            kafka_continuity_begin(reader);
        reader->distrusted = NEAP_NO_OFFSET;
        reader->doubts = fetcher->doubts;
        reader->assigned = true;
        reader->assigned_at_ms = kafka_now_ms();
        reader->quiet = false;
        reader->current =
            !rd_kafka_topic_partition_list_find(fetcher->used, reader->topic->name, reader->partition);
        if (reader->current)
            rd_kafka_topic_partition_list_add(fetcher->used, reader->topic->name, reader->partition);
    }
    rd_kafka_error_t *error = list->cnt > 0 ? rd_kafka_incremental_assign(fetcher->client, list) : NULL;
    if (error)
        kafka_link_fail(fetcher->owner.link, "cannot start reading: %s", rd_kafka_error_string(error));
    rd_kafka_error_destroy(error);
    rd_kafka_topic_partition_list_destroy(list);
    fetcher->unassigned = false;
}

static void advance(kafka_reader *reader, int64_t offset)
{
    if (offset > reader->fetched)
        reader->fetched = offset < reader->bound ? offset : reader->bound;
    reader->current = true;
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
 * the next record's value follows closely. */
static bool surely_lacks_headers(const rd_kafka_message_t *message, const rd_kafka_message_t *next)
{
    if (!next || next->err || !next->payload || !message->payload)
        return false;
    const char *count = (const char *)message->payload + message->len;
    uintptr_t gap = (uintptr_t)next->payload - (uintptr_t)count;
    return gap > next->key_len && gap - next->key_len <= RECORD_FRAMING_BYTES && *count == 0;
}

/* `next` is the message after it, or NULL if nothing may be inferred from that. */
static void take_record(kafka_reader *reader, const rd_kafka_message_t *message,
                        const rd_kafka_message_t *next)
{
    neap_record record = {
        .key = {message->key, message->key_len},
        .value = {message->payload, message->len},
        .headers = surely_lacks_headers(message, next) ? NEAP_NIL : pack_headers(reader->fetcher, message),
        .offset = message->offset,
        .timestamp_ms = rd_kafka_message_timestamp(message, NULL),
        .partition = reader->partition,
        .source = (int16_t)reader->source};
    neap_record_restore_time(&record);
    reader->quiet = false;
    reader->received = true;
    if ((reader->check || record.offset < reader->fetched) && !kafka_continuity_admit(reader, &record))
        return;
    if (record.offset < reader->bound)
        reader->newest = neap_queue_push(&reader->queue, &record);
    reader->delivered = record.offset + 1;
    advance(reader, record.offset + 1);
}

static void take_error(kafka_reader *reader, const rd_kafka_message_t *message)
{
    kafka_link *link = reader->fetcher->owner.link;
    if (message->offset >= reader->distrusted)
        reader->distrusted = message->offset + 1;
    switch (message->err) {
    case RD_KAFKA_RESP_ERR__PARTITION_EOF:
        kafka_continuity_note_end(reader, message->offset);
        if (!reader->check && !reader->gap)
            advance(reader, message->offset);
        reader->quiet = true;
        reader->received = false;
        break;
    case RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET:
        if (kafka_continuity_note_out_of_range(reader))
            reassign(reader);
        break;
    case RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE:
        /* Brokers always give a whole batch. This is librdkafka's guess at a run of the empty ones that
         * compaction leaves. */
        break;
    case RD_KAFKA_RESP_ERR__NOT_IMPLEMENTED:
    case RD_KAFKA_RESP_ERR__BAD_COMPRESSION:
    case RD_KAFKA_RESP_ERR__BAD_MSG:
    case RD_KAFKA_RESP_ERR_INVALID_MSG:
    case RD_KAFKA_RESP_ERR_UNSUPPORTED_COMPRESSION_TYPE:
        /* librdkafka would go on after the batch that it could not read. */
        reader->broken = true;
        kafka_link_fail(link, "cannot read partition %" PRId32 " of the topic '%s' at offset %" PRId64 ": %s",
                        reader->partition, reader->topic->name, reader->fetched,
                        rd_kafka_message_errstr(message));
        break;
    default:
        if (!kafka_client_give_up(link, message->err, "Read", "read the topic '%s'", reader->topic->name))
            neap_log(NEAP_LOG_DEBUG, "reading the topic '%s': %s", reader->topic->name,
                     rd_kafka_message_errstr(message));
    }
}

/* Returns the bytes taken. */
static size_t distribute(kafka_fetcher *fetcher, rd_kafka_message_t **messages, size_t count)
{
    size_t bytes = 0;
    bool layout_is_known = rd_kafka_version() < UNREAD_VERSION;
    kafka_reader *reader = NULL;
    for (size_t i = 0; i < count; i++) {
        rd_kafka_message_t *message = messages[i];
        if (i + LOOK_AHEAD < count)
            neap_prefetch(messages[i + LOOK_AHEAD]->payload, messages[i + LOOK_AHEAD]->len);
        if (!reader || message->partition != reader->partition ||
            message->rkt != fetcher->topics[reader->source])
            reader =
                message->rkt ? find(fetcher, rd_kafka_topic_name(message->rkt), message->partition) : NULL;
        bool awaited = reader && reader->assigned && !kafka_reader_is_finished(reader);
        if (awaited && message->err)
            take_error(reader, message);
        else if (awaited)
            take_record(reader, message, layout_is_known && i + 1 < count ? messages[i + 1] : NULL);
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
    rd_kafka_error_destroy(
        rd_kafka_sasl_set_credentials(fetcher->client, fetcher->username, fetcher->password));
    fetcher->pulled_count = fetcher->pulled_bytes = 0;
}

/* librdkafka reports the end of a partition only after another long poll, which is too late for a flush. */
static void end_burst(kafka_fetcher *fetcher)
{
    for (kafka_reader *reader = fetcher->readers; reader; reader = reader->next) {
        if (reader->received && !fetcher->size.cut_short) {
            kafka_reader_look(reader);
            reader->quiet = reader->high - reader->fetched <= QUIET_OFFSETS;
        }
        reader->received = false;
    }
    fetcher->burst_bytes = 0;
}

static void pull(kafka_fetcher *fetcher)
{
    size_t bytes = 0, waiting = rd_kafka_queue_length(fetcher->queue), count = 0;
    fetcher->dry = waiting == 0;
    while (!fetcher->dry && bytes < PULL_BYTES) {
        rd_kafka_message_t *messages[BATCH_COUNT];
        ssize_t taken = rd_kafka_consume_batch_queue(fetcher->queue, 0, messages, BATCH_COUNT);
        taken = taken > 0 ? taken : 0;
        count += (size_t)taken;
        meet_doubts(fetcher);
        bytes += distribute(fetcher, messages, (size_t)taken);
        fetcher->dry = taken < BATCH_COUNT && rd_kafka_queue_length(fetcher->queue) == 0;
    }
    fetcher->wanted = false;
    fetcher->round++;
    fetcher->burst_bytes += bytes;
    if (fetcher->dry && fetcher->burst_bytes > 0)
        end_burst(fetcher);
    kafka_fetch_size_note_pull(&fetcher->size, count, bytes,
                               fetcher->dry || waiting < count ? !fetcher->dry : waiting - count);
    /* Markers and outdated records fill the queue too, and are dropped unseen. */
    size_t unseen = waiting > count ? waiting - count : 0;
    keep_fetching(fetcher, count + (fetcher->dry ? unseen : 0), bytes, fetcher->dry ? 0 : unseen);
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
    for (kafka_reader *reader = fetcher->readers; reader; reader = reader->next)
        if (kafka_reader_watch(reader, now_ms))
            waited_ms = neap_time_earlier(waited_ms, now_ms - reader->waits_since_ms);
    int64_t pause_ms = now_ms - fetcher->looked_up_at_ms;
    if (waited_ms != NEAP_NEVER && !fetcher->size.cut_short && pause_ms >= LOOK_UP_MS &&
        pause_ms >= waited_ms / 4) {
        fetcher->looked_up_at_ms = now_ms;
        kafka_client_look_up(fetcher->client, NULL);
    }
}

void kafka_fetcher_serve(kafka_fetcher *fetcher)
{
    if (!fetcher->client)
        return;
    watch_readers(fetcher);
    meet_doubts(fetcher);
    size_t all_bytes = 0, busy_bytes = 0;
    for (const kafka_reader *reader = fetcher->readers; reader; reader = reader->next) {
        all_bytes += reader->queue.bytes;
        busy_bytes += reader->popped ? reader->queue.bytes : 0;
    }
    size_t park_bytes = all_bytes > CROWDED_BYTES ? CROWDED_PARK_BYTES : PARK_BYTES;
    for (kafka_reader *reader = fetcher->readers; reader; reader = reader->next) {
        if (reader->parked && reader->queue.bytes < CROWDED_PARK_BYTES / 2) {
            reader->parked = false;
            fetcher->unassigned = true;
        }
        reader->parked |= !reader->popped && reader->queue.bytes > park_bytes;
        if (reader->parked || kafka_reader_is_finished(reader))
            unassign(reader);
        reader->popped = false;
    }
    if (fetcher->unassigned)
        assign_waiting(fetcher);
    /* With no readers, only errors and outdated records can be waiting. */
    if ((fetcher->wanted && busy_bytes < PULL_BYTES) || !fetcher->readers)
        pull(fetcher);
}

bool kafka_fetcher_is_due(const kafka_fetcher *fetcher)
{
    return fetcher->client &&
           (fetcher->unassigned || (fetcher->wanted && rd_kafka_queue_length(fetcher->queue) > 0));
}
