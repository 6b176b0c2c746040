/* Keywords: their shapes, and how each draft spells them. */
#include <stdlib.h>

#include "compiler.h"
#include "library/patterns.h"

#define IN_PLACE_DEPTH_LIMIT 200
#define PATTERN_LIMIT 2000 /* Each may take 64 KiB. */

const js_keyword js_keywords[NEAP_JS_COUNT] = {
    [NEAP_JS_TYPE] = {"type", JS_TYPES, NEAP_JSON_ANY, 4},
    [NEAP_JS_REF] = {"$ref", JS_TEXT, NEAP_JSON_ANY, 4},
    [NEAP_JS_CONST] = {"const", JS_DATA, NEAP_JSON_ANY, 6},
    [NEAP_JS_ENUM] = {"enum", JS_VALUES, NEAP_JSON_ANY, 4},
    [NEAP_JS_MINIMUM] = {"minimum", JS_NUMBER, NEAP_JSON_NUMBER, 4},
    [NEAP_JS_MAXIMUM] = {"maximum", JS_NUMBER, NEAP_JSON_NUMBER, 4},
    [NEAP_JS_EXCLUSIVE_MINIMUM] = {"exclusiveMinimum", JS_NUMBER, NEAP_JSON_NUMBER, 4},
    [NEAP_JS_EXCLUSIVE_MAXIMUM] = {"exclusiveMaximum", JS_NUMBER, NEAP_JSON_NUMBER, 4},
    [NEAP_JS_MULTIPLE_OF] = {"multipleOf", JS_POSITIVE, NEAP_JSON_NUMBER, 4},
    [NEAP_JS_MIN_LENGTH] = {"minLength", JS_SIZE, NEAP_JSON_STRING, 4},
    [NEAP_JS_MAX_LENGTH] = {"maxLength", JS_SIZE, NEAP_JSON_STRING, 4},
    [NEAP_JS_PATTERN] = {"pattern", JS_TEXT, NEAP_JSON_STRING, 4},
    [NEAP_JS_MIN_ITEMS] = {"minItems", JS_SIZE, NEAP_JSON_ARRAY, 4},
    [NEAP_JS_MAX_ITEMS] = {"maxItems", JS_SIZE, NEAP_JSON_ARRAY, 4},
    [NEAP_JS_PREFIX_ITEMS] = {"prefixItems", JS_SCHEMA_LIST, NEAP_JSON_ARRAY, DRAFT_2020},
    [NEAP_JS_ITEMS] = {"items", JS_SCHEMA, NEAP_JSON_ARRAY, 4},
    [NEAP_JS_UNIQUE_ITEMS] = {"uniqueItems", JS_BOOLEAN, NEAP_JSON_ARRAY, 4},
    [NEAP_JS_CONTAINS] = {"contains", JS_SCHEMA, NEAP_JSON_ARRAY, 6},
    [NEAP_JS_MIN_PROPERTIES] = {"minProperties", JS_SIZE, NEAP_JSON_OBJECT, 4},
    [NEAP_JS_MAX_PROPERTIES] = {"maxProperties", JS_SIZE, NEAP_JSON_OBJECT, 4},
    [NEAP_JS_PROPERTY_NAMES] = {"propertyNames", JS_SCHEMA, NEAP_JSON_OBJECT, 6},
    [NEAP_JS_PROPERTIES] = {"properties", JS_SCHEMA_MAP, NEAP_JSON_OBJECT, 4},
    [NEAP_JS_PATTERN_PROPERTIES] = {"patternProperties", JS_SCHEMA_MAP, NEAP_JSON_OBJECT, 4},
    [NEAP_JS_ADDITIONAL_PROPERTIES] = {"additionalProperties", JS_SCHEMA, NEAP_JSON_OBJECT, 4},
    [NEAP_JS_REQUIRED] = {"required", JS_NAMES, NEAP_JSON_OBJECT, 4},
    [NEAP_JS_DEPENDENCIES] = {"dependencies", JS_DEPENDENCIES, NEAP_JSON_OBJECT, 4},
    [NEAP_JS_DEPENDENT_REQUIRED] = {"dependentRequired", JS_DEPENDENCIES, NEAP_JSON_OBJECT, DRAFT_2019},
    [NEAP_JS_DEPENDENT_SCHEMAS] = {"dependentSchemas", JS_DEPENDENCIES, NEAP_JSON_OBJECT, DRAFT_2019},
    [NEAP_JS_ALL_OF] = {"allOf", JS_SCHEMA_LIST, NEAP_JSON_ANY, 4},
    [NEAP_JS_ANY_OF] = {"anyOf", JS_SCHEMA_LIST, NEAP_JSON_ANY, 4},
    [NEAP_JS_ONE_OF] = {"oneOf", JS_SCHEMA_LIST, NEAP_JSON_ANY, 4},
    [NEAP_JS_NOT] = {"not", JS_SCHEMA, NEAP_JSON_ANY, 4},
    [NEAP_JS_IF] = {"if", JS_SCHEMA, NEAP_JSON_ANY, 7},
    [NEAP_JS_THEN] = {"then", JS_SCHEMA, 0, 7},
    [NEAP_JS_ELSE] = {"else", JS_SCHEMA, 0, 7},
    [NEAP_JS_MIN_CONTAINS] = {"minContains", JS_SIZE, 0, DRAFT_2019},
    [NEAP_JS_MAX_CONTAINS] = {"maxContains", JS_SIZE, 0, DRAFT_2019},
    [NEAP_JS_FORMAT] = {"format", JS_DATA, 0, 4},
    [NEAP_JS_DEFAULT] = {"default", JS_DATA, 0, 4},
};

