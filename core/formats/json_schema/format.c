#include <stdlib.h>

#include "compiler.h"

#define SUBSCHEMA_LIMIT 100000

static void destroy(neap_schema *schema)
{
    js_schema *self = (js_schema *)schema;
    for (size_t i = 0; i < self->count; i++)
        js_document_close(&self->documents[i]);
    free(self->documents);
    free(self->title);
    free(self->problem);
    free(self);
}

static neap_schema *parse(const neap_schema_source *source, neap_error *error)
{
    js_schema *self = neap_alloc(1, sizeof *self);
    self->documents = neap_alloc(source->count, sizeof *self->documents);
    size_t room = SUBSCHEMA_LIMIT;
    for (size_t i = 0; i < source->count; i++) {
        if (!js_document_open(&self->documents[self->count++], &source->files[i], &room, error)) {
            destroy(&self->schema);
            return NULL;
        }
    }
    const neap_json_node *title = js_member(self->documents[self->count - 1].root, "title");
    if (title && title->kind == NEAP_JSON_STRING)
        self->title = neap_format("%.*s", (int)title->text.size, title->text.data);
    self->type = (neap_schema_type){&self->schema, self->title, neap_bytes_of("")};
    if (!js_schema_compile(self, error))
        self->problem = neap_strdup(error->message);
    return &self->schema;
}

const neap_json_node *neap_json_schema_root(const neap_schema_type *type, neap_error *error)
{
    const js_schema *self = (const js_schema *)type->schema;
    if (!self->problem)
        return self->documents[self->count - 1].root;
    neap_error_set(error, "%s", self->problem);
    return NULL;
}

static const neap_schema_type *find_type(const neap_schema *schema, const char *name, neap_error *error)
{
    const js_schema *self = (const js_schema *)schema;
    if (!name || (self->title && strcmp(name, self->title) == 0))
        return &self->type;
    neap_error_set(error, "%s: the schema's title is not \"%s\"", self->documents[self->count - 1].file.name,
                   name);
    return NULL;
}

typedef struct {
    const neap_job_files *files;
    neap_schema_source *source;
    json_t *paths; /* Of the files, by their names, from when each is begun. */
    size_t room;
    neap_error *error;
} gatherer;

static bool gather_file(gatherer *self, const char *name, const char *path, neap_bytes text);

/* The file that a $ref names. An absolute URI names one only if it is below the folder of the schema's $id.
 */
static char *path_of(const char *name, const char *path, const char *base)
{
    const char *slash = strrchr(base, '/');
    size_t shared = js_uri_scheme(name) && slash ? (size_t)(slash + 1 - base) : 0;
    if (strncmp(name, base, shared) != 0 || js_uri_scheme(name + shared))
        return NULL;
    char *relative = js_uri_decode(neap_bytes_of(name + shared));
    slash = strrchr(path, '/');
    char *joined =
        neap_format("%.*s%s", slash && *relative != '/' ? (int)(slash + 1 - path) : 0, path, relative);
    char *tidy = strchr(joined, '#') ? neap_strdup(joined) : js_uri_resolve("", neap_bytes_of(joined));
    free(joined);
    free(relative);
    return tidy;
}

/* Gathers the file that `name` stands for, and says whether there is one. An absolute URI needs none, since
 * it may be some other file's $id. */
static bool gather_reference(gatherer *self, const char *name, const char *path, bool *is_found)
{
    const char *known = json_string_value(json_object_get(self->paths, name));
    neap_bytes text = NEAP_NIL;
    if (path && !neap_job_files_read_text(self->files, path, &text, self->error))
        return false;
    *is_found = text.data || neap_schema_source_find(self->source, name);
    if (!text.data)
        return js_uri_scheme(name) || neap_fail(self->error, "$ref \"%s\": there is no file %s", name, path);
    if (!known)
        return gather_file(self, name, path, text);
    if (strcmp(known, path) != 0)
        return neap_fail(self->error, "$ref \"%s\" means both %s and %s; a registry needs a name for each",
                         name, known, path);
    return neap_schema_source_find(self->source, name) ||
           neap_fail(self->error, "%s refers to itself by way of $ref \"%s\", which a registry cannot hold",
                     path, name);
}

/* `names` gets the files that the document refers to, as its keys. */
static bool gather_references(gatherer *self, const js_document *document, json_t *names)
{
    const js_subschema *from;
    bool gathered = true;
    for (size_t i = 0; gathered && (from = js_subschema_at(document, i)); i++) {
        const neap_json_node *ref = js_member(from->node, "$ref");
        if (!ref || ref->kind != NEAP_JSON_STRING)
            continue;
        char *uri = js_uri_resolve(from->base, ref->text);
        char *name = neap_format("%.*s", (int)ref->text.size, ref->text.data);
        name[strcspn(name, "#")] = '\0';
        char *path = path_of(name, document->file.name, js_subschema_at(document, 0)->base);
        bool is_found = false;
        if (!js_document_find(document, uri) && !json_object_get(names, name))
            gathered = gather_reference(self, name, path, &is_found);
        if (!gathered && !is_found)
            neap_error_set(self->error, "%s:%zu: %s", document->file.name,
                           neap_json_schema_line(&document->file, ref->at), self->error->message);
        if (is_found)
            json_object_set_new_nocheck(names, name, json_true());
        free(path);
        free(name);
        free(uri);
    }
    return gathered;
}

static bool gather_file(gatherer *self, const char *name, const char *path, neap_bytes text)
{
    if (json_object_size(self->paths) >= NEAP_SCHEMA_FILE_LIMIT)
        return neap_fail(self->error, "%s: the schema has more than %d files", path, NEAP_SCHEMA_FILE_LIMIT);
    json_object_set_new_nocheck(self->paths, name, json_string_nocheck(path));
    neap_schema_file file = {.name = neap_strdup(path),
                             .text = neap_format("%.*s", (int)text.size, text.data)};
    js_document document = {0};
    json_t *names = json_object();
    bool gathered = js_document_open(&document, &file, &self->room, self->error) &&
                    gather_references(self, &document, names);
    const char **references = (const char **)neap_alloc(json_object_size(names), sizeof(char *));
    for (void *at = json_object_iter(names); at; at = json_object_iter_next(names, at))
        references[file.reference_count++] = json_object_iter_key(at);
    if (gathered)
        neap_schema_source_add(self->source, name, text, references, file.reference_count);
    free((void *)references);
    json_decref(names);
    js_document_close(&document);
    free(file.text);
    free(file.name);
    return gathered;
}

/* Unlike a registry's, a job's own schema is there to be validated against, and so must compile. */
static bool gather(const neap_job_files *files, const char *path, neap_schema_source *source,
                   neap_error *error)
{
    neap_bytes text;
    if (!neap_job_files_read_text(files, path, &text, error))
        return false;
    if (!text.data)
        return neap_fail(error, "%s: there is no such file", path);
    gatherer self = {files, source, json_object(), SUBSCHEMA_LIMIT, error};
    js_schema *schema = gather_file(&self, path, path, text) ? (js_schema *)parse(source, error) : NULL;
    json_decref(self.paths);
    bool compiles = schema && neap_json_schema_root(&schema->type, error);
    if (schema)
        destroy(&schema->schema);
    return compiles;
}

const neap_schema_format neap_json_schema_format = {.name = "json_schema",
                                                    .registry_name = "JSON",
                                                    .gather = gather,
                                                    .parse = parse,
                                                    .destroy = destroy,
                                                    .find_type = find_type,
                                                    .is_equivalent = js_schema_is_equivalent,
                                                    .can_read = js_schema_can_read};
