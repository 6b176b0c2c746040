/* Ties a job's streams to the files of the command line, and resumes from a checkpoint. No output is emptied
 * or cut until every check has passed. */
#include "files.h"

#include <inttypes.h>
#include <stdlib.h>

#include "neap/log.h"
#include "neap/text.h"

#define REWIND_BYTES NEAP_MIB

typedef struct {
    file_system *files;
    const neap_job *job;
    const neap_files_options *options;
    neap_error *error;
} opening;

static bool is_read_from_files(const neap_stream *stream)
{
    return stream->role == NEAP_STREAM_INPUT || stream->role == NEAP_STREAM_TABLE ||
           stream->role == NEAP_STREAM_GLOBAL_TABLE;
}

static bool check_id(const char *flag, const char *id, const neap_stream *streams, int count,
                     neap_error *error)
{
    const char **known = neap_alloc((size_t)count, sizeof *known);
    size_t known_count = 0;
    neap_buffer list = {0};
    bool found = false;
    for (const neap_stream *stream = streams; stream < streams + count; stream++) {
        if (!is_read_from_files(stream) && stream->role != NEAP_STREAM_OUTPUT)
            continue;
        found = found || strcmp(stream->id, id) == 0;
        neap_buffer_printf(&list, "%s%s", known_count ? ", " : "", stream->id);
        known[known_count++] = stream->id;
    }
    if (!found && known_count == 0)
        neap_error_set(error, "--%s %s: the job has no %ss", flag, id, flag);
    else if (!found)
        neap_error_set(error, "--%s %s: the job has no %s '%s'; did you mean '%s'? It has: %s", flag, id,
                       flag, id, neap_text_nearest(id, known, known_count), list.data);
    neap_buffer_free(&list);
    free(known);
    return found;
}

static int32_t count_files(const neap_file_binding *bindings, size_t count, const char *id)
{
    int32_t found = 0;
    for (size_t i = 0; i < count; i++)
        found += strcmp(bindings[i].id, id) == 0;
    return found;
}

