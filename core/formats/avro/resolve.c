/* Schema resolution. Each pair of types gets one step, and steps are filled in from a queue, so neither
 * cycles nor long chains of names need any depth. */
#include <stdio.h>

#include "logical.h"
#include "names.h"
#include "neap/avro.h"

/* In comparisons of two names. */
#define EFFORT_LIMIT 20000000
#define EFFORT_OF_LOOKUP 10
#define EFFORT_OF_STEP 100

typedef enum { NO_MATCH, BY_PROMOTION, BY_SHORT_NAME, BY_ALIAS, EXACT } match;

typedef struct {
    neap_arena *arena;
    neap_buffer queue;
    json_t *places; /* In the queue, by the pair of types. */
    size_t effort;
} resolver;

static bool is_decimal(const neap_avro_type *type)
{
    return type->family == NEAP_AVRO_FAMILY_DECIMAL;
}

static bool is_promotion(const neap_avro_type *writer, const neap_avro_type *reader)
{
    if (writer->kind >= NEAP_AVRO_INT && writer->kind <= NEAP_AVRO_FLOAT)
        return reader->kind > writer->kind && reader->kind <= NEAP_AVRO_DOUBLE;
    return !is_decimal(writer) && !is_decimal(reader) &&
           ((writer->kind == NEAP_AVRO_BYTES && reader->kind == NEAP_AVRO_STRING) ||
            (writer->kind == NEAP_AVRO_STRING && reader->kind == NEAP_AVRO_BYTES));
}

static match match_names(resolver *self, const char *name, const neap_avro_type *reader)
{
    if (strcmp(name, reader->base.name) == 0)
        return EXACT;
    self->effort += reader->aliases.count;
    for (size_t i = 0; i < reader->aliases.count; i++)
        if (strcmp(name, reader->aliases.names[i]) == 0)
            return BY_ALIAS;
    return strcmp(neap_avro_name_short(name), neap_avro_name_short(reader->base.name)) == 0 ? BY_SHORT_NAME
                                                                                            : NO_MATCH;
}

/* Neither is a union. One logical type is never taken for another, as a date for a timestamp. */
static match match_types(resolver *self, const neap_avro_type *writer, const neap_avro_type *reader)
{
    self->effort++;
    if (writer->logical && reader->logical && writer->logical != reader->logical &&
        !(is_decimal(writer) && is_decimal(reader)))
        return NO_MATCH;
    if (writer->kind != reader->kind)
        return is_promotion(writer, reader) ? BY_PROMOTION : NO_MATCH;
    if (writer->kind == NEAP_AVRO_FIXED && writer->count != reader->count)
        return NO_MATCH;
    return writer->base.name ? match_names(self, writer->base.name, reader) : EXACT;
}

static const neap_avro_type *best_branch(resolver *self, const neap_avro_type *writer,
                                         const neap_avro_type *reader)
{
    const neap_avro_type *best = NULL;
    match closest = NO_MATCH;
    for (size_t i = 0; i < reader->count && closest != EXACT && self->effort <= EFFORT_LIMIT; i++) {
        match found = match_types(self, writer, reader->branches[i]);
        if (found > closest) {
            closest = found;
            best = reader->branches[i];
        }
    }
    return best;
}

static const neap_avro_step *step_for(resolver *self, const neap_avro_type *writer,
                                      const neap_avro_type *reader, const neap_avro_step *parent,
                                      const char *field_name)
{
    if (reader->kind == NEAP_AVRO_UNION && writer->kind != NEAP_AVRO_UNION) {
        const neap_avro_type *branch = best_branch(self, writer, reader);
        if (branch && !neap_avro_has_rivals(reader, branch->family))
            reader = branch;
    }
    char key[64];
    (void)snprintf(key, sizeof key, "%p %p", (const void *)writer, (const void *)reader);
    const json_t *place = json_object_get(self->places, key);
    self->effort += place ? EFFORT_OF_LOOKUP : EFFORT_OF_STEP;
    if (place)
        return ((neap_avro_step **)self->queue.data)[json_integer_value(place)];
    neap_avro_step *step = neap_arena_alloc(self->arena, 1, sizeof *step);
    *step = (neap_avro_step){.writer = writer, .reader = reader, .parent = parent, .field_name = field_name};
    json_object_set_new(self->places, key, json_integer((json_int_t)(self->queue.size / sizeof step)));
    neap_buffer_append(&self->queue, (const void *)&step, sizeof step);
    return step;
}

/* The first is the one that is told. */
static void set_problem(resolver *self, neap_avro_step *step, char *problem)
{
    neap_arena_adopt(self->arena, problem);
    self->effort += strlen(problem) / EFFORT_OF_LOOKUP;
    if (!step->problem)
        step->problem = problem;
}

