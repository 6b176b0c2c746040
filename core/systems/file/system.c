/* The system that the run loop sees: its events, and the order of the steps in a start and in a commit. */
#include <assert.h>
#include <stdlib.h>

#include "destinations.h"
#include "neap/log.h"
#include "neap/text.h"

typedef struct {
    neap_system base;
    neap_file_sources sources;
    neap_file_destinations destinations;
    neap_file_checkpoint checkpoint;
    char *state_folder;
    bool follow;
    int32_t *tasks;

    bool assigned, failure_reported, located; /* For the next poll, like `commit_answer`. */
    enum { NO_ANSWER, COMMITTED, COMMIT_FAILED } commit_answer;
    bool write_failed; /* Some output or a checkpoint is missing, so no commit may succeed. */
    /* The first failure, once a write has failed. It is empty for a closed pipe, which is then not logged. */
    neap_error failure;
} file_system;

static void fail_write(file_system *files, const neap_error *error)
{
    if (!files->write_failed)
        files->failure = files->sources.failed ? files->sources.failure : *error;
    files->write_failed = true;
}

bool neap_files_pipe_closed(const neap_system *system)
{
    for (neap_file_output **file = ((const file_system *)system)->destinations.files; *file; file++)
        if ((*file)->pipe_closed)
            return true;
    return false;
}

static bool has_unreported_failure(const file_system *files)
{
    return (files->write_failed || files->sources.failed) && !files->failure_reported;
}

static bool poll_events(neap_system *system, neap_event *event)
{
    file_system *files = (file_system *)system;
    const char *cause = files->write_failed ? files->failure.message : files->sources.failure.message;
    if (!files->assigned) {
        files->assigned = true;
        *event = (neap_event){NEAP_EVENT_ASSIGNED, files->tasks, (size_t)files->sources.task_count, NULL};
    } else if (has_unreported_failure(files)) {
        files->failure_reported = true;
        *event = (neap_event){.kind = NEAP_EVENT_FAILED, .message = cause};
    } else if (files->commit_answer != NO_ANSWER) {
        *event = (neap_event){.kind = files->commit_answer == COMMITTED ? NEAP_EVENT_COMMITTED
                                                                        : NEAP_EVENT_COMMIT_FAILED,
                              .message = cause};
        files->commit_answer = NO_ANSWER;
    } else if (files->located) {
        files->located = false;
        *event = (neap_event){.kind = NEAP_EVENT_LOCATED};
    } else {
        neap_file_sources_poll(&files->sources);
        return false;
    }
    return true;
}

static int64_t wake_in_ms(neap_system *system)
{
    const file_system *files = (file_system *)system;
    if (!files->assigned || has_unreported_failure(files) || files->commit_answer != NO_ANSWER ||
        files->located || files->sources.queued || files->sources.dumps.has_backlog)
        return 0;
    return neap_file_watch_due_in_ms(&files->sources.watch);
}

/* The one container keeps every task, so it is never asked to release any. */
static void release(neap_system *system)
{
    (void)system;
}

static int32_t partition_count(neap_system *system, int source)
{
    const int *starts = ((file_system *)system)->sources.starts;
    return starts[source + 1] - starts[source];
}

static int64_t horizon(neap_system *system, int32_t partition)
{
    (void)partition;
    const file_system *files = (file_system *)system;
    return files->follow ? INT64_MAX : files->checkpoint.horizon;
}

static void locate(neap_system *system, neap_location *locations, size_t count)
{
    file_system *files = (file_system *)system;
    /* After a failed write, memory may be ahead of the disk, and the job is stopping anyway. */
    if (files->write_failed)
        return;
    for (size_t i = 0; i < count; i++)
        neap_file_sources_locate(&files->sources, &locations[i]);
    files->located = true;
}

static neap_reader *open_reader(neap_system *system, int source, int32_t partition, int64_t offset)
{
    return neap_file_reader_open(&((file_system *)system)->sources, source, partition, offset);
}

/* A reader lasts as long as the system. */
static void close_reader(neap_system *system, neap_reader *reader)
{
    (void)system;
    (void)reader;
}

static neap_lookup find_destination(neap_system *system, const neap_stream *output, const char *topic,
                                    neap_destination **destination, neap_error *error)
{
    (void)error;
    *destination = neap_file_destinations_find(&((file_system *)system)->destinations, output, topic);
    return NEAP_FOUND;
}

static bool send_record(neap_system *system, neap_destination *destination, const neap_record *record)
{
    file_system *files = (file_system *)system;
    neap_error error;
    if (!neap_file_destinations_send(&files->destinations, destination, record, &error))
        fail_write(files, &error);
    return true;
}

/* A file that fails does not keep the others from their turn. */
static void each_file(file_system *files, bool (*act)(neap_file_output *file, neap_error *error))
{
    neap_error error;
    for (neap_file_output **file = files->destinations.files; file && *file; file++)
        if (!act(*file, &error))
            fail_write(files, &error);
}

static void flush(neap_system *system)
{
    each_file((file_system *)system, neap_file_output_flush);
}

/* Outputs reach the disk first, so a checkpoint never names bytes that a crash could lose. */
static bool write_checkpoint(file_system *files, neap_commit *commit, neap_error *error)
{
    bool durable = files->state_folder != NULL;
    for (neap_file_output **file = files->destinations.files; *file; file++)
        if (!neap_file_output_commit(*file, durable, error))
            return false;
    return neap_file_sources_commit(&files->sources, commit, error) &&
           (!durable || neap_checkpoint_file_save(&files->checkpoint, files->state_folder, error));
}

