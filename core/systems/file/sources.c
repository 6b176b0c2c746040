#include "sources.h"

#include <inttypes.h>
#include <stdlib.h>

#include "disk.h"
#include "dump_reader.h"
#include "neap/log.h"
#include "queue.h"

#define REWIND_BYTES NEAP_MIB

/* One partition of a source, and also its reader: the runtime opens each at most once at a time. */
typedef struct neap_file_reader {
    neap_file_sources *sources;
    const neap_stream *stream;
    /* At most one of these; with neither it is a repartition or a changelog, which `queue` holds. */
    neap_file_input *input;
    neap_dump_reader *dumped;
    neap_file_queue queue;

    neap_record record;
    bool holding, broken;
    uint64_t dry_since; /* The count of wake-ups when it last ran dry, or 0. */
} file_reader;

static file_reader *reader_of(const neap_file_sources *sources, int source, int32_t partition)
{
    return &sources->readers[sources->starts[source] + partition];
}

static file_reader *readers_end(const neap_file_sources *sources)
{
    return reader_of(sources, sources->job->source_count, 0);
}

/* NULL for a table. */
static neap_part *part_of(const file_reader *reader)
{
    return reader->input ? reader->input->part : reader->dumped ? reader->dumped->part : reader->queue.part;
}

const neap_file_input *neap_file_sources_find(const neap_file_sources *sources, const struct stat *identity)
{
    for (int i = 0; i < sources->job->source_count; i++) {
        const neap_dump *dump = sources->dumps.each[i].dump;
        if (dump && neap_disk_same_file(&dump->file.identity, identity))
            return &dump->file;
    }
    for (const file_reader *reader = sources->readers; reader < readers_end(sources); reader++)
        if (reader->input && neap_disk_same_file(&reader->input->identity, identity))
            return reader->input;
    return NULL;
}

static bool check_read_once(const neap_file_sources *sources, const neap_file_input *input, bool is_pipe,
                            const char *id, neap_error *error)
{
    const neap_file_input *first = neap_file_sources_find(sources, &input->identity);
    bool consumed = S_ISFIFO(input->identity.st_mode) || (input->is_standard && first->is_standard);
    return first == input || !consumed || !is_pipe ||
           neap_fail(error, "%s can be read only once, but '%s' would read it again; save it to a file",
                     input->name, id);
}

static bool open_input(file_reader *reader, const neap_files_options *options, int32_t index,
                       neap_error *error)
{
    const neap_file_binding *binding = options->inputs;
    while (strcmp(binding->id, reader->stream->id) != 0 || index-- > 0)
        binding++;
    neap_file_input *input = reader->input = neap_alloc(1, sizeof *input);
    return neap_file_input_open(input, binding->path, reader->stream, options, error) &&
           check_read_once(reader->sources, input, !input->lines.seekable, reader->stream->id, error);
}

static bool open_source(neap_file_sources *sources, int source, const neap_files_options *options,
                        neap_error *error)
{
    const neap_stream *stream = &sources->job->sources[source];
    bool internal = neap_stream_is_internal(stream), table = stream->role == NEAP_STREAM_TABLE;
    const neap_dump_source *found = &sources->dumps.each[source];
    int32_t given = found->file_count;
    /* Nothing says how a table's only file would be partitioned, so every task reads all of it. */
    int32_t count = internal || (table && given == 1) ? sources->task_count
                    : found->dump                     ? found->partition_count
                                                      : given;
    if (table && count != 0 && count != sources->task_count)
        return neap_fail(error,
                         "table '%s' is given %" PRId32 " files, but the inputs have %" PRId32
                         " partitions; give it one file, or one for each partition",
                         stream->id, given, sources->task_count);

    for (int later = source + 1; later <= sources->job->source_count; later++)
        sources->starts[later] += count;
    for (int32_t i = 0; i < count; i++) {
        file_reader *reader = reader_of(sources, source, i);
        *reader = (file_reader){
            .sources = sources, .stream = stream, .record = {.partition = i, .source = (int16_t)source}};
        if (found->dump)
            neap_dump_reader_init(reader->dumped = neap_alloc(1, sizeof *reader->dumped), found->dump, i);
        else if (!internal && !open_input(reader, options, i % given, error))
            return false;
    }
    return true;
}

