#include "encode.h"

#include <search.h>
#include <stdlib.h>

#include "branches.h"
#include "fit.h"
#include "logical.h"

/* For what is written and then taken back, when a table fits a branch by its keys but not by its values. */
#define WASTED_BYTES_LIMIT (4 * NEAP_ENCODED_BYTES_LIMIT)
#define BYTES_PER_TRIAL 16 /* For each of the union's branches. */
#define SHOWN_CHOICES 10

/* The branch that such a table took in the end. Without it, nested unions would take exponential time. */
typedef struct {
    const void *table;
    const neap_avro_type *type;
    avro_fit fit;
    const neap_avro_type *tied; /* Another record that holds it as well, or NULL. */
    bool has_failed;            /* In all branches. This is then the best. */
} choice;

typedef struct {
    neap_compiled compiled;
    avro_annotations annotations;
    const neap_avro_type *type;
    int *symbol_slots;
} avro_encoder;

typedef struct {
    neap_encoding to;
    const avro_encoder *encoder;
    void *choices; /* A tree, for tsearch. */
    int trials;    /* Under way. No error is shown from within one. */
    size_t ties;   /* In what those have written. They are errors once no trial can take them back. */
    size_t wasted;
    size_t empty_values; /* Those that take no bytes, which the limit of size does not bound. */
} writing;

/* `index` is absolute. `label` is the annotation on a value that is no table, or NULL. */
static bool write_value(writing *self, const neap_avro_type *type, int index, const char *label);

static bool has_member_annotations(const neap_avro_type *type)
{
    return type->rivals & ~(1U << NEAP_AVRO_FAMILY_OBJECT);
}

/* Pops a key. The annotation keeps the label alive. */
static const char *member_label(writing *self, int table)
{
    lua_State *L = self->to.L;
    const char *label = NULL;
    if (neap_push_annotation(L, self->to.kept, self->encoder->annotations.of_members, table) != LUA_TNIL) {
        lua_insert(L, -2);
        lua_rawget(L, -2);
        label = lua_tostring(L, -1);
    }
    lua_pop(L, 2);
    return label;
}

static bool write_absent(neap_encoding *to, const neap_avro_field *field)
{
    if (field->type->null_branch >= 0 && !(to->is_input && field->default_value.data))
        avro_append_long(to->out, field->type->null_branch);
    else if (field->default_value.data)
        neap_buffer_append(to->out, field->default_value.data, field->default_value.size);
    else if (field->type->kind != NEAP_AVRO_NULL)
        return neap_encoding_refuse(to, "this field is missing, and has no default");
    return true;
}

/* A misspelt field is both missing and unknown, and the second says more. */
static bool refuse_missing(neap_encoding *to, const neap_avro_type *type, int table, const char *name)
{
    size_t found = 0;
    for (size_t i = 0; i < type->count; i++) {
        lua_rawgeti(to->L, to->kept, type->first_word + (int)i);
        found += lua_rawget(to->L, table) != LUA_TNIL;
        lua_pop(to->L, 1);
    }
    return neap_table_count(to->L, table) == found
               ? neap_path_add_field(to->codecs, name)
               : neap_table_refuse_unknown(to, table, type->first_word, type->count, type->title);
}

static bool write_record(writing *self, const neap_avro_type *type, int table)
{
    neap_encoding *to = &self->to;
    lua_State *L = to->L;
    int top = lua_gettop(L);
    size_t found = 0;
    for (size_t i = 0; i < type->count; i++) {
        const neap_avro_field *field = &type->fields[i];
        const char *label = NULL;
        if (has_member_annotations(field->type)) {
            lua_rawgeti(L, to->kept, type->first_word + (int)i);
            label = member_label(self, table);
        }
        lua_rawgeti(L, to->kept, type->first_word + (int)i);
        bool is_there = lua_rawget(L, table) != LUA_TNIL;
        if (is_there && !write_value(self, field->type, top + 1, label))
            return neap_path_add_field(to->codecs, field->name);
        if (!is_there && !write_absent(to, field))
            return refuse_missing(to, type, table, field->name);
        found += is_there;
        lua_settop(L, top);
    }
    return neap_table_count(L, table) == found ||
           neap_table_refuse_unknown(to, table, type->first_word, type->count, type->title);
}

static bool write_array(writing *self, const neap_avro_type *items, int table)
{
    neap_encoding *to = &self->to;
    int top = lua_gettop(to->L);
    size_t length;
    if (!neap_table_to_length(to, table, &length))
        return false;
    if (length > 0)
        avro_append_long(to->out, (int64_t)length);
    for (lua_Integer position = 1; position <= (lua_Integer)length; position++) {
        const char *label = NULL;
        if (has_member_annotations(items)) {
            lua_pushinteger(to->L, position);
            label = member_label(self, table);
        }
        lua_rawgeti(to->L, table, position);
        if (!write_value(self, items, top + 1, label))
            return neap_path_add_item(to->codecs, position);
        lua_settop(to->L, top);
    }
    neap_buffer_append_byte(to->out, 0);
    return true;
}

