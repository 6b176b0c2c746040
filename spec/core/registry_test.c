/* The registry's client: writers' schemas, and a registry that is in trouble. */
#include "registry/rig.h"

#define OWN_ERROR(code) "{'error_code': " #code ", 'message': 'its own words'}"

static const char *file_names(uint32_t number)
{
    neap_schema_id id = neap_schema_id_of_number(number);
    const neap_schema_source *source = &neap_schema_registry_get(rig.client, &id, &rig.error)->source;
    const char *names = "";
    for (size_t i = 0; i < source->count; i++)
        names = rig_text("%s%s;", names, source->files[i].name);
    return names;
}

static void fetches_each_id_once(void **state)
{
    (void)state;
    for (uint32_t id = 1; id <= 300; id++) {
        assert_int_equal(rig_add("s", rig_text("R%u", id), "int"), id);
        assert_int_equal(rig_fetch(id, 0), NEAP_UNAVAILABLE);
    }
    rig_run(1000);
    for (uint32_t turn = 0; turn < 600; turn++) {
        neap_schema_id id = neap_schema_id_of_number(turn % 300 + 1);
        assert_int_equal(neap_schema_registry_fetch(rig.client, &id), NEAP_FOUND);
        const neap_schema *schema = neap_schema_registry_get(rig.client, &id, &rig.error);
        assert_string_equal(schema->format->find_type(schema, NULL, &rig.error)->name,
                            rig_text("R%u", turn % 300 + 1));
    }
    assert_int_equal(rig.request_count, 300);
    assert_int_equal(rig.most_at_once, 8);
    assert_true(neap_schema_registry_poll(rig.client) == NEAP_NEVER);
}

static void fetches_shared_references_once_and_in_order(void **state)
{
    (void)state;
    rig_add("Money", "Money", "long");
    rig_add("Line", "Line", "Money");
    rig_add("Tax", "Tax", "Money");
    uint32_t id = rig_add("orders", "Order", "Line Tax Money");
    assert_int_equal(rig_fetch(id, 10), NEAP_FOUND);
    assert_string_equal(file_names(id), "Money;Line;Tax;schema 4;");
    assert_int_equal(rig_count_requests("/subjects/Money/versions/1?deleted=true "), 1);
    assert_int_equal(rig.request_count, 4);
}

static void refuses_references_that_cannot_be_followed(void **state)
{
    (void)state;
    assert_int_equal(rig_fetch(rig_add("s", "R", "Gone"), 1000), NEAP_NOT_FOUND);
    assert_holds(rig.error.message, "version 1 of subject 'Gone', which is not there");
    rig_add("Hen", "Hen", "Egg");
    assert_int_equal(rig_fetch(rig_add("Egg", "Egg", "Hen"), 1000), NEAP_NOT_FOUND);
    assert_holds(rig.error.message, "its reference 'Hen' refers to itself");

    uint32_t id = rig_add("D0", "D0", "int");
    for (int i = 1; i <= 101; i++)
        id = rig_add(rig_text("D%d", i), rig_text("D%d", i), rig_text("D%d", i - 1));
    assert_int_equal(rig_fetch(id - 1, 1000), NEAP_FOUND);
    assert_int_equal(rig_fetch(id, 1000), NEAP_NOT_FOUND);
    assert_holds(rig.error.message, "nested more than 100 deep");
}

static void refuses_a_schema_that_cannot_be_used(void **state)
{
    (void)state;
    static const char *const cases[][2] = {{"{'schema': '{'}", "schema 1 cannot be used: schema 1"},
                                           {"{'schema': 'a\\u0000'}", "zero byte"},
                                           {"{'schema': '', 'schemaType': 'XML'}", "its type is 'XML'"}};
    for (size_t i = 0; i < NEAP_COUNT(cases); i++) {
        rig_start(NULL);
        rig_intercept("/", 200, cases[i][0]);
        assert_int_equal(rig_fetch(1, 10), NEAP_NOT_FOUND);
        assert_holds(rig.error.message, cases[i][1]);
    }
}

