#include "parser.h"

#include <stdlib.h>

#include "defaults.h"
#include "logical.h"
#include "names.h"
#include "neap/json_text.h"

#define TEXT_LIMIT (8 * NEAP_MIB) /* Of all the files. */
#define WORD_LIMIT 100000         /* Types, fields, symbols and aliases. */

typedef struct {
    const char *file_name;
    size_t file;
    const char *type, *field; /* The innermost that have names. */
} place;

typedef struct {
    neap_avro_type type;
    place defined;
} placed_type;

struct avro_parser {
    neap_avro_schema *schema;
    avro_imports *imports;
    neap_error *error;
    neap_buffer types, words;
    json_t *numbers;     /* Of the types, by their full names. */
    json_t *definitions; /* By number. */
    place at;
    size_t file_count, text_size, word_count;
    int depth;
};

static const neap_avro_type *parse_type(avro_parser *self, json_t *json);

static bool locate_fault(avro_parser *self)
{
    const place *at = &self->at;
    if (at->field)
        return neap_fail(self->error, "%s: field %s of %s: %s", at->file_name, at->field, at->type,
                         self->error->message);
    return neap_fail(self->error, "%s: %s%s%s", at->file_name, at->type ? at->type : "", at->type ? ": " : "",
                     self->error->message);
}

#define refuse(self, ...) (neap_error_set((self)->error, __VA_ARGS__), locate_fault(self), false)

static placed_type *type_at(const avro_parser *self, size_t number)
{
    return ((placed_type **)self->types.data)[number];
}

static placed_type *type_named(const avro_parser *self, const char *name)
{
    const json_t *number = json_object_get(self->numbers, name);
    return number ? type_at(self, (size_t)json_integer_value(number)) : NULL;
}

static char *keep(avro_parser *self, char *text)
{
    return neap_arena_adopt(&self->schema->arena, text);
}

static void *allocate(avro_parser *self, size_t count, size_t size)
{
    return neap_arena_alloc(&self->schema->arena, count, size);
}

static bool count_words(avro_parser *self, size_t count)
{
    self->word_count += count;
    return self->word_count <= WORD_LIMIT ||
           refuse(self, "too large: more than %d types, fields, symbols and aliases", WORD_LIMIT);
}

/* Gives the place of the first. */
static int add_words(avro_parser *self, const char *const *words, size_t count)
{
    int first = (int)(self->words.size / sizeof *words) + 1;
    neap_buffer_append(&self->words, (const void *)words, count * sizeof *words);
    return first;
}

static neap_avro_type *add_type(avro_parser *self, neap_avro_kind kind, json_t *definition, const char *name)
{
    placed_type *placed = allocate(self, 1, sizeof *placed);
    *placed = (placed_type){{.base = {&self->schema->base, name, neap_bytes_of("")},
                             .kind = kind,
                             .family = neap_avro_family_of(kind, NEAP_AVRO_PLAIN),
                             .null_branch = -1,
                             .default_symbol = -1,
                             .takes_no_bytes = kind == NEAP_AVRO_NULL,
                             .number = json_array_size(self->definitions),
                             .title = name ? name : neap_avro_kind_names[kind]},
                            self->at};
    neap_buffer_append(&self->types, (const void *)&placed, sizeof placed);
    json_array_append(self->definitions, definition);
    if (name)
        json_object_set_new(self->numbers, name, json_integer((json_int_t)placed->type.number));
    return &placed->type;
}

static const neap_avro_type *annotate(avro_parser *self, neap_avro_type *type, const json_t *definition)
{
    static const char *const parts[NEAP_AVRO_DURATION_PARTS] = {"months", "days", "milliseconds"};
    avro_annotation found = neap_avro_annotation_of(definition, type->kind, type->count);
    type->logical = found.logical;
    type->precision = found.precision;
    type->scale = found.scale;
    type->family = neap_avro_family_of(type->kind, found.logical);
    if (found.logical == NEAP_AVRO_DECIMAL)
        type->title = keep(self, neap_format("decimal(%d,%d)", found.precision, found.scale));
    else if (found.name)
        type->title = found.name;
    if (found.logical == NEAP_AVRO_DURATION)
        type->first_word = add_words(self, parts, NEAP_COUNT(parts));
    return type;
}

