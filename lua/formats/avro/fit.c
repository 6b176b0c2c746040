#include "fit.h"

#include <float.h>
#include <math.h>

#include "decimal_math.h"
#include "logical.h"

/* A record's rank is EXACT, plus the number of its fields that the table lacks. */
typedef enum {
    ANNOTATED = 1,
    EXACT,
    WIDER,
    WIDEST,
    AS_BYTES,
    AS_INTEGER,
    AS_DECIMAL,
    AS_DOUBLE,
    AS_FLOAT,
    AS_MAP = 1 << 24,
    AS_DEFAULTS, /* An empty table, for a record. */
    AS_EMPTY_ARRAY,
    AS_NO_TIME, /* Likewise, for a duration. */
    ROUNDED,
    ROUNDED_MORE,
    NAMED,
    UNFIT
} rank;

static rank rank_as_real(neap_encoding *to, const neap_avro_type *branch, int index, neap_avro_family family)
{
    bool is_double = branch->kind == NEAP_AVRO_DOUBLE;
    double number = lua_tonumber(to->L, index);
    bool is_float = !isfinite(number) || (fabs(number) <= FLT_MAX && (float)number == number);
    lua_Integer whole;
    if (family == NEAP_AVRO_FAMILY_FLOAT && (is_double || is_float))
        return is_double ? EXACT : WIDER;
    if (family == NEAP_AVRO_FAMILY_INTEGER && lua_numbertointeger(number, &whole) &&
        whole == lua_tointeger(to->L, index) && (is_double || is_float))
        return is_double ? AS_DOUBLE : AS_FLOAT;
    return is_double ? ROUNDED : ROUNDED_MORE;
}

static rank rank_number(neap_encoding *to, const neap_avro_type *branch, int index, neap_avro_family family)
{
    int64_t integer;
    neap_bytes digits;
    switch (branch->family) {
    case NEAP_AVRO_FAMILY_INTEGER:
        if (!neap_value_is_whole(to, index, &integer) ||
            (branch->kind == NEAP_AVRO_INT && (integer < INT32_MIN || integer > INT32_MAX)))
            return UNFIT;
        return family != branch->family ? AS_INTEGER : branch->logical ? WIDER : EXACT;
    case NEAP_AVRO_FAMILY_FLOAT:
        return rank_as_real(to, branch, index, family);
    case NEAP_AVRO_FAMILY_DECIMAL:
        if (!neap_value_to_digits(to, index, "", &digits) || !neap_avro_decimal_holds(branch, digits))
            return UNFIT;
        return family == branch->family ? EXACT : AS_DECIMAL;
    default:
        return UNFIT;
    }
}

static rank rank_string(neap_encoding *to, const neap_avro_type *branch, const avro_candidate *value)
{
    neap_bytes text = neap_to_bytes(to->L, value->index);
    char uuid[NEAP_AVRO_UUID_BYTES];
    if (branch->family != NEAP_AVRO_FAMILY_STRING)
        return UNFIT;
    if (branch->logical == NEAP_AVRO_UUID && !neap_avro_parse_uuid(text, uuid))
        return UNFIT;
    if (branch->logical == NEAP_AVRO_UUID) /* A fixed does not keep capitals. */
        return branch->kind == NEAP_AVRO_FIXED && strpbrk(text.data, "ABCDEF") ? ROUNDED : EXACT;
    if (branch->kind == NEAP_AVRO_ENUM)
        return avro_symbol_index(to, value->symbol_slots[branch->number], value->index) >= 0 ? EXACT : UNFIT;
    if (branch->kind == NEAP_AVRO_STRING)
        return neap_is_utf8(text) ? WIDER : UNFIT;
    return branch->kind == NEAP_AVRO_BYTES ? AS_BYTES : text.size == branch->count ? WIDEST : UNFIT;
}

static size_t count_members(const neap_avro_type *branch)
{
    return branch->fields                          ? branch->count
           : branch->logical == NEAP_AVRO_DURATION ? NEAP_AVRO_DURATION_PARTS
                                                   : 0;
}

/* How many of the fields the table has. `is_complete` tells whether it has all that it must. */
static size_t count_found(neap_encoding *to, const neap_avro_type *branch, int table, bool *is_complete)
{
    size_t found = 0;
    *is_complete = true;
    for (size_t i = 0; i < count_members(branch); i++) {
        lua_rawgeti(to->L, to->kept, branch->first_word + (int)i);
        if (lua_rawget(to->L, table) != LUA_TNIL)
            found++;
        else if (branch->fields)
            *is_complete &= branch->fields[i].default_value.data || avro_is_nullable(branch->fields[i].type);
        lua_pop(to->L, 1);
    }
    return found;
}

static bool is_array(const neap_encoding *to, int table)
{
    return lua_rawlen(to->L, table) > 0 ||
           neap_codecs_has_metatable(to->L, table, to->codecs->array_metatable);
}

