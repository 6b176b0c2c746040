/* The run loop and the Lua host, over the memory system and a registry that comes and goes. A container is
 * stepped only when it asks to be, so a missing wake-up shows as work left undone. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>
#include <stdlib.h>

#include "fakes/fake_registry.h"
#include "fakes/folders.h"
#include "host.h"
#include "neap/container.h"
#include "neap/systems.h"

enum { PARTITIONS = 3, WRITERS = 12, RATES = 3, MESSAGES = 60, SEEDS = 40 };

static const char job_source[] =
    "local neap = require 'neap'\n"
    "local long = neap.avro { schema = 'long.avsc', register = true }\n"
    "return neap.application { name = 'waits', task = 'task', stores = { counts = {} },\n"
    "  inputs = { orders = { value = neap.avro { schema = 'order.avsc' } } },\n"
    "  tables = { rates = { topic = 'rates', global = true, key = neap.avro(), value = neap.avro() } },\n"
    "  outputs = { out = { value = long }, routed = { topic = false, key = long, value = long },\n"
    "    sums = { value = neap.avro { schema = 'sums.avsc', registry = false } } },\n"
    "  config = { ['schema.registry.url'] = 'http://registry.test', ['job.guarantee'] = 'exactly_once',\n"
    "    ['task.on.error'] = '${POLICY}', ['task.commit.ms'] = 500 } }";

static const char task_source[] =
    "return { init = function(self, context) self.task = context.task end,\n"
    "  process = function(self, envelope, collector)\n"
    "    local n, counts = envelope.value.n, self.task:store 'counts'\n"
    "    assert(envelope.key ~= 'poison', 'poisoned')\n"
    "    if envelope.key == 'private' then collector:send('sums', nil, { n = n, by = { ann = n / 4 } }) end\n"
    "    if envelope.key == 'slip' then collector:send('sums', nil, { n = n, by = {}, colour = 1 }) end\n"
    "    counts:put('all', (counts:get 'all' or 0) + 1)\n"
    "    collector:send('out', tostring(n), counts:get 'all')\n"
    "    collector:send('routed', n, self.task:table('rates'):get(n % 3).n, { topic = 'to-' .. n // 8 })\n"
    "  end }";

#define ORDER(field)                                                                                         \
    "{\"type\":\"record\",\"name\":\"Order\",\"fields\":[{\"name\":\"n\",\"type\":\"long\"}" field "]}"

#define BY_NAME ",{\"name\":\"by\",\"type\":{\"type\":\"map\",\"values\":\"int\"}}"

#define JOB_WITH(fields)                                                                                     \
    "local neap = require 'neap' return neap.application { name = 'other', " fields                          \
    ", outputs = { out = { value = neap.avro { schema = 'long.avsc', register = true } } },"                 \
    "config = { ['schema.registry.url'] = 'http://registry.test', ['task.commit.ms'] = -1 } }"

static struct {
    const char *job, *task;
    neap_clock clock;
    fake_registry registry;
    neap_cluster *cluster;
    neap_container *container;
    int64_t deadline_ms;
    char folder[32];
    neap_buffer log;
    uint32_t writers[WRITERS], key_id, long_id;
    int sent, counts[PARTITIONS], places[MESSAGES]; /* A message's place in its partition, from 1. */
    int results[MESSAGES], routed[MESSAGES];        /* How often each was seen. */
} world;

static void keep_log(void *argument, neap_log_level level, neap_bytes message)
{
    (void)argument;
    (void)level;
    neap_buffer_printf(&world.log, "%.*s\n", (int)message.size, message.data);
}

static neap_loaded load(const char *long_schema)
{
    neap_stand_in files[] = {{"job", neap_bytes_of(world.job)},
                             {"task", neap_bytes_of(world.task)},
                             {"order.avsc", neap_bytes_of(ORDER(""))},
                             {"sums.avsc", neap_bytes_of(ORDER(BY_NAME))},
                             {"long.avsc", neap_bytes_of(long_schema)}};
    neap_lua_options code = {"job.lua", &world.clock, files, .stand_in_count = NEAP_COUNT(files)};
    neap_loaded loaded;
    neap_error error;
    if (!neap_load(&loaded, &code, &(neap_job_options){.expand = true}, NULL, &error))
        fail_msg("%s", error.message);
    return loaded;
}