static bool check_name(avro_parser *self, const char *name, bool is_full, const char *what)
{
    if (!name)
        return refuse(self, "%s must be a string, on one line, of at most %d bytes", what, AVRO_NAME_LIMIT);
    return !self->imports || neap_avro_name_is_valid(name, is_full) ||
           refuse(self, "\"%s\" is not valid as %s: use letters, digits and _, with no digit first", name,
                  what);
}

/* Adds to `seen`. */
static bool check_unique(avro_parser *self, json_t *seen, const char *name, const char *what)
{
    if (json_object_get(seen, name))
        return refuse(self, "the %s %s is there twice", what, name);
    json_object_set_new(seen, name, json_true());
    return true;
}

static neap_bytes present_space(const avro_parser *self)
{
    return neap_avro_name_space(self->at.type ? self->at.type : "");
}

static bool parse_aliases(avro_parser *self, const json_t *owner, neap_bytes space, neap_avro_names *aliases)
{
    const json_t *list = json_object_get(owner, "aliases");
    if (!list || json_is_null(list))
        return true;
    if (!json_is_array(list))
        return refuse(self, "\"aliases\" must be an array of names");
    if (!count_words(self, json_array_size(list)))
        return false;
    aliases->names = (const char **)allocate(self, json_array_size(list), sizeof(char *));
    for (; aliases->count < json_array_size(list); aliases->count++) {
        const char *alias = neap_avro_name_in(json_array_get(list, aliases->count));
        if (!alias)
            return check_name(self, NULL, true, "an alias");
        aliases->names[aliases->count] = keep(self, neap_avro_name_qualify(alias, space));
    }
    return true;
}

static bool parse_field(avro_parser *self, const json_t *json, json_t *seen, neap_avro_field *field)
{
    const char *name = neap_avro_name_in(json_object_get(json, "name"));
    self->at.field = NULL;
    if (!check_name(self, name, false, "a field's \"name\"") || !check_unique(self, seen, name, "field"))
        return false;
    self->at.field = field->name = keep(self, neap_strdup(name));
    return (field->type = parse_type(self, json_object_get(json, "type"))) &&
           parse_aliases(self, json, NEAP_NIL, &field->aliases);
}

static bool parse_fields(avro_parser *self, neap_avro_type *type, const json_t *list, json_t *seen)
{
    if (!json_is_array(list))
        return refuse(self, "a record needs \"fields\", an array");
    if (!count_words(self, type->count = json_array_size(list)))
        return false;
    type->fields = allocate(self, type->count, sizeof *type->fields);
    bool takes_no_bytes = true;
    for (size_t i = 0; i < type->count; i++) {
        if (!parse_field(self, json_array_get(list, i), seen, &type->fields[i]))
            return false;
        takes_no_bytes &= type->fields[i].type->takes_no_bytes;
    }
    type->takes_no_bytes = takes_no_bytes;
    type->first_word = add_words(self, NULL, 0);
    for (size_t i = 0; i < type->count; i++)
        add_words(self, &type->fields[i].name, 1);
    return true;
}

static bool parse_symbols(avro_parser *self, neap_avro_type *type, const json_t *json, json_t *seen)
{
    const json_t *list = json_object_get(json, "symbols"), *fallback = json_object_get(json, "default");
    if (!json_is_array(list))
        return refuse(self, "an enum needs \"symbols\", an array");
    if (!count_words(self, type->count = json_array_size(list)))
        return false;
    type->symbols = (const char **)allocate(self, type->count, sizeof(char *));
    for (size_t i = 0; i < type->count; i++) {
        const char *symbol = neap_avro_name_in(json_array_get(list, i));
        if (!check_name(self, symbol, false, "a symbol") || !check_unique(self, seen, symbol, "symbol"))
            return false;
        type->symbols[i] = keep(self, neap_strdup(symbol));
        if (json_equal(json_array_get(list, i), fallback))
            type->default_symbol = (int)i;
    }
    type->first_word = add_words(self, type->symbols, type->count);
    return !fallback || type->default_symbol >= 0 || !self->imports ||
           refuse(self, "the default is none of the symbols");
}

