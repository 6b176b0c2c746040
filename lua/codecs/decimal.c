/* Each function that Lua calls has the codecs as its upvalue. */
#include "decimal.h"

#include <lauxlib.h>
#include <math.h>

#include "float_text.h"

/* A running average that is multiplied by 0.9 for each message would gain a digit each time, for ever. */
#define DIGITS_OF_PRODUCT_WITH_FLOAT 100

static neap_bytes scratch_bytes(const neap_codecs *codecs)
{
    return neap_buffer_bytes(&codecs->scratch);
}

static neap_buffer *empty_scratch(neap_codecs *codecs)
{
    neap_codecs_recycle(&codecs->scratch);
    return &codecs->scratch;
}

void neap_decimal_push(neap_codecs *codecs, lua_State *L, neap_bytes text)
{
    luaL_checkstack(L, 5, NULL);
    codecs->has_decimals = true;
    const char *kept = lua_pushlstring(L, text.data, text.size);
    int key = lua_gettop(L), known = key + 1;
    lua_rawgeti(L, LUA_REGISTRYINDEX, codecs->decimals_ref);
    lua_pushvalue(L, key);
    if (lua_rawget(L, known) == LUA_TNIL) {
        lua_pop(L, 1);
        memcpy(lua_newuserdatauv(L, text.size, 0), kept, text.size);
        lua_rawgeti(L, LUA_REGISTRYINDEX, codecs->decimal_ref);
        lua_setmetatable(L, -2);
        lua_pushvalue(L, key);
        lua_pushvalue(L, -2);
        lua_rawset(L, known);
    }
    lua_replace(L, key);
    lua_settop(L, key);
}

static bool is_written_as_integer(neap_bytes text, int64_t *integer)
{
    return !memchr(text.data, '.', text.size) && neap_decimal_to_integer(text, integer);
}

void neap_decimal_push_whole(neap_codecs *codecs, lua_State *L, neap_bytes text)
{
    int64_t integer;
    if (is_written_as_integer(text, &integer))
        lua_pushinteger(L, integer);
    else
        neap_decimal_push(codecs, L, text);
}

neap_bytes neap_decimal_text(const neap_codecs *codecs, lua_State *L, int index)
{
    if (lua_type(L, index) != LUA_TUSERDATA ||
        !neap_codecs_has_metatable(L, index, codecs->decimal_metatable))
        return NEAP_NIL;
    return (neap_bytes){lua_touserdata(L, index), lua_rawlen(L, index)};
}

bool neap_decimal_is_integer(const neap_codecs *codecs, lua_State *L, int index, int64_t *integer)
{
    neap_bytes text = neap_decimal_text(codecs, L, index);
    return text.data && neap_decimal_to_integer(text, integer);
}

bool neap_decimal_to_number(const neap_codecs *codecs, lua_State *L, int index)
{
    neap_bytes text = neap_decimal_text(codecs, L, index);
    if (!text.data)
        return false;
    index = lua_absindex(L, index);
    int64_t integer;
    double nearest;
    if (is_written_as_integer(text, &integer)) {
        lua_pushinteger(L, integer);
    } else {
        neap_float_parse(text, &nearest);
        lua_pushnumber(L, nearest);
    }
    lua_replace(L, index);
    return true;
}

static bool is_float(lua_State *L, int index)
{
    return lua_type(L, index) == LUA_TNUMBER && !lua_isinteger(L, index);
}

static bool is_not_finite(lua_State *L, int index)
{
    return is_float(L, index) && !isfinite(lua_tonumber(L, index));
}

/* The digits of a decimal, a finite number or a numeric string, which stay on the stack. A float stands for
 * the fewest that read back as it, so 0.1 is a tenth. Nil for any other value. */
static neap_bytes to_digits(lua_State *L, int index)
{
    neap_codecs *codecs = neap_codecs_of_upvalue(L);
    int type = lua_type(L, index);
    if (type != LUA_TNUMBER && type != LUA_TSTRING)
        return neap_decimal_text(codecs, L, index);
    neap_buffer *digits = empty_scratch(codecs);
    if (type == LUA_TSTRING ? !neap_decimal_normalize(neap_to_bytes(L, index), digits)
                            : is_not_finite(L, index))
        return NEAP_NIL;
    if (lua_isinteger(L, index))
        neap_json_append_integer(digits, lua_tointeger(L, index));
    else if (type == LUA_TNUMBER)
        neap_float_append(digits, lua_tonumber(L, index));
    lua_pushlstring(L, digits->data, digits->size);
    return neap_to_bytes(L, -1);
}

