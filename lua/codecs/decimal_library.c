/* Lets Lua's standard library take a decimal where it takes a number, since any JSON number may turn out to
 * be one. Each function is wrapped, and called straight away until the state has made its first decimal. */
#include <lauxlib.h>
#include <stdlib.h>

#include "decimal.h"

/* Rewrites the arguments for the original function and returns false, or pushes the one result instead. */
typedef bool adapter(neap_codecs *codecs, lua_State *L);

typedef struct {
    neap_codecs *codecs;
    lua_CFunction original;
    adapter *adapt;
} wrapper;

static int call_wrapped(lua_State *L)
{
    const wrapper *self = lua_touserdata(L, lua_upvalueindex(1));
    return self->codecs->has_decimals && self->adapt(self->codecs, L) ? 1 : self->original(L);
}

static bool as_numbers(neap_codecs *codecs, lua_State *L)
{
    for (int i = lua_gettop(L); i > 0; i--)
        neap_decimal_to_number(codecs, L, i);
    return false;
}

static bool as_texts(neap_codecs *codecs, lua_State *L)
{
    for (int i = lua_gettop(L); i > 0; i--) {
        if (neap_decimal_text(codecs, L, i).data) {
            luaL_tolstring(L, i, NULL);
            lua_replace(L, i);
        }
    }
    return false;
}

static bool to_whole(neap_codecs *codecs, lua_State *L, neap_rounding rounding)
{
    neap_bytes digits = neap_decimal_text(codecs, L, 1);
    if (digits.data)
        neap_decimal_push_whole(codecs, L,
                                neap_decimal_quotient(codecs, L, digits, neap_bytes_of("1"), 0, rounding));
    return digits.data;
}

static bool adapt_floor(neap_codecs *codecs, lua_State *L)
{
    return to_whole(codecs, L, NEAP_ROUND_FLOOR);
}

static bool adapt_ceil(neap_codecs *codecs, lua_State *L)
{
    return to_whole(codecs, L, NEAP_ROUND_CEILING);
}

static bool adapt_abs(neap_codecs *codecs, lua_State *L)
{
    neap_bytes digits = neap_decimal_text(codecs, L, 1);
    if (digits.data)
        neap_decimal_push(codecs, L, neap_bytes_after(digits, *digits.data == '-'));
    return digits.data;
}

static bool adapt_tointeger(neap_codecs *codecs, lua_State *L)
{
    int64_t integer;
    if (!neap_decimal_is_integer(codecs, L, 1, &integer))
        return false;
    lua_pushinteger(L, integer);
    return true;
}

static bool adapt_type(neap_codecs *codecs, lua_State *L)
{
    return neap_decimal_text(codecs, L, 1).data && lua_pushliteral(L, "decimal");
}

/* Gives table.concat a copy of the list, with texts for the decimals among the items that it will join. */
static bool adapt_concat(neap_codecs *codecs, lua_State *L)
{
    if (!lua_istable(L, 1))
        return false;
    lua_Integer first = luaL_optinteger(L, 3, 1), last = luaL_opt(L, luaL_checkinteger, 4, luaL_len(L, 1));
    lua_settop(L, 3);
    lua_pushinteger(L, last);
    lua_newtable(L);
    for (lua_Integer i = first; i <= last; i++) {
        bool is_nil = lua_geti(L, 1, i) == LUA_TNIL;
        if (neap_decimal_text(codecs, L, -1).data)
            luaL_tolstring(L, -1, NULL);
        lua_rawseti(L, 5, i);
        lua_settop(L, 5);
        if (is_nil || i == last)
            break;
    }
    lua_replace(L, 1);
    return false;
}

/* One conversion of string.format, such as %-8.2f. */
typedef struct {
    neap_bytes flags;
    long width, precision; /* The second is -1 if there is none. */
    const char *letter;
} conversion;

static conversion read_conversion(const char *percent)
{
    conversion spec = {.flags = {percent + 1, strspn(percent + 1, "-+ #0")}, .precision = -1};
    const char *at = spec.flags.data + spec.flags.size;
    spec.width = strspn(at, "0123456789") ? strtol(at, NULL, 10) : 0;
    at += strspn(at, "0123456789");
    if (*at == '.') {
        size_t size = strspn(++at, "0123456789");
        spec.precision = size ? strtol(at, NULL, 10) : 0;
        at += size;
    }
    spec.letter = at;
    return spec;
}

static bool has_flag(const conversion *spec, char flag)
{
    return memchr(spec->flags.data, flag, spec->flags.size);
}

static void add_padding(luaL_Buffer *text, char byte, long count)
{
    for (; count > 0; count--)
        luaL_addchar(text, byte);
}

