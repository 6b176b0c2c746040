/* Seeded properties of the codecs, with jansson and the C library as oracles. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <jansson.h>
#include <lauxlib.h>
#include <math.h>
#include <stdlib.h>

#include "codecs.h"
#include "float_text.h"
#include "neap/json_text.h"

#define PICK(list) (list)[below(NEAP_COUNT(list))]

static uint64_t seed;

static uint64_t random_bits(void)
{
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    return (seed ^ seed >> 32) * 0x2545F4914F6CDD1DU;
}

static size_t below(size_t bound)
{
    return (size_t)(random_bits() >> 32) % bound;
}

static void add_text(neap_buffer *text, const char *piece)
{
    neap_buffer_printf(text, "%s", piece);
}

static void add_digits(neap_buffer *text, size_t count)
{
    while (count-- > 0)
        neap_buffer_printf(text, "%zu", below(10));
}

static void add_float(neap_buffer *text)
{
    add_text(text, below(2) ? "-" : "");
    size_t first = below(10);
    neap_buffer_printf(text, "%zu", first);
    add_digits(text, first ? below(10) : 0);
    add_text(text, ".");
    add_digits(text, 1 + below(below(8) ? 14 : 40));
    if (below(2))
        neap_buffer_printf(text, below(2) ? "e%+d" : "E%d",
                           below(4) ? (int)below(60) - 30 : (int)below(580) - 290);
}

static void add_string(neap_buffer *text)
{
    static const char *const pieces[] = {"a",
                                         "b",
                                         "key",
                                         "0123456789",
                                         "\\n",
                                         "\\\"",
                                         "\\\\",
                                         "\\/",
                                         "\\u001f",
                                         "\\u00E9",
                                         "\\ud83d\\ude00",
                                         "\\u20ac",
                                         "\xC3\xA9",
                                         "\xE6\x97\xA5",
                                         "\xF0\x9F\x98\x80",
                                         "\x7F",
                                         " "};
    add_text(text, "\"");
    for (size_t count = below(below(4) ? 4 : 30); count > 0; count--)
        add_text(text, below(2) ? pieces[below(4)] : PICK(pieces));
    add_text(text, "\"");
}

static void add_value(neap_buffer *text, int depth)
{
    static const char *const words[] = {"null",
                                        "true",
                                        "false",
                                        "0",
                                        "-0",
                                        "1.0",
                                        "\"\\u0000\"",
                                        "9223372036854775807",
                                        "-9223372036854775808"};
    static const char *const spaces[] = {"", "", "", "", " ", "\r\n\t"};
    size_t kind = below(depth < 3 ? 7 : 4);
    add_text(text, PICK(spaces));
    if (kind == 0) {
        add_text(text, PICK(words));
    } else if (kind == 1) {
        neap_buffer_printf(text, "%lld", (long long)((int64_t)random_bits() >> below(64)));
    } else if (kind == 2) {
        add_float(text);
    } else if (kind == 3) {
        add_string(text);
    } else {
        add_text(text, kind == 4 ? "[" : "{");
        for (size_t i = 0, count = below(below(10) ? 5 : 24); i < count; i++) {
            add_text(text, i > 0 ? "," : "");
            if (kind != 4) {
                add_string(text);
                add_text(text, ":");
            }
            add_value(text, depth + 1);
        }
        add_text(text, kind == 4 ? "]" : "}");
    }
    add_text(text, PICK(spaces));
}

/* Compares and pops the value on top of the stack. */
static void assert_same_value(lua_State *L, json_t *expected)
{
    size_t count = 0;
    const char *key;
    json_t *member;
    if (json_is_object(expected)) {
        json_object_foreach(expected, key, member)
        {
            lua_getfield(L, -1, key);
            assert_same_value(L, member);
        }
        for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1))
            count++;
        assert_int_equal(count, json_object_size(expected));
    } else if (json_is_array(expected)) {
        assert_int_equal(lua_rawlen(L, -1), json_array_size(expected));
        for (; count < json_array_size(expected); count++) {
            lua_rawgeti(L, -1, (lua_Integer)count + 1);
            assert_same_value(L, json_array_get(expected, count));
        }
    } else if (json_is_string(expected)) {
        assert_int_equal(lua_rawlen(L, -1), json_string_length(expected));
        assert_memory_equal(lua_tostring(L, -1), json_string_value(expected), lua_rawlen(L, -1));
    } else if (json_is_number(expected) && lua_isuserdata(L, -1)) {
        assert_true(neap_decimal_to_number(neap_codecs_open(L), L, -1));
        assert_true(lua_tonumber(L, -1) == json_real_value(expected));
    } else if (json_is_number(expected)) {
        assert_int_equal(lua_isinteger(L, -1), json_is_integer(expected));
        assert_true(json_is_real(expected) ? lua_tonumber(L, -1) == json_real_value(expected)
                                           : lua_tointeger(L, -1) == json_integer_value(expected));
    } else {
        assert_int_equal(lua_type(L, -1), json_is_null(expected) ? LUA_TUSERDATA : LUA_TBOOLEAN);
        assert_int_equal(lua_toboolean(L, -1), !json_is_false(expected));
    }
    lua_pop(L, 1);
}

