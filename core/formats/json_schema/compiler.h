/* How a source becomes rules. Each file is first indexed: where its subschemas are, and what they are called.
 * Then those that the last file can reach are compiled. */
#ifndef NEAP_JSON_SCHEMA_COMPILER_H
#define NEAP_JSON_SCHEMA_COMPILER_H

#include <jansson.h>

#include "neap/json_schema.h"

/* With no $schema, every keyword counts, and $ref hides its siblings as in draft 7. */
enum { DRAFT_UNDECLARED = 0, DRAFT_2019 = 2019, DRAFT_2020 = 2020 };

typedef struct {
    neap_schema_file file; /* Borrows the source's strings. */
    neap_json_tree tree;
    neap_json_node *root;
    int draft;
    json_t *names;          /* From a URI, with any anchor, to a position in `subschemas`. */
    neap_buffer subschemas; /* Pointers to each that may be one. */
} js_document;

typedef struct {
    neap_json_rules rules;
    neap_json_node *node;
    js_document *document;
    const char *base; /* What its references are relative to. */
    char *own_base;
} js_subschema;

typedef struct {
    neap_schema schema;
    neap_schema_type type;
    js_document *documents; /* One for each file of the source. */
    size_t count;
    char *title;
    char *problem; /* Why nothing can be validated against it, or NULL. */
} js_schema;

static inline js_subschema *js_subschema_at(const js_document *document, size_t position)
{
    bool exists = position < document->subschemas.size / sizeof(void *);
    return exists ? ((js_subschema **)document->subschemas.data)[position] : NULL;
}

static inline neap_json_node *js_member(const neap_json_node *object, const char *key)
{
    return neap_json_member(object, neap_bytes_of(key));
}

/* 0 for an unknown name. */
unsigned neap_json_kinds_named(neap_bytes name);

/* Fills a zeroed document, which is to be closed either way. `room` is how many more subschemas there may be.
 */
bool js_document_open(js_document *document, const neap_schema_file *file, size_t *room, neap_error *error);
void js_document_close(js_document *document);
/* `reference` against `base`, with no fragment. The caller frees it. */
char *js_uri_resolve(const char *base, neap_bytes reference);
/* The length of a URI's scheme, with its colon; 0 if it has none. */
size_t js_uri_scheme(const char *uri);
/* Replaces each %XX. The caller frees it. */
char *js_uri_decode(neap_bytes text);
/* The subschema of `document` that a resolved URI names, or NULL. */
js_subschema *js_document_find(const js_document *document, const char *uri);
/* What a $ref of `from` points at, or NULL. */
neap_json_node *js_reference_follow(const js_schema *schema, const js_subschema *from, neap_bytes reference);

typedef enum {
    JS_DATA,
    JS_TEXT,
    JS_BOOLEAN,
    JS_NUMBER,
    JS_POSITIVE,
    JS_SIZE,
    JS_TYPES,
    JS_VALUES,
    JS_NAMES,
    /* These hold subschemas. In a map of dependencies, a member may be a list of names instead. */
    JS_SCHEMA,
    JS_SCHEMA_LIST,
    JS_SCHEMA_MAP,
    JS_DEPENDENCIES
} js_shape;

typedef struct {
    const char *name;
    js_shape shape;
    unsigned kinds;
    int since; /* The first draft that has it. */
} js_keyword;

extern const js_keyword js_keywords[NEAP_JS_COUNT];

bool js_schema_compile(js_schema *schema, neap_error *error);
void js_rules_free(neap_json_rules *rules);

bool js_schema_is_equivalent(const neap_schema *a, const neap_schema *b);
bool js_schema_can_read(const neap_schema_type *reader, const neap_schema_type *writer, neap_error *error);

#endif
