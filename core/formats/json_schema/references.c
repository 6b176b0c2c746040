/* What subschemas are called ($id and $anchor), and what a $ref therefore points at. */
#include <ctype.h>
#include <stdlib.h>

#include "compiler.h"
#include "neap/text.h"

#define URI_BYTES_LIMIT 500

static neap_bytes before_fragment(neap_bytes uri)
{
    const char *mark = memchr(uri.data, '#', uri.size);
    return (neap_bytes){uri.data, mark ? (size_t)(mark - uri.data) : uri.size};
}

size_t js_uri_scheme(const char *uri)
{
    size_t size = strcspn(uri, ":/");
    return uri[size] == ':' ? size + 1 : 0;
}

/* Where the path starts, after any scheme and host. */
static size_t path_offset(const char *uri)
{
    size_t at = js_uri_scheme(uri);
    return strncmp(uri + at, "//", 2) == 0 ? at + 2 + strcspn(uri + at + 2, "/") : at;
}

/* A ".." that has nothing to undo stays, since a file may be above the job's folder. */
static void remove_dots(char *path)
{
    char *floor = path + (*path == '/'), *out = floor;
    for (const char *at = floor; *at;) {
        size_t size = strcspn(at, "/");
        size += at[size] == '/';
        bool is_up = strncmp(at, "../", 3) == 0;
        if (is_up && out > floor) {
            for (out--; out > floor && out[-1] != '/';)
                out--;
        } else if (strncmp(at, "./", 2) != 0) {
            out = (char *)memmove(out, at, size) + size;
            floor = is_up ? out : floor;
        }
        at += size;
    }
    *out = '\0';
}

char *js_uri_resolve(const char *base, neap_bytes reference)
{
    char *own = neap_format("%.*s", (int)before_fragment(reference).size, reference.data);
    size_t path = path_offset(base);
    const char *slash = strrchr(base + path, '/');
    size_t kept = !*own                        ? strlen(base)
                  : js_uri_scheme(own)         ? 0
                  : strncmp(own, "//", 2) == 0 ? js_uri_scheme(base)
                  : *own == '/' || !slash      ? path
                                               : (size_t)(slash + 1 - base);
    bool after_host = *own && *own != '/' && kept == path && path > js_uri_scheme(base);
    char *uri = neap_format("%.*s%s%s", (int)kept, base, after_host ? "/" : "", own);
    remove_dots(uri + path_offset(uri));
    free(own);
    return uri;
}

char *js_uri_decode(neap_bytes text)
{
    char *decoded = neap_alloc(text.size + 1, 1), *out = decoded;
    for (size_t i = 0; i < text.size; i++) {
        const char *at = text.data + i;
        bool is_escape = *at == '%' && i + 2 < text.size && isxdigit((unsigned char)at[1]) &&
                         isxdigit((unsigned char)at[2]);
        *out++ = is_escape ? (char)strtol((char[]){at[1], at[2], '\0'}, NULL, 16) : *at;
        i += is_escape ? 2 : 0;
    }
    return decoded;
}

size_t neap_json_schema_line(const neap_schema_file *file, const char *at)
{
    size_t line = 1;
    for (const char *byte = file->text; byte < at; byte++)
        line += *byte == '\n';
    return line;
}

/* Names the subschema that was added last. */
static void add_name(js_document *document, const char *uri, neap_bytes anchor)
{
    char *name = neap_format("%s%s%.*s", uri, anchor.size ? "#" : "", (int)anchor.size, anchor.data);
    json_int_t position = (json_int_t)(document->subschemas.size / sizeof(void *)) - 1;
    if (!json_object_get(document->names, name))
        json_object_set_new_nocheck(document->names, name, json_integer(position));
    free(name);
}

js_subschema *js_document_find(const js_document *document, const char *uri)
{
    const json_t *position = json_object_get(document->names, uri);
    return position ? js_subschema_at(document, (size_t)json_integer_value(position)) : NULL;
}

static neap_bytes text_of(const neap_json_node *object, const char *key)
{
    const neap_json_node *member = js_member(object, key);
    return member && member->kind == NEAP_JSON_STRING ? member->text : neap_bytes_of("");
}

static void add_names(js_subschema *self)
{
    js_document *document = self->document;
    bool is_root = self->node == document->root;
    bool is_hidden = !is_root && document->draft < DRAFT_2019 && js_member(self->node, "$ref");
    neap_bytes id = text_of(is_hidden ? NULL : self->node, document->draft == 4 ? "id" : "$id");
    size_t address = before_fragment(id).size;
    if (address > 0)
        self->base = self->own_base = js_uri_resolve(self->base, id);
    if (address > 0 || is_root)
        add_name(document, self->base, neap_bytes_of(""));
    neap_bytes anchors[] = {neap_bytes_after(id, address + (address < id.size)),
                            text_of(self->node, "$anchor"), text_of(self->node, "$dynamicAnchor")};
    for (size_t i = 0; i < NEAP_COUNT(anchors); i++)
        if (anchors[i].size > 0)
            add_name(document, self->base, anchors[i]);
}

/* An unknown keyword may hold subschemas, as a $ref may point into it. */
static js_shape shape_of(neap_bytes key)
{
    for (size_t i = 0; i < NEAP_JS_COUNT; i++)
        if (neap_bytes_equal(key, neap_bytes_of(js_keywords[i].name)))
            return js_keywords[i].shape;
    if (neap_bytes_equal(key, neap_bytes_of("definitions")) || neap_bytes_equal(key, neap_bytes_of("$defs")))
        return JS_SCHEMA_MAP;
    return neap_bytes_equal(key, neap_bytes_of("examples")) ? JS_DATA : JS_SCHEMA;
}