/* Moves `at` on to `key`. Labels are not looked up, since to push a key could run the collector. */
static const char *entry_label(const neap_encoding *to, const neap_map_entries *labels, size_t *at,
                               neap_bytes key)
{
    for (; *at < labels->count; ++*at) {
        neap_map_entry entry = neap_map_at(to, labels, *at);
        int order = neap_bytes_compare(entry.text, key);
        if (order >= 0)
            return order == 0 ? lua_tostring(to->L, entry.value) : NULL;
    }
    return NULL;
}

static bool write_map(writing *self, const neap_avro_type *values, int table)
{
    neap_encoding *to = &self->to;
    neap_map_entries map, labels = {0};
    if (!neap_map_open(to, table, NEAP_KEYS_TEXT, &map) ||
        (has_member_annotations(values) &&
         neap_push_annotation(to->L, to->kept, self->encoder->annotations.of_members, table) != LUA_TNIL &&
         !neap_map_open(to, lua_gettop(to->L), NEAP_KEYS_TEXT, &labels)))
        return false;
    if (map.count > 0)
        avro_append_long(to->out, (int64_t)map.count);
    for (size_t i = 0, at = 0; i < map.count; i++) {
        neap_map_entry entry = neap_map_at(to, &map, i);
        avro_append_bytes(to->out, entry.text);
        if (!neap_encoding_has_room(to, 0) ||
            !write_value(self, values, entry.value, entry_label(to, &labels, &at, entry.text)))
            return neap_map_add_to_path(to, &map, i);
    }
    neap_map_close(to, &map);
    neap_buffer_append_byte(to->out, 0);
    return true;
}

static bool refuse_choice(neap_encoding *to, const neap_avro_type *type, int index)
{
    neap_buffer expected = {0};
    neap_buffer_printf(&expected, "%s", type->count ? "" : "nothing");
    for (size_t i = 0; i < type->count && i < SHOWN_CHOICES; i++)
        neap_buffer_printf(&expected, "%s%s",
                           i == 0                 ? ""
                           : i + 1 == type->count ? " or "
                                                  : ", ",
                           type->symbols ? type->symbols[i] : type->branches[i]->title);
    neap_buffer_printf(&expected, "%s", type->count > SHOWN_CHOICES ? ", ..." : "");
    if (type->symbols && lua_type(to->L, index) == LUA_TSTRING)
        neap_error_set(to->error, "the string is no symbol of %s; expected %s", type->title, expected.data);
    else
        neap_encoding_report_mismatch(to, index, expected.data);
    neap_buffer_free(&expected);
    return false;
}

static bool write_branch(writing *self, const neap_avro_type *type, size_t branch, int index)
{
    avro_append_long(self->to.out, (int64_t)branch);
    return write_value(self, type->branches[branch], index, NULL);
}

static bool write_fit(writing *self, const neap_avro_type *type, avro_fit fit, int index)
{
    if (!neap_avro_fits_by_name(fit))
        return write_branch(self, type, avro_branch_of(fit), index);
    neap_encoding *to = &self->to;
    if (!neap_encoding_descend(to, index, "a table"))
        return false;
    lua_pushnil(to->L);
    lua_next(to->L, index);
    int member = lua_gettop(to->L);
    if (!write_branch(self, type, avro_branch_of(fit), member))
        return neap_path_add_field(to->codecs, lua_tostring(to->L, member - 1));
    lua_settop(to->L, member - 2);
    to->depth--;
    return true;
}

static int compare_choices(const void *a, const void *b)
{
    return memcmp(a, b, offsetof(choice, fit));
}

static void remember(writing *self, choice made)
{
    choice *kept = memcpy(neap_alloc(1, sizeof made), &made, sizeof made);
    choice *const *place = (choice *const *)tsearch(kept, &self->choices, compare_choices);
    if (!place)
        neap_exit_out_of_memory();
    if (*place != kept) /* The table contains itself. */
        free(kept);
}

static bool write_choice(writing *self, const choice *made, int index)
{
    if (self->trials && made->has_failed)
        return false;
    self->ties += made->tied != NULL;
    if (self->trials || !made->tied)
        return write_fit(self, made->type, made->fit, index);
    return neap_encoding_refuse(
        &self->to,
        "the table fits both %s and %s; name one, as in { [\"%s\"] = ... }, or read the "
        "input that it is from with subject = \"record\"",
        made->type->branches[avro_branch_of(made->fit)]->title, made->tied->title, made->tied->base.name);
}