static void start(void)
{
    neap_loaded loaded = load("\"long\"");
    world.container = neap_container_create(&(neap_container_options){
        .job = loaded.job,
        .host = loaded.host,
        .system = neap_cluster_connect(world.cluster, loaded.job),
        .network = neap_scripted_network_create(&world.clock, fake_registry_serve, &world.registry),
        .clock = &world.clock,
        .processor_id = "test",
        .state_folder = world.folder});
    world.deadline_ms = NEAP_AT_ONCE;
}

static bool reload(const char *long_schema, neap_error *error)
{
    neap_loaded next = load(long_schema);
    world.deadline_ms = NEAP_AT_ONCE;
    return neap_container_reload(world.container, next.job, next.host, 0, error);
}

static void run_for(int64_t duration_ms)
{
    int64_t end_ms = world.clock.now_ms + duration_ms;
    for (int steps = 0; world.deadline_ms <= end_ms; steps++) {
        assert_true(steps < 5000); /* It does not spin while it waits. */
        world.clock.now_ms = neap_time_later(world.clock.now_ms, world.deadline_ms);
        world.deadline_ms = neap_container_step(world.container);
    }
    world.clock.now_ms = end_ms;
}

/* Avro's long, for numbers under 64. */
static neap_bytes framed(char room[6], uint32_t id, int number)
{
    memcpy(room, neap_schema_id_of_number(id).bytes, NEAP_ID_PREFIX_SIZE);
    room[5] = (char)(2 * number);
    return (neap_bytes){room, 6};
}

static void append(const char *topic, neap_record record)
{
    neap_cluster_append(world.cluster, topic, &record);
    world.deadline_ms = NEAP_AT_ONCE;
}

static void send_order(int32_t partition, int writer)
{
    char value[6];
    world.places[world.sent] = ++world.counts[partition];
    append("orders", (neap_record){.value = framed(value, world.writers[writer], world.sent++),
                                   .partition = partition});
}

static void assert_framed(neap_bytes bytes, int number)
{
    char expected[6];
    assert_true(neap_bytes_equal(bytes, framed(expected, world.long_id, number)));
}

static void see_result(void *argument, const char *topic, const neap_record *record)
{
    (void)argument;
    (void)topic;
    int64_t n = record->key.data[0] - '0';
    n = record->key.size > 1 ? 10 * n + record->key.data[1] - '0' : n;
    assert_framed(record->value, world.places[n]);
    world.results[n]++;
}

static void see_routed(void *argument, const char *topic, const neap_record *record)
{
    (void)argument;
    int n = record->key.data[5] / 2;
    assert_int_equal(topic[3] - '0', n / 8);
    assert_framed(record->key, n);
    assert_framed(record->value, 10 + n % RATES);
    assert_int_equal(record->partition, neap_record_partition(record->key, PARTITIONS));
    world.routed[n]++;
}

/* How many messages have had their output, which none has had twice. */
static int count_done(void)
{
    neap_cluster_take(world.cluster, "out", see_result, NULL);
    neap_cluster_take(world.cluster, "routed", see_routed, NULL);
    int done = 0;
    for (int n = 0; n < world.sent; n++) {
        assert_in_range(world.results[n], 0, 1);
        assert_int_equal(world.routed[n], world.results[n]);
        done += world.results[n];
    }
    return done;
}

static void assert_logged(const char *text)
{
    if (!strstr(world.log.data, text))
        fail_msg("expected '%s' in:\n%s", text, world.log.data);
}

static void assert_waits_for_registry(bool waits)
{
    neap_status status = neap_container_status(world.container);
    assert_int_equal(strstr(status.json, "schema_registry") != NULL, waits);
    assert_int_equal(status.ready, !waits);
    free(status.json);
}

