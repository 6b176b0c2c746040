/* Which schema an output writes with. */
#include "rig.h"

/* The record Order. With `money`, its field is of the record Money in another file, with those fields. */
static neap_schema *order(const char *money)
{
    neap_schema_source source = {0};
    const char *names[] = {"Money"};
    if (money)
        neap_schema_source_add(&source, "Money", neap_bytes_of(rig_record("Money", money)), NULL, 0);
    neap_schema_source_add(&source, "order.avsc", neap_bytes_of(rig_record("Order", money ? "Money" : "int")),
                           names, money != NULL);
    neap_schema *schema = neap_schema_parse(&neap_avro_format, &source, &rig.error);
    assert_non_null(schema);
    return schema;
}

/* The id, 0 for a refusal, or -1 for a wait. It destroys the schema, as a reload would. */
static int64_t resolve(const char *subject, neap_schema *schema, bool registers)
{
    neap_subject_query query = {subject, &neap_avro_format, schema, registers};
    neap_schema_id id;
    (void)neap_schema_registry_resolve(rig.client, &query, &id, &rig.error);
    rig_run(2000);
    neap_lookup result = neap_schema_registry_resolve(rig.client, &query, &id, &rig.error);
    neap_schema_destroy(schema);
    return result == NEAP_FOUND ? strtol(neap_schema_id_show(&id).text, NULL, 10)
                                : -(result == NEAP_UNAVAILABLE);
}

/* The fit, or -1 for a refusal. */
static int dry_run(const char *subject, neap_schema *schema)
{
    neap_subject_query query = {subject, &neap_avro_format, schema, true};
    neap_subject_fit fit;
    rig_start(NULL);
    assert_int_equal(neap_schema_registry_dry_run(rig.client, &query, &fit, &rig.error), NEAP_UNAVAILABLE);
    rig_run(2000);
    neap_lookup result = neap_schema_registry_dry_run(rig.client, &query, &fit, &rig.error);
    neap_schema_destroy(schema);
    assert_int_not_equal(result, NEAP_UNAVAILABLE);
    assert_int_equal(rig.registry.write_count, 0);
    return result == NEAP_FOUND ? (int)fit : -1;
}

static void keeps_the_latest_version_as_of_the_first_answer(void **state)
{
    (void)state;
    rig_add("s", "Order", "int");
    uint32_t id = rig_add("s", "Order", "long");
    assert_int_equal(resolve("s", NULL, false), id);
    rig_add("s", "Order", "double");
    neap_schema_registry_forget_refusals(rig.client);
    assert_int_equal(resolve("s", NULL, false), id);
    assert_int_equal(rig_fetch(id, 0), NEAP_FOUND);
    assert_int_equal(rig.request_count, 1);
}

static void refuses_a_subject_that_it_cannot_write_to(void **state)
{
    (void)state;
    assert_int_equal(resolve("s", NULL, false), 0);
    assert_holds(rig.error.message, "the registry has no subject 's'");
    uint32_t id = rig_add("s", "Order", "long");
    assert_int_equal(resolve("s", NULL, false), 0);
    rig_run(60000);
    assert_int_equal(resolve("s", NULL, false), id);

    assert_int_equal(resolve("s", order(NULL), false), 0);
    assert_holds(rig.error.message, "has no version that is order.avsc; register it");
    assert_int_equal(resolve("", NULL, false), 0);
    fake_registry_add(&rig.registry, "j", "JSON", "{}", NULL);
    assert_int_equal(resolve("j", NULL, false), 0);
    assert_holds(rig.error.message, "is for neap.json_schema, not neap.avro");
    rig_intercept(
        "/secret", 200,
        "{'id': 7, 'version': 1, 'schema': '\\'int\\'', 'ruleSet': {'domainRules': [{'type': 'ENCRYPT'}]}}");
    assert_int_equal(resolve("secret", NULL, false), 0);
    assert_int_equal(resolve("secret", order(NULL), false), 0);
    assert_holds(rig.error.message, "a rule to encrypt");
    assert_int_equal(rig.registry.write_count, 0);
}

static void finds_its_schema_however_it_is_spelt(void **state)
{
    (void)state;
    uint32_t id = rig_add("exact", "Order", "int");
    assert_int_equal(resolve("exact", order(NULL), true), id);
    assert_int_equal(rig.request_count, 1);

    id =
        fake_registry_add(&rig.registry, "spaced", "AVRO", rig_text(" %s", rig_record("Order", "int")), NULL);
    fake_registry_add(&rig.registry, "spaced", "AVRO", "{", NULL);
    for (int i = 0; i < 20; i++)
        rig_add("spaced", rig_text("R%d", i), "int");
    assert_int_equal(resolve("spaced", order(NULL), true), id);

    rig_add("elsewhere", "Money", "long");
    id = fake_registry_add(&rig.registry, "split", "AVRO", rig_record("Order", "Money"),
                           json_pack("[{ss ss si}]", "name", "Money", "subject", "elsewhere", "version", 1));
    assert_int_equal(resolve("split", order("long"), true), id);
    assert_int_equal(resolve("split", order("int"), false), 0);
    assert_int_equal(rig.registry.write_count, 0);
}

