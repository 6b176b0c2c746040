/* The file system's events and its producer. */
#include "files.h"

#include <stdlib.h>

#define WRITE_BYTES (64 * NEAP_KIB)

void neap_files_fail(file_system *files, const neap_error *error)
{
    if (!files->failed)
        files->failure = *error;
    files->failed = true;
}

void neap_files_fail_write(file_system *files, const neap_error *error)
{
    files->write_failed = true;
    neap_files_fail(files, error);
}

bool neap_files_pipe_closed(const neap_system *system)
{
    for (const neap_file_output *output = ((const file_system *)system)->outputs; output;
         output = output->next)
        if (output->pipe_closed)
            return true;
    return false;
}

static bool has_unreported_failure(const file_system *files)
{
    return files->failed && !files->failure_reported;
}

static bool poll_events(neap_system *system, neap_event *event)
{
    file_system *files = (file_system *)system;
    if (!files->assigned) {
        files->assigned = true;
        *event = (neap_event){NEAP_EVENT_ASSIGNED, files->tasks, (size_t)files->task_count, NULL};
    } else if (has_unreported_failure(files)) {
        files->failure_reported = true;
        *event = (neap_event){.kind = NEAP_EVENT_FAILED, .message = files->failure.message};
    } else if (files->commit_ended) {
        files->commit_ended = false;
        *event = (neap_event){.kind = files->commit_failed ? NEAP_EVENT_COMMIT_FAILED : NEAP_EVENT_COMMITTED,
                              .message = files->failure.message};
    } else if (files->located) {
        files->located = false;
        *event = (neap_event){.kind = NEAP_EVENT_LOCATED};
    } else {
        files->queued = false;
        files->wake_ups += neap_file_watch_fired(&files->watch);
        return false;
    }
    return true;
}

static int64_t wake_in_ms(neap_system *system)
{
    const file_system *files = (file_system *)system;
    if (!files->assigned || has_unreported_failure(files) || files->commit_ended || files->located ||
        files->queued)
        return 0;
    return neap_file_watch_due_in_ms(&files->watch);
}

/* The one container keeps every task, so it is never asked to release any. */
static void release(neap_system *system)
{
    (void)system;
}

static int32_t partition_count(neap_system *system, int source)
{
    return ((file_system *)system)->sources[source].partition_count;
}

static int64_t horizon(neap_system *system, int32_t partition)
{
    (void)partition;
    const file_system *files = (file_system *)system;
    return files->follow ? INT64_MAX : files->checkpoint.horizon;
}

static void connect_destination(file_system *files, const neap_stream *output, file_destination *destination)
{
    for (const file_source *source = files->sources; source < files->sources + files->source_count; source++)
        if (source->partition_count > 0 && source->partitions[0].role == NEAP_STREAM_REPARTITION &&
            output->role == NEAP_STREAM_REPARTITION && strcmp(source->id, output->id) == 0)
            destination->queue = source;
    for (const file_route *route = files->routes; route; route = route->next)
        if (output->role == NEAP_STREAM_OUTPUT && strcmp(route->id, output->id) == 0)
            destination->route = route;

    bool split = destination->route && destination->route->output_count > 1;
    destination->base =
        (neap_destination){.topic = destination->topic,
                           .partition_count = split ? destination->route->output_count : files->task_count,
                           .max_record_bytes = NEAP_LINE_LIMIT};
}

static bool prints_alike(const neap_line_printer *a, const neap_line_printer *b)
{
    return a->key_serde == b->key_serde && a->value_serde == b->value_serde &&
           neap_bytes_equal(neap_buffer_bytes(&a->opening), neap_buffer_bytes(&b->opening));
}

/* A reload may change an output's serdes, and that makes it another destination. */
static neap_lookup find_destination(neap_system *system, const neap_stream *output, const char *topic,
                                    neap_destination **destination, neap_error *error)
{
    (void)error;
    file_system *files = (file_system *)system;
    neap_line_printer printer = neap_line_printer_for(files->output_format, output, topic);
    file_destination *found = files->destinations;
    while (found && (found->role != output->role || strcmp(found->topic, topic) != 0 ||
                     !prints_alike(&found->printer, &printer)))
        found = found->next;
    if (found) {
        neap_line_printer_free(&printer);
    } else {
        found = neap_alloc(1, sizeof *found);
        *found = (file_destination){.next = files->destinations,
                                    .role = output->role,
                                    .topic = neap_strdup(topic),
                                    .printer = printer};
        files->destinations = found;
        connect_destination(files, output, found);
    }
    *destination = &found->base;
    return NEAP_FOUND;
}

static void flush_output(file_system *files, neap_file_output *output)
{
    neap_error error;
    if (output->failed)
        output->pending.size = 0;
    else if (!neap_file_output_flush(output, &error))
        neap_files_fail_write(files, &error);
}

static bool send_record(neap_system *system, neap_destination *target, const neap_record *record)
{
    file_system *files = (file_system *)system;
    const file_destination *destination = (file_destination *)target;
    if (destination->queue) {
        neap_file_queue_append(&destination->queue->partitions[record->partition].queue, record);
        files->queued = true;
        return true;
    }
    const file_route *route = destination->route;
    neap_file_output *output =
        route ? route->outputs[route->output_count > 1 ? record->partition : 0] : files->standard_output;
    neap_line_print(&destination->printer, record, &output->pending);
    if (output->pending.size >= WRITE_BYTES)
        flush_output(files, output);
    return true;
}

static void flush(neap_system *system)
{
    file_system *files = (file_system *)system;
    for (neap_file_output *output = files->outputs; output; output = output->next)
        flush_output(files, output);
}

static void free_source(file_source *source)
{
    for (int32_t i = 0; i < source->partition_count; i++) {
        if (source->partitions[i].input)
            neap_file_input_close(source->partitions[i].input);
        free(source->partitions[i].input);
        neap_file_queue_free(&source->partitions[i].queue);
    }
    free(source->partitions);
    free(source->id);
}

static void destroy(neap_system *system)
{
    file_system *files = (file_system *)system;
    flush(system);
    while (files->destinations) {
        file_destination *destination = files->destinations;
        files->destinations = destination->next;
        neap_line_printer_free(&destination->printer);
        free(destination->topic);
        free(destination);
    }
    while (files->routes) {
        file_route *route = files->routes;
        files->routes = route->next;
        free(route->outputs);
        free(route->id);
        free(route);
    }
    while (files->outputs) {
        neap_file_output *output = files->outputs;
        files->outputs = output->next;
        neap_file_output_close(output);
    }
    for (int i = 0; i < files->source_count; i++)
        free_source(&files->sources[i]);
    neap_file_watch_close(&files->watch);
    neap_checkpoint_free(&files->checkpoint);
    free(files->sources);
    free(files->tasks);
    free(files->state_folder);
    free(files);
}

const neap_system_methods neap_files_methods = {
    .poll = poll_events,
    .wake_in_ms = wake_in_ms,
    .release = release,
    .partition_count = partition_count,
    .horizon = horizon,
    .locate = neap_files_locate,
    .open = neap_files_open_reader,
    .close = neap_files_close_reader,
    .peek = neap_files_peek,
    .pop = neap_files_pop,
    .position = neap_files_position,
    .lag = neap_files_lag,
    .destination = find_destination,
    .send = send_record,
    .flush = flush,
    .commit = neap_files_commit,
    .abort = neap_files_abort,
    .destroy = destroy,
};
