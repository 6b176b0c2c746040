#include "neap/schema.h"

#include <stdlib.h>

#include "neap/text.h"

void neap_schema_source_add(neap_schema_source *source, const char *name, neap_bytes text,
                            const char *const *references, size_t reference_count)
{
    source->files = neap_realloc(source->files, (source->count + 1) * sizeof *source->files);
    neap_schema_file *file = &source->files[source->count++];
    *file = (neap_schema_file){neap_strdup(name), memcpy(neap_alloc(text.size + 1, 1), text.data, text.size),
                               (char **)neap_alloc(reference_count, sizeof(char *)), reference_count};
    for (size_t i = 0; i < reference_count; i++)
        file->references[i] = neap_strdup(references[i]);
}

const neap_schema_file *neap_schema_source_find(const neap_schema_source *source, const char *name)
{
    for (size_t i = 0; i < source->count; i++)
        if (strcmp(source->files[i].name, name) == 0)
            return &source->files[i];
    return NULL;
}

void neap_schema_source_free(neap_schema_source *source)
{
    for (size_t i = 0; i < source->count; i++) {
        neap_schema_file *file = &source->files[i];
        for (size_t j = 0; j < file->reference_count; j++)
            free(file->references[j]);
        free((void *)file->references);
        free(file->name);
        free(file->text);
    }
    free(source->files);
    *source = (neap_schema_source){0};
}

bool neap_job_files_read_text(const neap_job_files *files, const char *path, neap_bytes *text,
                              neap_error *error)
{
    if (!files->read(files, path, text, error))
        return false;
    if (!text->data)
        return true;
    if (neap_bytes_start_with(*text, "\xFF\xFE") || neap_bytes_start_with(*text, "\xFE\xFF") ||
        memchr(text->data, 0, text->size))
        return neap_fail(error, "%s: the file is UTF-16, or no text; save it as UTF-8", path);
    if (neap_bytes_start_with(*text, NEAP_UTF8_BOM))
        *text = neap_bytes_after(*text, strlen(NEAP_UTF8_BOM));
    size_t valid = neap_utf8_prefix(*text), line = 1;
    for (size_t i = 0; i < valid; i++)
        line += text->data[i] == '\n';
    if (valid < text->size)
        return neap_fail(error, "%s:%zu: the file is not UTF-8; save it as that", path, line);
    return text->size > 0 || neap_fail(error, "%s:1: the file is empty", path);
}

neap_schema *neap_schema_parse(const neap_schema_format *format, neap_schema_source *source,
                               neap_error *error)
{
    neap_schema *schema = format->parse(source, error);
    if (schema)
        *schema = (neap_schema){format, *source};
    else
        neap_schema_source_free(source);
    *source = (neap_schema_source){0};
    return schema;
}

neap_schema *neap_schema_load(const neap_schema_format *format, const neap_job_files *files, const char *path,
                              neap_error *error)
{
    neap_schema_source source = {0};
    if (format->gather(files, path, &source, error))
        return neap_schema_parse(format, &source, error);
    neap_schema_source_free(&source);
    return NULL;
}

void neap_schema_destroy(neap_schema *schema)
{
    if (!schema)
        return;
    neap_schema_source_free(&schema->source);
    schema->format->destroy(schema);
}