static bool open_dumps(neap_file_sources *sources, const neap_files_options *options,
                       const neap_file_checkpoint *checkpoint, neap_error *error)
{
    const neap_job *job = sources->job;
    if (!neap_dump_set_open(&sources->dumps, job, options, checkpoint, error))
        return false;
    for (int i = 0; i < job->source_count; i++) {
        const neap_dump *dump = sources->dumps.each[i].dump;
        if (dump && !check_read_once(sources, &dump->file, dump->pipe >= 0, job->sources[i].id, error))
            return false;
    }
    sources->failed = !neap_dump_set_count(&sources->dumps, options, error) ||
                      !neap_dump_set_poll(&sources->dumps, &sources->watch, error);
    return !sources->failed;
}

bool neap_file_sources_open(neap_file_sources *sources, const neap_job *job,
                            const neap_files_options *options, const neap_file_checkpoint *checkpoint,
                            neap_error *error)
{
    *sources =
        (neap_file_sources){.job = job,
                            .readers = neap_alloc(1, sizeof *sources->readers),
                            .starts = neap_alloc((size_t)job->source_count + 1, sizeof *sources->starts),
                            .wake_ups = 1};
    if (!neap_file_watch_open(&sources->watch, error))
        return false;
    if (!open_dumps(sources, options, checkpoint, error))
        return false;
    for (int i = 0; i < job->input_count; i++)
        if (sources->dumps.each[i].partition_count > sources->task_count)
            sources->task_count = sources->dumps.each[i].partition_count;
    if (sources->task_count == 0)
        return neap_fail(
            error, "no input is given: read a file with --input %s=PATH, or Kafka with --brokers HOST:PORT",
            job->sources[0].id);

    size_t most_readers = (size_t)job->source_count * (size_t)sources->task_count + options->input_count;
    free(sources->readers);
    sources->readers = neap_alloc(most_readers, sizeof *sources->readers);
    for (int source = 0; source < job->source_count; source++)
        if (!open_source(sources, source, options, error))
            return false;
    return true;
}

bool neap_file_sources_resume(neap_file_sources *sources, neap_file_checkpoint *checkpoint, neap_error *error)
{
    for (const neap_part *part = checkpoint->parts; part; part = part->next)
        if (part->kind == NEAP_PART_QUEUE && part->partition >= sources->task_count && part->records.size > 0)
            return neap_fail(error,
                             "the last run left records in partition %" PRId32 " of '%s'; give as many input "
                             "files as it had, or use another --state-dir",
                             part->partition, part->id);

    size_t batch_bytes = sources->job->methods & NEAP_HAS_PUT ? (size_t)sources->job->batch_bytes : 0;
    uint64_t input_bytes = 0;
    bool piped = false;
    for (file_reader *reader = sources->readers; reader < readers_end(sources); reader++) {
        const char *id = reader->stream->id;
        int32_t partition = reader->record.partition;
        if (reader->stream->role == NEAP_STREAM_REPARTITION) {
            neap_part *part = neap_checkpoint_file_part(checkpoint, NEAP_PART_QUEUE, id, partition);
            neap_file_queue_init(&reader->queue, part, REWIND_BYTES + batch_bytes);
        } else if (reader->stream->role == NEAP_STREAM_CHANGELOG) {
            neap_part *part = neap_checkpoint_file_part(checkpoint, NEAP_PART_CHANGELOG, id, partition);
            neap_file_queue_init(&reader->queue, part, SIZE_MAX);
        } else if (reader->stream->role == NEAP_STREAM_INPUT && reader->dumped) {
            neap_part *part = neap_checkpoint_file_part(checkpoint, NEAP_PART_DUMP, id, partition);
            if (!neap_dump_reader_resume(reader->dumped, part, error))
                return false;
            const neap_dump *dump = reader->dumped->dump;
            input_bytes += (uint64_t)neap_dump_partition_at(dump, partition)->end_offset;
            piped = piped || !dump->ended;
        } else if (reader->stream->role == NEAP_STREAM_INPUT) {
            neap_part *part = neap_checkpoint_file_part(checkpoint, NEAP_PART_INPUT, id, partition);
            if (!neap_file_input_resume(reader->input, part, error))
                return false;
            input_bytes += (uint64_t)reader->input->identity.st_size;
            piped = piped || !reader->input->lines.seekable;
        }
    }
    neap_checkpoint_file_begin_run(checkpoint, input_bytes, piped);
    return true;
}

