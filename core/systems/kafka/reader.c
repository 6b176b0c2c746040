#include "reader.h"

static kafka_reader *reader_of(neap_reader *reader)
{
    return (kafka_reader *)reader;
}

/* Markers never reach the application, but they move librdkafka's position. */
static void pass_markers(kafka_reader *reader)
{
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(1);
    const rd_kafka_topic_partition_t *entry =
        rd_kafka_topic_partition_list_add(list, reader->topic, reader->partition);
    if (!rd_kafka_position(reader->fetcher->client, list) && entry->offset > reader->fetched)
        reader->fetched = entry->offset < reader->bound ? entry->offset : reader->bound;
    rd_kafka_topic_partition_list_destroy(list);
}

void kafka_reader_look(kafka_reader *reader)
{
    kafka_fetcher *fetcher = reader->fetcher;
    if (reader->looked_at == fetcher->round || !reader->assigned || !reader->current || reader->broken)
        return;
    reader->looked_at = fetcher->round;
    int64_t low, high;
    if (!rd_kafka_get_watermark_offsets(fetcher->client, reader->topic, reader->partition, &low, &high) &&
        high >= 0)
        reader->high = high;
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
    if (reader->fetched >= reader->bound)
        return NEAP_READ_END;
    if (reader->gap)
        return NEAP_READ_GAP;
    reader->fetcher->wanted = true;
    if (reader->high < 0 || !reader->assigned)
        return NEAP_READ_BEHIND;
    /* A position past the end is a gap that the broker is about to report. */
    if (reader->fetched == reader->high)
        return NEAP_READ_HEAD;
    return reader->quiet && reader->fetcher->dry ? NEAP_READ_QUIET : NEAP_READ_BEHIND;
}

void kafka_reader_pop(neap_reader *opaque)
{
    kafka_reader *reader = reader_of(opaque);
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
