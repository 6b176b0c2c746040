#include "continuity.h"

#include <inttypes.h>

int64_t kafka_continuity_begin(kafka_reader *reader)
{
    if (reader->check == KAFKA_CHECK_TRIMMED)
        return reader->fetched;
    reader->latest = kafka_reader_latest(reader);
    bool in_log = reader->latest.offset >= 0 && reader->latest.offset >= reader->known->oldest;
    bool trimmed = reader->latest.offset >= 0 && !in_log;
    reader->check = in_log ? KAFKA_CHECK_RECORD : trimmed ? KAFKA_CHECK_TRIMMED : KAFKA_CHECK_NONE;
    return in_log ? reader->latest.offset : reader->fetched;
}

static void conclude(kafka_reader *reader, bool same_log)
{
    reader->check = KAFKA_CHECK_NONE;
    reader->current = true;
    reader->doubts = reader->fetcher->doubts;
    if (same_log)
        return;
    reader->gap = true;
    reader->known->replaced = true;
    reader->known->gap = true;
}

/* The log goes on after the record's offset, and did not give the record. */
static void conclude_missing(kafka_reader *reader)
{
    int64_t low = -1, high;
    rd_kafka_get_watermark_offsets(reader->fetcher->client, reader->topic->name, reader->partition, &low,
                                   &high);
    bool trimmed = low < 0 || low > reader->latest.offset;
    bool compacted =
        reader->check == KAFKA_CHECK_RECORD && (reader->topic->compacted || !reader->topic->configured);
    conclude(reader, trimmed || compacted);
}

bool kafka_continuity_admit(kafka_reader *reader, const neap_record *record)
{
    if (reader->check && record->offset > reader->latest.offset)
        conclude_missing(reader);
    else if (reader->check && record->offset == reader->latest.offset)
        conclude(reader, kafka_fingerprint(record).hash == reader->latest.hash);
    if (reader->gap || record->offset < reader->delivered)
        return false;
    if (record->offset >= reader->fetched)
        return true;

    reader->fetched = record->offset;
    reader->broken = true;
    kafka_link_fail(
        reader->fetcher->owner.link,
        "librdkafka %s passed over offset %" PRId64 " in partition %" PRId32 " of the topic '%s', which "
        "holds a record. The job stops there rather than lose it; use another version of librdkafka",
        rd_kafka_version_str(), record->offset, reader->partition, reader->topic->name);
    return false;
}

/* A new leader may take a moment to get as far as the old one. */
void kafka_continuity_note_end(kafka_reader *reader, int64_t offset)
{
    if (reader->check && offset > reader->latest.offset)
        conclude_missing(reader);
}

bool kafka_continuity_note_out_of_range(kafka_reader *reader)
{
    bool again = reader->check == KAFKA_CHECK_RECORD;
    reader->check = again ? KAFKA_CHECK_TRIMMED : KAFKA_CHECK_NONE;
    reader->gap = !again;
    reader->known->gap = !again;
    return again;
}