/* It does not show a string, which may be a part of a message. */
static const char *describe(lua_State *L, int index)
{
    if (lua_type(L, index) == LUA_TSTRING)
        return "a string that is not a decimal number";
    if (lua_type(L, index) == LUA_TNUMBER)
        return isnan(lua_tonumber(L, index)) ? "NaN" : "infinity";
    if (lua_touserdata(L, index) == neap_codecs_of_upvalue(L)->null)
        return "neap.json.null";
    return lua_isnoneornil(L, index) ? "nil" : lua_pushfstring(L, "a %s", luaL_typename(L, index));
}

static neap_bytes check_operand(lua_State *L, int index)
{
    neap_bytes digits = to_digits(L, index);
    if (!digits.data)
        luaL_error(L, "attempt to perform arithmetic on a decimal and %s", describe(L, index));
    return digits;
}

static neap_bytes check_self(lua_State *L)
{
    neap_bytes digits = neap_decimal_text(neap_codecs_of_upvalue(L), L, 1);
    luaL_argexpected(L, digits.data, 1, "decimal");
    return digits;
}

static int refuse_size(lua_State *L)
{
    return luaL_error(
        L,
        "this decimal arithmetic needs more than %d digits; use :round(places) along the way, or "
        "tonumber for a float",
        NEAP_DECIMAL_DIGITS);
}

static int on_floats(lua_State *L, int operation)
{
    lua_settop(L, 2);
    for (int i = 1; i <= 2; i++) {
        if (lua_type(L, i) == LUA_TNUMBER)
            continue;
        double nearest;
        neap_float_parse(check_operand(L, i), &nearest);
        lua_pushnumber(L, nearest);
        lua_replace(L, i);
    }
    lua_settop(L, 2);
    lua_arith(L, operation);
    return 1;
}

neap_bytes neap_decimal_quotient(neap_codecs *codecs, lua_State *L, neap_bytes a, neap_bytes b, int places,
                                 neap_rounding rounding)
{
    if (!neap_decimal_divide(a, b, places, rounding, empty_scratch(codecs)))
        refuse_size(L);
    return scratch_bytes(codecs);
}

/* The second upvalue is Lua's number for the operator. */
static int operate(lua_State *L)
{
    neap_codecs *codecs = neap_codecs_of_upvalue(L);
    int operation = (int)lua_tointeger(L, lua_upvalueindex(2));
    lua_settop(L, 2);
    if (operation == LUA_OPDIV || operation == LUA_OPPOW || is_not_finite(L, 1) || is_not_finite(L, 2))
        return on_floats(L, operation);
    neap_bytes a = check_operand(L, 1), b = check_operand(L, 2);
    bool divides = operation == LUA_OPIDIV || operation == LUA_OPMOD;
    if (divides ? neap_decimal_precision(b) == 0
                : operation == LUA_OPMUL && (is_float(L, 1) || is_float(L, 2)) &&
                      neap_decimal_precision(a) + neap_decimal_precision(b) > DIGITS_OF_PRODUCT_WITH_FLOAT)
        return on_floats(L, operation);

    neap_decimal_operation exact = operation == LUA_OPADD   ? NEAP_DECIMAL_ADD
                                   : operation == LUA_OPSUB ? NEAP_DECIMAL_SUBTRACT
                                   : operation == LUA_OPMUL ? NEAP_DECIMAL_MULTIPLY
                                                            : NEAP_DECIMAL_MODULO;
    if (operation == LUA_OPIDIV)
        neap_decimal_quotient(codecs, L, a, b, 0, NEAP_ROUND_FLOOR);
    else if (!neap_decimal_calculate(exact, a, b, empty_scratch(codecs)))
        return refuse_size(L);
    (divides ? neap_decimal_push_whole : neap_decimal_push)(codecs, L, scratch_bytes(codecs));
    return 1;
}

static int negate(lua_State *L)
{
    neap_codecs *codecs = neap_codecs_of_upvalue(L);
    neap_bytes digits = check_self(L);
    bool negative = neap_bytes_start_with(digits, "-");
    neap_buffer *out = empty_scratch(codecs);
    neap_buffer_append(out, "-", !negative && neap_decimal_precision(digits) > 0);
    neap_buffer_append(out, digits.data + negative, digits.size - negative);
    neap_decimal_push(codecs, L, scratch_bytes(codecs));
    return 1;
}

/* A number with the sign of the first operand less the second, or NaN. */
static double order(lua_State *L)
{
    neap_bytes digits[2];
    lua_settop(L, 2);
    for (int i = 1; i <= 2; i++) {
        if (is_not_finite(L, i))
            return i == 1 ? lua_tonumber(L, i) : -lua_tonumber(L, i);
        bool is_string = lua_type(L, i) == LUA_TSTRING;
        digits[i - 1] = is_string ? NEAP_NIL : to_digits(L, i);
        if (!digits[i - 1].data)
            return luaL_error(L, "attempt to compare a decimal with %s",
                              is_string ? "a string" : describe(L, i));
    }
    return neap_decimal_compare(digits[0], digits[1]);
}

