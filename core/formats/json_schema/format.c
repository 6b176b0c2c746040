/* JSON Schema, as far as a registry needs it: a schema's files, its title, and whether two are the same. No
 * value is validated against it. */
#include <jansson.h>
#include <stdlib.h>

#include "neap/schema.h"
#include "neap/text.h"

typedef struct {
    neap_schema schema;
    neap_schema_type type;
    json_t *root;
    json_t *others; /* The files that it refers to, by name. */
} json_schema;

/* Numbers are doubles, so that 1.0 is 1, and a limit may be past 64 bits. */
static json_t *read_document(const char *name, neap_bytes text, neap_error *error)
{
    json_error_t problem;
    json_t *document = json_loadb(text.data, text.size,
                                  JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, &problem);
    if (json_is_object(document) || json_is_boolean(document))
        return document;
    if (document)
        neap_error_set(error, "%s:1: a JSON Schema must be an object or a boolean", name);
    else
        neap_error_set(error, "%s:%d: invalid JSON: %s", name, problem.line, problem.text);
    json_decref(document);
    return NULL;
}

static void destroy(neap_schema *schema)
{
    json_schema *self = (json_schema *)schema;
    json_decref(self->root);
    json_decref(self->others);
    free(self);
}

static neap_schema *parse(const neap_schema_source *source, neap_error *error)
{
    json_schema *self = neap_alloc(1, sizeof *self);
    self->others = json_object();
    for (size_t i = 0; i < source->count; i++) {
        const neap_schema_file *file = &source->files[i];
        json_t *document = read_document(file->name, neap_bytes_of(file->text), error);
        if (!document) {
            destroy(&self->schema);
            return NULL;
        }
        if (i + 1 < source->count)
            json_object_set_new_nocheck(self->others, file->name, document);
        else
            self->root = document;
    }
    const char *title = json_string_value(json_object_get(self->root, "title"));
    self->type = (neap_schema_type){&self->schema, title, neap_bytes_of("")};
    return &self->schema;
}

static const neap_schema_type *find_type(const neap_schema *schema, const char *name, neap_error *error)
{
    const neap_schema_type *type = &((const json_schema *)schema)->type;
    if (!name || (type->name && strcmp(name, type->name) == 0))
        return type;
    neap_error_set(error, "the schema's title is not \"%s\"", name);
    return NULL;
}

static bool is_equivalent(const neap_schema *left, const neap_schema *right)
{
    const json_schema *a = (const json_schema *)left, *b = (const json_schema *)right;
    return json_equal(a->root, b->root) && json_equal(a->others, b->others);
}

/* Any JSON is read. */
static bool can_read(const neap_schema_type *reader, const neap_schema_type *writer, neap_error *error)
{
    (void)reader, (void)writer, (void)error;
    return true;
}

static bool is_among(const char *key, const char *const *words)
{
    while (*words && strcmp(key, *words) != 0)
        words++;
    return *words;
}

/* Adds to `found`, as a key, the part before any '#' of each `keyword` in the schema. The keys of a map are
 * names, and not keywords. */
static void find_addresses(json_t *node, bool is_map, const char *keyword, json_t *found)
{
    static const char *const data[] = {"const", "default", "enum", "examples", NULL};
    static const char *const maps[] = {
        "$defs", "definitions", "dependencies", "dependentSchemas", "properties", "patternProperties", NULL};
    const char *uri = is_map ? NULL : json_string_value(json_object_get(node, keyword)), *key;
    if (uri && strcspn(uri, "#") > 0)
        json_object_setn_new_nocheck(found, uri, strcspn(uri, "#"), json_true());
    for (size_t i = 0; i < json_array_size(node); i++)
        find_addresses(json_array_get(node, i), false, keyword, found);
    json_t *member;
    json_object_foreach(node, key, member)
    {
        if (is_map || !is_among(key, data))
            find_addresses(member, !is_map && is_among(key, maps), keyword, found);
    }
}

typedef struct {
    const neap_job_files *files;
    neap_schema_source *source;
    json_t *texts; /* Of the files, by their names, from when each is begun. */
    neap_error *error;
} gatherer;

static bool gather_file(gatherer *self, const char *name, const char *path, neap_bytes text);

static bool gather_named(gatherer *self, const char *name, const char *path, neap_bytes text)
{
    const char *known = json_string_value(json_object_get(self->texts, name));
    if (!text.data)
        return neap_fail(self->error, "there is no file %s", path);
    if (!known)
        return gather_file(self, name, path, text);
    if (!neap_bytes_equal(neap_bytes_of(known), text))
        return neap_fail(self->error, "it also names another file, and a registry needs a name for each");
    return neap_schema_source_find(self->source, name) ||
           neap_fail(self->error, "the files refer to each other, which a registry cannot hold");
}

/* Adds `name` to `references`, unless it is the file `from` itself. */
static bool gather_reference(gatherer *self, const char *from, neap_bytes from_text, const char *name,
                             neap_buffer *references)
{
    char *path = neap_path_beside(from, name);
    neap_bytes text;
    bool gathered = neap_job_files_read_text(self->files, path, &text, self->error);
    if (gathered && !neap_bytes_equal(text, from_text)) {
        gathered = gather_named(self, name, path, text);
        neap_buffer_append(references, (const void *)&name, sizeof name);
    }
    free(path);
    return gathered || neap_fail(self->error, "%s: $ref \"%s\": %s", from, name, self->error->message);
}

static bool gather_file(gatherer *self, const char *name, const char *path, neap_bytes text)
{
    if (json_object_size(self->texts) >= NEAP_SCHEMA_FILE_LIMIT)
        return neap_fail(self->error, "the schema has more than %d files", NEAP_SCHEMA_FILE_LIMIT);
    json_object_set_new_nocheck(self->texts, name, json_stringn_nocheck(text.data, text.size));
    json_t *document = read_document(path, text, self->error), *refs = json_object(), *ids = json_object();
    find_addresses(document, false, "$ref", refs);
    find_addresses(document, false, "$id", ids);
    neap_buffer references = {0};
    bool gathered = document;
    for (void *at = json_object_iter(refs); gathered && at; at = json_object_iter_next(refs, at)) {
        const char *address = json_object_iter_key(at);
        bool has_scheme = address[strcspn(address, ":/")] == ':';
        if (!has_scheme && !json_object_get(ids, address))
            gathered = gather_reference(self, path, text, address, &references);
    }
    if (gathered)
        neap_schema_source_add(self->source, name, text, (const char *const *)references.data,
                               references.size / sizeof(char *));
    neap_buffer_free(&references);
    json_decref(ids);
    json_decref(refs);
    json_decref(document);
    return gathered;
}

static bool gather(const neap_job_files *files, const char *path, neap_schema_source *source,
                   neap_error *error)
{
    neap_bytes text;
    gatherer self = {files, source, json_object(), error};
    bool gathered =
        neap_job_files_read_text(files, path, &text, error) && gather_named(&self, path, path, text);
    json_decref(self.texts);
    return gathered;
}

const neap_schema_format neap_json_schema_format = {.name = "json_schema",
                                                    .registry_name = "JSON",
                                                    .gather = gather,
                                                    .parse = parse,
                                                    .destroy = destroy,
                                                    .find_type = find_type,
                                                    .is_equivalent = is_equivalent,
                                                    .can_read = can_read};
