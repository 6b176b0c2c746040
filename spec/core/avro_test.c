/* Avro schemas as a registry gives them, which no file can stand for. */
#include "neap/avro.h"

#include <setjmp.h>

#include <cmocka.h>

static const neap_avro_type *parse(const char *referenced, const char *text, neap_error *error)
{
    neap_schema_source source = {0};
    if (referenced)
        neap_schema_source_add(&source, "reference", neap_bytes_of(referenced), NULL, 0);
    neap_schema_source_add(&source, "schema", neap_bytes_of(text), (const char *[]){"reference"},
                           !!referenced);
    const neap_schema *schema = neap_schema_parse(&neap_avro_format, &source, error);
    return schema ? ((const neap_avro_schema *)schema)->root : NULL;
}

static void destroy(const neap_avro_type *type)
{
    neap_schema_destroy((neap_schema *)type->base.schema);
}

static void invalid_names_and_defaults_can_still_be_read(void **state)
{
    (void)state;
    neap_error error;
    const neap_avro_type *writer = parse(NULL,
                                         "{\"type\":\"record\",\"name\":\"my-db.Row\",\"fields\":["
                                         "{\"name\":\"first-name\",\"type\":\"string\",\"default\":null}]}",
                                         &error);
    const neap_avro_type *reader =
        parse(NULL,
              "{\"type\":\"record\",\"name\":\"Row\",\"fields\":["
              "{\"name\":\"name\",\"aliases\":[\"first-name\"],\"type\":\"string\"}]}",
              &error);
    assert_true(neap_avro_format.can_read(&reader->base, &writer->base, &error));
    assert_false(neap_avro_format.can_read(&writer->base, &reader->base, &error));
    assert_string_equal(error.message,
                        "the writer's Row has no field first-name, and the reader's has no default for it");
    destroy(writer);
    destroy(reader);
}

static void a_schema_may_be_only_a_reference(void **state)
{
    (void)state;
    neap_error error;
    const neap_avro_type *type = parse("{\"type\":\"fixed\",\"name\":\"a.F\",\"size\":1}", "\"a.F\"", &error);
    assert_string_equal(type->base.name, "a.F");
    destroy(type);
    assert_null(parse(NULL, "\"a.F\"", &error));
    assert_string_equal(error.message, "schema: unknown type a.F");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(invalid_names_and_defaults_can_still_be_read),
                                       cmocka_unit_test(a_schema_may_be_only_a_reference)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
