#include "validation.h"

#include <stdlib.h>

#include "decimal_math.h"
#include "float_text.h"

#define DEPTH_LIMIT (4 * NEAP_JSON_DEPTH_LIMIT)

typedef neap_json_node node;

static bool spend(neap_validation *self, size_t steps)
{
    return (self->steps -= (int64_t)steps) >= 0;
}

static bool violate(neap_validation *self, const node *schema, neap_json_keyword keyword, const node *value)
{
    self->violation =
        (neap_violation){.at = value->at, .kind = value->kind, .schema = schema, .keyword = keyword};
    return false;
}

static int compare(neap_validation *self, const node *a, const node *b)
{
    int64_t steps = 0;
    int order = self->steps < 0 ? 0 : neap_json_compare(a, b, neap_decimal_compare, &steps);
    spend(self, (size_t)steps);
    return order;
}

static int compare_size(neap_validation *self, size_t size, const node *limit)
{
    self->scratch.size = 0;
    neap_json_append_integer(&self->scratch, (int64_t)size);
    return compare(self, &(node){.kind = NEAP_JSON_NUMBER, .text = neap_buffer_bytes(&self->scratch)}, limit);
}

/* At most how many digits a number has when it is written out. */
static size_t span(neap_bytes number)
{
    size_t digits = 0;
    while (digits < number.size && (number.data[digits] | 0x20) != 'e')
        digits++;
    size_t exponent = (size_t)llabs(neap_exponent_read(neap_bytes_after(number, digits)));
    return digits + (exponent < NEAP_DECIMAL_DIGITS ? exponent : NEAP_DECIMAL_DIGITS);
}

static bool is_multiple(neap_validation *self, neap_bytes number, neap_bytes of)
{
    self->scratch.size = 0;
    if (spend(self, span(number) * (1 + span(of) / 8)) &&
        neap_decimal_calculate(NEAP_DECIMAL_MODULO, number, of, &self->scratch))
        return neap_decimal_precision(neap_buffer_bytes(&self->scratch)) == 0;
    self->steps = -1;
    return false;
}

static bool has_type(neap_validation *self, unsigned types, const node *value)
{
    int64_t integer;
    if (types & value->kind || value->kind != NEAP_JSON_NUMBER || !(types & NEAP_JSON_INTEGER))
        return types & value->kind;
    return spend(self, value->text.size / 8) && (neap_decimal_to_integer(value->text, &integer) ||
                                                 is_multiple(self, value->text, neap_bytes_of("1")));
}

static size_t size_of(neap_validation *self, const node *value)
{
    size_t size = value->count;
    spend(self, value->text.size / 8);
    for (size_t i = 0; i < value->text.size; i++)
        size += (value->text.data[i] & 0xC0) != 0x80;
    return size;
}

static bool is_listed(neap_validation *self, const node *list, const node *value)
{
    for (size_t i = 0; i < list->count; i++)
        if (compare(self, &list->items[i], value) == 0)
            return true;
    return false;
}

static int compare_items(const void *a, const void *b, void *self)
{
    return compare(self, *(const node *const *)a, *(const node *const *)b);
}

static bool is_unique(neap_validation *self, const node *array)
{
    const node **sorted = (const node **)neap_alloc(array->count, sizeof(node *));
    for (size_t i = 0; i < array->count; i++)
        sorted[i] = &array->items[i];
    qsort_r((void *)sorted, array->count, sizeof(node *), compare_items, self);
    bool unique = true;
    for (size_t i = 1; unique && i < array->count; i++)
        unique = compare(self, sorted[i - 1], sorted[i]) != 0;
    free((void *)sorted);
    return unique;
}

/* For a schema that is only asked about the value, and so has no say in what {} is. */
static bool happens_to_fit(neap_validation *self, const node *schema, const node *value)
{
    neap_buffer *arrays = self->arrays;
    self->arrays = NULL;
    bool fits = neap_json_validate(self, schema, value);
    self->arrays = arrays;
    return fits;
}

static bool contains_enough(neap_validation *self, const node *const *of, const node *array)
{
    size_t count = 0;
    for (size_t i = 0; i < array->count; i++)
        count += happens_to_fit(self, of[NEAP_JS_CONTAINS], &array->items[i]);
    return (of[NEAP_JS_MIN_CONTAINS] ? compare_size(self, count, of[NEAP_JS_MIN_CONTAINS]) >= 0
                                     : count > 0) &&
           (!of[NEAP_JS_MAX_CONTAINS] || compare_size(self, count, of[NEAP_JS_MAX_CONTAINS]) <= 0);
}