static const char *const shape_names[] = {
    [JS_TEXT] = "a string",
    [JS_BOOLEAN] = "true or false",
    [JS_NUMBER] = "a number",
    [JS_POSITIVE] = "a number above 0",
    [JS_SIZE] = "a number, at least 0",
    [JS_TYPES] = "one of null, boolean, integer, number, string, array and object, or an array of them",
    [JS_VALUES] = "an array",
    [JS_NAMES] = "an array of strings",
    [JS_SCHEMA] = "a schema",
    [JS_SCHEMA_LIST] = "an array of schemas",
    [JS_SCHEMA_MAP] = "an object of schemas",
    [JS_DEPENDENCIES] = "an object of schemas or of arrays of strings",
};

static const neap_json_patterns *patterns;

typedef struct {
    js_schema *schema;
    neap_buffer queue; /* Pointers to the subschemas that have been reached. */
    int patterns;
    neap_error *error;
} compiler;

unsigned neap_json_keyword_kinds(neap_json_keyword keyword)
{
    return js_keywords[keyword].kinds;
}

bool neap_json_pattern_matches(void *pattern, neap_bytes text, int64_t *steps)
{
    return patterns->matches(pattern, text, steps);
}

void js_rules_free(neap_json_rules *rules)
{
    if (patterns) {
        patterns->free(rules->pattern);
        patterns->free(rules->key_pattern);
    }
}

/* Puts the place of `node` before the error. */
static bool locate(const compiler *self, const neap_json_rules *rules, const neap_json_node *node)
{
    return neap_fail(self->error, "%s:%zu: %s", rules->file->name,
                     neap_json_schema_line(rules->file, node->at), self->error->message);
}

#define refuse(self, rules, node, ...) (neap_error_set((self)->error, __VA_ARGS__), locate(self, rules, node))

static bool reach(compiler *self, const neap_json_node *node)
{
    js_subschema *subschema = (js_subschema *)node->rules;
    if (subschema && node->rules->state == NEAP_JS_INDEXED) {
        node->rules->state = NEAP_JS_QUEUED;
        node->rules->file = &subschema->document->file;
        neap_buffer_append(&self->queue, (const void *)&subschema, sizeof(void *));
    }
    return subschema;
}

static unsigned types_of(const neap_json_node *node)
{
    unsigned types = node->kind == NEAP_JSON_STRING ? neap_json_kinds_named(node->text) : 0;
    for (size_t i = 0; node->kind == NEAP_JSON_ARRAY && i < node->count; i++) {
        if (node->items[i].kind != NEAP_JSON_STRING || !types_of(&node->items[i]))
            return 0;
        types |= types_of(&node->items[i]);
    }
    return types;
}

