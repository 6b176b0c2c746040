/* Avro as a neap_schema_format. */
#include <stdlib.h>

#include "gather.h"
#include "parser.h"

static neap_schema *parse(const neap_schema_source *source, neap_error *error)
{
    avro_parser *parser = neap_avro_parser_create(NULL);
    bool parsed = source->count > 0 || neap_fail(error, "the schema has no text");
    for (size_t i = 0; parsed && i < source->count; i++)
        parsed =
            neap_avro_parser_add(parser, source->files[i].name, neap_bytes_of(source->files[i].text), error);
    return (neap_schema *)neap_avro_parser_finish(parser, parsed, error);
}

/* Only the outermost type will do, since a record does not say which of a schema's types it is of. */
static const neap_schema_type *find_type(const neap_schema *schema, const char *name, neap_error *error)
{
    const neap_avro_type *root = ((const neap_avro_schema *)schema)->root;
    if (!name || (root->base.name && strcmp(root->base.name, name) == 0))
        return &root->base;
    neap_error_set(error, "the schema's type is %s, not %s", root->title, name);
    return NULL;
}

typedef struct {
    const neap_avro_type *a, *b;
} pair;

typedef struct {
    pair *pending;
    size_t count;
    bool *is_met; /* By the first schema's numbers. A name has one type in each, so once is enough. */
} comparison;

/* Nil differs from empty. */
static bool is_same_text(neap_bytes a, neap_bytes b)
{
    return a.data && b.data ? neap_bytes_equal(a, b) : a.data == b.data;
}

static bool meet(comparison *self, const neap_avro_type *a, const neap_avro_type *b)
{
    if (a->kind != b->kind || !is_same_text(neap_bytes_of(a->base.name), neap_bytes_of(b->base.name)))
        return false;
    if (!self->is_met[a->number])
        self->pending[self->count++] = (pair){a, b};
    self->is_met[a->number] = true;
    return true;
}

static bool is_same_field(comparison *self, const neap_avro_field *a, const neap_avro_field *b)
{
    return strcmp(a->name, b->name) == 0 && is_same_text(a->default_value, b->default_value) &&
           meet(self, a->type, b->type);
}

static bool is_same_type(comparison *self, const neap_avro_type *a, const neap_avro_type *b)
{
    if (a->logical != b->logical || a->precision != b->precision || a->scale != b->scale ||
        a->count != b->count || a->default_symbol != b->default_symbol)
        return false;
    for (size_t i = 0; a->kind != NEAP_AVRO_FIXED && i < a->count; i++)
        if (!(a->fields    ? is_same_field(self, &a->fields[i], &b->fields[i])
              : a->symbols ? strcmp(a->symbols[i], b->symbols[i]) == 0
                           : meet(self, a->branches[i], b->branches[i])))
            return false;
    return !a->items || meet(self, a->items, b->items);
}

static bool is_equivalent(const neap_schema *a, const neap_schema *b)
{
    const neap_avro_schema *first = (const neap_avro_schema *)a;
    comparison self = {neap_alloc(first->type_count, sizeof(pair)), 0,
                       neap_alloc(first->type_count, sizeof(bool))};
    bool is_same = meet(&self, first->root, ((const neap_avro_schema *)b)->root);
    for (size_t i = 0; is_same && i < self.count; i++)
        is_same = is_same_type(&self, self.pending[i].a, self.pending[i].b);
    free(self.pending);
    free(self.is_met);
    return is_same;
}

static bool report_problem(const neap_avro_step *step, neap_error *error)
{
    enum { SHOWN_FIELDS = 20 };
    int shown = 0;
    neap_error_set(error, "%s", step->problem);
    for (; step && shown < SHOWN_FIELDS; step = step->parent)
        if (step->field_name)
            neap_error_set(error, "%s%s%s", step->field_name, shown++ ? "." : ": ", error->message);
    return neap_fail(error, "%s%s%s", shown ? "field " : "", step ? "..." : "", error->message);
}

static bool can_read(const neap_schema_type *reader, const neap_schema_type *writer, neap_error *error)
{
    neap_arena arena = {0};
    neap_avro_resolution resolution;
    bool reads_all = neap_avro_resolve((const neap_avro_type *)writer, (const neap_avro_type *)reader, &arena,
                                       &resolution, error) &&
                     (!resolution.problem || report_problem(resolution.problem, error));
    neap_arena_free(&arena);
    return reads_all;
}

const neap_schema_format neap_avro_format = {.name = "avro",
                                             .registry_name = "AVRO",
                                             .gather = neap_avro_gather,
                                             .parse = parse,
                                             .destroy = neap_avro_schema_free,
                                             .find_type = find_type,
                                             .is_equivalent = is_equivalent,
                                             .can_read = can_read};