static bool parse_size(avro_parser *self, neap_avro_type *type, const json_t *json)
{
    const json_t *size = json_object_get(json, "size");
    if (!json_is_integer(size) || json_integer_value(size) < 0 || json_integer_value(size) > INT32_MAX)
        return refuse(self, "a fixed needs a \"size\", from 0 to %d", INT32_MAX);
    type->count = (size_t)json_integer_value(size);
    type->takes_no_bytes = type->count == 0;
    return annotate(self, type, json);
}

static int kind_named(const char *name, neap_avro_kind last)
{
    for (int kind = 0; kind <= (int)last; kind++)
        if (strcmp(neap_avro_kind_names[kind], name) == 0)
            return kind;
    return -1;
}

static const char *parse_full_name(avro_parser *self, const json_t *json)
{
    const json_t *given_space = json_object_get(json, "namespace");
    const char *name = neap_avro_name_in(json_object_get(json, "name")),
               *space = neap_avro_name_in(given_space);
    if ((!name && !check_name(self, NULL, true, "a type's \"name\"")) ||
        (given_space && !json_is_null(given_space) && !space && !check_name(self, NULL, true, "a namespace")))
        return NULL;
    name = keep(self, neap_avro_name_qualify(name, space ? neap_bytes_of(space) : present_space(self)));
    bool is_free =
        kind_named(name, NEAP_AVRO_STRING) < 0 || refuse(self, "%s is a primitive type's name", name);
    return is_free && check_name(self, name, true, "a type's name") ? name : NULL;
}

static const neap_avro_type *parse_named(avro_parser *self, neap_avro_kind kind, json_t *json)
{
    const char *name = parse_full_name(self, json);
    if (!name)
        return NULL;
    const placed_type *earlier = type_named(self, name);
    if (earlier) {
        /* Files that are each complete in themselves may have a copy each. */
        bool is_copy = earlier->defined.file != self->at.file &&
                       json_equal(json, json_array_get(self->definitions, earlier->type.number));
        return is_copy || refuse(self, "%s is defined already, in %s; refer to it by its name", name,
                                 earlier->defined.file_name)
                   ? &earlier->type
                   : NULL;
    }
    place outer = self->at;
    self->at = (place){outer.file_name, outer.file, name, NULL};
    neap_avro_type *type = add_type(self, kind, json, name);
    json_t *seen = json_object();
    bool parsed = parse_aliases(self, json, present_space(self), &type->aliases) &&
                  (kind == NEAP_AVRO_RECORD ? parse_fields(self, type, json_object_get(json, "fields"), seen)
                   : kind == NEAP_AVRO_ENUM ? parse_symbols(self, type, json, seen)
                                            : parse_size(self, type, json));
    json_decref(seen);
    self->at = outer;
    return parsed ? type : NULL;
}

static const neap_avro_type *parse_reference(avro_parser *self, const char *name)
{
    const char *full_name = keep(self, neap_avro_name_qualify(name, present_space(self)));
    /* As in Java, a type with no namespace can be named from within one. */
    const placed_type *found = type_named(self, type_named(self, full_name) ? full_name : name);
    if (!found && self->imports && neap_avro_name_is_valid(full_name, true)) {
        if (!self->imports->load(self->imports, full_name, self->error))
            return NULL;
        found = type_named(self, type_named(self, full_name) ? full_name : name);
    }
    if (!found && self->imports)
        neap_error_set(self->error, "unknown type %s; define %s before this, or in %s.avsc beside this file",
                       name, full_name, neap_avro_name_short(full_name));
    else if (!found)
        neap_error_set(self->error, "unknown type %s", full_name);
    else if (!self->imports || found->defined.file == self->at.file ||
             self->imports->use(self->imports, found->type.base.name, found->defined.file, self->error))
        return &found->type;
    locate_fault(self);
    return NULL;
}

