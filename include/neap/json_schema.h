/* JSON Schema, drafts 4 to 2020-12: JSON as a tree, and the rules that a schema's tree stands for.
 *
 * The tree keeps each number's text, since limits such as 2^64-1 and 0.01 must hold exactly. */
#ifndef NEAP_JSON_SCHEMA_H
#define NEAP_JSON_SCHEMA_H

#include "neap/json_text.h"
#include "neap/schema.h"

#define NEAP_JSON_TREE_VALUE_LIMIT 1000000

/* Bits, so that a set of types is their sum. No node is of the kind INTEGER. */
typedef enum {
    NEAP_JSON_NULL = 1,
    NEAP_JSON_BOOLEAN = 2,
    NEAP_JSON_INTEGER = 4,
    NEAP_JSON_NUMBER = 8,
    NEAP_JSON_STRING = 16,
    NEAP_JSON_ARRAY = 32,
    NEAP_JSON_OBJECT = 64,
    NEAP_JSON_ANY = 127
} neap_json_kind;

typedef struct neap_json_node {
    neap_json_kind kind;
    uint32_t count;
    struct neap_json_node *items;  /* An object's are sorted by key; of equal keys only the last is kept. */
    const char *at;                /* Where it starts in the text. */
    neap_bytes key, text;          /* The text of a scalar. Strings and keys are unescaped. */
    struct neap_json_rules *rules; /* Of a subschema. */
} neap_json_node;

/* Zeroed is empty. */
typedef struct {
    neap_buffer nodes, pending, strings;
} neap_json_tree;

/* Reads all of the cursor's text, which must outlive the nodes. They last until the tree's next read. NULL
 * leaves the problem in the cursor. */
neap_json_node *neap_json_tree_read(neap_json_tree *tree, neap_json_cursor *cursor);
void neap_json_tree_free(neap_json_tree *tree);
/* NULL if there is none. `object` may be NULL, or of another kind. */
neap_json_node *neap_json_member(const neap_json_node *object, neap_bytes key);
/* A total order. Adds the work that it took to `steps`. */
int neap_json_compare(const neap_json_node *a, const neap_json_node *b,
                      int (*compare_numbers)(neap_bytes, neap_bytes), int64_t *steps);
/* Appends the kinds' names: "null or string". */
void neap_json_kinds_describe(neap_buffer *out, unsigned kinds);

static inline bool neap_json_is(const neap_json_node *node, const char *word)
{
    return node && node->kind == NEAP_JSON_BOOLEAN && neap_bytes_equal(node->text, neap_bytes_of(word));
}

/* A value is checked against them in this order. */
typedef enum {
    NEAP_JS_TYPE,
    NEAP_JS_REF,
    NEAP_JS_CONST,
    NEAP_JS_ENUM,
    NEAP_JS_MINIMUM,
    NEAP_JS_MAXIMUM,
    NEAP_JS_EXCLUSIVE_MINIMUM,
    NEAP_JS_EXCLUSIVE_MAXIMUM,
    NEAP_JS_MULTIPLE_OF,
    NEAP_JS_MIN_LENGTH,
    NEAP_JS_MAX_LENGTH,
    NEAP_JS_PATTERN,
    NEAP_JS_MIN_ITEMS,
    NEAP_JS_MAX_ITEMS,
    NEAP_JS_PREFIX_ITEMS,
    NEAP_JS_ITEMS,
    NEAP_JS_UNIQUE_ITEMS,
    NEAP_JS_CONTAINS,
    NEAP_JS_MIN_PROPERTIES,
    NEAP_JS_MAX_PROPERTIES,
    NEAP_JS_PROPERTY_NAMES,
    NEAP_JS_PROPERTIES,
    NEAP_JS_PATTERN_PROPERTIES,
    NEAP_JS_ADDITIONAL_PROPERTIES,
    NEAP_JS_REQUIRED,
    NEAP_JS_DEPENDENCIES,
    NEAP_JS_DEPENDENT_REQUIRED,
    NEAP_JS_DEPENDENT_SCHEMAS,
    NEAP_JS_ALL_OF,
    NEAP_JS_ANY_OF,
    NEAP_JS_ONE_OF,
    NEAP_JS_NOT,
    NEAP_JS_IF,
    /* These check nothing of their own. */
    NEAP_JS_THEN,
    NEAP_JS_ELSE,
    NEAP_JS_MIN_CONTAINS,
    NEAP_JS_MAX_CONTAINS,
    NEAP_JS_FORMAT,
    NEAP_JS_DEFAULT,
    NEAP_JS_COUNT
} neap_json_keyword;

/* One subschema, in the terms of draft 2020-12 whichever it was written in. */
typedef struct neap_json_rules {
    /* Each keyword's argument, whose shape has been checked; that of $ref is its target. NULL if absent. */
    const neap_json_node *of[NEAP_JS_COUNT];
    uint64_t checks; /* Bit n is set if keyword n is present. */
    unsigned types;  /* NUMBER implies INTEGER. The schema `false` has none. */
    void *pattern;
    void *key_pattern; /* If it is a member of patternProperties. */
    const neap_schema_file *file;
    enum { NEAP_JS_INDEXED, NEAP_JS_QUEUED, NEAP_JS_ON_PATH, NEAP_JS_ACYCLIC } state; /* While it compiles. */
} neap_json_rules;

/* The kinds of value that a keyword says something of. */
unsigned neap_json_keyword_kinds(neap_json_keyword keyword);
size_t neap_json_schema_line(const neap_schema_file *file, const char *at);

/* The schema that values must fit. NULL if nothing can be validated against it; a registry's schema still
 * parses then, since its records can be read without. */
const neap_json_node *neap_json_schema_root(const neap_schema_type *type, neap_error *error);

/* Whether a pattern matches anywhere in `text`. It takes its work off `steps`, which it leaves negative if it
 * gave up. */
bool neap_json_pattern_matches(void *pattern, neap_bytes text, int64_t *steps);

#endif