static int begin(void **state)
{
    memset(&world, 0, sizeof world);
    world.job = job_source;
    world.task = task_source;
    setenv("POLICY", state && *state ? *state : "skip", true);
    world.clock = (neap_clock){true, 1700000000000};
    world.cluster = neap_cluster_create(PARTITIONS);
    assert_non_null(mkdtemp(memcpy(world.folder, "/tmp/neap-waits-XXXXXX", sizeof "/tmp/neap-waits-XXXXXX")));
    neap_buffer_printf(&world.log, "\n");
    neap_log_redirect(keep_log, NULL);
    for (int i = 0; i < WRITERS; i++) {
        char *text = neap_format(ORDER(",{\"name\":\"v%d\",\"type\":\"null\"}"), i);
        world.writers[i] = fake_registry_add(&world.registry, "orders-value", "AVRO", text, NULL);
        free(text);
    }
    world.long_id = fake_registry_add(&world.registry, "other-value", "AVRO", "\"long\"", NULL);
    world.key_id = fake_registry_add(&world.registry, "rates-key", "AVRO", "\"int\"", NULL);
    for (int i = 0; i < RATES; i++) {
        char key[6], value[6];
        append("rates", (neap_record){framed(key, world.key_id, i),
                                      framed(value, world.writers[WRITERS - 1 - i], 10 + i), .partition = i});
    }
    return 0;
}

static int end(void **state)
{
    (void)state;
    neap_container_destroy(world.container);
    neap_cluster_destroy(world.cluster);
    fake_registry_free(&world.registry);
    neap_log_redirect(NULL, NULL);
    neap_buffer_free(&world.log);
    return folder_remove(world.folder);
}

static void start_with_one_done(void)
{
    start();
    send_order(0, 0);
    run_for(2000);
    assert_int_equal(count_done(), 1);
}

static void only_the_task_that_needs_a_schema_waits_and_it_skips_nothing(void **state)
{
    (void)state;
    start_with_one_done();
    world.registry.is_away = true;
    send_order(1, 1);
    send_order(1, 0);
    send_order(2, 0);
    run_for(60000);
    assert_int_equal(count_done(), 2);
    assert_int_equal(world.results[3], 1);
    assert_waits_for_registry(true);

    world.registry.is_away = false;
    run_for(40000);
    assert_int_equal(count_done(), 4);
    assert_waits_for_registry(false);
}

static void a_send_to_another_topic_waits_for_that_subject(void **state)
{
    (void)state;
    start_with_one_done();
    world.registry.is_away = true;
    for (int i = 0; i < 8; i++)
        send_order(0, 0);
    run_for(40000);
    assert_waits_for_registry(true);
    assert_int_equal(count_done(), 8); /* What came before it is committed, so no transaction stays open. */
    world.registry.is_away = false;
    run_for(40000);
    assert_int_equal(count_done(), 9);
    assert_non_null(json_object_get(world.registry.subjects, "to-1-key"));
}

static void a_subject_that_refuses_a_send_fails_that_call_alone(void **state)
{
    (void)state;
    start_with_one_done();
    fake_registry_add(&world.registry, "to-1-key", "AVRO", "\"string\"", NULL);
    world.registry.rejects = true;
    for (int i = 0; i < 8; i++)
        send_order(0, 0);
    run_for(2000);
    assert_int_equal(count_done(), 8);
    assert_logged("offset 8: task.lua:9: cannot send to 'routed'");
    assert_logged("'to-1-key'");
}

static void stop(void)
{
    neap_container_stop(world.container);
    world.deadline_ms = NEAP_AT_ONCE;
    run_for(2000);
    neap_container_destroy(world.container);
}

static void a_kept_table_asks_for_the_schemas_of_its_rows_before_any_lookup(void **state)
{
    (void)state;
    start_with_one_done();
    stop();
    world.registry.delay_ms = 100;
    send_order(0, 0);
    start();
    run_for(5000);
    assert_int_equal(count_done(), 2);
    assert_null(strstr(world.log.data, "is read again"));
}

static uint32_t next_id(void)
{
    return (uint32_t)json_array_size(world.registry.schemas) + 1;
}

static void register_and_reload(void)
{
    fake_registry_add(&world.registry, "late-value", "AVRO", ORDER(""), NULL);
    neap_error error;
    neap_container_forget_refusals(world.container);
    assert_true(reload("\"long\"", &error));
    run_for(2000);
}