const char *neap_avro_label_of(const neap_avro_type *type)
{
    return type->base.name ? type->base.name : neap_avro_kind_names[type->kind];
}

static bool parse_branches(avro_parser *self, neap_avro_type *type, const json_t *list, json_t *seen)
{
    unsigned families = 0;
    for (size_t i = 0; i < type->count; i++) {
        const neap_avro_type *branch = type->branches[i] = parse_type(self, json_array_get(list, i));
        if (!branch ||
            (branch->kind == NEAP_AVRO_UNION && !refuse(self, "a union cannot be a branch of a union")) ||
            !check_unique(self, seen, neap_avro_label_of(branch), "union's branch"))
            return false;
        if (branch->kind == NEAP_AVRO_NULL)
            type->null_branch = (int)i;
        if (branch->family != NEAP_AVRO_FAMILY_OTHER)
            type->rivals |= families & 1U << branch->family;
        families |= 1U << branch->family;
    }
    for (size_t i = 0; i < type->count; i++) {
        neap_avro_type *branch = &type_at(self, type->branches[i]->number)->type;
        if (neap_avro_has_rivals(type, branch->family) && !branch->label)
            branch->label = add_words(self, (const char *[]){neap_avro_label_of(branch)}, 1);
    }
    return true;
}

static const neap_avro_type *parse_union(avro_parser *self, json_t *list)
{
    neap_avro_type *type = add_type(self, NEAP_AVRO_UNION, list, NULL);
    type->count = json_array_size(list);
    type->branches = (const neap_avro_type **)allocate(self, type->count, sizeof(neap_avro_type *));
    json_t *seen = json_object();
    bool parsed = parse_branches(self, type, list, seen);
    json_decref(seen);
    return parsed ? type : NULL;
}

static const neap_avro_type *parse_collection(avro_parser *self, neap_avro_kind kind, json_t *json)
{
    json_t *items = json_object_get(json, kind == NEAP_AVRO_ARRAY ? "items" : "values");
    if (!items &&
        !refuse(self, kind == NEAP_AVRO_ARRAY ? "an array needs \"items\"" : "a map needs \"values\""))
        return NULL;
    neap_avro_type *type = add_type(self, kind, json, NULL);
    return (type->items = parse_type(self, items)) ? type : NULL;
}

static const neap_avro_type *parse_by_name(avro_parser *self, json_t *json)
{
    bool is_object = json_is_object(json);
    const char *name = neap_avro_name_in(is_object ? json_object_get(json, "type") : json);
    if (!name &&
        !refuse(self, "expected a type: a name, an array of types, or an object whose \"type\" is a name"))
        return NULL;
    int kind = is_object && strcmp(name, "error") == 0
                   ? NEAP_AVRO_RECORD
                   : kind_named(name, is_object ? NEAP_AVRO_MAP : NEAP_AVRO_STRING);
    if (kind < 0 && kind_named(name, NEAP_AVRO_MAP) >= 0 && !type_named(self, name) &&
        !type_named(self, keep(self, neap_avro_name_qualify(name, present_space(self)))) &&
        !refuse(self, "%s needs an object of its own: \"type\": {\"type\": \"%s\", ...}", name, name))
        return NULL;
    if (kind < 0)
        return parse_reference(self, name);
    if (kind <= NEAP_AVRO_STRING)
        return annotate(self, add_type(self, kind, json, NULL), json);
    return kind >= NEAP_AVRO_ARRAY ? parse_collection(self, kind, json) : parse_named(self, kind, json);
}

