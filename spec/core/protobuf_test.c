/* The indexes that name a Protobuf message after its schema's id. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "neap/schema.h"

#define BYTES(text) ((neap_bytes){text, sizeof text - 1})

static const char nested[] = "syntax = 'proto3'; enum E { X = 0; }"
                             "message A { message In {} }"
                             "message B { map<string, int32> m = 1; message In { message Deep {} } }"
                             "message C { repeated MEntry m = 1;"
                             "  message MEntry { option map_entry = true; string key = 1; int32 value = 2; }"
                             "  message In {} }";

static neap_schema *parse(neap_bytes text)
{
    neap_schema_source source = {0};
    neap_error error;
    neap_schema_source_add(&source, "a.proto", text, NULL, 0);
    neap_schema *schema = neap_schema_parse(&neap_protobuf_format, &source, &error);
    assert_non_null(schema);
    return schema;
}

static void assert_names(const neap_schema *schema, neap_bytes indexes, const char *name)
{
    neap_error error;
    const neap_schema_type *type = schema->format->take_type(schema, &indexes, &error);
    assert_non_null(type);
    assert_string_equal(type->name, name);
    assert_int_equal(indexes.size, 0);
}

static void assert_indexes(const neap_schema *schema, const char *name, neap_bytes indexes)
{
    neap_error error;
    assert_true(neap_bytes_equal(schema->format->find_type(schema, name, &error)->indexes, indexes));
    assert_names(schema, indexes, name);
}

static void indexes_count_the_messages_that_the_text_shows(void **state)
{
    (void)state;
    neap_schema *schema = parse(BYTES(nested));
    assert_indexes(schema, "A", BYTES("\0"));
    assert_indexes(schema, "A.In", BYTES("\4\0\0"));
    assert_indexes(schema, "B", BYTES("\2\2"));
    assert_indexes(schema, "B.In.Deep", BYTES("\6\2\0\0"));
    assert_indexes(schema, "C.In", BYTES("\4\4\2"));
    assert_names(schema, BYTES("\2\0"), "A");
    assert_names(schema, BYTES("\4\2\2"), "B.In"); /* From a client that counts the map's entry. */
    neap_schema_destroy(schema);
}

static void a_large_index_takes_two_bytes(void **state)
{
    (void)state;
    neap_buffer text = {0};
    for (int i = 0; i <= 64; i++)
        neap_buffer_printf(&text, "message M%d {}", i);
    neap_schema *schema = parse(neap_buffer_bytes(&text));
    assert_indexes(schema, "M64", BYTES("\2\x80\1"));
    neap_schema_destroy(schema);
    neap_buffer_free(&text);
}

static void bad_indexes_are_refused(void **state)
{
    (void)state;
    const struct {
        neap_bytes indexes;
        const char *problem;
    } cases[] = {
        {BYTES(""), "missing"},
        {BYTES("\4\0"), "cut short"},
        {BYTES("\1"), "negative"},
        {BYTES("\2\xFF\xFF\xFF\xFF\xFF\1"), "cut short"},
        {BYTES("\2\6"), "the message index 3 after the schema's id names no message of a.proto"},
        {BYTES("\4\4\0"), "names no message"},
        {BYTES("\xFE\xFF\xFF\xFF\x0F\0\0\0\0"), "names no message"},
    };
    neap_schema *schema = parse(BYTES(nested));
    for (size_t i = 0; i < NEAP_COUNT(cases); i++) {
        neap_error error;
        neap_bytes body = cases[i].indexes;
        assert_null(schema->format->take_type(schema, &body, &error));
        assert_non_null(strstr(error.message, cases[i].problem));
    }
    neap_schema_destroy(schema);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(indexes_count_the_messages_that_the_text_shows),
                                       cmocka_unit_test(a_large_index_takes_two_bytes),
                                       cmocka_unit_test(bad_indexes_are_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
