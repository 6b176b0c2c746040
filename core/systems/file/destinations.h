/* All that a run on files writes to: the files of its outputs, standard output, and its repartitions. */
#ifndef NEAP_FILE_DESTINATIONS_H
#define NEAP_FILE_DESTINATIONS_H

#include "output.h"
#include "sources.h"

typedef struct {
    neap_file_sources *sources;
    neap_line_format format;
    neap_file_output **files, *standard_output; /* Each file once, standard output among them; then NULL. */
    struct neap_file_route *routes;
    struct neap_file_destination *known;
} neap_file_destinations;

/* Fills a zeroed `all`, and changes no file's contents. Close it even after a failure. */
bool neap_file_destinations_open(neap_file_destinations *all, neap_file_sources *sources,
                                 const neap_files_options *options, neap_error *error);
/* Checks every file against the checkpoint, and only then cuts them back to it. */
bool neap_file_destinations_resume(neap_file_destinations *all, neap_file_checkpoint *checkpoint,
                                   neap_error *error);
void neap_file_destinations_close(neap_file_destinations *all);

neap_destination *neap_file_destinations_find(neap_file_destinations *all, const neap_stream *output,
                                              const char *topic);
bool neap_file_destinations_send(neap_file_destinations *all, neap_destination *target,
                                 const neap_record *record, neap_error *error);

#endif