static void asks_twice_for_an_unknown_id_and_caches_that_for_a_minute(void **state)
{
    (void)state;
    assert_int_equal(rig_fetch(1, 100), NEAP_UNAVAILABLE);
    rig_add("s", "Late", "int");
    assert_int_equal(rig_fetch(1, 500), NEAP_FOUND);

    assert_int_equal(rig_fetch(2, 600), NEAP_NOT_FOUND);
    assert_string_equal(rig.error.message, "the registry has no schema 2");
    rig_add("s", "Later", "int");
    assert_int_equal(rig_fetch(2, 59000), NEAP_NOT_FOUND);
    assert_int_equal(rig.request_count, 4);
    assert_int_equal(rig_fetch(2, 1000), NEAP_UNAVAILABLE);
    assert_int_equal(rig_fetch(2, 10), NEAP_FOUND);

    assert_int_equal(rig_fetch(3, 600), NEAP_NOT_FOUND);
    neap_schema_registry_forget_refusals(rig.client);
    assert_int_equal(rig_fetch(3, 0), NEAP_UNAVAILABLE);
    assert_int_equal(rig_fetch(2, 0), NEAP_FOUND);
}

static void keeps_only_so_many_unknown_ids(void **state)
{
    (void)state;
    for (uint32_t i = 0; i <= 4096; i++)
        assert_int_equal(rig_fetch(UINT32_MAX - i, 0), NEAP_NOT_FOUND);
    assert_int_equal(rig.request_count, 0);
    neap_schema_id first = neap_schema_id_of_number(UINT32_MAX),
                   second = neap_schema_id_of_number(UINT32_MAX - 1);
    assert_null(neap_schema_registry_get(rig.client, &first, &rig.error));
    assert_holds(rig.error.message, "has not come");
    assert_null(neap_schema_registry_get(rig.client, &second, &rig.error));
    assert_holds(rig.error.message, "no schema 4294967294");
}

static neap_lookup fetch_guid(void)
{
    neap_schema_id id = {{1, 0x12, 0x34, 0x56, 0x78, 0, 1, 0, 2, 0, 3, 0, 0, 0, 0, 0, 4}};
    (void)neap_schema_registry_fetch(rig.client, &id);
    rig_run(20000);
    (void)neap_schema_registry_get(rig.client, &id, &rig.error);
    return neap_schema_registry_fetch(rig.client, &id);
}

static void tells_a_registry_without_guids_from_a_wrong_path(void **state)
{
    (void)state;
    rig_intercept("/", 404, OWN_ERROR(404));
    assert_int_equal(fetch_guid(), NEAP_UNAVAILABLE);
    rig.intercepted = NULL;
    assert_int_equal(fetch_guid(), NEAP_NOT_FOUND);
    assert_holds(rig.error.message, "nor any with a GUID");

    rig_start(NULL);
    rig_intercept("/schemas/guids/12345678-0001-0002-0003-000000000004", 200, "{'schema': '\\'int\\''}");
    assert_int_equal(fetch_guid(), NEAP_FOUND);
}

static void waits_through_all_else_and_says_why(void **state)
{
    (void)state;
    static const struct {
        int status;
        const char *body, *cause;
    } cases[] = {
        {0, "", "connection refused"},
        {404, "<html>Not Found</html>", "HTTP 404, no registry's API is at this path"},
        {404, "{'message': 'no route'}", "HTTP 404, no registry's API is at this path"},
        {404, OWN_ERROR(404), "check schema.registry.url: its own words"},
        {404, "{'error_code': 40403, 'mess", "HTTP 404"},
        {500, OWN_ERROR(40403), "HTTP 500"},
        {401, OWN_ERROR(401), "the sign-in is refused"},
        {403, OWN_ERROR(40301), "not allowed"},
        {422, OWN_ERROR(42201), "HTTP 422"},
        {429, "", "HTTP 429"},
        {500, "{'error_code': 50001, 'message': 'a\\n  b\\u001b'}", "a b\\x1B"},
        {502, "Bad Gateway", "HTTP 502, not from the registry itself"},
        {302, "", "a redirect"},
        {200, "<html>Sign in</html>", "HTML in place of JSON"},
        {200, "{'schema': '\\'in", "cut short"},
        {200, "", "no JSON"},
        {200, "{}", "not a registry's answer"},
        {200, "{'schema': '\\'int\\'', 'references': [{'name': 'a'}]}", "not a registry's answer"},
    };
    uint32_t id = rig_add("s", "R", "int");
    for (size_t i = 0; i < NEAP_COUNT(cases); i++) {
        rig_start(NULL);
        rig_intercept("/", cases[i].status, cases[i].body);
        assert_int_equal(rig_fetch(id, 120000), NEAP_UNAVAILABLE);
        assert_holds(rig_waits_for(id), "schema 1 from the schema registry (http://one: ");
        assert_holds(rig_waits_for(id), cases[i].cause);
        assert_true(neap_schema_registry_is_stuck(rig.client, &(neap_obstacle){0}));
        assert_in_range(rig.request_count, 120 / 5, 120 / 2.5 + 8);
        rig.intercepted = NULL;
        assert_int_equal(rig_fetch(id, 5010), NEAP_FOUND);
    }
}