static json_t *ask_jansson(neap_bytes text, json_error_t *error)
{
    return json_loadb(text.data, text.size, JSON_DECODE_ANY | JSON_ALLOW_NUL, error);
}

/* The decoded value is on top of the stack. */
static void assert_round_trips(neap_codecs *codecs, lua_State *L, json_t *expected)
{
    neap_error error;
    neap_buffer json = {0}, packed = {0}, again = {0};
    assert_true(neap_json_encode(codecs, L, -1, &json, &error));
    json_t *read_back = ask_jansson(neap_buffer_bytes(&json), NULL);
    assert_true(json_equal(expected, read_back));
    json_decref(read_back);

    assert_true(neap_msgpack_encode(codecs, L, -1, &packed, &error));
    assert_true(neap_msgpack_decode(codecs, L, neap_buffer_bytes(&packed), &error));
    assert_true(neap_json_encode(codecs, L, -1, &again, &error));
    assert_true(neap_bytes_equal(neap_buffer_bytes(&json), neap_buffer_bytes(&again)));
    lua_pop(L, 1);
    assert_false(neap_msgpack_decode(codecs, L, (neap_bytes){packed.data, below(packed.size)}, &error));

    neap_buffer_free(&json);
    neap_buffer_free(&packed);
    neap_buffer_free(&again);
}

/* Returns whether the text is valid. The exact copy lets ASan see a read past its end. */
static bool assert_agrees_with_jansson(neap_codecs *codecs, lua_State *L, neap_bytes original)
{
    char *copy = memcpy(neap_alloc(original.size, 1), original.data, original.size);
    neap_bytes text = {copy, original.size}, extent;
    neap_error error;
    bool decoded = neap_json_decode(codecs, L, text, &error);
    neap_json_cursor cursor = neap_json_cursor_of(text);
    assert_int_equal(decoded, neap_json_skip_value(&cursor, &extent) && neap_json_peek(&cursor) < 0);

    json_error_t refusal;
    json_t *expected = ask_jansson(text, &refusal);
    bool beyond_jansson = !expected && (json_error_code(&refusal) == json_error_numeric_overflow ||
                                        json_error_code(&refusal) == json_error_null_byte_in_key);
    if (!beyond_jansson && decoded != (expected != NULL))
        fail_msg("%.*s: %s", (int)text.size, text.data, decoded ? refusal.text : error.message);
    if (expected) {
        assert_round_trips(codecs, L, expected);
        assert_same_value(L, expected);
    } else if (decoded) {
        lua_pop(L, 1);
    }
    assert_int_equal(lua_gettop(L), 0);
    json_decref(expected);
    free(copy);
    return decoded;
}

static void reads_valid_and_damaged_documents_as_jansson_does(void **unused)
{
    (void)unused;
    static const char damage[] = "\"\\{}[],:.-+eEu0 19tfnd\x01\x80\xC0\xED\xF4\xFF";
    seed = 1;
    lua_State *L = luaL_newstate();
    neap_codecs *codecs = neap_codecs_open(L);
    neap_buffer text = {0};
    int refused = 0, rounds = 3000;
    for (int round = 0; round < rounds; round++) {
        text.size = 0;
        add_value(&text, 0);
        assert_true(assert_agrees_with_jansson(codecs, L, neap_buffer_bytes(&text)));
        assert_agrees_with_jansson(codecs, L, (neap_bytes){text.data, below(text.size)});
        text.data[below(text.size)] = damage[below(sizeof damage - 1)];
        refused += !assert_agrees_with_jansson(codecs, L, neap_buffer_bytes(&text));
    }
    assert_in_range(refused, rounds / 4, rounds - 1);
    neap_buffer_free(&text);
    lua_close(L);
}

static void assert_parses_as_strtod(const char *text)
{
    double number, expected = strtod(text, NULL);
    neap_float_parse(neap_bytes_of(text), &number);
    if (number != expected)
        fail_msg("%s gave %a, not %a", text, number, expected);
}

static void parses_floats_as_the_c_library_does(void **unused)
{
    (void)unused;
    seed = 2;
    neap_buffer text = {0};
    for (int round = 0; round < 50000; round++) {
        text.size = 0;
        add_float(&text);
        assert_parses_as_strtod(text.data);
    }

    /* Exactly between two floats, and then a little more, far down the digits. */
    for (int zeros = 1; zeros < 1200; zeros += 3) {
        for (int last = 0; last < 2; last++) {
            text.size = 0;
            neap_buffer_printf(&text, "%llu.%0*d", 9007199254740993ULL + 2 * below(1000), zeros, last);
            assert_parses_as_strtod(text.data);
        }
    }
    neap_buffer_free(&text);
}

