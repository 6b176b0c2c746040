#include "reader.h"

#include <endian.h>
#include <inttypes.h>

#include "diagnosis.h"

/* The metadata thread asks for each end every few seconds. */
#define SILENCE_MS 7000
/* After a fetch that had room to spare, this few offsets more are taken for an open transaction. */
#define QUIET_OFFSETS 100
/* An assignment may itself cause a request for metadata. */
#define FRESH_CHECK_MS 1000

/* docs/formats.md describes the hash. It looks at little, since a quiet reader takes it of every record. */
static neap_fingerprint fingerprint_of(const neap_record *record)
{
    uint64_t hash = (uint64_t)record->timestamp_ms;
    const neap_bytes parts[] = {record->key, record->value};
    for (size_t i = 0; i < NEAP_COUNT(parts); i++) {
        size_t size = parts[i].size;
        uint64_t ends[2] = {0};
        if (size >= sizeof *ends) {
            memcpy(&ends[0], parts[i].data, sizeof *ends);
            memcpy(&ends[1], parts[i].data + size - sizeof *ends, sizeof *ends);
        }
        for (size_t at = 0; size < sizeof *ends && at < size; at++)
            ((char *)ends)[at] = parts[i].data[at];
        const uint64_t words[] = {size, le64toh(ends[0]), le64toh(ends[1])};
        for (size_t j = 0; j < NEAP_COUNT(words); j++)
            hash = ((hash ^ hash >> 32) + words[j]) * 0x9E3779B97F4A7C15;
    }
    return (neap_fingerprint){record->offset, (int64_t)(hash >> 16)};
}

static void fingerprint_popped(kafka_reader *reader)
{
    if (reader->popped)
        reader->known->read.popped = fingerprint_of(reader->popped);
    reader->popped = NULL;
}

/* The last record that the reader had, or was told to expect. */
static neap_fingerprint latest_record(const kafka_reader *reader)
{
    return reader->queue.count > 0 ? fingerprint_of(reader->newest) : reader->known->read.popped;
}

void kafka_reader_forget(kafka_partition *known)
{
    known->read.stuck = known->read.gap = known->read.replaced = false;
    known->read.high = NEAP_NO_OFFSET;
    known->read.popped = known->read.given = known->read.ahead = NEAP_NO_FINGERPRINT;
}

void kafka_reader_init(kafka_reader *reader, const kafka_consumer *consumer, const kafka_topic *topic,
                       kafka_partition *known, int64_t offset, int64_t bound)
{
    *reader = (kafka_reader){.consumer = consumer,
                             .topic = topic,
                             .known = known,
                             .source = known->source,
                             .partition = known->partition,
                             .fetched = offset,
                             .delivered = offset,
                             .bound = bound,
                             .high = -1};
    kafka_reader_forget(known);
    known->read.reader = reader;
}

void kafka_reader_free(kafka_reader *reader)
{
    fingerprint_popped(reader);
    reader->known->read.reader = NULL;
    reader->known->read.stuck = false;
    neap_queue_clear(&reader->queue);
}

/* Returns the offset to fetch from. */
static int64_t begin_check(kafka_reader *reader)
{
    if (reader->check == KAFKA_CHECK_TRIMMED)
        return reader->fetched;
    reader->latest = latest_record(reader);
    bool in_log = reader->latest.offset >= 0 && reader->latest.offset >= reader->known->oldest;
    bool trimmed = reader->latest.offset >= 0 && !in_log;
    reader->check = in_log ? KAFKA_CHECK_RECORD : trimmed ? KAFKA_CHECK_TRIMMED : KAFKA_CHECK_NONE;
    return in_log ? reader->latest.offset : reader->fetched;
}

static void end_check(kafka_reader *reader, bool same_log)
{
    reader->check = KAFKA_CHECK_NONE;
    reader->current = true;
    reader->checked_requests = reader->consumer->metadata_requests;
    if (same_log)
        return;
    reader->state = KAFKA_AT_GAP;
    reader->known->read.replaced = true;
    reader->known->read.gap = true;
}