static void a_row_with_an_unknown_id_is_a_bad_row_until_the_registry_has_it(void **state)
{
    (void)state;
    start_with_one_done();
    char key[6], value[6];
    append("rates",
           (neap_record){framed(key, world.key_id, 1), framed(value, next_id(), 11), .partition = 1});
    run_for(2000);
    assert_logged(
        "loading a table failed at stream 'rates', partition 1, offset 1: the registry has no schema");
    send_order(0, 0);
    register_and_reload();
    assert_int_equal(count_done(), 2);
}

static void a_kept_table_is_read_again_if_the_registry_has_lost_a_schema(void **state)
{
    (void)state;
    start_with_one_done();
    char key[6], value[6];
    uint32_t id = fake_registry_add(&world.registry, "late-value", "AVRO", ORDER(""), NULL);
    append("rates", (neap_record){framed(key, world.key_id, 9), framed(value, id, 1), .partition = 0});
    run_for(2000);
    stop();
    json_array_remove(world.registry.schemas, id - 1);
    send_order(0, 0);
    start();
    run_for(5000);
    assert_logged("is read again, because the registry no longer has a schema");
    assert_int_equal(count_done(), 2);
}

static void a_batch_that_is_held_at_an_unknown_id_asks_again_after_a_reload(void **state)
{
    (void)state;
    world.task = "return { put = function(_, batch) print('put', batch[1].value.n) end }";
    char room[6];
    start();
    run_for(2000);
    append("orders", (neap_record){.value = framed(room, next_id(), 7)});
    run_for(2000);
    assert_logged("is held here");
    register_and_reload();
    assert_int_equal(neap_cluster_checkpoint(world.cluster, "orders", 0), 1);
}

static void a_table_that_waited_for_its_module_to_start_is_woken(void **state)
{
    (void)state;
    world.job = JOB_WITH("task = 'task', inputs = { orders = { value = 'string' } },"
                         "tables = { t = { topic = 'rates', global = true, value = 'task', time = 'at' } }");
    world.task =
        "return { decode = function() return { at = 1 } end, process = function() print 'done' end }";
    world.registry.delay_ms = 100;
    send_order(0, 0);
    start();
    run_for(900);
    assert_logged("done");
}

static void a_join_refuses_a_key_whose_id_has_changed(void **state)
{
    (void)state;
    world.job =
        JOB_WITH("streams = 'task', inputs = { a = { key = neap.avro() }, b = { key = neap.avro() } }");
    world.task = "return function(graph)\n"
                 "  graph:input('a'):join('j', graph:input 'b', function(a) return a end, { ttl_ms = 10 "
                 "}):send_to 'out'\n"
                 "end";
    start();
    char key[6];
    append("a", (neap_record){framed(key, world.key_id, 1), .value = neap_bytes_of("1")});
    append("b", (neap_record){framed(key, world.key_id, 1), .value = neap_bytes_of("2")});
    run_for(2000);
    assert_null(neap_container_failure(world.container));
    append("a", (neap_record){framed(key, world.long_id, 1), .value = neap_bytes_of("3")});
    run_for(2000);
    assert_logged("their schemas have different ids");
}

static void look_up_pane(uint32_t key_id)
{
    world.job = JOB_WITH("streams = 'task', inputs = { a = { key = neap.avro() } },"
                         "tables = { rates = { topic = 'rates', key = neap.avro(), value = neap.avro() } }");
    world.task =
        "return function(graph)\n"
        "  graph:input('a'):window('w', require('neap').tumbling(10, { grace_ms = 0 })):count()\n"
        "    :join_table('rates', function(_, rate) print(rate and 'hit' or 'missed') end):send_to 'out'\n"
        "end";
    start();
    char key[6];
    neap_record record = {framed(key, key_id, 50), neap_bytes_of("1"), .timestamp_ms = world.clock.now_ms};
    record.partition = neap_record_partition(record.key, PARTITIONS);
    for (int i = 0; i < 2; i++, record.timestamp_ms += 100)
        append("a", record);
    run_for(2000);
}

static void a_pane_misses_in_a_table_whose_keys_have_its_id(void **state)
{
    (void)state;
    look_up_pane(world.key_id);
    assert_logged("missed");
}

static void a_pane_is_refused_a_table_whose_keys_have_another_id(void **state)
{
    (void)state;
    look_up_pane(world.long_id);
    assert_logged("another schema or serde than those of 'a'");
}

