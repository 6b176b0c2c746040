/* Descriptors and config, as the core reads them. JSON here is written with ' for ". */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>
#include <jansson.h>

#include "neap/job.h"

static neap_error error;

/* A small job, with `fields` in place of its own; null removes one. */
static neap_job *parse_with(const char *fields, neap_job_options options)
{
    char *text = neap_format("{%s}", fields);
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    json_t *changes = json_loads(text, 0, NULL);
    assert_non_null(changes);
    json_t *descriptor =
        json_pack("{ss ss s{s{}} s{s{}}}", "name", "j", "task", "t", "inputs", "in", "outputs", "out");
    for (void *at = json_object_iter(changes); at; at = json_object_iter_next(changes, at)) {
        if (json_is_null(json_object_iter_value(at)))
            json_object_del(descriptor, json_object_iter_key(at));
        else
            json_object_set(descriptor, json_object_iter_key(at), json_object_iter_value(at));
    }
    char *json = json_dumps(descriptor, 0);
    neap_job *job = neap_job_parse(neap_bytes_of(json), &options, &error);
    free(json);
    free(text);
    json_decref(descriptor);
    json_decref(changes);
    return job;
}

static neap_job *parse(const char *fields)
{
    neap_job *job = parse_with(fields, (neap_job_options){.expand = true});
    if (!job)
        fail_msg("%s: %s", fields, error.message);
    return job;
}

static void assert_holds(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("expected \"%s\" in: %s", part, text);
}

static void applies_defaults(void **state)
{
    (void)state;
    neap_job *job = parse("'stores': {'s': {}}, 'tables': [], 'plan': {'repartitions': {}}");
    assert_string_equal(job->group, "j-1");
    assert_int_equal(job->commit_ms, 5000);
    assert_true(job->window_ms == -1 && job->flush_on_idle && !job->exactly_once);
    assert_true(job->on_error == NEAP_POLICY_FAIL && job->dead_letter_output == -1);
    assert_string_equal(neap_job_setting(job, "task.batch.bytes"), "8388608");
    assert_null(neap_job_setting(job, "processor.id"));
    assert_string_equal(job->sources[0].topic, "in");
    assert_true(job->sources[0].key.form == NEAP_FORM_TEXT && job->sources[0].value.form == NEAP_FORM_JSON);
    assert_true(job->sources[0].offset_default == NEAP_RESET_OLDEST);
    assert_true(job->sources[0].on_offset_gap == NEAP_RESET_FAIL);
    assert_true(job->stores[0].value.form == NEAP_FORM_MSGPACK);
    neap_job_destroy(job);

    job = parse_with("'config': {'job.guarantee': 'exactly_once'}",
                     (neap_job_options){.hold_by_default = true});
    assert_true(job->commit_ms == 100 && job->on_error == NEAP_POLICY_HOLD);
    neap_job_destroy(job);
}

static void lays_out_sources(void **state)
{
    (void)state;
    neap_job *job = parse("'inputs': {'b': {}, 'a': {}}, 'stores': {'s': {}}, 'config': {'job.id': 7},"
                          "'tables': {'x': {'topic': 'rows', 'global': true}, 'y': {'store': 's'},"
                          "           'z': {'module': 'crm', 'cache': {'size': 5}}},"
                          "'plan': {'methods': ['process', 'on_timer'], 'repartitions': [{'id': 'by'}]}");
    const char *topics[] = {"a", "b", "j-7-by", "j-7-__timers-changelog", "j-7-s-changelog", "rows"};
    assert_int_equal(job->source_count, NEAP_COUNT(topics));
    for (size_t i = 0; i < NEAP_COUNT(topics); i++)
        assert_string_equal(job->sources[i].topic, topics[i]);
    assert_int_equal(job->input_count, 3);
    assert_string_equal(job->outputs[1].topic, "j-7-by");
    assert_int_equal(job->stores[1].source, 4);
    assert_true(job->sources[job->tables[0].source].role == NEAP_STREAM_GLOBAL_TABLE);
    assert_int_equal(job->tables[1].store, 1);
    assert_int_equal(job->tables[2].cache_size, 5);
    neap_job_destroy(job);
}

static void overrides_stream_fields(void **state)
{
    (void)state;
    neap_job *job =
        parse("'inputs': {'a.b': {'topic': 'old'}}, 'config': {'streams.a.b.topic': 'new',"
              "'streams.a.b.priority': 2, 'streams.a.b.bootstrap': true, 'streams.out.topic': false}");
    assert_string_equal(job->sources[0].topic, "new");
    assert_true(job->sources[0].priority == 2 && job->sources[0].bootstrap);
    assert_null(job->outputs[0].topic);
    neap_job_destroy(job);
}