static bool index_node(js_document *document, neap_json_node *node, js_shape shape, const char *base,
                       size_t *room, neap_error *error)
{
    bool is_schema = shape == JS_SCHEMA && (node->kind & (NEAP_JSON_OBJECT | NEAP_JSON_BOOLEAN));
    if (is_schema) {
        if ((*room)-- == 0)
            return neap_fail(error, "the schema has too many subschemas");
        js_subschema *self = neap_alloc(1, sizeof *self);
        *self = (js_subschema){.node = node, .document = document, .base = base};
        neap_buffer_append(&document->subschemas, (const void *)&self, sizeof(void *));
        node->rules = &self->rules;
        add_names(self);
        if (strlen(base = self->base) > URI_BYTES_LIMIT)
            return neap_fail(error, "an $id is longer than %d bytes", URI_BYTES_LIMIT);
    }
    for (size_t i = 0; shape >= JS_SCHEMA && i < node->count; i++)
        if (!index_node(document, &node->items[i], is_schema ? shape_of(node->items[i].key) : JS_SCHEMA, base,
                        room, error))
            return false;
    return true;
}

static int draft_of(const neap_json_node *root)
{
    static const struct {
        const char *mark;
        int draft;
    } drafts[] = {{"/draft-03/", 3}, {"/draft-04/", 4},         {"/draft-06/", 6},
                  {"/draft-07/", 7}, {"/2019-09/", DRAFT_2019}, {"/2020-12/", DRAFT_2020}};
    char *uri = js_uri_decode(text_of(root, "$schema"));
    int draft = DRAFT_UNDECLARED;
    for (size_t i = 0; i < NEAP_COUNT(drafts); i++)
        draft = strstr(uri, drafts[i].mark) ? drafts[i].draft : draft;
    free(uri);
    return draft;
}

bool js_document_open(js_document *document, const neap_schema_file *file, size_t *room, neap_error *error)
{
    neap_json_cursor cursor = neap_json_cursor_of(neap_bytes_of(file->text));
    document->file = *file;
    document->names = json_object();
    document->root = neap_json_tree_read(&document->tree, &cursor);
    if (!document->root)
        return neap_fail(error, "%s:%zu: invalid JSON: %s", file->name,
                         neap_json_schema_line(file, cursor.at), cursor.problem);
    if (!(document->root->kind & (NEAP_JSON_OBJECT | NEAP_JSON_BOOLEAN)))
        return neap_fail(error, "%s:1: a JSON Schema must be an object or a boolean", file->name);
    document->draft = draft_of(document->root);
    return index_node(document, document->root, JS_SCHEMA, "", room, error) ||
           neap_fail(error, "%s: %s", file->name, error->message);
}

void js_document_close(js_document *document)
{
    js_subschema *subschema;
    for (size_t i = 0; (subschema = js_subschema_at(document, i)); i++) {
        js_rules_free(&subschema->rules);
        free(subschema->own_base);
        free(subschema);
    }
    neap_buffer_free(&document->subschemas);
    neap_json_tree_free(&document->tree);
    json_decref(document->names);
}

/* Unescapes the steps of `pointer` where they are. */
static neap_json_node *follow_pointer(neap_json_node *node, char *pointer)
{
    while (node && *pointer) {
        neap_bytes step = {++pointer, 0};
        for (char *out = pointer; *pointer && *pointer != '/'; step.size++) {
            bool is_escape = *pointer == '~' && (pointer[1] == '0' || pointer[1] == '1');
            *out++ = is_escape ? "~/"[pointer[1] - '0'] : *pointer;
            pointer += 1 + is_escape;
        }
        int64_t index;
        bool is_item = node->kind == NEAP_JSON_ARRAY && neap_text_to_integer(step, &index) && index >= 0 &&
                       index < node->count;
        node = is_item ? &node->items[index] : neap_json_member(node, step);
    }
    return node;
}

static js_subschema *find_file(const js_schema *schema, neap_bytes name)
{
    for (size_t i = 0; i < schema->count; i++)
        if (neap_bytes_equal(name, neap_bytes_of(schema->documents[i].file.name)))
            return js_subschema_at(&schema->documents[i], 0);
    return NULL;
}

/* Tries the file's own names, then the files' names, and then the names within other files. */
static js_subschema *find_resource(const js_schema *schema, const js_subschema *from, neap_bytes address)
{
    char *uri = js_uri_resolve(from->base, address);
    js_subschema *found = js_document_find(from->document, uri);
    found = found ? found : find_file(schema, address);
    found = found ? found : find_file(schema, neap_bytes_of(uri));
    for (size_t i = 0; !found && i < schema->count; i++)
        found = js_document_find(&schema->documents[i], uri);
    free(uri);
    return found;
}

neap_json_node *js_reference_follow(const js_schema *schema, const js_subschema *from, neap_bytes reference)
{
    size_t address = before_fragment(reference).size;
    const js_subschema *resource = find_resource(schema, from, (neap_bytes){reference.data, address});
    if (!resource)
        return NULL;
    char *fragment = js_uri_decode(neap_bytes_after(reference, address + (address < reference.size)));
    char *name = neap_format("%s#%s", resource->base, fragment);
    const js_subschema *anchored = js_document_find(resource->document, name);
    neap_json_node *node = !*fragment || *fragment == '/' ? follow_pointer(resource->node, fragment)
                           : anchored                     ? anchored->node
                                                          : NULL;
    free(name);
    free(fragment);
    return node && node->rules ? node : NULL;
}