static const neap_avro_type *parse_type(avro_parser *self, json_t *json)
{
    if (!count_words(self, 1) ||
        (self->depth == NEAP_JSON_DEPTH_LIMIT && !refuse(self, "nested more than %d deep", self->depth)))
        return NULL;
    self->depth++;
    const neap_avro_type *type = json_is_array(json) ? parse_union(self, json) : parse_by_name(self, json);
    self->depth--;
    return type;
}

avro_parser *neap_avro_parser_create(avro_imports *imports)
{
    avro_parser *self = neap_alloc(1, sizeof *self);
    *self = (avro_parser){.schema = neap_alloc(1, sizeof *self->schema),
                          .imports = imports,
                          .numbers = json_object(),
                          .definitions = json_array()};
    return self;
}

bool neap_avro_parser_add(avro_parser *parser, const char *name, neap_bytes text, neap_error *error)
{
    if ((parser->text_size += text.size) > TEXT_LIMIT)
        return neap_fail(error, "%s: too large: a schema may have %zu MiB of text", name,
                         TEXT_LIMIT / NEAP_MIB);
    json_error_t fault;
    size_t flags = JSON_DECODE_ANY | JSON_ALLOW_NUL | (parser->imports ? JSON_REJECT_DUPLICATES : 0);
    json_t *json = json_loadb(text.data, text.size, flags, &fault);
    if (!json)
        return neap_fail(error, "%s:%d: invalid JSON: %s", name, fault.line, fault.text);
    place outer = parser->at;
    parser->at = (place){.file_name = name, .file = parser->file_count++};
    parser->error = error;
    parser->schema->root = parse_type(parser, json);
    parser->at = outer;
    json_decref(json);
    return parser->schema->root;
}

/* Once all types are whole, since a default may be of a record that its field is within. */
static bool encode_defaults(avro_parser *self, placed_type *record, size_t *effort)
{
    const json_t *fields = json_object_get(json_array_get(self->definitions, record->type.number), "fields");
    self->at = record->defined;
    for (size_t i = 0; i < record->type.count; i++) {
        neap_avro_field *field = &record->type.fields[i];
        json_t *value = json_object_get(json_array_get(fields, i), "default");
        if (!value)
            continue;
        neap_buffer bytes = {0};
        avro_default_verdict verdict =
            neap_avro_default_encode(self->definitions, field->type, value, effort, &bytes);
        keep(self, bytes.data);
        self->at.field = field->name;
        if (verdict == AVRO_DEFAULT_VALID)
            field->default_value = neap_buffer_bytes(&bytes);
        else if (verdict == AVRO_DEFAULTS_TOO_LARGE)
            return refuse(self, "too large: the defaults come to more than %zu MiB",
                          AVRO_DEFAULTS_LIMIT / NEAP_MIB);
        else if (self->imports)
            return refuse(self, "the default is not a valid %s%s", field->type->title,
                          json_is_null(value) ? "; for null, the type must be a union with \"null\"" : "");
    }
    return true;
}

neap_avro_schema *neap_avro_parser_finish(avro_parser *parser, bool succeeded, neap_error *error)
{
    neap_avro_schema *schema = parser->schema;
    size_t effort = 0;
    parser->error = error;
    schema->type_count = json_array_size(parser->definitions);
    for (size_t i = 0; succeeded && i < schema->type_count; i++)
        if (type_at(parser, i)->type.kind == NEAP_AVRO_RECORD)
            succeeded = encode_defaults(parser, type_at(parser, i), &effort);
    schema->types = (const neap_avro_type **)keep(parser, parser->types.data);
    schema->words = (neap_avro_names){(const char **)keep(parser, parser->words.data),
                                      parser->words.size / sizeof(char *)};
    json_decref(parser->numbers);
    json_decref(parser->definitions);
    free(parser);
    if (succeeded)
        return schema;
    neap_avro_schema_free(&schema->base);
    return NULL;
}

void neap_avro_schema_free(neap_schema *schema)
{
    neap_arena_free(&((neap_avro_schema *)schema)->arena);
    free(schema);
}
