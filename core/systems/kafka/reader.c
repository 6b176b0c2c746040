#include "reader.h"

#include <inttypes.h>

#include "continuity.h"
#include "diagnosis.h"

/* The metadata thread asks for each end every few seconds. */
#define SILENCE_MS 7000

static kafka_reader *reader_of(neap_reader *reader)
{
    return (kafka_reader *)reader;
}

/* Markers never reach the application, but they move librdkafka's position. From 2.1.0 to 2.13.0 so does an
 * event such as the end of the partition, as if it were a record. */
static void pass_markers(kafka_reader *reader)
{
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(1);
    const rd_kafka_topic_partition_t *entry =
        rd_kafka_topic_partition_list_add(list, reader->topic->name, reader->partition);
    if (!rd_kafka_position(reader->fetcher->client, list) && entry->offset > reader->fetched &&
        entry->offset > reader->distrusted && entry->offset <= reader->high)
        reader->fetched = entry->offset < reader->bound ? entry->offset : reader->bound;
    rd_kafka_topic_partition_list_destroy(list);
}

void kafka_reader_look(kafka_reader *reader)
{
    kafka_fetcher *fetcher = reader->fetcher;
    if (reader->looked_at == fetcher->round || !reader->assigned || !reader->current || reader->broken ||
        reader->gap || reader->check)
        return;
    reader->looked_at = fetcher->round;
    int64_t low, high;
    if (!rd_kafka_get_watermark_offsets(fetcher->client, reader->topic->name, reader->partition, &low,
                                        &high) &&
        high >= 0)
        reader->known->high = reader->high = high;
    /* In a backlog the next record is about to say the same. */
    bool near_end = reader->high - reader->fetched < 64 || reader->bound - reader->fetched < 64;
    if (reader->fetched < reader->high && reader->fetched < reader->bound && (fetcher->dry || near_end))
        pass_markers(reader);
}

neap_read kafka_reader_peek(neap_reader *opaque, const neap_record **record)
{
    kafka_reader *reader = reader_of(opaque);
    if (reader->queue.count > 0) {
        *record = neap_queue_front(&reader->queue);
        return NEAP_READ_RECORD;
    }
    kafka_reader_look(reader);
    if (reader->gap)
        return NEAP_READ_GAP;
    if (reader->fetched >= reader->bound && !reader->check)
        return NEAP_READ_END;
    reader->fetcher->wanted = true;
    if (reader->high < 0 || !reader->assigned || reader->check)
        return NEAP_READ_BEHIND;
    /* A position past the end is a gap that the broker is about to report. */
    if (reader->fetched == reader->high)
        return NEAP_READ_HEAD;
    return reader->quiet && reader->fetcher->dry && !reader->fetcher->size.cut_short ? NEAP_READ_QUIET
                                                                                     : NEAP_READ_BEHIND;
}

void kafka_reader_pop(neap_reader *opaque)
{
    kafka_reader *reader = reader_of(opaque);
    reader->known->popped = kafka_fingerprint(neap_queue_front(&reader->queue));
    neap_queue_pop(&reader->queue);
    reader->popped = true;
}

int64_t kafka_reader_position(neap_reader *opaque)
{
    kafka_reader *reader = reader_of(opaque);
    if (reader->queue.count > 0)
        return neap_queue_front(&reader->queue)->offset;
    kafka_reader_look(reader);
    return reader->fetched;
}

int64_t kafka_reader_lag(neap_reader *opaque)
{
    kafka_reader *reader = reader_of(opaque);
    kafka_reader_look(reader);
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
    kafka_reader *reader = reader_of(opaque);
    reader->known->popped = reader->known->given = record;
    kafka_continuity_begin(reader);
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
    kafka_reader_look(reader);
    bool behind = reader->check || known->end > reader->fetched || reader->high > reader->fetched;
    bool waits = reader->queue.count == 0 && !kafka_reader_is_finished(reader) &&
                 (behind || now_ms - known->end_at_ms > SILENCE_MS);
    bool moved = reader->fetched != reader->watched_offset;
    reader->watched_offset = reader->fetched;
    known->stuck = waits && !moved && reader->waits_since_ms;
    if (!known->stuck)
        reader->waits_since_ms = waits ? now_ms : 0;
    return known->stuck && !is_behind_transaction(reader) && reader->fetcher->dry &&
           (known->stable_end >= 0 || now_ms - reader->waits_since_ms > SILENCE_MS);
}

bool kafka_reader_obstacle(const kafka_partition *known, neap_obstacle *obstacle)
{
    const kafka_reader *reader = known->reader;
    if (!reader || !known->stuck || reader->fetched != reader->watched_offset)
        return false;
    int64_t now_ms = kafka_now_ms();
    bool silent = now_ms - known->end_at_ms > SILENCE_MS;
    obstacle->waited_ms = now_ms - reader->waits_since_ms;
    if (!silent && is_behind_transaction(reader)) {
        kafka_blame(obstacle, NEAP_WAIT_TRANSACTION,
                    "someone's open transaction, at offset %" PRId64 " in partition %d of the topic '%s'",
                    reader->fetched, reader->partition, reader->topic->name);
        return true;
    }
    kafka_blame(obstacle, NEAP_WAIT_BROKER,
                "a broker to send offset %" PRId64 " in partition %d of the topic '%s'", reader->fetched,
                reader->partition, reader->topic->name);
    /* Its records may be queued behind those of a slow task, and a transaction may not have been asked about
     * yet. */
    return silent || (reader->fetcher->dry && (known->stable_end >= 0 || obstacle->waited_ms > SILENCE_MS));
}