/* Whether the value as a whole passes a keyword. */
static bool passes(neap_validation *self, const neap_json_rules *rules, neap_json_keyword keyword,
                   const node *value)
{
    const node *argument = rules->of[keyword];
    switch (keyword) {
    case NEAP_JS_CONST:
        return compare(self, value, argument) == 0;
    case NEAP_JS_ENUM:
        return is_listed(self, argument, value);
    case NEAP_JS_MINIMUM:
        return compare(self, value, argument) >= 0;
    case NEAP_JS_MAXIMUM:
        return compare(self, value, argument) <= 0;
    case NEAP_JS_EXCLUSIVE_MINIMUM:
        return compare(self, value, argument) > 0;
    case NEAP_JS_EXCLUSIVE_MAXIMUM:
        return compare(self, value, argument) < 0;
    case NEAP_JS_MULTIPLE_OF:
        return is_multiple(self, value->text, argument->text);
    case NEAP_JS_MIN_LENGTH:
    case NEAP_JS_MIN_ITEMS:
    case NEAP_JS_MIN_PROPERTIES:
        return compare_size(self, size_of(self, value), argument) >= 0;
    case NEAP_JS_MAX_LENGTH:
    case NEAP_JS_MAX_ITEMS:
    case NEAP_JS_MAX_PROPERTIES:
        return compare_size(self, size_of(self, value), argument) <= 0;
    case NEAP_JS_PATTERN:
        return neap_json_pattern_matches(rules->pattern, value->text, &self->steps);
    case NEAP_JS_UNIQUE_ITEMS:
        return is_unique(self, value);
    case NEAP_JS_CONTAINS:
        return contains_enough(self, rules->of, value);
    case NEAP_JS_NOT:
        return !happens_to_fit(self, argument, value);
    default:
        return true;
    }
}

static bool matches(neap_validation *self, const node *keyed, const node *member)
{
    return spend(self, 1) && neap_json_pattern_matches(keyed->rules->key_pattern, member->key, &self->steps);
}

/* Whether the item or member at `position` passes a keyword that applies schemas to some of them. */
static bool check_part(neap_validation *self, const node *schema, neap_json_keyword keyword, const node *part,
                       size_t position)
{
    const node *const *of = schema->rules->of, *own = of[keyword], *keyed = of[NEAP_JS_PATTERN_PROPERTIES];
    if (!spend(self, 1 + part->key.size / 16))
        return violate(self, schema, keyword, part);
    switch (keyword) {
    case NEAP_JS_PREFIX_ITEMS:
        own = position < own->count ? &own->items[position] : NULL;
        break;
    case NEAP_JS_ITEMS:
        own = of[NEAP_JS_PREFIX_ITEMS] && position < of[NEAP_JS_PREFIX_ITEMS]->count ? NULL : own;
        break;
    case NEAP_JS_PROPERTY_NAMES:
        return neap_json_validate(self, own,
                                  &(node){.kind = NEAP_JSON_STRING, .at = part->at, .text = part->key}) ||
               violate(self, schema, keyword, part);
    case NEAP_JS_PROPERTIES:
        own = neap_json_member(own, part->key);
        break;
    case NEAP_JS_PATTERN_PROPERTIES:
        for (size_t i = 0; i < keyed->count; i++)
            if (matches(self, &keyed->items[i], part) && !neap_json_validate(self, &keyed->items[i], part))
                return false;
        return true;
    default:
        own = neap_json_member(of[NEAP_JS_PROPERTIES], part->key) ? NULL : own;
        for (size_t i = 0; own && keyed && i < keyed->count; i++)
            own = matches(self, &keyed->items[i], part) ? NULL : own;
    }
    return !own || neap_json_validate(self, own, part);
}

static bool has_member(neap_validation *self, const node *object, neap_bytes name)
{
    return spend(self, 1 + name.size / 16) && neap_json_member(object, name);
}

static bool check_names(neap_validation *self, const node *schema, neap_json_keyword keyword,
                        const node *names, const node *object)
{
    for (size_t i = 0; i < names->count; i++) {
        if (!has_member(self, object, names->items[i].text)) {
            violate(self, schema, keyword, object);
            self->violation.missing = &names->items[i];
            return false;
        }
    }
    return true;
}

