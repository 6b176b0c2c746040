#include "gather.h"

#include "names.h"
#include "neap/text.h"
#include "parser.h"

typedef struct {
    const char *path, *name;
    neap_buffer references;
    bool is_open;
} file;

typedef struct {
    avro_imports imports;
    const neap_job_files *job_files;
    neap_schema_source *source;
    avro_parser *parser;
    neap_arena arena;
    file *files, *present;
    size_t count;
} gatherer;

static bool add_file(gatherer *self, const char *path, const char *name, neap_bytes text, neap_error *error)
{
    if (self->count == NEAP_SCHEMA_FILE_LIMIT)
        return neap_fail(error, "%s: a schema may have %d files", path, NEAP_SCHEMA_FILE_LIMIT);
    file *outer = self->present, *added = self->present = &self->files[self->count++];
    *added = (file){path, name, .is_open = true};
    bool parsed = neap_avro_parser_add(self->parser, path, text, error);
    if (parsed)
        neap_schema_source_add(self->source, name, text, (const char *const *)added->references.data,
                               added->references.size / sizeof(char *));
    neap_buffer_free(&added->references);
    added->is_open = false;
    self->present = outer;
    return parsed;
}

static bool has_file(const gatherer *self, const char *path)
{
    for (size_t i = 0; i < self->count; i++)
        if (strcmp(self->files[i].path, path) == 0)
            return true;
    return false;
}

static bool load(avro_imports *imports, const char *name, neap_error *error)
{
    gatherer *self = (gatherer *)imports;
    const char *stems[] = {name, neap_avro_name_short(name)};
    for (size_t i = 0; i < NEAP_COUNT(stems); i++) {
        const char *file_name = neap_arena_adopt(&self->arena, neap_format("%s.avsc", stems[i]));
        const char *path = neap_arena_adopt(&self->arena, neap_path_beside(self->present->path, file_name));
        neap_bytes text = NEAP_NIL;
        if (!has_file(self, path) && !neap_job_files_read_text(self->job_files, path, &text, error))
            return false;
        if (text.data)
            return add_file(self, path, name, text, error);
    }
    return true;
}

static bool use(avro_imports *imports, const char *name, size_t number, neap_error *error)
{
    gatherer *self = (gatherer *)imports;
    const file *used = &self->files[number];
    neap_buffer *references = &self->present->references;
    if (used->is_open)
        return neap_fail(
            error,
            "%s is defined in %s, which needs this file; give it a file of its own, or put types "
            "that refer to each other in one file",
            name, used->path);
    for (size_t i = 0; i < references->size / sizeof(char *); i++)
        if (((const char **)references->data)[i] == used->name)
            return true;
    neap_buffer_append(references, (const void *)&used->name, sizeof used->name);
    return true;
}

bool neap_avro_gather(const neap_job_files *files, const char *path, neap_schema_source *source,
                      neap_error *error)
{
    neap_bytes text;
    if (!neap_job_files_read_text(files, path, &text, error))
        return false;
    if (!text.data)
        return neap_fail(error, "%s: there is no such file", path);
    gatherer self = {.imports = {load, use}, .job_files = files, .source = source};
    self.parser = neap_avro_parser_create(&self.imports);
    self.files = neap_arena_alloc(&self.arena, NEAP_SCHEMA_FILE_LIMIT, sizeof *self.files);
    neap_avro_schema *schema =
        neap_avro_parser_finish(self.parser, add_file(&self, path, path, text, error), error);
    neap_arena_free(&self.arena);
    if (!schema)
        return false;
    neap_avro_schema_free(&schema->base);
    return true;
}