static bool check_bindings(const opening *at)
{
    const neap_job *job = at->job;
    const neap_files_options *options = at->options;
    for (size_t i = 0; i < options->input_count; i++)
        if (!check_id("input", options->inputs[i].id, job->sources, job->source_count, at->error))
            return false;
    for (size_t i = 0; i < options->output_count; i++)
        if (!check_id("output", options->outputs[i].id, job->outputs, job->output_count, at->error))
            return false;

    for (int i = 0; i < job->input_count; i++) {
        int32_t count = count_files(options->inputs, options->input_count, job->sources[i].id);
        if (job->sources[i].role == NEAP_STREAM_INPUT && count > at->files->task_count)
            at->files->task_count = count;
    }
    return at->files->task_count > 0 ||
           neap_fail(at->error,
                     "no input is given: read a file with --input %s=PATH, or Kafka with --brokers HOST:PORT",
                     job->sources[0].id);
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* The first input, other than `except`, that is this very file. */
static const neap_file_input *input_at(const file_system *files, const struct stat *identity,
                                       const neap_file_input *except)
{
    for (const file_source *source = files->sources; source < files->sources + files->source_count; source++)
        for (int32_t i = 0; i < source->partition_count; i++) {
            const neap_file_input *input = source->partitions[i].input;
            if (input && input != except && is_same_file(&input->identity, identity))
                return input;
        }
    return NULL;
}

static bool open_input(const opening *at, const neap_stream *stream, file_partition *partition, int32_t index)
{
    const neap_file_binding *binding = at->options->inputs;
    while (strcmp(binding->id, stream->id) != 0 || index-- > 0)
        binding++;
    neap_file_input *input = partition->input = neap_alloc(1, sizeof *input);
    if (!neap_file_input_open(input, binding->path, stream, at->options, at->error))
        return false;

    const neap_file_input *twin = input_at(at->files, &input->identity, input);
    bool consumed = S_ISFIFO(input->identity.st_mode) || (input->is_standard && twin && twin->is_standard);
    return !twin || !consumed || input->lines.seekable ||
           neap_fail(at->error, "%s can be read only once, but '%s' would read it again; save it to a file",
                     input->name, stream->id);
}

static bool open_source(const opening *at, int index)
{
    file_system *files = at->files;
    const neap_stream *stream = &at->job->sources[index];
    file_source *source = &files->sources[index];
    bool from_files = is_read_from_files(stream);
    int32_t given = count_files(at->options->inputs, at->options->input_count, stream->id);
    int32_t count = from_files ? given : files->task_count;

    /* Nothing says how a table's only file would be partitioned, so every task reads all of it. */
    if (stream->role == NEAP_STREAM_TABLE && given == 1)
        count = files->task_count;
    if (stream->role == NEAP_STREAM_TABLE && count != 0 && count != files->task_count)
        return neap_fail(at->error,
                         "table '%s' is given %" PRId32 " files, but the inputs have %" PRId32
                         " partitions; give it one file, or one for each partition",
                         stream->id, given, files->task_count);

    *source =
        (file_source){neap_strdup(stream->id), neap_alloc((size_t)count, sizeof(file_partition)), count};
    for (int32_t i = 0; i < count; i++) {
        file_partition *partition = &source->partitions[i];
        *partition = (file_partition){.files = files,
                                      .role = stream->role,
                                      .must_catch_up = stream->bootstrap || stream->role != NEAP_STREAM_INPUT,
                                      .record = {.partition = i, .source = (int16_t)index}};
        if (from_files && !open_input(at, stream, partition, i % given))
            return false;
    }
    return true;
}

/* Outputs that name one file share it. */
static neap_file_output *open_output(const opening *at, const char *path, bool used)
{
    neap_file_output *output = neap_file_output_open(path, at->error);
    if (!output)
        return NULL;
    const neap_file_input *input = input_at(at->files, &output->identity, NULL);
    if (used && input && S_ISREG(output->identity.st_mode)) {
        neap_error_set(at->error, "%s is also the input %s, which writing would destroy; name another file",
                       output->name, input->name);
        neap_file_output_close(output);
        return NULL;
    }
    neap_file_output **link = &at->files->outputs;
    while (*link && !is_same_file(&(*link)->identity, &output->identity))
        link = &(*link)->next;
    if (*link)
        neap_file_output_close(output);
    else
        *link = output;
    return *link;
}

static bool open_outputs(const opening *at)
{
    const neap_files_options *options = at->options;
    bool any_unnamed = false;
    for (const neap_stream *stream = at->job->outputs; stream < at->job->outputs + at->job->output_count;
         stream++) {
        if (stream->role != NEAP_STREAM_OUTPUT)
            continue;
        int32_t count = count_files(options->outputs, options->output_count, stream->id);
        any_unnamed = any_unnamed || count == 0;
        if (count == 0)
            continue;

        file_route *route = neap_alloc(1, sizeof *route);
        *route = (file_route){at->files->routes, neap_strdup(stream->id),
                              neap_alloc((size_t)count, sizeof *route->outputs), 0};
        at->files->routes = route;
        for (size_t i = 0; i < options->output_count; i++)
            if (strcmp(options->outputs[i].id, stream->id) == 0 &&
                !(route->outputs[route->output_count++] = open_output(at, options->outputs[i].path, true)))
                return false;
    }
    /* A reload may add an output, so this one is always ready. */
    at->files->standard_output = open_output(at, "-", any_unnamed);
    return at->files->standard_output != NULL;
}

static bool open_files(const opening *at)
{
    if (!check_bindings(at))
        return false;
    for (int i = 0; i < at->job->source_count; i++)
        if (!open_source(at, i))
            return false;
    return open_outputs(at);
}

static bool resume_partition(const opening *at, const char *id, int32_t index, file_partition *partition)
{
    neap_file_checkpoint *checkpoint = &at->files->checkpoint;
    if (partition->role == NEAP_STREAM_INPUT) {
        partition->part = neap_checkpoint_part(checkpoint, NEAP_PART_INPUT, id, index);
        return neap_file_input_resume(partition->input, partition->part, at->error);
    }
    if (partition->input)
        return true;

    bool repartition = partition->role == NEAP_STREAM_REPARTITION;
    size_t batch_bytes = at->job->methods & NEAP_HAS_PUT ? (size_t)at->job->batch_bytes : 0;
    partition->part =
        neap_checkpoint_part(checkpoint, repartition ? NEAP_PART_QUEUE : NEAP_PART_CHANGELOG, id, index);
    partition->queue = (neap_file_queue){.part = partition->part,
                                         .rewind_bytes = repartition ? REWIND_BYTES + batch_bytes : SIZE_MAX,
                                         .position = partition->part->oldest};
    partition->committed_end = partition->part->end;
    at->files->base.commits_cover_output |= repartition;
    return true;
}

/* A run that resumes over the same files keeps its horizon, so it does just what the killed one would have.
 */
static void advance_horizon(file_system *files)
{
    uint64_t input_bytes = 0;
    bool piped = false;
    for (const file_source *source = files->sources; source < files->sources + files->source_count; source++)
        for (int32_t i = 0; i < source->partition_count; i++)
            if (source->partitions[i].role == NEAP_STREAM_INPUT) {
                input_bytes += (uint64_t)source->partitions[i].input->identity.st_size;
                piped = piped || !source->partitions[i].input->lines.seekable;
            }
    files->checkpoint.horizon += piped || input_bytes != files->checkpoint.input_bytes;
    files->checkpoint.input_bytes = input_bytes;
}

static void report_absent_stores(const opening *at)
{
    for (const neap_part *part = at->files->checkpoint.parts; part; part = part->next) {
        bool absent = part->kind == NEAP_PART_CHANGELOG && part->partition == 0 && part->end > 0;
        for (int i = 0; absent && i < at->job->store_count; i++)
            absent = strcmp(at->job->stores[i].name, part->id) != 0;
        if (absent)
            neap_log(
                NEAP_LOG_WARN,
                "the job no longer has the store '%s'. Its data stays in %s, and comes back with that name",
                part->id, at->files->state_folder);
    }
}

static bool resume(const opening *at)
{
    file_system *files = at->files;
    if (files->state_folder && !neap_checkpoint_load(&files->checkpoint, files->state_folder, at->error))
        return false;
    advance_horizon(files);
    report_absent_stores(at);
    for (const neap_part *part = files->checkpoint.parts; part; part = part->next)
        if (part->kind == NEAP_PART_QUEUE && part->partition >= files->task_count && part->records.size > 0)
            return neap_fail(at->error,
                             "the last run left records in partition %" PRId32 " of '%s'; give as many input "
                             "files as it had, or use another --state-dir",
                             part->partition, part->id);

    for (const file_source *source = files->sources; source < files->sources + files->source_count; source++)
        for (int32_t i = 0; i < source->partition_count; i++)
            if (!resume_partition(at, source->id, i, &source->partitions[i]))
                return false;
    for (const file_route *route = files->routes; route; route = route->next)
        for (int32_t i = 0; i < route->output_count; i++) {
            neap_file_output *output = route->outputs[i];
            if (output->part || output->is_standard || !S_ISREG(output->identity.st_mode))
                continue;
            if (!neap_file_output_resume(output, &files->checkpoint, route->id, i, at->error))
                return false;
        }

    for (neap_file_output *output = files->outputs; output; output = output->next)
        if (!neap_file_output_rewind(output, at->error))
            return false;
    /* Saved at once, so that a crash cannot leave a new output unknown to the checkpoint. */
    return !files->state_folder || neap_checkpoint_save(&files->checkpoint, files->state_folder, at->error);
}

neap_system *neap_files_open(const neap_job *job, const neap_files_options *options, bool *usage,
                             neap_error *error)
{
    file_system *files = neap_alloc(1, sizeof *files);
    files->base = (neap_system){.methods = &neap_files_methods,
                                .commits_cover_output = options->state_folder || job->exactly_once,
                                .short_changelogs = true,
                                .replayable = true};
    files->output_format = options->output_format;
    files->state_folder = options->state_folder ? neap_strdup(options->state_folder) : NULL;
    files->follow = options->follow;
    files->wake_ups = 1;
    files->sources = neap_alloc((size_t)job->source_count, sizeof *files->sources);
    files->source_count = job->source_count;

    opening at = {files, job, options, error};
    bool watching = neap_file_watch_open(&files->watch, error);
    *usage = watching && !open_files(&at);
    if (!watching || *usage || !resume(&at)) {
        neap_files_methods.destroy(&files->base);
        return NULL;
    }
    files->base.descriptor = files->watch.descriptor;
    files->tasks = neap_alloc((size_t)files->task_count, sizeof *files->tasks);
    for (int32_t i = 0; i < files->task_count; i++)
        files->tasks[i] = i;
    return &files->base;
}