/* The log goes on after the record's offset, and did not give the record. */
static void end_check_without_record(kafka_reader *reader)
{
    int64_t low = -1, high;
    rd_kafka_get_watermark_offsets(reader->consumer->client, reader->topic->name, reader->partition, &low,
                                   &high);
    bool trimmed = low < 0 || low > reader->latest.offset;
    bool compacted = reader->check == KAFKA_CHECK_RECORD &&
                     (reader->topic->config.compacted || !reader->topic->config.known);
    end_check(reader, trimmed || compacted);
}

/* For a record that is not simply the next. False if it is not to be queued. */
static bool check_record(kafka_reader *reader, const neap_record *record)
{
    if (reader->check && record->offset > reader->latest.offset)
        end_check_without_record(reader);
    else if (reader->check && record->offset == reader->latest.offset)
        end_check(reader, fingerprint_of(record).hash == reader->latest.hash);
    if (reader->state == KAFKA_AT_GAP || record->offset < reader->delivered)
        return false;
    if (record->offset >= reader->fetched)
        return true;

    reader->fetched = record->offset;
    reader->state = KAFKA_BROKEN;
    kafka_context_fail(
        reader->consumer->callbacks.context,
        "librdkafka %s passed over offset %" PRId64 " in partition %" PRId32 " of the topic '%s', which "
        "holds a record. The job stops there rather than lose it; use another version of librdkafka",
        rd_kafka_version_str(), record->offset, reader->partition, reader->topic->name);
    return false;
}

int64_t kafka_reader_assign(kafka_reader *reader, bool first)
{
    reader->distrusted = NEAP_NO_OFFSET;
    reader->checked_requests = reader->consumer->metadata_requests;
    reader->assigned = true;
    reader->assigned_at_ms = kafka_now_ms();
    reader->quiet = false;
    reader->current = first;
    return begin_check(reader);
}

/* Pausing would be simpler, but resuming is slow, and rewinds in older versions. */
void kafka_reader_unassign(kafka_reader *reader)
{
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(1);
    rd_kafka_topic_partition_list_add(list, reader->topic->name, reader->partition);
    rd_kafka_error_destroy(rd_kafka_incremental_unassign(reader->consumer->client, list));
    rd_kafka_topic_partition_list_destroy(list);
    reader->assigned = false;
}

bool kafka_reader_needs_check(const kafka_reader *reader, uint64_t metadata_requests, bool backlog)
{
    /* A check under way will do, unless its record may have been queued since before the request. */
    bool covered = reader->check && (!backlog || kafka_now_ms() - reader->assigned_at_ms < FRESH_CHECK_MS);
    return !covered && reader->checked_requests < metadata_requests && latest_record(reader).offset >= 0;
}

static void advance(kafka_reader *reader, int64_t offset)
{
    if (offset > reader->fetched)
        reader->fetched = offset < reader->bound ? offset : reader->bound;
    reader->current = true;
}

void kafka_reader_take_record(kafka_reader *reader, const neap_record *record)
{
    reader->quiet = false;
    reader->received = true;
    if ((reader->check || record->offset < reader->fetched) && !check_record(reader, record))
        return;
    if (record->offset < reader->bound)
        reader->newest = neap_queue_push(&reader->queue, record);
    reader->delivered = record->offset + 1;
    advance(reader, record->offset + 1);
}