/* The places of a type's fields or symbols, by name. */
static json_t *index_names(resolver *self, const neap_avro_type *type)
{
    json_t *places = json_object();
    self->effort += type->count * EFFORT_OF_LOOKUP;
    for (size_t i = 0; i < type->count; i++)
        json_object_set_new(places, type->fields ? type->fields[i].name : type->symbols[i],
                            json_integer((json_int_t)i));
    return places;
}

static neap_avro_action resolve_symbols(resolver *self, neap_avro_step *step)
{
    const neap_avro_type *writer = step->writer, *reader = step->reader;
    json_t *places = index_names(self, reader);
    self->effort += writer->count * EFFORT_OF_LOOKUP;
    step->words = neap_arena_alloc(self->arena, writer->count, sizeof *step->words);
    for (size_t i = 0; i < writer->count; i++) {
        const json_t *place = json_object_get(places, writer->symbols[i]);
        int symbol = place ? (int)json_integer_value(place) : reader->default_symbol;
        if (symbol >= 0)
            step->words[i] = reader->first_word + symbol;
        else if (!step->problem)
            set_problem(self, step,
                        neap_format("the reader's %s has no symbol %s, and no default", reader->title,
                                    writer->symbols[i]));
    }
    json_decref(places);
    return NEAP_AVRO_READ_ENUM;
}

/* Gives the reader's field to the writer's of that name, unless another has it. */
static bool claim(resolver *self, neap_avro_step *step, json_t *unclaimed, const char *name, size_t field)
{
    const json_t *place = json_object_get(unclaimed, name);
    self->effort += EFFORT_OF_LOOKUP;
    if (!place)
        return false;
    size_t at = (size_t)json_integer_value(place);
    const neap_avro_field *wanted = &step->reader->fields[field];
    step->members[at] =
        (neap_avro_member){step_for(self, step->writer->fields[at].type, wanted->type, step, wanted->name),
                           step->reader->first_word + (int)field, wanted};
    json_object_del(unclaimed, name);
    return true;
}

static neap_avro_action resolve_fields(resolver *self, neap_avro_step *step)
{
    const neap_avro_type *writer = step->writer, *reader = step->reader;
    json_t *unclaimed = index_names(self, writer);
    bool *is_found = neap_arena_alloc(self->arena, reader->count, sizeof *is_found);
    step->members = neap_arena_alloc(self->arena, writer->count + reader->count, sizeof *step->members);
    for (; step->member_count < writer->count; step->member_count++)
        step->members[step->member_count].field = &writer->fields[step->member_count];
    for (size_t i = 0; i < reader->count; i++)
        is_found[i] = claim(self, step, unclaimed, reader->fields[i].name, i);
    for (size_t i = 0; i < reader->count && !step->problem; i++) {
        const neap_avro_field *field = &reader->fields[i];
        for (size_t j = 0; !is_found[i] && j < field->aliases.count; j++)
            is_found[i] = claim(self, step, unclaimed, field->aliases.names[j], i);
        if (is_found[i])
            continue;
        if (field->default_value.data)
            step->members[step->member_count++] =
                (neap_avro_member){step_for(self, field->type, field->type, step, field->name),
                                   reader->first_word + (int)i, field};
        else
            set_problem(self, step,
                        neap_format("the writer's %s has no field %s, and the reader's has no default for it",
                                    writer->title, field->name));
    }
    json_decref(unclaimed);
    return step->problem ? NEAP_AVRO_READ_NOTHING : NEAP_AVRO_READ_RECORD;
}

static neap_avro_action resolve_branches(resolver *self, neap_avro_step *step)
{
    const neap_avro_type *writer = step->writer;
    step->branches = (const neap_avro_step **)neap_arena_alloc(self->arena, writer->count, sizeof(step));
    for (size_t i = 0; i < writer->count; i++)
        step->branches[i] = step_for(self, writer->branches[i], step->reader, step, NULL);
    return NEAP_AVRO_READ_UNION;
}

static neap_avro_action resolve_mismatch(resolver *self, neap_avro_step *step)
{
    const neap_avro_type *writer = step->writer, *reader = step->reader;
    bool is_alike = writer->kind == reader->kind && writer->base.name;
    char *problem;
    if (reader->kind == NEAP_AVRO_UNION)
        problem = neap_format("the reader's union has no branch for the writer's %s", writer->title);
    else if (is_alike && !match_names(self, writer->base.name, reader))
        problem = neap_format(
            "the writer's %s is not the reader's %s; if it was renamed, give the reader's an alias",
            writer->base.name, reader->base.name);
    else if (is_alike && writer->count != reader->count)
        problem = neap_format("the writer's %s has %zu bytes, and the reader's has %zu", writer->base.name,
                              writer->count, reader->count);
    else if (strcmp(writer->title, reader->title) == 0 || (is_decimal(writer) && is_decimal(reader)))
        problem = neap_format("the writer's %s on %s cannot be read as %s on %s", writer->title,
                              neap_avro_kind_names[writer->kind], reader->title,
                              neap_avro_kind_names[reader->kind]);
    else
        problem = neap_format("the writer's %s cannot be read as %s", writer->title, reader->title);
    set_problem(self, step, problem);
    return NEAP_AVRO_READ_NOTHING;
}