static bool is_zero(neap_bytes number)
{
    size_t zeros = 0;
    while (zeros < number.size && strchr("0.", number.data[zeros]))
        zeros++;
    return zeros == number.size || strchr("eE", number.data[zeros]);
}

/* Also reaches the subschemas in it. */
static bool has_shape(compiler *self, const neap_json_node *node, js_shape shape)
{
    switch (shape) {
    case JS_DATA:
        return true;
    case JS_TEXT:
        return node->kind == NEAP_JSON_STRING;
    case JS_BOOLEAN:
        return node->kind == NEAP_JSON_BOOLEAN;
    case JS_NUMBER:
        return node->kind == NEAP_JSON_NUMBER;
    case JS_POSITIVE:
    case JS_SIZE:
        return node->kind == NEAP_JSON_NUMBER && *node->at != '-' &&
               (shape == JS_SIZE || !is_zero(node->text));
    case JS_TYPES:
        return types_of(node);
    case JS_VALUES:
        return node->kind == NEAP_JSON_ARRAY;
    case JS_SCHEMA:
        return reach(self, node);
    default:
        break;
    }
    bool has = node->kind == (shape >= JS_SCHEMA_MAP ? NEAP_JSON_OBJECT : NEAP_JSON_ARRAY);
    for (size_t i = 0; has && i < node->count; i++) {
        bool lists_names = shape == JS_DEPENDENCIES && node->items[i].kind == NEAP_JSON_ARRAY;
        has = has_shape(self, &node->items[i],
                        shape == JS_NAMES ? JS_TEXT
                        : lists_names     ? JS_NAMES
                                          : JS_SCHEMA);
    }
    return has;
}

/* Draft 4 has a flag for an exclusive limit. Before 2020-12, a tuple is an array in `items`. */
static void modernize(neap_json_rules *rules, const neap_json_node *node)
{
    const neap_json_node **of = rules->of;
    for (int upper = 0; upper < 2; upper++) {
        const neap_json_node **exclusive = &of[NEAP_JS_EXCLUSIVE_MINIMUM + upper];
        if (neap_json_is(*exclusive, "true")) {
            *exclusive = of[NEAP_JS_MINIMUM + upper];
            of[NEAP_JS_MINIMUM + upper] = NULL;
        } else if (neap_json_is(*exclusive, "false")) {
            *exclusive = NULL;
        }
    }
    if (of[NEAP_JS_ITEMS] && of[NEAP_JS_ITEMS]->kind == NEAP_JSON_ARRAY && !of[NEAP_JS_PREFIX_ITEMS]) {
        of[NEAP_JS_PREFIX_ITEMS] = of[NEAP_JS_ITEMS];
        of[NEAP_JS_ITEMS] = js_member(node, "additionalItems");
    }
    if (neap_json_is(of[NEAP_JS_UNIQUE_ITEMS], "false"))
        of[NEAP_JS_UNIQUE_ITEMS] = NULL;
}

static bool compile_pattern(compiler *self, const neap_json_rules *rules, const neap_json_node *node,
                            neap_bytes text, void **pattern)
{
    if (++self->patterns > PATTERN_LIMIT)
        return refuse(self, rules, node, "the schema has more than %d patterns", PATTERN_LIMIT);
    if (!patterns && !(patterns = neap_library_load("json_schema", self->error)))
        return false;
    return (*pattern = patterns->compile(text, self->error)) ||
           refuse(self, rules, node, "invalid pattern: %s", self->error->message);
}

static bool compile_links(compiler *self, const js_subschema *subschema)
{
    neap_json_rules *rules = subschema->node->rules;
    const neap_json_node *ref = rules->of[NEAP_JS_REF], *pattern = rules->of[NEAP_JS_PATTERN];
    const neap_json_node *keyed = rules->of[NEAP_JS_PATTERN_PROPERTIES];
    if (ref && !(rules->of[NEAP_JS_REF] = js_reference_follow(self->schema, subschema, ref->text)))
        return refuse(self, rules, ref, "$ref \"%.*s\" points at no schema", (int)ref->text.size,
                      ref->text.data);
    if (ref)
        reach(self, rules->of[NEAP_JS_REF]);
    for (size_t i = 0; keyed && i < keyed->count; i++) {
        const neap_json_node *member = &keyed->items[i];
        if (!compile_pattern(self, rules, member, member->key, &member->rules->key_pattern))
            return false;
    }
    return !pattern || compile_pattern(self, rules, pattern, pattern->text, &rules->pattern);
}

