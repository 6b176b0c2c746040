/* Schemas, in any of the formats that a registry keeps. Only the loop's thread calls these.
 *
 * A schema is parsed from its source: its own text, and the texts that it refers to. It never changes. It has
 * one or more types, and a key or a value is of one type. Nothing here knows Lua's values; the codecs read a
 * type through its format's header. */
#ifndef NEAP_SCHEMA_H
#define NEAP_SCHEMA_H

#include "neap/bytes.h"
#include "neap/error.h"

#define NEAP_SCHEMA_FILE_LIMIT 1000 /* In one source. */

typedef struct {
    char *name;        /* As other files refer to it: an Avro full name, a Protobuf import, or a $ref. */
    char *text;        /* As a registry has it. */
    char **references; /* The names of the earlier files that it uses. None of them is built in. */
    size_t reference_count;
} neap_schema_file;

/* Each file comes after those that it refers to, so the schema's own is last. Zeroed is empty. */
typedef struct {
    neap_schema_file *files;
    size_t count;
} neap_schema_source;

/* Copies all that it is given. */
void neap_schema_source_add(neap_schema_source *source, const char *name, neap_bytes text,
                            const char *const *references, size_t reference_count);
const neap_schema_file *neap_schema_source_find(const neap_schema_source *source, const char *name);
void neap_schema_source_free(neap_schema_source *source);

/* The files beside a job. */
typedef struct neap_job_files {
    /* `path` is absolute, or relative to the job's folder. `text` is nil if there is no such file, and
     * otherwise lasts as long as the files. False if it is there but cannot be read. */
    bool (*read)(const struct neap_job_files *files, const char *path, neap_bytes *text, neap_error *error);
    void *owner;
} neap_job_files;

/* `read` for a schema's text. It drops a byte order mark, and refuses UTF-16 and an empty file. */
bool neap_job_files_read_text(const neap_job_files *files, const char *path, neap_bytes *text,
                              neap_error *error);

typedef struct neap_schema_format neap_schema_format;

/* A format's own struct starts with this. */
typedef struct {
    const neap_schema_format *format;
    neap_schema_source source;
} neap_schema;

/* Likewise. It lasts as long as its schema, and keeps its address. */
typedef struct {
    const neap_schema *schema;
    const char *name;   /* The full name of a record or a message, or a title. NULL if it has none. */
    neap_bytes indexes; /* What names it after a schema's id on the wire. Empty except in Protobuf. */
} neap_schema_type;

struct neap_schema_format {
    const char *name;          /* The function of `neap` that declares it: "avro". */
    const char *registry_name; /* Its schemaType: "AVRO". */
    /* Adds the file at `path` to an empty `source`, after all that it refers to. */
    bool (*gather)(const neap_job_files *files, const char *path, neap_schema_source *source,
                   neap_error *error);
    /* For neap_schema_parse and neap_schema_destroy, which see to the first member. A failure names the file,
     * and the line or the field. The source may be from anyone. */
    neap_schema *(*parse)(const neap_schema_source *source, neap_error *error);
    void (*destroy)(neap_schema *schema);
    /* A type by its full name, or with NULL the schema's first. */
    const neap_schema_type *(*find_type)(const neap_schema *schema, const char *name, neap_error *error);
    /* The type that a record names after its schema's id, which is taken off `body`. NULL for a format in
     * which that is always the first. */
    const neap_schema_type *(*take_type)(const neap_schema *schema, neap_bytes *body, neap_error *error);
    /* Whether both give each value the same bytes and meaning, however they are spelt or split into files. */
    bool (*is_equivalent)(const neap_schema *a, const neap_schema *b);
    /* Whether `reader` can read all that `writer` can write. If not, `error` names a field. */
    bool (*can_read)(const neap_schema_type *reader, const neap_schema_type *writer, neap_error *error);
};

extern const neap_schema_format neap_avro_format, neap_protobuf_format, neap_json_schema_format;

/* These give NULL for a name that no format has. */
const neap_schema_format *neap_schema_format_named(const char *name);
const neap_schema_format *neap_schema_format_in_registry(const char *registry_name);

/* These give NULL on failure. The first takes over `source` either way. */
neap_schema *neap_schema_parse(const neap_schema_format *format, neap_schema_source *source,
                               neap_error *error);
neap_schema *neap_schema_load(const neap_schema_format *format, const neap_job_files *files, const char *path,
                              neap_error *error);
/* Takes NULL. */
void neap_schema_destroy(neap_schema *schema);

#endif