static int is_less(lua_State *L)
{
    lua_pushboolean(L, order(L) < 0);
    return 1;
}

static int is_at_most(lua_State *L)
{
    lua_pushboolean(L, order(L) <= 0);
    return 1;
}

static int is_equal(lua_State *L)
{
    const neap_codecs *codecs = neap_codecs_of_upvalue(L);
    neap_bytes a = neap_decimal_text(codecs, L, 1), b = neap_decimal_text(codecs, L, 2);
    lua_pushboolean(L, a.data && b.data && neap_decimal_compare(a, b) == 0);
    return 1;
}

static int to_string(lua_State *L)
{
    neap_push_bytes(L, check_self(L));
    return 1;
}

static int concatenate(lua_State *L)
{
    lua_settop(L, 2);
    for (int i = 1; i <= 2; i++) {
        neap_bytes digits = neap_decimal_text(neap_codecs_of_upvalue(L), L, i);
        if (digits.data)
            neap_push_bytes(L, digits);
        else
            lua_pushvalue(L, i);
    }
    lua_concat(L, 2);
    return 1;
}

static int push_rounded(lua_State *L, neap_bytes a, neap_bytes b, lua_Integer places)
{
    neap_codecs *codecs = neap_codecs_of_upvalue(L);
    if (places < -NEAP_DECIMAL_DIGITS || places > NEAP_DECIMAL_DIGITS)
        return luaL_error(L, "the places must be from %d to %d", -NEAP_DECIMAL_DIGITS, NEAP_DECIMAL_DIGITS);
    neap_decimal_push(codecs, L, neap_decimal_quotient(codecs, L, a, b, (int)places, NEAP_ROUND_HALF_EVEN));
    return 1;
}

static int decimal_div(lua_State *L)
{
    neap_bytes dividend = check_self(L);
    luaL_argcheck(L, !lua_isnoneornil(L, 3), 3, "say how many places to keep, as in total:div(3, 2)");
    lua_Integer places = luaL_checkinteger(L, 3);
    neap_bytes divisor = check_operand(L, 2);
    if (neap_decimal_precision(divisor) == 0)
        return luaL_error(L, "attempt to divide a decimal by zero");
    return push_rounded(L, dividend, divisor, places);
}

static int decimal_round(lua_State *L)
{
    neap_bytes digits = check_self(L);
    return push_rounded(L, digits, neap_bytes_of("1"), luaL_optinteger(L, 2, 0));
}

static int create(lua_State *L)
{
    lua_settop(L, 1);
    neap_bytes digits = to_digits(L, 1);
    if (!digits.data)
        return luaL_error(L, "neap.decimal takes a number, or text such as \"19.99\", but got %s",
                          describe(L, 1));
    neap_decimal_push(neap_codecs_of_upvalue(L), L, digits);
    return 1;
}

void neap_decimal_push_constructor(neap_codecs *codecs, lua_State *L)
{
    lua_pushlightuserdata(L, codecs);
    lua_pushcclosure(L, create, 1);
}

void neap_decimal_push_metatable(lua_State *L, neap_codecs *codecs)
{
    static const char *const operators[] = {
        [LUA_OPADD] = "__add", [LUA_OPSUB] = "__sub", [LUA_OPMUL] = "__mul",  [LUA_OPMOD] = "__mod",
        [LUA_OPPOW] = "__pow", [LUA_OPDIV] = "__div", [LUA_OPIDIV] = "__idiv"};
    static const luaL_Reg metamethods[] = {
        {"__unm", negate},         {"__lt", is_less},         {"__le", is_at_most}, {"__eq", is_equal},
        {"__tostring", to_string}, {"__concat", concatenate}, {NULL, NULL}};
    static const luaL_Reg methods[] = {{"div", decimal_div}, {"round", decimal_round}, {NULL, NULL}};
    luaL_newmetatable(L, "neap.decimal");
    for (size_t i = 0; i < NEAP_COUNT(operators); i++) {
        lua_pushlightuserdata(L, codecs);
        lua_pushinteger(L, (lua_Integer)i);
        lua_pushcclosure(L, operate, 2);
        lua_setfield(L, -2, operators[i]);
    }
    lua_pushlightuserdata(L, codecs);
    luaL_setfuncs(L, metamethods, 1);
    luaL_newlibtable(L, methods);
    lua_pushlightuserdata(L, codecs);
    luaL_setfuncs(L, methods, 1);
    lua_setfield(L, -2, "__index");
}
