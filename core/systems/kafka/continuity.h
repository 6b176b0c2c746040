/* Checks that what a reader is given goes on from what it had, without relying on librdkafka for that.
 *
 * Each time that its partition is assigned, the reader starts at the last record that it had, and finds that
 * record unchanged or reports a gap. A partition is assigned again whenever its consumer has had to ask for
 * metadata, as it does when a topic is deleted or a leader changes. So a topic that was made again, or a log
 * that was truncated and has grown back, is a gap on any version of the library.
 *
 * Only librdkafka can tell that an offset is a transaction marker. If a record then arrives at that offset,
 * the job fails, and its last checkpoint goes back to the record. */
#ifndef NEAP_KAFKA_CONTINUITY_H
#define NEAP_KAFKA_CONTINUITY_H

#include <endian.h>

#include "reader.h"

/* docs/formats.md describes the hash. It looks at so little that it can be taken of every record. */
static inline neap_fingerprint kafka_fingerprint(const neap_record *record)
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

/* The last record that the reader had, or was told to expect. */
static inline neap_fingerprint kafka_reader_latest(const kafka_reader *reader)
{
    return reader->queue.count > 0 ? kafka_fingerprint(reader->newest) : reader->known->popped;
}

/* The offset at which to assign the reader's partition. */
int64_t kafka_continuity_begin(kafka_reader *reader);
/* For a record that is not simply the next. False if it is not to be queued. */
bool kafka_continuity_admit(kafka_reader *reader, const neap_record *record);
/* The partition has no more records for now, and ends at `offset`. */
void kafka_continuity_note_end(kafka_reader *reader, int64_t offset);
/* The offset that was fetched is not in the log. True if the partition is to be assigned again; else it is a
 * gap. */
bool kafka_continuity_note_out_of_range(kafka_reader *reader);

#endif