static void a_job_does_not_start_without_its_outputs_subjects(void **state)
{
    (void)state;
    fake_registry_add(&world.registry, "out-value", "AVRO", "\"string\"", NULL);
    world.registry.is_away = world.registry.rejects = true;
    send_order(0, 0);
    start();
    run_for(40000);
    assert_waits_for_registry(true);
    world.registry.is_away = false;
    run_for(40000);
    assert_non_null(strstr(neap_container_failure(world.container), "the value of output 'out'"));
    assert_int_equal(neap_cluster_checkpoint(world.cluster, "orders", 0), NEAP_NO_OFFSET);
}

static void a_reload_needs_the_registry_only_for_a_new_schema(void **state)
{
    (void)state;
    start_with_one_done();
    world.registry.is_away = true;
    neap_error error;
    assert_true(reload("\"long\"", &error));
    assert_false(reload("\"int\"", &error));
    assert_non_null(strstr(error.message, "schema registry"));
    send_order(0, 0);
    run_for(2000);
    assert_int_equal(count_done(), 2);
}

static void bytes_with_no_known_schema_are_bad_records(void **state)
{
    (void)state;
    start_with_one_done();
    char room[6];
    append("orders", (neap_record){.value = neap_bytes_of("{}")});
    append("orders", (neap_record){.value = framed(room, 999, 1)});
    append("orders", (neap_record){.value = {framed(room, world.writers[0], 1).data, 5}});
    append("orders", (neap_record){.value = framed(room, world.long_id, 1)});
    send_order(0, 1);
    run_for(10000);
    assert_int_equal(count_done(), 2);
    assert_logged("it looks like plain JSON");
    assert_logged("the registry has no schema 999");
    assert_logged("in value.n: the record ends too soon");
    assert_logged("the writer's long cannot be read");
}

static void errors_name_fields_and_keep_keys_and_numbers_private(void **state)
{
    (void)state;
    start_with_one_done();
    char room[6];
    append("orders", (neap_record){neap_bytes_of("private"), .value = framed(room, world.writers[0], 41)});
    append("orders",
           (neap_record){neap_bytes_of("slip"), .partition = 1, .value = framed(room, world.writers[0], 1)});
    run_for(2000);
    neap_status status = neap_container_status(world.container);
    char *shown = neap_log_disclose(status.json, false);
    assert_non_null(strstr(shown, "value.by[private] as Avro: expected an int, got [private]"));
    assert_non_null(strstr(shown, "value.colour as Avro: Order has no such field"));
    free(shown);
    free(status.json);
}

static void a_held_message_is_shown_decoded(void **state)
{
    (void)state;
    start_with_one_done();
    char room[6];
    append("orders", (neap_record){neap_bytes_of("poison"), .value = framed(room, world.writers[3], 42)});
    run_for(2000);
    neap_status status = neap_container_status(world.container);
    assert_non_null(strstr(status.json, "{\\\"n\\\":42}"));
    free(status.json);
}

static void a_call_that_has_waited_is_made_again_once_the_registry_is_back(void **state)
{
    (void)state;
    const char *rest = strstr(task_source, "    assert(envelope.key");
    char *task =
        neap_format("%.*s require('neap').sleep(5) %s", (int)(rest - task_source), task_source, rest);
    world.task = task;
    start_with_one_done();
    world.registry.is_away = true;
    for (int i = 0; i < 8; i++)
        send_order(0, 0);
    run_for(40000);
    assert_in_range(count_done(), 1, 8);
    world.registry.is_away = false;
    run_for(20000);
    assert_int_equal(count_done(), 9);
    free(task);
}

