#include "encoding.h"

#include <inttypes.h>
#include <math.h>

#include "decimal_math.h"
#include "float_text.h"

#define STACK_PER_TABLE 8
#define SHOWN_DIGITS 50

bool neap_encoding_begin(neap_encoding *to, const neap_compiled *compiled, lua_State *L, neap_buffer *out,
                         bool is_input, neap_error *error)
{
    *to = (neap_encoding){out, L, compiled->codecs, error, out->size, lua_gettop(L) + 1, 0, is_input};
    if (!lua_checkstack(L, STACK_PER_TABLE))
        return neap_encoding_refuse(to, "Lua's stack is full");
    lua_rawgeti(L, LUA_REGISTRYINDEX, compiled->kept_ref);
    return neap_compiled_is_usable(compiled, error);
}

bool neap_encoding_end(neap_encoding *to, bool encoded, const char *format_name)
{
    lua_settop(to->L, to->kept - 1);
    neap_codecs_recycle(&to->codecs->members);
    if (encoded && neap_encoding_has_room(to, 0))
        return true;
    if (to->start == 0)
        neap_codecs_recycle(to->out);
    to->out->size = to->start;
    if (to->is_input)
        neap_error_set(to->error, "the schema refuses value%s: %s", to->codecs->path, to->error->message);
    else
        neap_error_set(to->error, "cannot encode value%s as %s: %s", to->codecs->path, format_name,
                       to->error->message);
    return neap_path_end(to->codecs);
}

/* Nil unless it is a decimal or a finite number. */
static neap_bytes digits_of(const neap_encoding *to, int index)
{
    lua_State *L = to->L;
    neap_buffer *scratch = &to->codecs->scratch;
    if (lua_type(L, index) != LUA_TNUMBER || !isfinite(lua_tonumber(L, index)))
        return neap_decimal_text(to->codecs, L, index);
    neap_codecs_recycle(scratch);
    if (lua_isinteger(L, index))
        neap_json_append_integer(scratch, lua_tointeger(L, index));
    else
        neap_float_append(scratch, lua_tonumber(L, index));
    return neap_buffer_bytes(scratch);
}

static const char *describe(const neap_encoding *to, int index)
{
    int type = lua_type(to->L, index);
    if (neap_value_is_null(to, index, type))
        return type == LUA_TUSERDATA ? "null" : "nil";
    if (type == LUA_TNUMBER)
        return isnan(lua_tonumber(to->L, index)) ? "NaN" : "infinity";
    if (neap_codecs_is_tombstone(to->codecs, to->L, index))
        return "neap.TOMBSTONE, which can only stand for a message's whole value";
    return NULL;
}

static const char *quote_number(const neap_encoding *to, neap_bytes digits)
{
    return neap_codecs_quote(to->codecs, ", got ", "%.*s%s",
                             (int)(digits.size < SHOWN_DIGITS ? digits.size : SHOWN_DIGITS), digits.data,
                             digits.size > SHOWN_DIGITS ? "..." : "");
}

void neap_encoding_report_mismatch(neap_encoding *to, int index, const char *expected)
{
    neap_bytes digits = digits_of(to, index);
    const char *special = describe(to, index);
    if (digits.data)
        neap_error_set(to->error, "expected %s%s", expected, quote_number(to, digits));
    else
        neap_error_set(to->error, "expected %s, got %s%s", expected, special ? "" : "a ",
                       special ? special : lua_typename(to->L, lua_type(to->L, index)));
}

bool neap_encoding_descend(neap_encoding *to, int index, const char *expected)
{
    if (!lua_istable(to->L, index))
        return neap_encoding_mismatch(to, index, expected);
    if (to->depth == NEAP_JSON_DEPTH_LIMIT || !lua_checkstack(to->L, STACK_PER_TABLE))
        return neap_encoding_refuse(to, "nested more than %d deep, or a table contains itself", to->depth);
    to->depth++;
    return neap_encoding_has_room(to, 0);
}

bool neap_value_is_whole(const neap_encoding *to, int index, int64_t *integer)
{
    if (lua_type(to->L, index) != LUA_TNUMBER)
        return neap_decimal_is_integer(to->codecs, to->L, index, integer);
    int is_whole;
    *integer = lua_tointegerx(to->L, index, &is_whole);
    return is_whole;
}

bool neap_value_to_integer(neap_encoding *to, int index, int64_t least, int64_t most, const char *expected,
                           int64_t *integer)
{
    if (!neap_value_is_whole(to, index, integer))
        return neap_encoding_mismatch(to, index, expected);
    return (*integer >= least && *integer <= most) ||
           neap_encoding_refuse(to, "expected %s, from %" PRId64 " to %" PRId64 "%s", expected, least, most,
                                quote_number(to, digits_of(to, index)));
}

bool neap_value_to_unsigned(neap_encoding *to, int index, const char *expected, uint64_t *integer)
{
    int64_t small;
    if (neap_value_is_whole(to, index, &small) && small >= 0) {
        *integer = (uint64_t)small;
        return true;
    }
    neap_bytes digits = digits_of(to, index);
    return (digits.data && neap_decimal_to_unsigned(digits, integer)) ||
           neap_encoding_mismatch(to, index, expected);
}

static bool to_nearest(neap_encoding *to, int index, const char *expected, double *number)
{
    if (lua_type(to->L, index) == LUA_TNUMBER) {
        *number = lua_tonumber(to->L, index);
        return true;
    }
    neap_bytes digits = neap_decimal_text(to->codecs, to->L, index);
    if (digits.data)
        neap_float_parse(digits, number);
    return (digits.data && isfinite(*number)) || neap_encoding_mismatch(to, index, expected);
}

bool neap_value_to_double(neap_encoding *to, int index, double *number)
{
    lua_Integer whole;
    return to_nearest(to, index, "a double", number) &&
           (fabs(*number) < 0x1p53 || !lua_isinteger(to->L, index) ||
            (lua_numbertointeger(*number, &whole) && whole == lua_tointeger(to->L, index)) ||
            neap_encoding_mismatch(to, index, "a number that a double holds exactly"));
}

bool neap_value_to_float(neap_encoding *to, int index, float *number)
{
    static const double rounds_to_infinity = 0x1.ffffffp127;
    double wide;
    if (!to_nearest(to, index, "a float", &wide))
        return false;
    if (isfinite(wide) && fabs(wide) >= rounds_to_infinity)
        return neap_encoding_mismatch(to, index, "a float, of at most 3.4e38");
    *number = (float)wide;
    return true;
}

bool neap_value_to_digits(neap_encoding *to, int index, const char *expected, neap_bytes *digits)
{
    *digits = digits_of(to, index);
    return digits->data || neap_encoding_mismatch(to, index, expected);
}
