/* Turns the JSON of a schema's files into its types, one file after another. */
#ifndef NEAP_AVRO_PARSER_H
#define NEAP_AVRO_PARSER_H

#include <jansson.h>

#include "neap/avro.h"

typedef struct avro_parser avro_parser;

/* Where the definitions of a job's file come from. */
typedef struct avro_imports {
    /* Parses the file that should define `name`, if there is one. False for a fault in it. */
    bool (*load)(struct avro_imports *imports, const char *name, neap_error *error);
    /* Says that the present file uses `name`, which the file of that number defines. */
    bool (*use)(struct avro_imports *imports, const char *name, size_t file, neap_error *error);
} avro_imports;

/* `imports` is NULL for a source that is complete. With them, the specification's rules are all enforced. */
avro_parser *neap_avro_parser_create(avro_imports *imports);
/* Files are numbered from 0, in the order of these calls, which `load` may nest. `name` lasts as long as the
 * parser. The last file to end is the schema's own. */
bool neap_avro_parser_add(avro_parser *parser, const char *name, neap_bytes text, neap_error *error);
/* Frees the parser, and gives the schema if `succeeded` and its defaults are sound. */
neap_avro_schema *neap_avro_parser_finish(avro_parser *parser, bool succeeded, neap_error *error);

void neap_avro_schema_free(neap_schema *schema);

#endif