static rank rank_table(neap_encoding *to, const neap_avro_type *branch, int table, size_t key_count)
{
    if (is_array(to, table))
        return branch->kind == NEAP_AVRO_ARRAY ? EXACT : UNFIT;
    if (branch->items)
        return branch->kind == NEAP_AVRO_MAP ? AS_MAP : key_count == 0 ? AS_EMPTY_ARRAY : UNFIT;
    bool is_complete;
    if (branch->family != NEAP_AVRO_FAMILY_OBJECT ||
        count_found(to, branch, table, &is_complete) != key_count || !is_complete)
        return UNFIT;
    if (key_count == 0 && count_members(branch) > 0)
        return branch->fields ? AS_DEFAULTS : AS_NO_TIME;
    return (rank)(EXACT + count_members(branch) - key_count);
}

static neap_avro_family family_of(const neap_encoding *to, int index)
{
    switch (lua_type(to->L, index)) {
    case LUA_TNUMBER:
        return lua_isinteger(to->L, index) ? NEAP_AVRO_FAMILY_INTEGER : NEAP_AVRO_FAMILY_FLOAT;
    case LUA_TSTRING:
        return NEAP_AVRO_FAMILY_STRING;
    case LUA_TTABLE:
        return NEAP_AVRO_FAMILY_OBJECT;
    default:
        return neap_decimal_text(to->codecs, to->L, index).data ? NEAP_AVRO_FAMILY_DECIMAL
                                                                : NEAP_AVRO_FAMILY_OTHER;
    }
}

avro_fit neap_avro_next_fit(neap_encoding *to, const neap_avro_type *type, const avro_candidate *value,
                            avro_fit after)
{
    const char *const *words = neap_avro_schema_of(&type->base)->words.names;
    neap_avro_family family = family_of(to, value->index);
    size_t key_count = family == NEAP_AVRO_FAMILY_OBJECT ? neap_table_count(to->L, value->index) : 0;
    avro_fit best = AVRO_NO_FIT;
    for (size_t i = 0; i < type->count; i++) {
        const neap_avro_type *branch = type->branches[i];
        rank found = family == NEAP_AVRO_FAMILY_OBJECT   ? rank_table(to, branch, value->index, key_count)
                     : family == NEAP_AVRO_FAMILY_STRING ? rank_string(to, branch, value)
                     : family != NEAP_AVRO_FAMILY_OTHER  ? rank_number(to, branch, value->index, family)
                     : branch->kind == NEAP_AVRO_BOOLEAN && lua_isboolean(to->L, value->index) ? EXACT
                                                                                               : UNFIT;
        if (found < ROUNDED && value->label && branch->label && branch->family == family &&
            strcmp(value->label, words[branch->label - 1]) == 0)
            found = ANNOTATED;
        avro_fit fit = (avro_fit)found << 32 | i;
        if (found != UNFIT && fit > after && fit < best)
            best = fit;
        fit = (avro_fit)NAMED << 32 | i;
        if (branch == value->named && fit > after && fit < best)
            best = fit;
    }
    return best;
}

bool neap_avro_fits_by_name(avro_fit fit)
{
    return fit >> 32 == NAMED;
}

bool neap_avro_fits_equally(const neap_avro_type *type, avro_fit fit, avro_fit later)
{
    return fit >> 32 == later >> 32 && type->branches[avro_branch_of(fit)]->fields &&
           type->branches[avro_branch_of(later)]->fields;
}

const neap_avro_type *neap_avro_named_branch(lua_State *L, const neap_avro_type *type, int table)
{
    neap_bytes name = neap_table_only_key(L, table);
    for (size_t i = 0; name.data && i < type->count; i++)
        if (neap_bytes_equal(name, neap_bytes_of(neap_avro_label_of(type->branches[i]))))
            return type->branches[i];
    return NULL;
}

static bool is_numeric(neap_avro_family family)
{
    return family >= NEAP_AVRO_FAMILY_INTEGER && family <= NEAP_AVRO_FAMILY_DECIMAL;
}

const neap_avro_type *neap_avro_nearest_branch(neap_encoding *to, const neap_avro_type *type, int index)
{
    neap_avro_family family = family_of(to, index);
    if (family == NEAP_AVRO_FAMILY_OTHER || (family == NEAP_AVRO_FAMILY_OBJECT && is_array(to, index)))
        return NULL;
    const neap_avro_type *nearest = NULL;
    size_t most = 0;
    for (size_t i = 0; i < type->count; i++) {
        const neap_avro_type *branch = type->branches[i];
        if (branch->family != family && !(is_numeric(branch->family) && is_numeric(family)))
            continue;
        bool is_complete;
        size_t found = family == NEAP_AVRO_FAMILY_OBJECT ? count_found(to, branch, index, &is_complete) : 1;
        if (found > most) {
            nearest = branch;
            most = found;
        }
    }
    return nearest;
}
