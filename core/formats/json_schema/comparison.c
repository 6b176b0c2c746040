/* One schema beside another. Whether one accepts all that another does is too hard in general, so both
 * questions get the cautious answer when the work passes a limit. */
#include <stdio.h>
#include <stdlib.h>

#include "compiler.h"
#include "neap/text.h"

#define STEP_LIMIT 20000000
#define PAIR_STEPS 100
#define DEPTH_LIMIT 2000

#define BIT(keyword) ((uint64_t)1 << (keyword))
#define ANNOTATIONS (BIT(NEAP_JS_FORMAT) | BIT(NEAP_JS_DEFAULT))

typedef struct {
    json_t *pairs; /* Those that are being compared, or have been. */
    int64_t steps;
    int depth;
    neap_buffer path;
    neap_error *error;
} comparison;

static neap_bytes without_trailing_zeros(neap_bytes number)
{
    if (!memchr(number.data, '.', number.size) || memchr(number.data, 'e', number.size) ||
        memchr(number.data, 'E', number.size))
        return number;
    while (number.data[number.size - 1] == '0')
        number.size--;
    number.size -= number.data[number.size - 1] == '.';
    return number;
}

/* It takes 1.0 for 1, but not 1e2 for 100. */
static int compare_spellings(neap_bytes a, neap_bytes b)
{
    return neap_bytes_compare(without_trailing_zeros(a), without_trailing_zeros(b));
}

static bool is_same_data(comparison *self, const neap_json_node *a, const neap_json_node *b)
{
    return neap_json_compare(a, b, compare_spellings, &self->steps) == 0;
}

/* The first item of `list` that is not among those of `other`, or NULL. Either may be NULL for none. */
static const neap_json_node *find_missing(comparison *self, const neap_json_node *list,
                                          const neap_json_node *other)
{
    for (size_t i = 0; list && i < list->count && self->steps < STEP_LIMIT; i++) {
        bool is_found = false;
        for (size_t j = 0; other && j < other->count && !is_found; j++)
            is_found = is_same_data(self, &list->items[i], &other->items[(i + j) % other->count]);
        if (!is_found)
            return &list->items[i];
    }
    return NULL;
}

static const neap_json_rules *rules_of(const neap_json_node *node)
{
    while (node->rules->checks == BIT(NEAP_JS_REF))
        node = node->rules->of[NEAP_JS_REF];
    return node->rules;
}

static bool is_new_pair(comparison *self, const neap_json_rules *a, const neap_json_rules *b)
{
    char key[48];
    snprintf(key, sizeof key, "%p %p", (const void *)a, (const void *)b);
    self->steps += self->depth < DEPTH_LIMIT ? PAIR_STEPS : STEP_LIMIT;
    return self->steps < STEP_LIMIT && !json_object_get(self->pairs, key) &&
           json_object_set_new_nocheck(self->pairs, key, json_true()) == 0;
}

static bool is_same(comparison *self, const neap_json_node *a, const neap_json_node *b, js_shape shape);

static bool has_same_rules(comparison *self, const neap_json_rules *a, const neap_json_rules *b)
{
    if (!is_new_pair(self, a, b))
        return true;
    bool same = a->types == b->types && ((a->checks ^ b->checks) & ~BIT(NEAP_JS_TYPE)) == 0;
    self->depth++;
    for (int i = NEAP_JS_REF; same && i < NEAP_JS_COUNT; i++)
        same = !a->of[i] ||
               is_same(self, a->of[i], b->of[i], i == NEAP_JS_REF ? JS_SCHEMA : js_keywords[i].shape);
    self->depth--;
    return same;
}

static bool is_same(comparison *self, const neap_json_node *a, const neap_json_node *b, js_shape shape)
{
    if (shape == JS_VALUES || shape == JS_NAMES)
        return b->kind == NEAP_JSON_ARRAY && !find_missing(self, a, b) && !find_missing(self, b, a);
    if (shape < JS_SCHEMA)
        return is_same_data(self, a, b);
    if (shape == JS_SCHEMA)
        return b->rules && has_same_rules(self, rules_of(a), rules_of(b));
    bool same = a->count == b->count;
    self->steps += a->count;
    for (size_t i = 0; same && i < a->count; i++)
        same = neap_bytes_equal(a->items[i].key, b->items[i].key) &&
               is_same(self, &a->items[i], &b->items[i], a->items[i].rules ? JS_SCHEMA : JS_NAMES);
    return same;
}

bool js_schema_is_equivalent(const neap_schema *left, const neap_schema *right)
{
    const js_schema *a = (const js_schema *)left, *b = (const js_schema *)right;
    bool same = neap_bytes_equal(neap_bytes_of(a->title), neap_bytes_of(b->title));
    comparison self = {.pairs = json_object()};
    if (a->problem || b->problem) {
        same = a->count == b->count;
        for (size_t i = 0; same && i < a->count; i++)
            same = is_same_data(&self, a->documents[i].root, b->documents[i].root);
    } else if (same) {
        same = is_same(&self, a->documents[a->count - 1].root, b->documents[b->count - 1].root, JS_SCHEMA) &&
               self.steps < STEP_LIMIT;
    }
    json_decref(self.pairs);
    return same;
}

