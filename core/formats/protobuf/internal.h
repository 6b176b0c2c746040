/* The parts of the Protobuf format. */
#ifndef NEAP_PROTOBUF_INTERNAL_H
#define NEAP_PROTOBUF_INTERNAL_H

#include "parser.h"

/* Loads the library, or gives NULL. */
const neap_protobuf_parser *neap_protobuf_load_parser(neap_error *error);

/* built_in.c */
neap_protobuf_built_in neap_protobuf_built_in_text;
neap_protobuf_meaning neap_protobuf_meaning_of(const neap_protobuf_message *message);

/* gather.c and compare.c: methods of neap_schema_format. */
bool neap_protobuf_gather(const neap_job_files *files, const char *path, neap_schema_source *source,
                          neap_error *error);
bool neap_protobuf_is_equivalent(const neap_schema *a, const neap_schema *b);
bool neap_protobuf_can_read(const neap_schema_type *reader, const neap_schema_type *writer,
                            neap_error *error);

#endif