void neap_file_sources_close(neap_file_sources *sources)
{
    for (file_reader *reader = sources->readers; reader < readers_end(sources); reader++) {
        if (reader->input)
            neap_file_input_close(reader->input);
        if (reader->dumped)
            neap_dump_reader_free(reader->dumped);
        free(reader->input);
        free(reader->dumped);
        neap_file_queue_free(&reader->queue);
    }
    neap_dump_set_close(&sources->dumps);
    neap_file_watch_close(&sources->watch);
    free(sources->readers);
    free(sources->starts);
}

void neap_file_sources_poll(neap_file_sources *sources)
{
    bool fired = neap_file_watch_fired(&sources->watch);
    sources->queued = false;
    sources->wake_ups += fired;
    if ((fired || sources->dumps.has_backlog) && !sources->failed)
        sources->failed = !neap_dump_set_poll(&sources->dumps, &sources->watch, &sources->failure);
}

void neap_file_sources_append(neap_file_sources *sources, int source, const neap_record *record)
{
    neap_part_append(reader_of(sources, source, record->partition)->queue.part, record);
    sources->queued = true;
}

void neap_file_sources_locate(const neap_file_sources *sources, neap_location *location)
{
    const file_reader *reader = reader_of(sources, location->source, location->partition);
    const neap_part *part = part_of(reader);
    location->oldest = reader->input    ? 0
                       : reader->dumped ? neap_dump_reader_oldest(reader->dumped)
                                        : part->oldest;
    location->end = neap_stream_is_internal(reader->stream) ? part->end : NEAP_UNKNOWN_END;
    location->checkpoint = part ? part->offset : NEAP_NO_OFFSET;
    location->metadata = part && part->metadata ? neap_strdup(part->metadata) : NULL;
    location->tombstone_retention_ms = NEAP_NEVER;
}

static bool commit_position(const neap_file_sources *sources, const neap_position *position,
                            neap_error *error)
{
    file_reader *reader = reader_of(sources, position->source, position->partition);
    neap_part *part = part_of(reader);
    if (reader->input) {
        if (!neap_file_input_commit(reader->input, position->offset, error))
            return false;
    } else if (reader->dumped) {
        if (!neap_dump_reader_commit(reader->dumped, position->offset, error))
            return false;
    } else if (position->offset < part->oldest) {
        return neap_fail(error, "cannot checkpoint so far behind what was read of '%s'", part->id);
    } else {
        neap_file_queue_drop_before(&reader->queue, position->offset);
    }
    neap_part_commit(part, position->offset, position->metadata);
    return true;
}

static void commit_changes(const neap_file_sources *sources, neap_changes *changes)
{
    neap_file_queue *queue = &reader_of(sources, changes->source, changes->partition)->queue;
    neap_file_queue_drop_before(queue, queue->part->end);
    neap_part_reserve(queue->part, changes->pairs.size);
    neap_record record = {0};
    for (neap_bytes pairs = changes->pairs; neap_pairs_next(&pairs, &record.key, &record.value);)
        neap_part_append(queue->part, &record);
    changes->last_offset = queue->part->end - 1;
}

bool neap_file_sources_commit(neap_file_sources *sources, neap_commit *commit, neap_error *error)
{
    for (size_t i = 0; i < commit->position_count; i++)
        if (commit->positions[i].offset >= 0 && !commit_position(sources, &commit->positions[i], error))
            return false;
    for (size_t i = 0; i < commit->changes_count; i++)
        commit_changes(sources, &commit->changes[i]);
    for (file_reader *reader = sources->readers; reader < readers_end(sources); reader++)
        if (reader->stream->role == NEAP_STREAM_REPARTITION)
            neap_file_queue_commit(&reader->queue);
    return true;
}

void neap_file_sources_abort(neap_file_sources *sources)
{
    for (file_reader *reader = sources->readers; reader < readers_end(sources); reader++)
        if (reader->stream->role == NEAP_STREAM_REPARTITION)
            neap_file_queue_abort(&reader->queue);
}

static void break_reader(file_reader *reader, const neap_error *error)
{
    if (!reader->sources->failed)
        reader->sources->failure = *error;
    reader->broken = reader->sources->failed = true;
}