/* Whether the branch holds the table. What it wrote is taken back unless it does, and `keeps`. */
static bool try_fit(writing *self, const neap_avro_type *type, avro_fit fit, int index, bool keeps)
{
    neap_encoding *to = &self->to;
    size_t size = to->out->size, members = to->codecs->members.size, ties = self->ties;
    int top = lua_gettop(to->L), depth = to->depth;
    self->trials++;
    bool holds = write_fit(self, type, fit, index);
    self->trials--;
    if (holds && keeps)
        return true;
    self->wasted += to->out->size - size + BYTES_PER_TRIAL * type->count;
    self->ties = ties;
    to->out->size = size;
    to->codecs->members.size = members;
    to->depth = depth;
    lua_settop(to->L, top);
    neap_path_end(to->codecs);
    return holds;
}

/* Tries each branch that a table fits, from the best on, and then the equals of the one that holds it. If all
 * fail, the error is the best one's. */
static bool try_branches(writing *self, const neap_avro_type *type, const avro_candidate *value,
                         avro_fit best)
{
    neap_encoding *to = &self->to;
    choice made = {lua_topointer(to->L, value->index), type, best, NULL, true};
    choice *const *known = (choice *const *)tfind(&made, &self->choices, compare_choices);
    if (known)
        return write_choice(self, *known, value->index);

    size_t size = to->out->size, ties = self->ties, tried = 0;
    for (avro_fit fit = best;
         !made.tied && (made.has_failed ? fit != AVRO_NO_FIT : neap_avro_fits_equally(type, made.fit, fit));
         fit = neap_avro_next_fit(to, type, value, fit), tried++) {
        bool holds = try_fit(self, type, fit, value->index, made.has_failed);
        if (self->wasted > WASTED_BYTES_LIMIT)
            return neap_encoding_refuse(to, "too many branches of unions have had to be tried");
        if (holds && made.has_failed)
            made = (choice){made.table, type, fit, NULL, false};
        else if (holds)
            made.tied = type->branches[avro_branch_of(fit)];
    }
    if (tried > 1 || made.has_failed)
        remember(self, made);
    self->ties += made.tied != NULL;
    if (!made.has_failed && (self->trials || self->ties == ties))
        return true;
    to->out->size = size; /* Again with no trial under way, for the error and its path. */
    return write_choice(self, &made, value->index);
}

static bool write_union(writing *self, const neap_avro_type *type, int index, const char *label)
{
    neap_encoding *to = &self->to;
    int lua_kind = lua_type(to->L, index);
    if (type->null_branch >= 0 && neap_value_is_null(to, index, lua_kind)) {
        avro_append_long(to->out, type->null_branch);
        return true;
    }
    const neap_avro_type *named = lua_kind == LUA_TTABLE ? neap_avro_named_branch(to->L, type, index) : NULL;
    if (type->null_branch >= 0 && type->count == 2 && !named)
        return write_branch(self, type, !type->null_branch, index);

    bool is_contested =
        lua_kind == LUA_TTABLE && (named || neap_avro_has_rivals(type, NEAP_AVRO_FAMILY_OBJECT));
    if (is_contested) {
        neap_push_annotation(to->L, to->kept, self->encoder->annotations.of_tables, index);
        label = lua_tostring(to->L, -1);
        lua_pop(to->L, 1);
    }
    avro_candidate value = {index, label, self->encoder->symbol_slots, named};
    avro_fit best = neap_avro_next_fit(to, type, &value, 0);
    if (best != AVRO_NO_FIT)
        return is_contested ? try_branches(self, type, &value, best)
                            : write_branch(self, type, avro_branch_of(best), index);
    const neap_avro_type *nearest = neap_avro_nearest_branch(to, type, index);
    return (!nearest || write_value(self, nearest, index, NULL)) && refuse_choice(to, type, index);
}

static bool write_symbol(writing *self, const neap_avro_type *type, int index)
{
    lua_Integer symbol = avro_symbol_index(&self->to, self->encoder->symbol_slots[type->number], index);
    avro_append_long(self->to.out, symbol);
    return symbol >= 0 || refuse_choice(&self->to, type, index);
}

static bool write_bytes(neap_encoding *to, const neap_avro_type *type, int index)
{
    neap_bytes bytes;
    if (type->logical == NEAP_AVRO_UUID)
        return neap_avro_write_uuid(to, type, index);
    if (type->logical == NEAP_AVRO_DURATION)
        return neap_avro_write_duration(to, type, index);
    if (type->logical)
        return neap_avro_write_decimal(to, type, index);
    if (!(type->kind == NEAP_AVRO_STRING ? neap_value_to_text(to, index, &bytes)
                                         : neap_value_to_bytes(to, index, "a string of bytes", &bytes)))
        return false;
    if (type->kind != NEAP_AVRO_FIXED)
        avro_append_long(to->out, (int64_t)bytes.size);
    else if (bytes.size != type->count)
        return neap_encoding_refuse(to, "expected the %zu bytes of %s, got %zu", type->count, type->title,
                                    bytes.size);
    neap_buffer_append(to->out, bytes.data, bytes.size);
    return true;
}