static void sends_one_probe_while_it_is_away(void **state)
{
    (void)state;
    rig.registry.delay_ms = 60000;
    for (int i = 0; i < 50; i++)
        assert_int_equal(rig_fetch(rig_add("s", rig_text("R%d", i), "int"), 0), NEAP_UNAVAILABLE);
    assert_holds(rig_waits_for(50), "http://one has not answered yet");
    assert_false(neap_schema_registry_is_stuck(rig.client, &(neap_obstacle){0}));
    rig.most_at_once = 0;
    rig_run(120000);
    assert_int_equal(rig.most_at_once, 1);
    assert_holds(rig_waits_for(50), "timed out");
    rig.registry.delay_ms = 1;
    rig_run(15100);
    for (uint32_t id = 1; id <= 50; id++)
        assert_int_equal(rig_fetch(id, 0), NEAP_FOUND);
}

static void does_not_let_one_failing_id_hold_others_up(void **state)
{
    (void)state;
    rig_intercept("/ids/9", 500, OWN_ERROR(50001));
    assert_int_equal(rig_fetch(9, 60000), NEAP_UNAVAILABLE);
    assert_int_equal(rig_fetch(rig_add("s", "R", "int"), 1), NEAP_FOUND);
}

static void goes_on_to_the_next_url_and_stays_there(void **state)
{
    (void)state;
    rig_start("'@url': 'http://one/, http://two,http://three'");
    rig_intercept("//one/", 0, "");
    assert_int_equal(rig_fetch(rig_add("s", "A", "int"), 2), NEAP_FOUND);
    assert_int_equal(rig_fetch(rig_add("s", "B", "int"), 1), NEAP_FOUND);
    assert_int_equal(rig_count_requests("http://one/schemas/"), 1);
    assert_int_equal(rig_count_requests("http://two/schemas/"), 2);

    rig_intercept("//two/", 500, OWN_ERROR(50003));
    assert_int_equal(rig_fetch(rig_add("s", "C", "int"), 200), NEAP_FOUND);
    assert_int_equal(rig_count_requests("http://three/schemas/"), 1);
}

int main(void)
{
    const struct CMUnitTest ids[] = {
        rig_test(fetches_each_id_once),
        rig_test(fetches_shared_references_once_and_in_order),
        rig_test(refuses_references_that_cannot_be_followed),
        rig_test(refuses_a_schema_that_cannot_be_used),
        rig_test(asks_twice_for_an_unknown_id_and_caches_that_for_a_minute),
        rig_test(keeps_only_so_many_unknown_ids),
        rig_test(tells_a_registry_without_guids_from_a_wrong_path),
        rig_test(waits_through_all_else_and_says_why),
        rig_test(sends_one_probe_while_it_is_away),
        rig_test(does_not_let_one_failing_id_hold_others_up),
        rig_test(goes_on_to_the_next_url_and_stays_there),
    };
    return cmocka_run_group_tests(ids, NULL, NULL) + run_subject_tests() + run_settings_tests();
}
