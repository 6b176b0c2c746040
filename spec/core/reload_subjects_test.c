/* Which schemas get registered when reloads come and go while the registry is away. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>

#include "fakes/fake_registry.h"
#include "host.h"
#include "neap/container.h"
#include "neap/systems.h"

enum { MINUTE_MS = 60000 };

static const char job_source[] =
    "local neap = require 'neap'\n"
    "return neap.application { name = 'subjects', task = 'task', inputs = { topics = { value = 'string' } "
    "},\n"
    "  outputs = { out = { value = neap.avro { schema = 'out.avsc', register = true } },\n"
    "    routed = { topic = false, value = neap.avro { schema = 'routed.avsc', register = true } } },\n"
    "  config = { ['schema.registry.url'] = 'http://registry.test', ['task.commit.ms'] = -1 } }";

static const char task_source[] = "return { process = function(self, envelope, collector)\n"
                                  "  collector:send('routed', nil, 1, { topic = envelope.value })\n"
                                  "end }";

static neap_clock clock_in_use;
static fake_registry registry;
static neap_cluster *cluster;
static neap_container *container;

/* The output 'out' is of that primitive type. */
static neap_loaded code_with(const char *type)
{
    char *schema = neap_format("\"%s\"", type);
    neap_stand_in files[] = {{"job", neap_bytes_of(job_source)},
                             {"task", neap_bytes_of(task_source)},
                             {"out.avsc", neap_bytes_of(schema)},
                             {"routed.avsc", neap_bytes_of("\"long\"")}};
    neap_loaded loaded;
    neap_error error;
    assert_true(neap_load(&loaded, &(neap_lua_options){"job.lua", &clock_in_use, files, .stand_in_count = 4},
                          &(neap_job_options){0}, NULL, &error));
    free(schema);
    return loaded;
}

/* Steps once, as the driver does after a reload, and from then on only when the container asks. */
static void pass(int64_t duration_ms, bool is_away_after)
{
    int64_t end_ms = clock_in_use.now_ms + duration_ms;
    for (int64_t deadline_ms = NEAP_AT_ONCE; deadline_ms <= end_ms;
         deadline_ms = neap_container_step(container))
        clock_in_use.now_ms = neap_time_later(clock_in_use.now_ms, deadline_ms);
    clock_in_use.now_ms = end_ms;
    registry.is_away = is_away_after;
}

static void end_outage(void)
{
    registry.is_away = false;
    pass(MINUTE_MS, false);
}

static neap_loaded begin_reload(const char *type)
{
    neap_loaded next = code_with(type);
    neap_container_forget_refusals(container);
    (void)neap_container_awaits_outputs(container, next.job);
    return next;
}

static bool finish_reload(neap_loaded next)
{
    neap_error error;
    return neap_container_reload(container, next.job, next.host, 0, &error);
}

static size_t count_versions(const char *subject)
{
    return json_array_size(json_object_get(registry.subjects, subject));
}

static void count_record(void *count, const char *topic, const neap_record *record)
{
    (void)topic;
    (void)record;
    ++*(int *)count;
}

static int count_sent(void)
{
    int count = 0;
    neap_cluster_take(cluster, "routed", count_record, &count);
    return count;
}

static void send_to(const char *topic)
{
    neap_cluster_append(cluster, "topics", &(neap_record){.value = neap_bytes_of(topic)});
}

static int create(void **state)
{
    (void)state;
    registry = (fake_registry){0};
    clock_in_use = (neap_clock){true, 1700000000000};
    cluster = neap_cluster_create(1);
    neap_loaded first = code_with("long");
    neap_container_options options = {.job = first.job, .host = first.host, .processor_id = "test"};
    options.clock = &clock_in_use;
    options.system = neap_cluster_connect(cluster, first.job);
    options.network = neap_scripted_network_create(&clock_in_use, fake_registry_serve, &registry);
    container = neap_container_create(&options);
    return 0;
}

static int start_then_lose_registry(void **state)
{
    create(state);
    pass(2000, true);
    assert_int_equal(count_versions("out-value"), 1);
    return 0;
}

static int destroy(void **state)
{
    (void)state;
    neap_container_destroy(container);
    neap_cluster_destroy(cluster);
    fake_registry_free(&registry);
    return 0;
}

static void a_reload_that_waits_out_the_outage_registers(void **state)
{
    (void)state;
    neap_loaded next = begin_reload("int");
    assert_true(neap_container_needs_step(container));
    pass(2000, true);
    assert_true(neap_container_awaits_outputs(container, next.job));
    assert_false(neap_container_needs_step(container));
    end_outage();
    assert_true(finish_reload(next));
    assert_int_equal(count_versions("out-value"), 2);
}

static void a_refused_reload_registers_nothing(void **state)
{
    (void)state;
    neap_loaded next = begin_reload("int");
    pass(30000, true);
    assert_false(finish_reload(next));
    end_outage();
    assert_int_equal(count_versions("out-value"), 1);
}

static void a_superseded_reload_registers_nothing(void **state)
{
    (void)state;
    neap_loaded first = begin_reload("int");
    pass(2000, true);
    neap_unload(&first);
    neap_loaded second = begin_reload("double");
    end_outage();
    assert_true(finish_reload(second));
    assert_int_equal(count_versions("out-value"), 2);
}

static void a_reload_that_a_stop_overtakes_registers_nothing(void **state)
{
    (void)state;
    registry = (fake_registry){.schemas = registry.schemas, .subjects = registry.subjects, .delay_ms = 100};
    neap_loaded next = begin_reload("int");
    neap_container_stop(container);
    pass(MINUTE_MS, false);
    assert_int_equal(registry.request_count, 0);
    neap_unload(&next);
}

static void a_parked_send_keeps_its_lookup_through_a_refused_reload(void **state)
{
    (void)state;
    send_to("new");
    pass(2000, true);
    assert_false(finish_reload(begin_reload("int")));
    assert_int_equal(count_sent(), 0);
    end_outage();
    assert_int_equal(count_sent(), 1);
    assert_int_equal(count_versions("new-value"), 1);
    assert_int_equal(count_versions("out-value"), 1);
}

static void a_start_keeps_its_lookup_through_a_refused_reload(void **state)
{
    (void)state;
    registry.is_away = true;
    send_to("new");
    pass(MINUTE_MS, true);
    assert_false(finish_reload(begin_reload("int")));
    pass(0, true);
    neap_status status = neap_container_status(container);
    assert_non_null(strstr(status.json, "schema_registry")); /* Its wait has not begun anew. */
    free(status.json);
    end_outage();
    assert_int_equal(count_sent(), 1);
    assert_int_equal(count_versions("out-value"), 1);
}

#define IN_OUTAGE(test) cmocka_unit_test_setup_teardown(test, start_then_lose_registry, destroy)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_OUTAGE(a_reload_that_waits_out_the_outage_registers),
        IN_OUTAGE(a_refused_reload_registers_nothing),
        IN_OUTAGE(a_superseded_reload_registers_nothing),
        IN_OUTAGE(a_reload_that_a_stop_overtakes_registers_nothing),
        IN_OUTAGE(a_parked_send_keeps_its_lookup_through_a_refused_reload),
        cmocka_unit_test_setup_teardown(a_start_keeps_its_lookup_through_a_refused_reload, create, destroy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