static bool compile(compiler *self, const js_subschema *subschema)
{
    static const char *const unsupported[] = {"unevaluatedProperties", "unevaluatedItems", "$dynamicRef",
                                              "$recursiveRef"};
    neap_json_rules *rules = subschema->node->rules;
    const neap_json_node *node = subschema->node;
    int draft = subschema->document->draft, known = draft == DRAFT_UNDECLARED ? DRAFT_2020 : draft;
    bool only_refers = draft < DRAFT_2019 && js_member(node, "$ref");
    if (draft == 3)
        return refuse(self, rules, node, "Neap cannot validate against draft 3; use draft 4 or later");
    for (size_t i = 0; known >= DRAFT_2019 && i < NEAP_COUNT(unsupported); i++) {
        const neap_json_node *member = js_member(node, unsupported[i]);
        if (member && !neap_json_is(member, "true"))
            return refuse(self, rules, member, "Neap cannot validate \"%s\"; write the schema without it",
                          unsupported[i]);
    }
    for (int i = 0; i < NEAP_JS_COUNT; i++)
        if (js_keywords[i].since <= known && (!only_refers || i == NEAP_JS_REF))
            rules->of[i] = js_member(node, js_keywords[i].name);
    modernize(rules, node);
    for (int i = 0; i < NEAP_JS_COUNT; i++) {
        const neap_json_node *argument = rules->of[i];
        if (argument && !has_shape(self, argument, js_keywords[i].shape))
            return refuse(self, rules, argument, "\"%.*s\" must be %s", (int)argument->key.size,
                          argument->key.data, shape_names[js_keywords[i].shape]);
        rules->checks |= (uint64_t)(argument != NULL) << i;
    }
    rules->types = neap_json_is(node, "false") ? 0
                   : rules->of[NEAP_JS_TYPE]   ? types_of(rules->of[NEAP_JS_TYPE])
                                               : NEAP_JSON_ANY;
    return compile_links(self, subschema);
}

/* A schema may refer to itself only for a part of the value, or validation would never end. */
static bool refuse_cycles(compiler *self, const neap_json_node *node, int depth)
{
    if (!node->rules) {
        for (size_t i = 0; i < node->count; i++)
            if (!refuse_cycles(self, &node->items[i], depth))
                return false;
        return true;
    }
    if (node->rules->state == NEAP_JS_ACYCLIC)
        return true;
    if (node->rules->state == NEAP_JS_ON_PATH)
        return refuse(self, node->rules, node, "through $ref, this schema applies itself to the same value");
    if (depth > IN_PLACE_DEPTH_LIMIT)
        return refuse(self, node->rules, node, "more than %d schemas in a row apply to the same value",
                      IN_PLACE_DEPTH_LIMIT);
    node->rules->state = NEAP_JS_ON_PATH;
    for (int i = 0; i < NEAP_JS_COUNT; i++) {
        bool is_in_place = i == NEAP_JS_REF || (i >= NEAP_JS_DEPENDENCIES && i <= NEAP_JS_ELSE);
        if (is_in_place && node->rules->of[i] && !refuse_cycles(self, node->rules->of[i], depth + 1))
            return false;
    }
    node->rules->state = NEAP_JS_ACYCLIC;
    return true;
}

bool js_schema_compile(js_schema *schema, neap_error *error)
{
    compiler self = {.schema = schema, .error = error};
    bool compiled = reach(&self, schema->documents[schema->count - 1].root);
    for (size_t i = 0; compiled && i < self.queue.size / sizeof(void *); i++)
        compiled = compile(&self, ((js_subschema **)self.queue.data)[i]);
    for (size_t i = 0; compiled && i < self.queue.size / sizeof(void *); i++)
        compiled = refuse_cycles(&self, ((js_subschema **)self.queue.data)[i]->node, 0);
    neap_buffer_free(&self.queue);
    return compiled;
}