static int significant_digits(const char *text)
{
    int count = 0, through_last_nonzero = 0;
    for (; *text && *text != 'e'; text++) {
        count += *text != '.' && (count > 0 || *text != '0');
        if (*text > '0')
            through_last_nonzero = count;
    }
    return through_last_nonzero;
}

static void assert_prints_shortest_and_nearest(double number)
{
    neap_buffer text = {0};
    neap_float_append(&text, number);
    add_text(&text, "");
    assert_non_null(strpbrk(text.data, ".e"));
    if (strtod(text.data, NULL) != number)
        fail_msg("%a was written as %s", number, text.data);

    char rounded[40];
    int digits = significant_digits(text.data);
    (void)snprintf(rounded, sizeof rounded, "%.*e", digits - 2, number);
    if (digits > 1 && strtod(rounded, NULL) == number)
        fail_msg("%s is longer than %s", text.data, rounded);
    (void)snprintf(rounded, sizeof rounded, "%.*e", digits - 1, number);
    if (strtod(rounded, NULL) == number && strtold(rounded, NULL) != strtold(text.data, NULL))
        fail_msg("%s is not as near as %s", text.data, rounded);
    neap_buffer_free(&text);
}

static void prints_the_shortest_float_that_reads_back(void **unused)
{
    (void)unused;
    seed = 3;
    for (int exponent = -1073; exponent < 1024; exponent++) {
        double power = ldexp(1, exponent);
        assert_prints_shortest_and_nearest(power);
        assert_prints_shortest_and_nearest(nextafter(power, 0));
        assert_prints_shortest_and_nearest(nextafter(power, INFINITY));
    }
    for (int round = 0; round < 20000; round++) {
        double mantissa = (double)(random_bits() >> 11 | 1);
        assert_prints_shortest_and_nearest(ldexp(mantissa, (int)below(110) - 100));
        assert_prints_shortest_and_nearest((double)(1 + (random_bits() >> (11 + below(53)))) /
                                           pow(10, (double)below(20)));
        if (round % 10 == 0)
            assert_prints_shortest_and_nearest(ldexp(mantissa, (int)below(2040) - 1074));
    }
}

/* Refuses to grow any block once `*left` allocations have been made. */
static void *allocate_few(void *left, void *block, size_t old_size, size_t size)
{
    if (size == 0) {
        free(block);
        return NULL;
    }
    if ((!block || size > old_size) && (*(long *)left)-- <= 0)
        return NULL;
    return realloc(block, size);
}

static int use_every_codec(lua_State *L)
{
    static const char text[] = "{\"a\":[1,{\"b\\n\":null},[],1e999],\"big\":123456789012345678901234567890}";
    lua_pushcfunction(L, neap_json_open);
    lua_call(L, 0, 1);
    lua_getfield(L, -1, "encode");
    neap_codecs *codecs = neap_codecs_open(L);
    neap_buffer *packed = lua_touserdata(L, 1);
    neap_error error;
    packed->size = 0;
    assert_true(neap_json_decode(codecs, L, neap_bytes_of(text), &error));
    if (!neap_plain_pack(codecs, L, -1, packed, &error))
        return luaL_error(L, "%s", error.message);
    lua_pop(L, 1);
    assert_true(neap_plain_unpack(codecs, L, neap_buffer_bytes(packed), &error));
    lua_call(L, 1, 1);
    assert_string_equal(lua_tostring(L, -1), text);
    return 0;
}

static void works_again_after_any_allocation_has_failed(void **unused)
{
    (void)unused;
    neap_buffer packed = {0};
    long allowed = 0;
    for (int status = LUA_ERRMEM; status != LUA_OK; allowed++) {
        long left = LONG_MAX;
        lua_State *L = lua_newstate(allocate_few, &left);
        for (int attempt = 0; attempt < 2; attempt++) {
            lua_pushcfunction(L, use_every_codec);
            lua_pushlightuserdata(L, &packed);
            left = attempt == 0 ? allowed : LONG_MAX;
            if (attempt == 0)
                status = lua_pcall(L, 1, 0, 0);
            else
                assert_int_equal(lua_pcall(L, 1, 0, 0), LUA_OK);
        }
        lua_close(L);
    }
    assert_true(allowed > 20);
    neap_buffer_free(&packed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_valid_and_damaged_documents_as_jansson_does),
        cmocka_unit_test(parses_floats_as_the_c_library_does),
        cmocka_unit_test(prints_the_shortest_float_that_reads_back),
        cmocka_unit_test(works_again_after_any_allocation_has_failed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