/* Pushes the text for %f, or for %d of a whole number, with no float on the way. False for the rest. */
static bool push_formatted(neap_codecs *codecs, lua_State *L, const conversion *spec, neap_bytes number)
{
    enum { DEFAULT_PRECISION = 6, LUA_LIMIT = 99 };
    bool is_fixed = *spec->letter == 'f';
    bool is_whole = (*spec->letter == 'd' || *spec->letter == 'i') && spec->precision < 0;
    if (!(is_fixed || is_whole) || spec->width > LUA_LIMIT || spec->precision > LUA_LIMIT ||
        has_flag(spec, '#'))
        return false;
    int places = is_whole ? 0 : spec->precision < 0 ? DEFAULT_PRECISION : (int)spec->precision;
    neap_bytes digits =
        neap_decimal_quotient(codecs, L, number, neap_bytes_of("1"), places, NEAP_ROUND_HALF_EVEN);
    if (is_whole && neap_decimal_compare(digits, number) != 0)
        luaL_error(L, "this decimal has no integer representation; use math.floor, or %%.0f");
    const char *sign = *digits.data == '-' ? "-" : has_flag(spec, '+') ? "+" : has_flag(spec, ' ') ? " " : "";
    neap_push_bytes(L, neap_bytes_after(digits, *sign == '-'));
    digits = neap_to_bytes(L, -1);

    long padding = spec->width - (long)(strlen(sign) + digits.size);
    bool after = has_flag(spec, '-'), zeros = !after && has_flag(spec, '0');
    luaL_Buffer text;
    luaL_buffinit(L, &text);
    add_padding(&text, ' ', after || zeros ? 0 : padding);
    luaL_addstring(&text, sign);
    add_padding(&text, '0', zeros ? padding : 0);
    luaL_addlstring(&text, digits.data, digits.size);
    add_padding(&text, ' ', after ? padding : 0);
    luaL_pushresult(&text);
    lua_remove(L, -2);
    return true;
}

/* A conversion that push_formatted makes becomes %s in the format. */
static bool adapt_format(neap_codecs *codecs, lua_State *L)
{
    int count = lua_gettop(L), argument = 1;
    while (count > 1 && !neap_decimal_text(codecs, L, count).data)
        count--;
    if (count <= 1 || lua_type(L, 1) != LUA_TSTRING)
        return false;
    neap_bytes rest = neap_to_bytes(L, 1);
    luaL_Buffer format;
    luaL_buffinit(L, &format);
    for (const char *percent; argument < count && (percent = memchr(rest.data, '%', rest.size));) {
        conversion spec = read_conversion(percent);
        if (!*spec.letter)
            break;
        size_t size = (size_t)(spec.letter + 1 - rest.data);
        neap_bytes number = *spec.letter == '%' ? NEAP_NIL : neap_decimal_text(codecs, L, ++argument);
        if (number.data && push_formatted(codecs, L, &spec, number)) {
            lua_replace(L, argument);
            luaL_addlstring(&format, rest.data, (size_t)(percent - rest.data));
            luaL_addstring(&format, "%s");
        } else {
            if (number.data && *spec.letter != 's')
                neap_decimal_to_number(codecs, L, argument);
            luaL_addlstring(&format, rest.data, size);
        }
        rest = neap_bytes_after(rest, size);
    }
    luaL_addlstring(&format, rest.data, rest.size);
    luaL_pushresult(&format);
    lua_replace(L, 1);
    return false;
}

/* In the table on top of the stack. What is not Lua's own, having upvalues or being a script, is left alone.
 */
static void wrap(neap_codecs *codecs, lua_State *L, const char *name, adapter *adapt)
{
    int table = lua_gettop(L);
    if (lua_istable(L, table) && lua_getfield(L, table, name) == LUA_TFUNCTION && lua_iscfunction(L, -1) &&
        !lua_getupvalue(L, -1, 1)) {
        wrapper made = {codecs, lua_tocfunction(L, -1), adapt};
        *(wrapper *)lua_newuserdatauv(L, sizeof made, 0) = made;
        lua_pushcclosure(L, call_wrapped, 1);
        lua_setfield(L, table, name);
    }
    lua_settop(L, table);
}

void neap_decimal_extend_library(neap_codecs *codecs, lua_State *L)
{
    /* math.min and math.max need nothing: they compare with `<`. */
    static const char *const on_floats[] = {"acos", "asin",  "atan",  "cos",  "cosh",  "deg",  "exp",
                                            "fmod", "frexp", "ldexp", "log",  "log10", "modf", "pow",
                                            "rad",  "sin",   "sinh",  "sqrt", "tan",   "tanh"};
    int top = lua_gettop(L);
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    lua_getglobal(L, "math");
    for (size_t i = 0; i < NEAP_COUNT(on_floats); i++)
        wrap(codecs, L, on_floats[i], as_numbers);
    wrap(codecs, L, "floor", adapt_floor);
    wrap(codecs, L, "ceil", adapt_ceil);
    wrap(codecs, L, "abs", adapt_abs);
    wrap(codecs, L, "tointeger", adapt_tointeger);
    wrap(codecs, L, "type", adapt_type);
    lua_getglobal(L, "string");
    wrap(codecs, L, "format", adapt_format);
    wrap(codecs, L, "pack", as_numbers);
    lua_getglobal(L, "table");
    wrap(codecs, L, "concat", adapt_concat);
    lua_getglobal(L, "io");
    wrap(codecs, L, "write", as_texts);
    if (luaL_getmetatable(L, LUA_FILEHANDLE) == LUA_TTABLE)
        lua_getfield(L, -1, "__index");
    wrap(codecs, L, "write", as_texts);
    lua_pushglobaltable(L);
    wrap(codecs, L, "tonumber", as_numbers);
    lua_settop(L, top);
}
