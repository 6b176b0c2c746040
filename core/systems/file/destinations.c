#include "destinations.h"

#include <stdlib.h>

#include "disk.h"
#include "neap/log.h"

/* The files that --output gives one output, a partition each. */
typedef struct neap_file_route {
    struct neap_file_route *next;
    const char *id;
    int32_t file_count;
    neap_file_output *files[];
} file_route;

typedef struct neap_file_destination {
    neap_destination base;
    struct neap_file_destination *next;
    neap_stream_role role;
    neap_line_printer printer;
    const file_route *route; /* NULL for standard output, the log, and a repartition. */
    bool to_log;
    int source; /* A repartition's. */
    char topic[];
} file_destination;

/* Outputs that name one file share it. */
static neap_file_output *open_file(neap_file_destinations *all, const char *path, bool used,
                                   neap_error *error)
{
    neap_file_output *file = neap_file_output_open(path, error);
    if (!file)
        return NULL;
    const neap_file_input *input = neap_file_sources_find(all->sources, &file->identity);
    if (used && input && S_ISREG(file->identity.st_mode)) {
        neap_error_set(error, "%s is also the input %s, which writing would destroy; name another file",
                       file->name, input->name);
        neap_file_output_close(file);
        return NULL;
    }
    size_t i = 0;
    while (all->files[i] && !neap_disk_same_file(&all->files[i]->identity, &file->identity))
        i++;
    if (all->files[i])
        neap_file_output_close(file);
    else
        all->files[i] = file;
    return all->files[i];
}

bool neap_file_destinations_open(neap_file_destinations *all, neap_file_sources *sources,
                                 const neap_files_options *options, neap_error *error)
{
    const neap_job *job = sources->job;
    *all = (neap_file_destinations){
        .sources = sources,
        .format = options->output_format,
        .files = (neap_file_output **)neap_alloc(options->output_count + 2, sizeof *all->files)};
    bool any_unnamed = false;
    for (const neap_stream *stream = job->outputs; stream < job->outputs + job->output_count; stream++) {
        if (stream->role != NEAP_STREAM_OUTPUT)
            continue;
        file_route *route = neap_alloc(1, sizeof *route + options->output_count * sizeof route->files[0]);
        *route = (file_route){.next = all->routes, .id = stream->id};
        all->routes = route;
        for (size_t i = 0; i < options->output_count; i++)
            if (strcmp(options->outputs[i].id, stream->id) == 0 &&
                !(route->files[route->file_count++] = open_file(all, options->outputs[i].path, true, error)))
                return false;
        any_unnamed = any_unnamed || (route->file_count == 0 && !stream->takes_late);
    }
    /* A reload may add an output, so this one is always ready. */
    all->standard_output = open_file(all, "-", any_unnamed, error);
    return all->standard_output != NULL;
}

bool neap_file_destinations_resume(neap_file_destinations *all, neap_file_checkpoint *checkpoint,
                                   neap_error *error)
{
    for (const file_route *route = all->routes; route; route = route->next)
        for (int32_t i = 0; i < route->file_count; i++) {
            neap_file_output *file = route->files[i];
            if (!file->part && !file->is_standard && S_ISREG(file->identity.st_mode) &&
                !neap_file_output_resume(file, checkpoint, route->id, i, error))
                return false;
        }
    for (neap_file_output **file = all->files; *file; file++)
        if (!neap_file_output_rewind(*file, error))
            return false;
    return true;
}

void neap_file_destinations_close(neap_file_destinations *all)
{
    while (all->known) {
        file_destination *destination = all->known;
        all->known = destination->next;
        neap_line_printer_free(&destination->printer);
        free(destination);
    }
    while (all->routes) {
        file_route *route = all->routes;
        all->routes = route->next;
        free(route);
    }
    for (neap_file_output **file = all->files; file && *file; file++)
        neap_file_output_close(*file);
    free((void *)all->files);
}

static bool prints_alike(const neap_line_printer *a, const neap_line_printer *b)
{
    return a->key_form == b->key_form && a->value_form == b->value_form &&
           neap_bytes_equal(neap_buffer_bytes(&a->opening), neap_buffer_bytes(&b->opening));
}

/* A reload may change an output's serdes, and that makes it another destination. */
neap_destination *neap_file_destinations_find(neap_file_destinations *all, const neap_stream *output,
                                              const char *topic)
{
    neap_line_printer printer = neap_line_printer_for(all->format, output, topic);
    for (file_destination *known = all->known; known; known = known->next)
        if (known->role == output->role && strcmp(known->topic, topic) == 0 &&
            prints_alike(&known->printer, &printer)) {
            neap_line_printer_free(&printer);
            return &known->base;
        }

    file_destination *added = neap_alloc(1, sizeof *added + strlen(topic) + 1);
    *added = (file_destination){.next = all->known, .role = output->role, .printer = printer};
    all->known = added;
    const neap_job *job = all->sources->job;
    for (int i = 0; i < job->input_count; i++)
        if (job->sources[i].role == output->role && strcmp(job->sources[i].id, output->id) == 0)
            added->source = i;
    for (const file_route *route = all->routes; route; route = route->next)
        if (output->role == NEAP_STREAM_OUTPUT && route->file_count > 0 && strcmp(route->id, output->id) == 0)
            added->route = route;
    added->to_log = output->takes_late && !added->route;
    bool split = added->route && added->route->file_count > 1;
    added->base =
        (neap_destination){.topic = memcpy(added->topic, topic, strlen(topic) + 1),
                           .partition_count = split ? added->route->file_count : all->sources->task_count,
                           .max_record_bytes = NEAP_LINE_LIMIT};
    return &added->base;
}

/* As a whole record, whatever the format of the outputs, so that it can be read again. */
static void log_late(neap_line_printer printer, const neap_record *record)
{
    neap_buffer line = {0};
    neap_buffer_printf(&line, "late message: ");
    printer.format = NEAP_FORMAT_RECORDS;
    neap_line_print(&printer, record, &line);
    line.size--;
    neap_log_always(NEAP_LOG_WARN, neap_buffer_bytes(&line));
    neap_buffer_free(&line);
}

bool neap_file_destinations_send(neap_file_destinations *all, neap_destination *target,
                                 const neap_record *record, neap_error *error)
{
    const file_destination *destination = (file_destination *)target;
    if (destination->role == NEAP_STREAM_REPARTITION) {
        neap_file_sources_append(all->sources, destination->source, record);
        return true;
    }
    if (destination->to_log) {
        log_late(destination->printer, record);
        return true;
    }
    const file_route *route = destination->route;
    neap_file_output *file =
        route ? route->files[route->file_count > 1 ? record->partition : 0] : all->standard_output;
    return neap_file_output_write(file, &destination->printer, record, error);
}
