/* The run loop's readers, over files and queues. */
#include "files.h"

#include <inttypes.h>

#include "neap/log.h"

static void break_reader(file_partition *reader, const neap_error *error)
{
    reader->broken = true;
    neap_files_fail(reader->files, error);
}

neap_reader *neap_files_open_reader(neap_system *system, int source, int32_t partition, int64_t offset)
{
    const file_source *owner = &((file_system *)system)->sources[source];
    file_partition *reader = &owner->partitions[partition];
    neap_file_input *input = reader->input;
    reader->holding = false;
    reader->dry_since = 0;

    neap_error error;
    if (input && !neap_file_input_seek(input, offset, &error)) {
        break_reader(reader, &error);
    } else if (input && !input->lines.seekable && input->wanted > input->next.offset) {
        neap_log(NEAP_LOG_INFO, "%s: passing over the first %" PRId64 " records", input->name, input->wanted);
    } else if (!input && !neap_file_queue_seek(&reader->queue, offset) &&
               reader->role == NEAP_STREAM_REPARTITION && offset < reader->part->oldest) {
        neap_error_set(&error, "cannot go back to record %" PRId64 " of '%s' in this run; run the job again",
                       offset, owner->id);
        break_reader(reader, &error);
    }
    return (neap_reader *)reader;
}

void neap_files_close_reader(neap_system *system, neap_reader *handle)
{
    (void)system;
    ((file_partition *)handle)->holding = false;
}

/* A pause in a pipe looks like its head. But in a bounded run, what must catch up waits for the real end. */
static neap_read dry_result(const file_partition *reader)
{
    const neap_lines *lines = &reader->input->lines;
    if (lines->seekable || !reader->must_catch_up)
        return NEAP_READ_HEAD;
    return lines->follow && lines->mark.byte > 0 ? NEAP_READ_HEAD : NEAP_READ_BEHIND;
}

static neap_read read_input(file_partition *reader)
{
    file_system *files = reader->files;
    neap_file_input *input = reader->input;
    if (reader->dry_since == files->wake_ups)
        return dry_result(reader);

    neap_error error;
    switch (neap_file_input_read(input, &reader->record, &error)) {
    case NEAP_LINE_READY:
        return NEAP_READ_RECORD;
    case NEAP_LINE_PENDING:
        reader->dry_since = files->wake_ups;
        neap_file_watch_arm(&files->watch, &input->lines);
        return dry_result(reader);
    case NEAP_LINE_END:
        return NEAP_READ_END;
    case NEAP_LINE_FAULT:
        break;
    }
    break_reader(reader, &error);
    return NEAP_READ_QUIET;
}

neap_read neap_files_peek(neap_reader *handle, const neap_record **record)
{
    file_partition *reader = (file_partition *)handle;
    if (!reader->holding) {
        if (reader->broken)
            return NEAP_READ_QUIET; /* So a batch of the records before the fault is still delivered. */
        neap_read result = NEAP_READ_RECORD;
        if (reader->input)
            result = read_input(reader);
        else if (!neap_file_queue_read(&reader->queue, &reader->record))
            result = NEAP_READ_HEAD;
        if (result != NEAP_READ_RECORD)
            return result;
        reader->holding = true;
    }
    *record = &reader->record;
    return NEAP_READ_RECORD;
}

void neap_files_pop(neap_reader *handle)
{
    file_partition *reader = (file_partition *)handle;
    reader->holding = false;
    if (reader->input)
        neap_file_input_advance(reader->input);
    else
        neap_file_queue_advance(&reader->queue);
}

int64_t neap_files_position(neap_reader *handle)
{
    const file_partition *reader = (file_partition *)handle;
    return reader->input ? reader->input->wanted : reader->queue.position;
}

int64_t neap_files_lag(neap_reader *handle)
{
    const file_partition *reader = (file_partition *)handle;
    return reader->input ? neap_file_input_lag(reader->input) : reader->part->end - reader->queue.position;
}