neap_reader *neap_file_reader_open(neap_file_sources *sources, int source, int32_t partition, int64_t offset)
{
    file_reader *reader = reader_of(sources, source, partition);
    neap_file_input *input = reader->input;
    reader->holding = false;
    reader->dry_since = 0;

    neap_error error;
    if (reader->dumped) {
        if (!neap_dump_reader_seek(reader->dumped, offset, &error))
            break_reader(reader, &error);
    } else if (input && !neap_file_input_seek(input, offset, &error)) {
        break_reader(reader, &error);
    } else if (input && !input->lines.seekable && input->wanted > input->next.offset) {
        neap_log(NEAP_LOG_INFO, "%s: passing over the first %" PRId64 " records", input->name, input->wanted);
    } else if (!input && !neap_file_queue_seek(&reader->queue, offset) &&
               reader->stream->role == NEAP_STREAM_REPARTITION && offset < reader->queue.part->oldest) {
        neap_error_set(&error, "cannot go back to record %" PRId64 " of '%s' in this run; run the job again",
                       offset, reader->stream->id);
        break_reader(reader, &error);
    }
    return (neap_reader *)reader;
}

/* A pause in a pipe looks like its head. In a bounded run, a table or a bootstrap input waits for its end. */
static neap_read dry_result(const file_reader *reader)
{
    const neap_lines *lines = &reader->input->lines;
    if (lines->seekable || (reader->stream->role == NEAP_STREAM_INPUT && !reader->stream->bootstrap))
        return NEAP_READ_HEAD;
    return lines->follow && lines->mark.byte > 0 ? NEAP_READ_HEAD : NEAP_READ_BEHIND;
}

static neap_read read_input(file_reader *reader)
{
    neap_file_sources *sources = reader->sources;
    neap_file_input *input = reader->input;
    if (reader->dry_since == sources->wake_ups)
        return dry_result(reader);

    neap_error error;
    switch (neap_file_input_read(input, &reader->record, &error)) {
    case NEAP_LINE_READY:
        return NEAP_READ_RECORD;
    case NEAP_LINE_PENDING:
        reader->dry_since = sources->wake_ups;
        neap_file_watch_arm(&sources->watch, &input->lines);
        return dry_result(reader);
    case NEAP_LINE_END:
        return NEAP_READ_END;
    case NEAP_LINE_FAULT:
        break;
    }
    break_reader(reader, &error);
    return NEAP_READ_QUIET;
}

static neap_read read_dump(file_reader *reader)
{
    const neap_dump *dump = reader->dumped->dump;
    neap_error error;
    neap_line_result result = neap_dump_reader_read(reader->dumped, &reader->record, &error);
    if (result == NEAP_LINE_FAULT) {
        break_reader(reader, &error);
        return NEAP_READ_QUIET;
    }
    if (result != NEAP_LINE_PENDING)
        return result == NEAP_LINE_READY ? NEAP_READ_RECORD : NEAP_READ_END;
    bool awaited = reader->stream->role != NEAP_STREAM_INPUT || reader->stream->bootstrap;
    if (awaited && (reader->sources->dumps.has_backlog || (dump->pipe >= 0 && dump->partition_count == 0)))
        return NEAP_READ_BEHIND;
    return reader->sources->dumps.has_backlog ? NEAP_READ_QUIET : NEAP_READ_HEAD;
}

neap_read neap_file_reader_peek(neap_reader *handle, const neap_record **record)
{
    file_reader *reader = (file_reader *)handle;
    if (!reader->holding) {
        if (reader->broken)
            return NEAP_READ_QUIET; /* So a batch of the records before the fault is still delivered. */
        neap_read result = NEAP_READ_RECORD;
        if (reader->input)
            result = read_input(reader);
        else if (reader->dumped)
            result = read_dump(reader);
        else if (!neap_file_queue_read(&reader->queue, &reader->record))
            result = NEAP_READ_HEAD;
        if (result != NEAP_READ_RECORD)
            return result;
        reader->holding = true;
    }
    *record = &reader->record;
    return NEAP_READ_RECORD;
}

void neap_file_reader_pop(neap_reader *handle)
{
    file_reader *reader = (file_reader *)handle;
    reader->holding = false;
    if (reader->input)
        neap_file_input_advance(reader->input);
    else if (reader->dumped)
        neap_dump_reader_advance(reader->dumped);
    else
        neap_file_queue_advance(&reader->queue);
}

int64_t neap_file_reader_position(neap_reader *handle)
{
    const file_reader *reader = (file_reader *)handle;
    return reader->input    ? reader->input->wanted
           : reader->dumped ? reader->dumped->wanted
                            : reader->queue.position;
}

int64_t neap_file_reader_lag(neap_reader *handle)
{
    const file_reader *reader = (file_reader *)handle;
    if (reader->dumped)
        return neap_dump_reader_lag(reader->dumped);
    return reader->input ? neap_file_input_lag(reader->input)
                         : reader->queue.part->end - reader->queue.position;
}
