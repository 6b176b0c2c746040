/* JSON through Neap's own codec. What is written is validated, and so is what is read if the reader's type is
 * not the writer's. */
#include "neap/text.h"
#include "schema_codec.h"
#include "shared.h"
#include "validation.h"

#include <lauxlib.h>

#define CODEC "neap.json_schema"

typedef struct {
    neap_codecs *codecs;
    const neap_json_node *schema; /* NULL if it does not validate. */
    neap_json_tree tree;
    neap_validation validation;
    neap_buffer arrays;
} codec;

static const char *const phrases[NEAP_JS_COUNT] = {
    [NEAP_JS_CONST] = "it is not the value of \"const\"",
    [NEAP_JS_ENUM] = "it is none of the values of \"enum\"",
    [NEAP_JS_MINIMUM] = "it must be at least ",
    [NEAP_JS_MAXIMUM] = "it must be at most ",
    [NEAP_JS_EXCLUSIVE_MINIMUM] = "it must be more than ",
    [NEAP_JS_EXCLUSIVE_MAXIMUM] = "it must be less than ",
    [NEAP_JS_MULTIPLE_OF] = "it must be a multiple of ",
    [NEAP_JS_MIN_LENGTH] = "its length must be at least ",
    [NEAP_JS_MAX_LENGTH] = "its length must be at most ",
    [NEAP_JS_PATTERN] = "it must match ",
    [NEAP_JS_MIN_ITEMS] = "its length must be at least ",
    [NEAP_JS_MAX_ITEMS] = "its length must be at most ",
    [NEAP_JS_UNIQUE_ITEMS] = "two of its items are equal",
    [NEAP_JS_CONTAINS] = "too few or too many of its items fit \"contains\"",
    [NEAP_JS_MIN_PROPERTIES] = "its number of fields must be at least ",
    [NEAP_JS_MAX_PROPERTIES] = "its number of fields must be at most ",
    [NEAP_JS_PROPERTY_NAMES] = "its name does not fit \"propertyNames\"",
    [NEAP_JS_ANY_OF] = "it fits none of the schemas of \"anyOf\"",
    [NEAP_JS_ONE_OF] = "it fits none of the schemas of \"oneOf\"",
    [NEAP_JS_NOT] = "it fits the schema of \"not\"",
};

static void describe(const neap_violation *violation, neap_buffer *out)
{
    const neap_json_rules *rules = violation->schema->rules;
    const neap_json_node *argument = rules->types ? rules->of[violation->keyword] : violation->schema;
    if (violation->missing) {
        neap_buffer_printf(out, "it is required");
    } else if (violation->matches > 1) {
        neap_buffer_printf(out, "it fits more than one of the schemas of \"oneOf\"");
    } else if (!rules->types) {
        neap_buffer_printf(out, "the schema does not allow it");
    } else if (violation->keyword == NEAP_JS_TYPE) {
        neap_buffer_printf(out, "expected ");
        neap_json_kinds_describe(out, rules->types);
        neap_buffer_printf(out, ", got ");
        neap_json_kinds_describe(out, violation->kind);
    } else {
        neap_buffer_printf(out, "%s", phrases[violation->keyword]);
        if (out->data[out->size - 1] == ' ')
            neap_text_printable(out, argument->text);
    }
    neap_buffer_printf(out, " (%s:%zu)", rules->file->name, neap_json_schema_line(rules->file, argument->at));
}

/* Adds the steps from `node` down to the value that starts at `at`, if that is within it. */
static bool add_path(neap_codecs *codecs, const neap_json_node *node, const char *at)
{
    for (size_t i = 0; i < node->count; i++) {
        if (!add_path(codecs, &node->items[i], at))
            continue;
        if (node->kind == NEAP_JSON_OBJECT)
            neap_path_add_name(codecs, node->items[i].key);
        else
            neap_path_add(codecs, "[%zu]", i + 1);
        return true;
    }
    return node->at == at;
}

static bool report(codec *self, const neap_json_node *value, neap_error *error)
{
    const neap_violation *violation = &self->validation.violation;
    neap_buffer why = {0};
    if (self->validation.steps < 0) {
        neap_buffer_printf(&why, "it takes too much work to validate; simplify the schema's patterns or "
                                 "alternatives");
    } else {
        describe(violation, &why);
        if (violation->missing)
            neap_path_add_name(self->codecs, violation->missing->text);
    }
    add_path(self->codecs, value, violation->at);
    neap_error_set(error, "value%s does not fit its JSON Schema: %s", self->codecs->path, why.data);
    neap_buffer_free(&why);
    return neap_path_end(self->codecs);
}