bool kafka_reader_take_error(kafka_reader *reader, const rd_kafka_message_t *message)
{
    kafka_context *context = reader->consumer->callbacks.context;
    if (message->offset >= reader->distrusted)
        reader->distrusted = message->offset + 1;
    switch (message->err) {
    case RD_KAFKA_RESP_ERR__PARTITION_EOF:
        /* A new leader may take a moment to get as far as the old one. */
        if (reader->check && message->offset > reader->latest.offset)
            end_check_without_record(reader);
        if (!reader->check && reader->state != KAFKA_AT_GAP)
            advance(reader, message->offset);
        reader->quiet = true;
        reader->received = false;
        break;
    case RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET:
        /* Retention may have deleted only the record that is being checked. */
        if (reader->check == KAFKA_CHECK_RECORD) {
            reader->check = KAFKA_CHECK_TRIMMED;
            return true;
        }
        reader->check = KAFKA_CHECK_NONE;
        reader->state = KAFKA_AT_GAP;
        reader->known->read.gap = true;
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
        reader->state = KAFKA_BROKEN;
        kafka_context_fail(
            context, "cannot read partition %" PRId32 " of the topic '%s' at offset %" PRId64 ": %s",
            reader->partition, reader->topic->name, reader->fetched, rd_kafka_message_errstr(message));
        break;
    default:
        if (!kafka_fail_if_fatal(context, message->err, "Read", "read the topic '%s'", reader->topic->name))
            neap_log(NEAP_LOG_DEBUG, "reading the topic '%s': %s", reader->topic->name,
                     rd_kafka_message_errstr(message));
    }
    return false;
}

/* Markers never reach the application, but they move librdkafka's position. From 2.1.0 to 2.13.0 so does an
 * event such as the end of the partition, as if it were a record. */
static void pass_markers(kafka_reader *reader)
{
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(1);
    const rd_kafka_topic_partition_t *entry =
        rd_kafka_topic_partition_list_add(list, reader->topic->name, reader->partition);
    if (!rd_kafka_position(reader->consumer->client, list) && entry->offset > reader->distrusted &&
        entry->offset <= reader->high)
        advance(reader, entry->offset);
    rd_kafka_topic_partition_list_destroy(list);
}

/* Brings `high` up to date, and moves `fetched` past transaction markers. */
static void refresh_position(kafka_reader *reader)
{
    const kafka_consumer *consumer = reader->consumer;
    if (reader->high_round == consumer->round || !reader->assigned || !reader->current ||
        reader->state != KAFKA_READING || reader->check)
        return;
    reader->high_round = consumer->round;
    int64_t low, high;
    if (!rd_kafka_get_watermark_offsets(consumer->client, reader->topic->name, reader->partition, &low,
                                        &high) &&
        high >= 0)
        reader->known->read.high = reader->high = high;
    /* In a backlog the next record is about to say the same. */
    bool near_end = reader->high - reader->fetched < 64 || reader->bound - reader->fetched < 64;
    if (reader->fetched < reader->high && reader->fetched < reader->bound && (consumer->drained || near_end))
        pass_markers(reader);
}

/* librdkafka reports the end of a partition only after another long poll, which is too late for a flush. */
void kafka_reader_end_burst(kafka_reader *reader)
{
    if (reader->received && !reader->consumer->size.last_was_full) {
        refresh_position(reader);
        reader->quiet = reader->high - reader->fetched <= QUIET_OFFSETS;
    }
    reader->received = false;
}

neap_read kafka_reader_peek(neap_reader *opaque, const neap_record **record)
{
    kafka_reader *reader = (kafka_reader *)opaque;
    if (reader->queue.count > 0) {
        *record = neap_queue_front(&reader->queue);
        return NEAP_READ_RECORD;
    }
    refresh_position(reader);
    if (reader->state == KAFKA_AT_GAP)
        return NEAP_READ_GAP;
    if (reader->fetched >= reader->bound && !reader->check)
        return NEAP_READ_END;
    reader->starved_round = reader->consumer->round;
    if (reader->high < 0 || !reader->assigned || reader->check)
        return NEAP_READ_BEHIND;
    /* A position past the end is a gap that the broker is about to report. */
    if (reader->fetched == reader->high)
        return NEAP_READ_HEAD;
    return reader->quiet && reader->consumer->drained && !reader->consumer->size.last_was_full
               ? NEAP_READ_QUIET
               : NEAP_READ_BEHIND;
}

void kafka_reader_pop(neap_reader *opaque)
{
    kafka_reader *reader = (kafka_reader *)opaque;
    reader->popped = neap_queue_front(&reader->queue);
    if (!neap_queue_front_outlasts_pop(&reader->queue))
        fingerprint_popped(reader);
    neap_queue_pop(&reader->queue);
    reader->pops++;
}