static void commit_now(neap_system *system, neap_commit *commit)
{
    file_system *files = (file_system *)system;
    assert(files->commit_answer == NO_ANSWER);
    neap_error error;
    flush(system);
    if (!files->write_failed && commit->position_count > 0 && !write_checkpoint(files, commit, &error))
        fail_write(files, &error);
    files->commit_answer = files->write_failed ? COMMIT_FAILED : COMMITTED;
}

static void abort_output(neap_system *system)
{
    file_system *files = (file_system *)system;
    /* Commits of single tasks mark no point in the output to which all of them could go back. */
    if (!system->commits_cover_output || files->write_failed)
        return;
    each_file(files, neap_file_output_rewind);
    neap_file_sources_abort(&files->sources);
}

static void destroy(neap_system *system)
{
    file_system *files = (file_system *)system;
    flush(system);
    neap_file_destinations_close(&files->destinations);
    if (files->sources.job)
        neap_file_sources_close(&files->sources);
    neap_checkpoint_file_free(&files->checkpoint);
    free(files->tasks);
    free(files->state_folder);
    free(files);
}

static const neap_system_methods methods = {
    .poll = poll_events,
    .wake_in_ms = wake_in_ms,
    .release = release,
    .partition_count = partition_count,
    .horizon = horizon,
    .locate = locate,
    .open = open_reader,
    .close = close_reader,
    .peek = neap_file_reader_peek,
    .pop = neap_file_reader_pop,
    .position = neap_file_reader_position,
    .lag = neap_file_reader_lag,
    .destination = find_destination,
    .send = send_record,
    .flush = flush,
    .commit = commit_now,
    .abort = abort_output,
    .destroy = destroy,
};

/* Each binding must name one of `streams`. */
static bool check_ids(const char *flag, const neap_file_binding *bindings, size_t binding_count,
                      const neap_stream *streams, int count, neap_error *error)
{
    const char **known = neap_alloc((size_t)count, sizeof *known);
    size_t known_count = 0;
    neap_buffer list = {0};
    for (const neap_stream *stream = streams; stream < streams + count; stream++)
        if (!neap_stream_is_internal(stream)) {
            neap_buffer_printf(&list, "%s%s", known_count ? ", " : "", stream->id);
            known[known_count++] = stream->id;
        }
    bool valid = true;
    for (size_t i = 0; valid && i < binding_count; i++) {
        const char *id = bindings[i].id, *nearest = neap_text_nearest(id, known, known_count);
        if (!nearest)
            valid = neap_fail(error, "--%s %s: the job has no %ss", flag, id, flag);
        else if (strcmp(nearest, id) != 0)
            valid = neap_fail(error, "--%s %s: the job has no %s '%s'; did you mean '%s'? It has: %s", flag,
                              id, flag, id, nearest, list.data);
    }
    neap_buffer_free(&list);
    free(known);
    return valid;
}

static void report_absent_stores(const file_system *files, const neap_job *job)
{
    for (const neap_part *part = files->checkpoint.parts; part; part = part->next) {
        bool absent = part->kind == NEAP_PART_CHANGELOG && part->partition == 0 && part->end > 0;
        for (int i = 0; absent && i < job->store_count; i++)
            absent = strcmp(job->stores[i].name, part->id) != 0;
        if (absent)
            neap_log(
                NEAP_LOG_WARN,
                "the job no longer has the store '%s'. Its data stays in %s, and comes back with that name",
                part->id, files->state_folder);
    }
}

/* No output is emptied or cut until every check has passed. */
static bool resume(file_system *files, const neap_job *job, neap_error *error)
{
    report_absent_stores(files, job);
    /* Saved at once, so that a crash cannot leave a new output unknown to the checkpoint. */
    return neap_file_sources_resume(&files->sources, &files->checkpoint, error) &&
           neap_file_destinations_resume(&files->destinations, &files->checkpoint, error) &&
           (!files->state_folder ||
            neap_checkpoint_file_save(&files->checkpoint, files->state_folder, error));
}

neap_system *neap_files_open(const neap_job *job, const neap_files_options *options, bool *usage,
                             neap_error *error)
{
    *usage = true;
    if (!check_ids("input", options->inputs, options->input_count, job->sources, job->source_count, error) ||
        !check_ids("output", options->outputs, options->output_count, job->outputs, job->output_count, error))
        return NULL;
    file_system *files = neap_alloc(1, sizeof *files);
    files->state_folder = options->state_folder ? neap_strdup(options->state_folder) : NULL;
    files->follow = options->follow;
    if (files->state_folder && !neap_checkpoint_file_load(&files->checkpoint, files->state_folder, error)) {
        *usage = false;
        destroy(&files->base);
        return NULL;
    }
    bool opened = neap_file_sources_open(&files->sources, job, options, &files->checkpoint, error) &&
                  neap_file_destinations_open(&files->destinations, &files->sources, options, error);
    *usage = !opened && files->sources.watch.descriptor >= 0 && !files->sources.failed;
    if (!opened || !resume(files, job, error)) {
        destroy(&files->base);
        return NULL;
    }
    bool repartitions = job->sources[job->input_count - 1].role == NEAP_STREAM_REPARTITION;
    files->base =
        (neap_system){.methods = &methods,
                      .descriptor = files->sources.watch.descriptor,
                      .commits_cover_output = options->state_folder || job->exactly_once || repartitions,
                      .short_changelogs = true,
                      .replayable = true};
    files->tasks = neap_alloc((size_t)files->sources.task_count, sizeof *files->tasks);
    for (int32_t i = 0; i < files->sources.task_count; i++)
        files->tasks[i] = i;
    return &files->base;
}
