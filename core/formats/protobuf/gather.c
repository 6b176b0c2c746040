/* Finds a schema's files: .proto text and its imports, or the files of a FileDescriptorSet. */
#include <stdlib.h>

#include "internal.h"

#define IMPORT_DEPTH_LIMIT 100

typedef struct {
    const neap_protobuf_parser *parser;
    const neap_job_files *files;
    neap_schema_source set; /* Empty for .proto text. */
    neap_schema_source *source;
    neap_error *error;
    const char *importers[IMPORT_DEPTH_LIMIT];
    size_t depth, bytes;
} gathering;

typedef struct {
    const gathering *gathering;
    char **names; /* Those that are not built in. */
    int *lines;
    size_t count;
} imports;

static bool add_file(gathering *self, const char *name, const char *path, neap_bytes text);

static void note_import(void *list, const char *name, int line)
{
    imports *self = list;
    if (self->gathering->parser->has_file(name) || neap_protobuf_built_in_text(name) ||
        self->count > NEAP_SCHEMA_FILE_LIMIT)
        return;
    self->names = (char **)neap_realloc((void *)self->names, (self->count + 1) * sizeof(char *));
    self->lines = neap_realloc(self->lines, (self->count + 1) * sizeof(int));
    self->names[self->count] = neap_strdup(name);
    self->lines[self->count++] = line;
}

static void note_set_file(void *set, const char *name, const char *text)
{
    neap_schema_source_add(set, name, neap_bytes_of(text), NULL, 0);
}

/* Looks beside the importer, then in each folder above it, and last in the job's. The caller frees `path`. */
static bool find_import(const gathering *self, const char *importer, const char *name, char **path,
                        neap_bytes *text)
{
    for (size_t folder = strlen(importer);; folder--) {
        if (folder > 0 && importer[folder - 1] != '/')
            continue;
        free(*path);
        *path = neap_format("%.*s%s", (int)folder, importer, name);
        if (!neap_job_files_read_text(self->files, *path, text, self->error))
            return false;
        if (text->data || folder == 0)
            return true;
    }
}

/* NULL if the import can be used. */
static const char *import_problem(const gathering *self, const char *name, neap_bytes text)
{
    if (!text.data)
        return self->set.count ? "is not in the set; make that with protoc --include_imports"
                               : "is not beside this file, nor in a folder above it, nor in the job's folder";
    for (size_t i = 0; i < self->depth; i++)
        if (strcmp(self->importers[i], name) == 0)
            return "imports this file in turn";
    const neap_schema_file *earlier = neap_schema_source_find(self->source, name);
    if (earlier && !neap_bytes_equal(neap_bytes_of(earlier->text), text))
        return "is also the name of a different file that is imported; give each its folder in the import";
    return self->depth == IMPORT_DEPTH_LIMIT ? "is more than 100 imports deep" : NULL;
}

static bool add_import(gathering *self, const char *importer, int line, const char *name)
{
    const neap_schema_file *in_set = neap_schema_source_find(&self->set, name);
    neap_bytes text = neap_bytes_of(in_set ? in_set->text : NULL);
    char *path = NULL;
    bool added = self->set.count || find_import(self, importer, name, &path, &text);
    const char *problem = added ? import_problem(self, name, text) : NULL;
    if (problem)
        added = neap_fail(self->error, "%s%s%.0d: the import \"%s\" %s", importer, line ? ":" : "", line,
                          name, problem);
    if (added && !neap_schema_source_find(self->source, name))
        added = add_file(self, name, path ? path : name, text);
    free(path);
    return added;
}

static bool add_file(gathering *self, const char *name, const char *path, neap_bytes text)
{
    self->bytes += text.size;
    if (self->bytes > NEAP_PROTOBUF_SOURCE_LIMIT ||
        self->source->count + self->depth >= NEAP_SCHEMA_FILE_LIMIT)
        return neap_fail(self->error, "%s: a schema with its imports may have at most %zu MiB in %d files",
                         path, NEAP_PROTOBUF_SOURCE_LIMIT / NEAP_MIB, NEAP_SCHEMA_FILE_LIMIT);
    char *terminated = neap_format("%.*s", (int)text.size, text.data);
    imports found = {.gathering = self};
    bool added = self->parser->list_imports(path, terminated, note_import, &found, self->error);
    free(terminated);

    self->importers[self->depth++] = name;
    for (size_t i = 0; added && i < found.count; i++)
        added = add_import(self, path, found.lines[i], found.names[i]);
    self->depth--;
    if (added)
        neap_schema_source_add(self->source, name, text, (const char *const *)found.names, found.count);
    for (size_t i = 0; i < found.count; i++)
        free(found.names[i]);
    free((void *)found.names);
    free(found.lines);
    return added;
}

/* protoc and buf put each file after its imports, so the schema's own is last. */
static bool add_set(gathering *self, const char *path, neap_bytes bytes)
{
    if (bytes.size > 4 * NEAP_PROTOBUF_SOURCE_LIMIT)
        return neap_fail(self->error, "%s: the set is larger than %zu MiB", path,
                         4 * NEAP_PROTOBUF_SOURCE_LIMIT / NEAP_MIB);
    if (!self->parser->split_set(path, bytes, note_set_file, &self->set, self->error))
        return false;
    const neap_schema_file *own = &self->set.files[self->set.count - 1];
    return add_file(self, own->name, own->name, neap_bytes_of(own->text)) ||
           neap_fail(self->error, "%s: %s", path, self->error->message);
}

static bool names_a_set(const char *path)
{
    static const char *const endings[] = {".desc", ".pb", ".binpb", ".protoset"};
    const char *ending = strrchr(path, '.');
    for (size_t i = 0; ending && i < NEAP_COUNT(endings); i++)
        if (strcmp(ending, endings[i]) == 0)
            return true;
    return false;
}

bool neap_protobuf_gather(const neap_job_files *files, const char *path, neap_schema_source *source,
                          neap_error *error)
{
    gathering self = {neap_protobuf_load_parser(error), files, .source = source, .error = error};
    bool is_set = names_a_set(path);
    neap_bytes text;
    if (!self.parser || !(is_set ? files->read : neap_job_files_read_text)(files, path, &text, error))
        return false;
    if (!text.data)
        return neap_fail(error, "%s: there is no such file", path);
    bool gathered = is_set ? add_set(&self, path, text) : add_file(&self, path, path, text);
    neap_schema_source_free(&self.set);
    return gathered;
}