static void a_parked_call_keeps_its_writes_when_later_ones_are_discarded(void **state)
{
    (void)state;
    world.job = "local neap = require 'neap'\n"
                "return neap.application { name = 'shed', task = 'task', stores = { s = {} },\n"
                "  inputs = { orders = { value = 'string' } }, outputs = { routed = { topic = false,\n"
                "    value = neap.avro { schema = 'long.avsc', register = true } } },\n"
                "  config = { ['schema.registry.url'] = 'http://registry.test', ['task.on.error'] = 'skip',\n"
                "    ['task.max.concurrency'] = 4, ['lua.memory.limit.mb'] = 16 } }";
    world.task = "return { init = function(self, context) self.s = context.task:store 's' end,\n"
                 "  process = function(self, envelope, collector)\n"
                 "    if envelope.value == 'grow' then return ('x'):rep(64 << 20) end\n"
                 "    require('neap').sleep(5)\n"
                 "    if envelope.value == 'read' then return print('x is ' .. self.s:get 'x') end\n"
                 "    self.s:put('x', 1); collector:send('routed', nil, 1, { topic = 'new' })\n"
                 "  end }";
    start();
    run_for(2000);
    world.registry.delay_ms = 300;
    append("orders", (neap_record){.value = neap_bytes_of("park")});
    append("orders", (neap_record){.value = neap_bytes_of("read")});
    run_for(50);
    append("orders", (neap_record){.value = neap_bytes_of("grow"), .partition = 1});
    run_for(5000);
    assert_logged("x is 1");
}

static void play(unsigned short seed)
{
    unsigned short random[3] = {seed, 1, 2};
    start();
    while (world.sent < MESSAGES) {
        long choice = nrand48(random) % 20;
        neap_error error;
        if (choice < 12) {
            int32_t partition = (int32_t)(nrand48(random) % PARTITIONS);
            send_order(partition, (int)(nrand48(random) % WRITERS));
        } else if (choice < 15) {
            world.registry.is_away = nrand48(random) % 3 == 0;
            world.registry.delay_ms = nrand48(random) % 8 == 0 ? 100000 : nrand48(random) % 300;
        } else if (choice < 17) {
            (void)reload("\"long\"", &error);
        } else if (choice < 18) {
            neap_container_destroy(world.container);
            start();
        }
        run_for(nrand48(random) % 1500);
        count_done();
    }
    world.registry.is_away = false;
    world.registry.delay_ms = 0;
    run_for(120000);
    if (count_done() != MESSAGES)
        fail_msg("seed %d left %d undone:\n%s", seed, MESSAGES - count_done(), world.log.data);
}

static void each_message_counts_once_through_outages_crashes_and_reloads(void **state)
{
    for (int seed = 1; seed <= SEEDS; seed++) {
        begin(state);
        play((unsigned short)seed);
        end(state);
    }
}

#define IN_WORLD(test) cmocka_unit_test_setup_teardown(test, begin, end)
#define UNDER_HOLD(test) cmocka_unit_test_prestate_setup_teardown(test, begin, end, "hold")

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_WORLD(only_the_task_that_needs_a_schema_waits_and_it_skips_nothing),
        IN_WORLD(a_send_to_another_topic_waits_for_that_subject),
        IN_WORLD(a_subject_that_refuses_a_send_fails_that_call_alone),
        IN_WORLD(a_kept_table_asks_for_the_schemas_of_its_rows_before_any_lookup),
        UNDER_HOLD(a_row_with_an_unknown_id_is_a_bad_row_until_the_registry_has_it),
        IN_WORLD(a_kept_table_is_read_again_if_the_registry_has_lost_a_schema),
        UNDER_HOLD(a_batch_that_is_held_at_an_unknown_id_asks_again_after_a_reload),
        IN_WORLD(a_table_that_waited_for_its_module_to_start_is_woken),
        IN_WORLD(a_join_refuses_a_key_whose_id_has_changed),
        IN_WORLD(a_pane_misses_in_a_table_whose_keys_have_its_id),
        IN_WORLD(a_pane_is_refused_a_table_whose_keys_have_another_id),
        IN_WORLD(a_job_does_not_start_without_its_outputs_subjects),
        IN_WORLD(a_reload_needs_the_registry_only_for_a_new_schema),
        IN_WORLD(bytes_with_no_known_schema_are_bad_records),
        UNDER_HOLD(errors_name_fields_and_keep_keys_and_numbers_private),
        UNDER_HOLD(a_held_message_is_shown_decoded),
        IN_WORLD(a_call_that_has_waited_is_made_again_once_the_registry_is_back),
        IN_WORLD(a_parked_call_keeps_its_writes_when_later_ones_are_discarded),
        cmocka_unit_test(each_message_counts_once_through_outages_crashes_and_reloads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
