/* What libneap-protobuf.so exports. It binds libprotobuf's parser of schemas, and is loaded with the first
 * one.
 *
 * A file's text is .proto text, or a FileDescriptorProto in base64. A failure names the file. */
#ifndef NEAP_PROTOBUF_PARSER_H
#define NEAP_PROTOBUF_PARSER_H

#include "neap/library.h"
#include "neap/protobuf.h"

#define NEAP_PROTOBUF_SOURCE_LIMIT (4 * NEAP_MIB) /* All of a schema's texts together. */

/* The text of a built-in file that libprotobuf does not have, or NULL. */
typedef const char *neap_protobuf_built_in(const char *name);

typedef struct {
    /* Whether libprotobuf has the file. */
    bool (*has_file)(const char *name);
    /* Lists a file's imports, each with its line, or 0. */
    bool (*list_imports)(const char *name, const char *text,
                         void (*add)(void *list, const char *name, int line), void *list, neap_error *error);
    /* Lists the files of a FileDescriptorSet. */
    bool (*split_set)(const char *name, neap_bytes set,
                      void (*add)(void *list, const char *name, const char *text), void *list,
                      neap_error *error);
    /* The caller fills in each message's meaning, and its type other than the name. */
    neap_protobuf_schema *(*describe)(const neap_schema_source *source, neap_protobuf_built_in *built_in,
                                      neap_error *error);
    void (*destroy)(neap_protobuf_schema *schema);
} neap_protobuf_parser;

extern NEAP_LIBRARY_EXPORT const neap_protobuf_parser neap_protobuf_library;

#endif