static void registers_references_first(void **state)
{
    (void)state;
    assert_int_equal(resolve("s", order("int"), true), 2);
    assert_int_equal(resolve("s", order("long"), true), 4);
    assert_int_equal(resolve("t", order("int"), true), 2);
    assert_int_equal(rig.registry.write_count, 5);
    assert_int_equal(rig_add("s", "Order", "Money"), 4);
}

static void reports_a_rejection(void **state)
{
    (void)state;
    rig_add("s", "Order", "string");
    rig.registry.rejects = true;
    assert_int_equal(resolve("s", order(NULL), true), 0);
    assert_holds(rig.error.message, "refuses order.avsc under subject 's' (HTTP 409: incompatible)");

    rig.registry.is_away = true;
    assert_int_equal(resolve("t", order(NULL), true), -1);
    assert_holds(rig_waits_for(0), "subject 't' from the schema registry (http://one: connection refused)");
}

/* Apicurio 2.3 may answer 409 to one of two that run at once. */
static void registers_one_at_a_time_and_outlasts_a_passing_conflict(void **state)
{
    (void)state;
    neap_schema *schema = order(NULL);
    neap_subject_query key = {"s-key", &neap_avro_format, schema, true};
    neap_subject_query value = {"s-value", &neap_avro_format, schema, true};
    neap_schema_id id;
    rig_add("s-key", "Order", "long");
    rig_add("s-value", "Order", "long");
    rig.registry.rejects = true;
    assert_int_equal(neap_schema_registry_resolve(rig.client, &key, &id, NULL), NEAP_UNAVAILABLE);
    assert_int_equal(neap_schema_registry_resolve(rig.client, &value, &id, NULL), NEAP_UNAVAILABLE);
    while (rig.registry.write_count == 0)
        rig_run(1);
    assert_int_equal(rig.registry.write_count, 1);
    rig_run(600);
    assert_int_equal(rig.registry.write_count, 4);
    rig.registry.rejects = false;
    rig_run(600);
    assert_int_equal(neap_schema_registry_resolve(rig.client, &key, &id, NULL), NEAP_FOUND);
    assert_int_equal(resolve("s-value", schema, true), 2);
}

/* As Apicurio 2.3 gives. */
static void never_takes_the_id_of_the_same_text_with_other_references(void **state)
{
    (void)state;
    rig.registry.ignores_references = true;
    assert_int_equal(resolve("s", order("int"), true), 2);
    assert_int_equal(resolve("s", order("long"), true), 0);
    assert_holds(rig.error.message, "has the same text but refers to other schemas");
}

static void escapes_a_subject(void **state)
{
    (void)state;
    assert_int_equal(resolve("a/b c?d#%\xC3\xA9\n", order(NULL), true), 1);
    assert_holds(rig.requests.data, "POST http://one/subjects/a%2Fb%20c%3Fd%23%25%C3%A9%0A/versions ");
    assert_int_equal(resolve("..", NULL, false), 0);
    assert_holds(rig.requests.data, "/subjects/%2E%2E/versions/latest ");
}

static void writes_nothing_in_a_dry_run(void **state)
{
    (void)state;
    assert_int_equal(dry_run("s", order("int")), NEAP_FIT_ACCEPTABLE);
    rig_add("s", "Order", "int");
    assert_int_equal(dry_run("s", order(NULL)), NEAP_FIT_PRESENT);
    assert_int_equal(dry_run("s", order("int")), NEAP_FIT_UNKNOWN);
    rig_add("Money", "Money", "int");
    assert_int_equal(dry_run("s", order("int")), NEAP_FIT_ACCEPTABLE);
    rig.registry.rejects = true;
    assert_int_equal(dry_run("s", order("int")), -1);
    assert_holds(rig.error.message, "would refuse order.avsc under subject 's' (a field changed its type)");
    rig_intercept("/versions?verbose", 404, "{'error_code': 0}");
    assert_int_equal(dry_run("s", order("long")), -1);
    assert_holds(rig.error.message, "would refuse Money under subject 'Money'");
}

int run_subject_tests(void)
{
    const struct CMUnitTest subjects[] = {
        rig_test(keeps_the_latest_version_as_of_the_first_answer),
        rig_test(refuses_a_subject_that_it_cannot_write_to),
        rig_test(finds_its_schema_however_it_is_spelt),
        rig_test(registers_references_first),
        rig_test(reports_a_rejection),
        rig_test(registers_one_at_a_time_and_outlasts_a_passing_conflict),
        rig_test(never_takes_the_id_of_the_same_text_with_other_references),
        rig_test(escapes_a_subject),
        rig_test(writes_nothing_in_a_dry_run),
    };
    return cmocka_run_group_tests(subjects, NULL, NULL);
}
