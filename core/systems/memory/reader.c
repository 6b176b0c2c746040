#include "reader.h"

#include <assert.h>
#include <stdlib.h>

typedef struct {
    const neap_cluster *cluster;
    const neap_faults *faults;
    const memory_log *log;
    int source;
    int64_t position;
    neap_record record;
    neap_buffer headers; /* A copy of the record's, since restoring its time changes them. */
    bool is_input, holding;
} memory_reader;

neap_reader *neap_memory_open(const neap_cluster *cluster, const neap_faults *faults, const memory_log *log,
                              int source, bool is_input, int64_t offset)
{
    memory_reader *reader = neap_alloc(1, sizeof *reader);
    *reader = (memory_reader){.cluster = cluster,
                              .faults = faults,
                              .log = log,
                              .source = source,
                              .is_input = is_input,
                              .position = offset == NEAP_UNKNOWN_END ? log->end : offset};
    return (neap_reader *)reader;
}

void neap_memory_close(neap_system *system, neap_reader *handle)
{
    (void)system;
    neap_buffer_free(&((memory_reader *)handle)->headers);
    free(handle);
}

static bool is_bounded(const memory_reader *reader)
{
    return reader->is_input && reader->cluster->inputs_ended;
}

static int64_t end_of(const memory_reader *reader)
{
    return is_bounded(reader) ? reader->log->input_end : reader->log->end;
}

/* The index of the first record at or after `offset`. */
static size_t index_of(const memory_log *log, int64_t offset)
{
    size_t low = 0, high = log->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (log->records[middle]->offset < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

neap_read neap_memory_peek(neap_reader *handle, const neap_record **record)
{
    memory_reader *reader = (memory_reader *)handle;
    const memory_log *log = reader->log;
    if (!reader->holding) {
        if (reader->faults->hold_reads)
            return NEAP_READ_BEHIND;
        if (reader->position < log->oldest || reader->position > log->end)
            return NEAP_READ_GAP;

        size_t index = index_of(log, reader->position);
        int64_t end = end_of(reader);
        if (index == log->count || log->records[index]->offset >= end) {
            reader->position = reader->position > end ? reader->position : end;
            return is_bounded(reader) ? NEAP_READ_END : NEAP_READ_HEAD;
        }
        reader->record = *log->records[index];
        reader->record.source = (int16_t)reader->source;
        if (reader->record.headers.size > 0) {
            reader->headers.size = 0;
            neap_buffer_append(&reader->headers, reader->record.headers.data, reader->record.headers.size);
            reader->record.headers = neap_buffer_bytes(&reader->headers);
            neap_record_take_time_header(&reader->record);
        }
        reader->holding = true;
    }
    *record = &reader->record;
    return NEAP_READ_RECORD;
}

void neap_memory_pop(neap_reader *handle)
{
    memory_reader *reader = (memory_reader *)handle;
    assert(reader->holding);
    reader->holding = false;
    reader->position = reader->record.offset + 1;
}

int64_t neap_memory_position(neap_reader *handle)
{
    return ((memory_reader *)handle)->position;
}

int64_t neap_memory_lag(neap_reader *handle)
{
    const memory_reader *reader = (memory_reader *)handle;
    size_t first = index_of(reader->log, reader->position);
    size_t last = index_of(reader->log, end_of(reader));
    return last > first ? (int64_t)(last - first) : 0;
}