static bool fits(codec *self, const neap_json_node *value, size_t size, neap_buffer *arrays)
{
    neap_validation *validation = &self->validation;
    validation->steps = NEAP_VALIDATION_STEPS + NEAP_VALIDATION_STEPS_PER_BYTE * (int64_t)size;
    validation->arrays = arrays;
    validation->violation.at = value->at;
    return neap_json_validate(validation, self->schema, value) && validation->steps >= 0;
}

/* If `own` is the text, an empty table that must be an array to fit is respelt as one. */
static bool validate(codec *self, neap_bytes text, char *own, neap_error *error)
{
    neap_json_cursor cursor = neap_json_cursor_of(text);
    const neap_json_node *value = neap_json_tree_read(&self->tree, &cursor);
    if (!value)
        return neap_fail(error, "cannot validate the value against its JSON Schema: %s", cursor.problem);
    if (fits(self, value, text.size, NULL))
        return true;
    self->arrays.size = 0;
    if (!own || self->validation.steps < 0 || !fits(self, value, text.size, &self->arrays))
        return report(self, value, error);
    for (size_t i = 0; i < self->arrays.size / sizeof(char *); i++) {
        char *table = own + (((const char **)self->arrays.data)[i] - text.data);
        table[0] = '[';
        table[1] = ']';
    }
    return validate(self, text, NULL, error);
}

static bool check(codec *self, neap_bytes text, char *own, neap_error *error)
{
    bool is_valid = validate(self, text, own, error);
    neap_codecs_recycle(&self->tree.nodes);
    neap_codecs_recycle(&self->tree.pending);
    neap_codecs_recycle(&self->tree.strings);
    neap_codecs_recycle(&self->arrays);
    return is_valid;
}

static bool decode(void *decoder, lua_State *L, neap_bytes bytes, neap_error *error)
{
    codec *self = decoder;
    if (!neap_json_decode(self->codecs, L, bytes, error))
        return false;
    if (self->schema && !check(self, bytes, NULL, error)) {
        lua_pop(L, 1);
        return false;
    }
    if (neap_codecs_is_null(self->codecs, L, -1)) {
        lua_pop(L, 1);
        lua_pushnil(L);
    }
    return true;
}

/* Numbers are written as in a key, since a reader in Java may not take 1.0 for an integer. */
static bool encode(void *encoder, lua_State *L, int index, neap_buffer *out, neap_error *error)
{
    codec *self = encoder;
    size_t start = out->size;
    if (neap_json_encode_key(self->codecs, L, index, out, error) &&
        check(self, neap_bytes_after(neap_buffer_bytes(out), start), out->data + start, error))
        return true;
    out->size = start;
    return false;
}

static int free_codec(lua_State *L)
{
    codec *self = lua_touserdata(L, 1);
    neap_json_tree_free(&self->tree);
    neap_buffer_free(&self->validation.scratch);
    neap_buffer_free(&self->arrays);
    return 0;
}

/* `type` is NULL for one that does not validate. */
static void *push_codec(neap_codecs *codecs, lua_State *L, const neap_schema_type *type, neap_error *error)
{
    const neap_json_node *schema = type ? neap_json_schema_root(type, error) : NULL;
    if (type && !schema)
        return NULL;
    codec *self = lua_newuserdatauv(L, sizeof *self, 0);
    *self = (codec){.codecs = codecs, .schema = schema};
    if (luaL_newmetatable(L, CODEC)) {
        lua_pushcfunction(L, free_codec);
        lua_setfield(L, -2, "__gc");
    }
    lua_setmetatable(L, -2);
    return self;
}

static void *push_decoder(neap_codecs *codecs, lua_State *L, const neap_schema_type *writer,
                          const neap_schema_type *reader, neap_error *error)
{
    return push_codec(codecs, L, reader == writer ? NULL : reader, error);
}

const neap_schema_codec neap_json_schema_codec = {&neap_json_schema_format, push_decoder, push_codec, decode,
                                                  encode};