/* If only one alternative is for a value of this type, its violation is the one to report. */
static bool check_alternatives(neap_validation *self, const node *schema, neap_json_keyword keyword,
                               const node *value)
{
    const node *list = schema->rules->of[keyword];
    size_t fitting = 0, near = 0;
    neap_violation nearest = {0};
    for (size_t i = 0; i < list->count && fitting < (keyword == NEAP_JS_ONE_OF ? 2u : 1u); i++) {
        if (neap_json_validate(self, &list->items[i], value)) {
            fitting++;
        } else if (self->violation.at != value->at || self->violation.keyword != NEAP_JS_TYPE) {
            nearest = self->violation;
            near++;
        }
    }
    if (fitting == 1)
        return true;
    violate(self, schema, keyword, value);
    self->violation.matches = fitting;
    if (fitting == 0 && near == 1)
        self->violation = nearest;
    return false;
}

static bool check_keyword(neap_validation *self, const node *schema, neap_json_keyword keyword,
                          const node *value)
{
    const node *const *of = schema->rules->of, *argument = of[keyword];
    bool fits = true;
    switch (keyword) {
    case NEAP_JS_REF:
        return neap_json_validate(self, argument, value);
    case NEAP_JS_PREFIX_ITEMS:
    case NEAP_JS_ITEMS:
    case NEAP_JS_PROPERTY_NAMES:
    case NEAP_JS_PROPERTIES:
    case NEAP_JS_PATTERN_PROPERTIES:
    case NEAP_JS_ADDITIONAL_PROPERTIES:
        for (size_t i = 0; fits && i < value->count; i++)
            fits = check_part(self, schema, keyword, &value->items[i], i);
        return fits;
    case NEAP_JS_REQUIRED:
        return check_names(self, schema, keyword, argument, value);
    case NEAP_JS_DEPENDENCIES:
    case NEAP_JS_DEPENDENT_REQUIRED:
    case NEAP_JS_DEPENDENT_SCHEMAS:
        for (size_t i = 0; fits && i < argument->count; i++) {
            const node *needs = &argument->items[i];
            fits = !has_member(self, value, needs->key) ||
                   (needs->rules ? neap_json_validate(self, needs, value)
                                 : check_names(self, schema, keyword, needs, value));
        }
        return fits;
    case NEAP_JS_ALL_OF:
        for (size_t i = 0; fits && i < argument->count; i++)
            fits = neap_json_validate(self, &argument->items[i], value);
        return fits;
    case NEAP_JS_ANY_OF:
    case NEAP_JS_ONE_OF:
        return check_alternatives(self, schema, keyword, value);
    case NEAP_JS_IF:
        argument = of[happens_to_fit(self, argument, value) ? NEAP_JS_THEN : NEAP_JS_ELSE];
        return !argument || neap_json_validate(self, argument, value);
    default:
        return passes(self, schema->rules, keyword, value) || violate(self, schema, keyword, value);
    }
}

static bool check_empty_table(neap_validation *self, const node *schema, const node *value)
{
    if (happens_to_fit(self, schema, value))
        return true;
    neap_violation as_object = self->violation;
    if (happens_to_fit(self, schema, &(node){.kind = NEAP_JSON_ARRAY, .at = value->at})) {
        neap_buffer_append(self->arrays, (const void *)&value->at, sizeof value->at);
        return true;
    }
    if (as_object.keyword != NEAP_JS_TYPE || self->violation.keyword == NEAP_JS_TYPE)
        self->violation = as_object;
    return false;
}

bool neap_json_validate(neap_validation *self, const node *schema, const node *value)
{
    if (self->arrays && value->kind == NEAP_JSON_OBJECT && value->count == 0)
        return check_empty_table(self, schema, value);
    if (self->depth == DEPTH_LIMIT)
        self->steps = -1;
    if (!spend(self, 1) || !has_type(self, schema->rules->types, value))
        return violate(self, schema, NEAP_JS_TYPE, value);

    size_t arrays = self->arrays ? self->arrays->size : 0;
    bool fits = true;
    self->depth++;
    for (uint64_t left = schema->rules->checks; fits && left; left &= left - 1) {
        neap_json_keyword keyword = (neap_json_keyword)__builtin_ctzll(left);
        fits =
            !(neap_json_keyword_kinds(keyword) & value->kind) || check_keyword(self, schema, keyword, value);
    }
    self->depth--;
    if (self->arrays && !fits)
        self->arrays->size = arrays;
    return fits;
}