int64_t kafka_reader_position(neap_reader *opaque)
{
    kafka_reader *reader = (kafka_reader *)opaque;
    if (reader->queue.count > 0)
        return neap_queue_front(&reader->queue)->offset;
    refresh_position(reader);
    return reader->fetched;
}

int64_t kafka_reader_lag(neap_reader *opaque)
{
    kafka_reader *reader = (kafka_reader *)opaque;
    refresh_position(reader);
    int64_t queued = (int64_t)reader->queue.count;
    if (reader->fetched >= reader->bound)
        return queued;
    if (reader->high < 0)
        return -1;
    int64_t end = reader->high < reader->bound ? reader->high : reader->bound;
    return queued + (end > reader->fetched ? end - reader->fetched : 0);
}

void kafka_reader_expect(neap_reader *opaque, neap_fingerprint record)
{
    kafka_reader *reader = (kafka_reader *)opaque;
    reader->known->read.popped = reader->known->read.given = record;
    begin_check(reader);
}

/* A checkpoint may stay behind what was popped, as for a batch. A record that is ahead of one serves a later
 * one. */
neap_fingerprint kafka_reader_fingerprint(kafka_partition *known, int64_t offset)
{
    if (known->read.reader)
        fingerprint_popped(known->read.reader);
    if (known->read.popped.offset < offset)
        return known->read.given = known->read.popped;
    if (known->read.ahead.offset < offset) {
        if (known->read.ahead.offset > known->read.given.offset)
            known->read.given = known->read.ahead;
        known->read.ahead = known->read.popped;
    }
    return known->read.given.offset < offset ? known->read.given : NEAP_NO_FINGERPRINT;
}

static bool is_behind_transaction(const kafka_reader *reader)
{
    int64_t stable_end = reader->known->stable_end;
    return !reader->check && stable_end >= 0 && stable_end <= reader->fetched &&
           reader->known->end > stable_end;
}

bool kafka_reader_watch(kafka_reader *reader, int64_t now_ms)
{
    kafka_partition *known = reader->known;
    refresh_position(reader);
    bool behind = reader->check || known->end > reader->fetched || reader->high > reader->fetched;
    bool waits = reader->queue.count == 0 && !kafka_reader_is_finished(reader) &&
                 (behind || now_ms - known->end_at_ms > SILENCE_MS);
    bool moved = reader->fetched != reader->watched_offset;
    reader->watched_offset = reader->fetched;
    known->read.stuck = waits && !moved && reader->waits_since_ms;
    if (!known->read.stuck)
        reader->waits_since_ms = waits ? now_ms : 0;
    return known->read.stuck && !is_behind_transaction(reader) && reader->consumer->drained &&
           (known->stable_end >= 0 || now_ms - reader->waits_since_ms > SILENCE_MS);
}

bool kafka_reader_obstacle(const kafka_partition *known, neap_obstacle *obstacle)
{
    const kafka_reader *reader = known->read.reader;
    if (!reader || !known->read.stuck || reader->fetched != reader->watched_offset)
        return false;
    int64_t now_ms = kafka_now_ms();
    bool silent = now_ms - known->end_at_ms > SILENCE_MS;
    obstacle->waited_ms = now_ms - reader->waits_since_ms;
    if (!silent && is_behind_transaction(reader)) {
        kafka_set_cause(obstacle, NEAP_WAIT_TRANSACTION,
                        "someone's open transaction, at offset %" PRId64 " in partition %d of the topic '%s'",
                        reader->fetched, reader->partition, reader->topic->name);
        return true;
    }
    kafka_set_cause(obstacle, NEAP_WAIT_BROKER,
                    "a broker to send offset %" PRId64 " in partition %d of the topic '%s'", reader->fetched,
                    reader->partition, reader->topic->name);
    /* Its records may be queued behind those of a slow task, and a transaction may not have been asked about
     * yet. */
    return silent ||
           (reader->consumer->drained && (known->stable_end >= 0 || obstacle->waited_ms > SILENCE_MS));
}