/* Such a pair is still read, for the values that convert exactly. */
static bool is_narrowed(const neap_avro_type *writer, const neap_avro_type *reader)
{
    if (!writer->logical || !reader->logical || reader->logical == NEAP_AVRO_BIG_DECIMAL)
        return false;
    return writer->logical == NEAP_AVRO_BIG_DECIMAL || reader->scale < writer->scale ||
           (is_decimal(reader) && reader->precision - reader->scale < writer->precision - writer->scale);
}

static neap_avro_action scalar_action(const neap_avro_type *writer, const neap_avro_type *reader)
{
    if (is_decimal(reader))
        return NEAP_AVRO_READ_DECIMAL;
    switch (reader->kind) {
    case NEAP_AVRO_NULL:
        return NEAP_AVRO_READ_NULL;
    case NEAP_AVRO_BOOLEAN:
        return NEAP_AVRO_READ_BOOLEAN;
    case NEAP_AVRO_INT:
    case NEAP_AVRO_LONG:
        return writer->logical && reader->logical && writer->scale != reader->scale
                   ? NEAP_AVRO_READ_TIME_IN_OTHER_UNIT
                   : NEAP_AVRO_READ_INTEGER;
    case NEAP_AVRO_FLOAT:
    case NEAP_AVRO_DOUBLE:
        return writer->kind == NEAP_AVRO_DOUBLE  ? NEAP_AVRO_READ_DOUBLE
               : writer->kind == NEAP_AVRO_FLOAT ? NEAP_AVRO_READ_FLOAT
                                                 : NEAP_AVRO_READ_INTEGER_AS_DOUBLE;
    case NEAP_AVRO_STRING:
        return NEAP_AVRO_READ_STRING;
    default:
        return reader->logical == NEAP_AVRO_UUID       ? NEAP_AVRO_READ_UUID
               : reader->logical == NEAP_AVRO_DURATION ? NEAP_AVRO_READ_DURATION
                                                       : NEAP_AVRO_READ_BYTES;
    }
}

static neap_avro_action resolve_step(resolver *self, neap_avro_step *step)
{
    const neap_avro_type *writer = step->writer, *reader = step->reader;
    if (writer->kind == NEAP_AVRO_UNION)
        return resolve_branches(self, step);
    if (reader->kind == NEAP_AVRO_UNION) {
        const neap_avro_type *branch = best_branch(self, writer, reader);
        if (!branch)
            return resolve_mismatch(self, step);
        step->inner = step_for(self, writer, branch, step, NULL);
        return NEAP_AVRO_READ_RIVAL;
    }
    if (!match_types(self, writer, reader))
        return resolve_mismatch(self, step);
    if (reader->kind == NEAP_AVRO_RECORD)
        return resolve_fields(self, step);
    if (reader->kind == NEAP_AVRO_ENUM)
        return resolve_symbols(self, step);
    if (reader->items) {
        step->inner = step_for(self, writer->items, reader->items, step, NULL);
        return reader->kind == NEAP_AVRO_ARRAY ? NEAP_AVRO_READ_ARRAY : NEAP_AVRO_READ_MAP;
    }
    if (is_narrowed(writer, reader))
        set_problem(self, step,
                    neap_format("the reader's %s cannot hold every value of the writer's %s", reader->title,
                                writer->title));
    return scalar_action(writer, reader);
}

bool neap_avro_resolve(const neap_avro_type *writer, const neap_avro_type *reader, neap_arena *arena,
                       neap_avro_resolution *resolution, neap_error *error)
{
    resolver self = {.arena = arena, .places = json_object()};
    neap_buffer_reserve(&self.queue, sizeof(neap_avro_step *));
    *resolution = (neap_avro_resolution){.first = step_for(&self, writer, reader, NULL, NULL)};
    for (size_t i = 0; i < self.queue.size / sizeof(neap_avro_step *) && self.effort <= EFFORT_LIMIT; i++) {
        neap_avro_step *step = ((neap_avro_step **)self.queue.data)[i];
        step->action = resolve_step(&self, step);
        if (step->problem && !resolution->problem)
            resolution->problem = step;
    }
    json_decref(self.places);
    neap_buffer_free(&self.queue);
    return self.effort <= EFFORT_LIMIT ||
           neap_fail(error,
                     "too large: the writer's %s and the reader's %s have too many pairs of types to match",
                     writer->title, reader->title);
}