static bool write_table(writing *self, const neap_avro_type *type, int index)
{
    bool is_array = type->kind == NEAP_AVRO_ARRAY;
    if (!neap_encoding_descend(&self->to, index,
                               type->fields ? "a table"
                               : is_array   ? "an array"
                                            : "a map") ||
        !(type->fields ? write_record(self, type, index)
          : is_array   ? write_array(self, type->items, index)
                       : write_map(self, type->items, index)))
        return false;
    self->to.depth--;
    return true;
}

static bool write_value(writing *self, const neap_avro_type *type, int index, const char *label)
{
    neap_encoding *to = &self->to;
    int64_t integer;
    neap_float_bits single;
    neap_double_bits wide;
    if (type->takes_no_bytes && ++self->empty_values > AVRO_FREE_VALUES)
        return neap_encoding_refuse(to, "too large: more than %d values that take no bytes",
                                    AVRO_FREE_VALUES);
    switch (type->kind) {
    case NEAP_AVRO_NULL:
        return neap_value_is_null(to, index, lua_type(to->L, index)) ||
               neap_encoding_mismatch(to, index, "null");
    case NEAP_AVRO_BOOLEAN:
        neap_buffer_append_byte(to->out, (char)lua_toboolean(to->L, index));
        return lua_isboolean(to->L, index) || neap_encoding_mismatch(to, index, "a boolean");
    case NEAP_AVRO_INT:
    case NEAP_AVRO_LONG:
        if (!(type->kind == NEAP_AVRO_INT
                  ? neap_value_to_integer(to, index, INT32_MIN, INT32_MAX, "an int", &integer)
                  : neap_value_to_integer(to, index, INT64_MIN, INT64_MAX, "a long", &integer)))
            return false;
        avro_append_long(to->out, integer);
        return true;
    case NEAP_AVRO_FLOAT:
        if (!neap_value_to_float(to, index, &single.number))
            return false;
        neap_fixed32_append(to->out, single.bits);
        return true;
    case NEAP_AVRO_DOUBLE:
        if (!neap_value_to_double(to, index, &wide.number))
            return false;
        neap_fixed64_append(to->out, wide.bits);
        return true;
    case NEAP_AVRO_BYTES:
    case NEAP_AVRO_STRING:
    case NEAP_AVRO_FIXED:
        return write_bytes(to, type, index);
    case NEAP_AVRO_ENUM:
        return write_symbol(self, type, index);
    case NEAP_AVRO_UNION:
        return write_union(self, type, index, label);
    default:
        return write_table(self, type, index);
    }
}

void *neap_avro_push_encoder(neap_codecs *codecs, lua_State *L, const neap_schema_type *type,
                             neap_error *error)
{
    (void)error;
    const neap_avro_schema *schema = neap_avro_schema_of(type);
    avro_encoder *self = neap_compiled_push(codecs, L, sizeof *self);
    self->type = (const neap_avro_type *)type;
    self->annotations = neap_avro_keep_words(&self->compiled, L, schema);
    self->symbol_slots = neap_compiled_alloc(&self->compiled, schema->type_count, sizeof *self->symbol_slots);
    for (size_t number = 0; number < schema->type_count; number++) {
        const neap_avro_type *each = schema->types[number];
        if (each->kind != NEAP_AVRO_ENUM)
            continue;
        lua_createtable(L, 0, (int)each->count);
        for (size_t i = 0; i < each->count; i++) {
            lua_pushinteger(L, (lua_Integer)i);
            lua_setfield(L, -2, each->symbols[i]);
        }
        self->symbol_slots[number] = neap_compiled_keep(&self->compiled, L);
    }
    return self;
}

static bool encode(void *encoder, lua_State *L, int index, neap_buffer *out, bool is_input, neap_error *error)
{
    writing self = {.encoder = encoder};
    index = lua_absindex(L, index);
    bool encoded = neap_encoding_begin(&self.to, &self.encoder->compiled, L, out, is_input, error) &&
                   write_value(&self, self.encoder->type, index, NULL);
    tdestroy(self.choices, free);
    return neap_encoding_end(&self.to, encoded, "Avro");
}

bool neap_avro_encode(void *encoder, lua_State *L, int index, neap_buffer *out, neap_error *error)
{
    return encode(encoder, L, index, out, false, error);
}

bool neap_avro_encode_input(void *encoder, lua_State *L, int index, neap_buffer *out, neap_error *error)
{
    return encode(encoder, L, index, out, true, error);
}