static void turns_values_into_text(void **state)
{
    (void)state;
    assert_int_equal(setenv("NEAP_TEST_EMPTY", "", 1), 0);
    neap_job *job = parse("'config': {'list': ['a', 2, true], 'none': {}, 'real': 0.1, 'task.commit.ms': 1e3,"
                          "'empty': '<${NEAP_TEST_EMPTY}>${NEAP_TEST_EMPTY:-x}', 'price': '$5 {each}'}");
    assert_string_equal(neap_job_setting(job, "list"), "a,2,true");
    assert_string_equal(neap_job_setting(job, "none"), "");
    assert_string_equal(neap_job_setting(job, "real"), "0.1");
    assert_string_equal(neap_job_setting(job, "empty"), "<>x");
    assert_string_equal(neap_job_setting(job, "price"), "$5 {each}");
    assert_int_equal(job->commit_ms, 1000);
    neap_job_destroy(job);
}

static void refuses_invalid_jobs(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"'version': 2", "has version 2"},
        {"'name': null", "has no name"},
        {"'name': 'my job'", "cannot be used in Kafka"},
        {"'task': null", "neither 'task' nor 'streams'"},
        {"'streams': 's'", "both 'task' and 'streams'"},
        {"'inputs': {}", "has no inputs"},
        {"'config': {'task': {'commit': {'ms': 5}}}", "write 'task.commit.ms'"},
        {"'inputs': ['in']", "not a list"},
        {"'inputs': {'in': 'topic'}", "'in' must be a table"},
        {"'inputs': {'in': {'topik': 'a'}}", "input 'in': unknown field 'topik'; did you mean 'topic'?"},
        {"'inputs': {'in': {'topic': false}}", "'topic' must be a name, not false"},
        {"'inputs': {'in': {'topic': '${T}'}}", "only in config values"},
        {"'inputs': {'in': {'priority': 1.5}}", "a whole number"},
        {"'inputs': {'in': {'offset_default': 'latest'}}", "must be oldest or upcoming, not 'latest'"},
        {"'inputs': {'a': {}, 'b': {'topic': 'a'}}", "input 'a' and input 'b' cannot share the topic 'a'"},
        {"'outputs': {'out': {'bootstrap': true}}", "unknown field 'bootstrap'"},
        {"'stores': {'s': {}}, 'outputs': {'j-1-s-changelog': {}}", "cannot share the topic"},
        {"'stores': {'__timers': {}}", "Neap's own"},
        {"'stores': {'s': {'key': 'json'}}", "string or integer"},
        {"'stores': {'s': {'ttl_ms': 0}}", "from 1 to"},
        {"'tables': {'in': {'topic': 'rows'}}", "input 'in' and table 'in' have the same id"},
        {"'tables': {'t': {'topic': 'a', 'module': 'm'}}", "only one of"},
        {"'stores': {'totals': {}}, 'tables': {'t': {'store': 'total'}}", "did you mean 'totals'?"},
        {"'tables': {'t': {'module': 'm', 'cache': {'ttl': 1}}}", "did you mean 'ttl_ms'?"},
        {"'plan': {'repartitions': [{'id': 'out'}]}", "have the same id"},
        {"'plan': {'repartitions': [{'id': 'a'}, {'id': 'a'}]}", "used twice"},
        {"'plan': {'methods': ['put', 'process']}", "both process and put"},
        {"'plan': {'methods': {}}", "neither process nor put"},
        {"'plan': {'methods': ['put', 'pre_commit']}, 'stores': {'s': {}}",
         "pre_commit cannot be used with stores"},
        {"'plan': {'methods': ['put', 'pre_commit', 'on_timer']}", "with durable timers"},
        {"'plan': {'methods': ['put', 'pre_commit']}, 'config': {'job.guarantee': 'exactly_once'}",
         "with exactly_once"},
        {"'config': {'job.guarantee': 'exactly_once', 'task.commit.ms': -1}", "task.commit.ms=-1 cannot"},
        {"'config': {'task.comit.ms': 1}", "did you mean 'task.commit.ms'?"},
        {"'config': {'task.commit.ms': '5s'}", "not '5s'"},
        {"'config': {'task.batch.size': 0}", "from 1 to"},
        {"'config': {'task.flush.on.idle': 'no'}", "true or false"},
        {"'config': {'job.id': '../up'}", "cannot be used in Kafka"},
        {"'config': {'task': {'commit': 1}}", "write 'task.commit'"},
        {"'config': {'list': ['a,b']}", "no comma"},
        {"'config': {'task.on.error': 'dead_letter'}", "task.dead.letter.stream must name an output"},
        {"'config': {'task.dead.letter.stream': 'ot'}", "did you mean 'out'?"},
        {"'config': {'task.dead.letter.stream': 'out', 'streams.out.topic': false}", "needs a topic"},
        {"'config': {'streams.inn.topic': 'a'}", "no stream 'inn'; did you mean 'in'?"},
        {"'config': {'streams.in.priorty': 1}", "did you mean 'priority'?"},
        {"'config': {'streams.in': 1}", "streams.<id>.<field>"},
        {"'outputs': {'in': {'topic': 'b'}}, 'config': {'streams.in.topic': 'c'}", "both read and written"},
        {"'config': {'a': '${OPEN'}", "not closed"},
        {"'config': {'a': '${}'}", "a reference must be"},
        {"'config': {'a': '${file:no/such/file}'}", "no/such/file does not exist"},
    };
    for (size_t i = 0; i < NEAP_COUNT(cases); i++) {
        if (parse_with(cases[i][0], (neap_job_options){.expand = true}))
            fail_msg("accepted: %s", cases[i][0]);
        assert_holds(error.message, cases[i][1]);
    }
}