static void add_step(comparison *self, neap_bytes name)
{
    neap_buffer_append_byte(&self->path, '.');
    neap_text_printable(&self->path, name);
}

static bool refuse(comparison *self, const char *why)
{
    return neap_fail(self->error, "value%.*s: %s", (int)self->path.size, neap_buffer_bytes(&self->path).data,
                     why);
}

static bool reads(comparison *self, const neap_json_node *reader, const neap_json_node *writer);

static bool reads_properties(comparison *self, const neap_json_rules *reader, const neap_json_rules *writer)
{
    const neap_json_node *fields = writer->of[NEAP_JS_PROPERTIES];
    const neap_json_node *needed =
        find_missing(self, reader->of[NEAP_JS_REQUIRED], writer->of[NEAP_JS_REQUIRED]);
    size_t size = self->path.size;
    if (needed) {
        add_step(self, needed->text);
        return refuse(self, "the reader requires it, and the writer does not");
    }
    for (size_t i = 0; fields && i < fields->count && self->steps++ < STEP_LIMIT; i++) {
        const neap_json_node *own = neap_json_member(reader->of[NEAP_JS_PROPERTIES], fields->items[i].key);
        if (!own && !reader->of[NEAP_JS_PATTERN_PROPERTIES])
            own = reader->of[NEAP_JS_ADDITIONAL_PROPERTIES];
        add_step(self, fields->items[i].key);
        if (own && !reads(self, own, &fields->items[i]))
            return false;
        self->path.size = size;
    }
    return true;
}

static bool reads_types(comparison *self, unsigned reader, unsigned writer)
{
    if (!(writer & ~reader))
        return true;
    if (!reader)
        return refuse(self, "the writer has it, and the reader does not allow it");
    neap_buffer why = {0};
    neap_buffer_printf(&why, "the writer may give ");
    neap_json_kinds_describe(&why, writer & ~reader);
    neap_buffer_printf(&why, ", and the reader takes only ");
    neap_json_kinds_describe(&why, reader);
    refuse(self, why.data);
    neap_buffer_free(&why);
    return false;
}

static bool reads_rules(comparison *self, const neap_json_rules *reader, const neap_json_rules *writer)
{
    /* With any other keyword, the writer may be narrower than it looks. */
    const uint64_t understood = BIT(NEAP_JS_TYPE) | BIT(NEAP_JS_PROPERTIES) | BIT(NEAP_JS_REQUIRED) |
                                BIT(NEAP_JS_ADDITIONAL_PROPERTIES) | BIT(NEAP_JS_ITEMS) | ANNOTATIONS;
    if ((writer->checks & ~(BIT(NEAP_JS_TYPE) | ANNOTATIONS)) == BIT(NEAP_JS_ENUM) &&
        reader->of[NEAP_JS_ENUM]) {
        const neap_json_node *symbol = find_missing(self, writer->of[NEAP_JS_ENUM], reader->of[NEAP_JS_ENUM]);
        return !symbol || !(symbol->kind & writer->types & NEAP_JSON_STRING) ||
               refuse(self, "the writer's enum has a value that the reader's lacks");
    }
    if (writer->checks & ~understood)
        return true;
    if (!reads_types(self, reader->types, writer->types) ||
        (writer->types & NEAP_JSON_OBJECT && !reads_properties(self, reader, writer)))
        return false;
    if (!(writer->types & NEAP_JSON_ARRAY) || !writer->of[NEAP_JS_ITEMS] || !reader->of[NEAP_JS_ITEMS] ||
        reader->of[NEAP_JS_PREFIX_ITEMS])
        return true;
    neap_buffer_printf(&self->path, "[]");
    return reads(self, reader->of[NEAP_JS_ITEMS], writer->of[NEAP_JS_ITEMS]);
}

static bool reads(comparison *self, const neap_json_node *reader, const neap_json_node *writer)
{
    self->depth++;
    bool can = !is_new_pair(self, rules_of(reader), rules_of(writer)) ||
               reads_rules(self, rules_of(reader), rules_of(writer));
    self->depth--;
    return can;
}

/* False only for a difference that is certain. */
bool js_schema_can_read(const neap_schema_type *reader, const neap_schema_type *writer, neap_error *error)
{
    const neap_json_node *own = neap_json_schema_root(reader, error),
                         *other = neap_json_schema_root(writer, error);
    comparison self = {.pairs = json_object(), .error = error};
    bool can = !own || !other || reads(&self, own, other);
    json_decref(self.pairs);
    neap_buffer_free(&self.path);
    return can;
}