static void masks_secrets_and_nothing_else(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"kafka.sasl.password", "a b", "***"},
        {"kafka.sasl.jaas.config", "x", "***"},
        {"kafka.sasl.oauthbearer.config", "x", "***"},
        {"kafka.ssl.key.pem", "x", "***"},
        {"app.apiKey", "x", "***"},
        {"app.DB_PASS", "x", "***"},
        {"app.token", "${TOKEN}", "${TOKEN}"},
        {"app.token", "${TOKEN:-x}", "${TOKEN:-***}"},
        {"app.token", "${TOKEN}x", "***"},
        {"app.db", "pg://ann:p@s/s@db/shop", "pg://ann:***@db/shop"},
        {"app.db", "pg://ann:${file:/a/b}@db", "pg://ann:${file:/a/b}@db"},
        {"app.db", "host=db password=x port=1", "host=db password=*** port=1"},
        {"app.url", "https://h/?access_token=x&a=1", "https://h/?access_token=***&a=1"},
        {"app.url", "https://h:8080/@ann", "https://h:8080/@ann"},
        {"kafka.ssl.key.location", "/k", "/k"},
        {"app.token.ttl.ms", "5", "5"},
        {"app.group.key", "page", "page"},
        {"streams.out.key", "json", "json"},
    };
    for (size_t i = 0; i < NEAP_COUNT(cases); i++) {
        neap_overrides *overrides = neap_overrides_create();
        neap_overrides_set(overrides, cases[i][0], cases[i][1]);
        neap_job *job = parse_with("", (neap_job_options){.overrides = overrides});
        char *described = neap_job_describe(job),
             *line = neap_format("\"%s\": \"%s\"", cases[i][0], cases[i][2]);
        assert_holds(described, line);
        assert_string_equal(neap_job_setting(job, cases[i][0]), cases[i][1]);
        free(line);
        free(described);
        neap_job_destroy(job);
        neap_overrides_destroy(overrides);
    }
}

static void names_what_needs_a_restart(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"", "'task': 'u', 'outputs': {'more': {}}, 'config': {'app.x': 1, 'task.on.error': 'skip'}", NULL},
        {"", "'inputs': {'in': {'value': 'json'}}, 'config': {'job.id': 1}", NULL},
        {"", "'name': 'k'", "restart needed (name: 'j' became 'k')"},
        {"", "'inputs': {'on': {}}", "inputs: 'on' was added; inputs: 'in' was removed"},
        {"", "'config': {'streams.in.topic': 'x'}", "inputs: 'in' changed its topic"},
        {"'stores': {'s': {}}", "'stores': {'s': {'ttl_ms': 1}}", "stores: 's' changed its ttl_ms"},
        {"'tables': {'t': {}}", "'tables': {'t': {'global': true}}", "tables: 't' changed"},
        {"'tables': {'t': {'module': 'm'}}", "", "tables: 't' was removed"},
        {"", "'plan': {'repartitions': [{'id': 'by'}]}", "partition_by: 'by' was added"},
        {"", "'plan': {'methods': ['process', 'on_timer']}", "durable timers"},
        {"'config': {'kafka.linger.ms': 1}", "'config': {'kafka.linger.ms': 2}", "'kafka.linger.ms' changed"},
        {"", "'config': {'job.guarantee': 'exactly_once'}", "'job.guarantee' changed"},
    };
    for (size_t i = 0; i < NEAP_COUNT(cases); i++) {
        neap_job *running = parse(cases[i][0]), *next = parse(cases[i][1]);
        assert_int_equal(neap_job_can_reload(running, next, &error), cases[i][2] == NULL);
        if (cases[i][2])
            assert_holds(error.message, cases[i][2]);
        neap_job_destroy(running);
        neap_job_destroy(next);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(applies_defaults),           cmocka_unit_test(lays_out_sources),
        cmocka_unit_test(overrides_stream_fields),    cmocka_unit_test(turns_values_into_text),
        cmocka_unit_test(refuses_invalid_jobs),       cmocka_unit_test(masks_secrets_and_nothing_else),
        cmocka_unit_test(names_what_needs_a_restart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
