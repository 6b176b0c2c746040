/* Calls that wait, through the faults of a cluster that no spec can bring about: slow and failed commits, a
 * full producer, slow lookups and lost tasks. A container is stepped only when it asks to be, so a missing
 * wake-up shows as work left undone. NEAP_SEEDS runs more seeds. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>
#include <stdlib.h>

#include "fakes/folders.h"
#include "faults.h"
#include "host.h"
#include "neap/container.h"
#include "neap/scripted_network.h"
#include "neap/text.h"

enum { PARTITIONS = 3, GROUPS = 5, MESSAGES = 200, SEEDS = 36 };
typedef enum { TASK, TASK_WITH_FLUSH, GRAPH, SHAPES } shape;

#define JOB                                                                                                  \
    "return { name = 'waits', %s = 'code', stores = %s, inputs = { numbers = {} },\n"                        \
    "  outputs = { out = {}, routed = { topic = false } },\n"                                                \
    "  config = { ['job.guarantee'] = '%s', ['task.max.concurrency'] = %d, ['task.commit.ms'] = 300 } }"

#define GET "local function get(n) return require('neap').http.get('http://api/' .. n).json end\n"

/* Each sends, for a number, how many of its partition have come so far. */
#define TASK_WITH(methods)                                                                                   \
    GET "return { init = function(self, context) self.counts = context.task:store 'counts' end,\n"           \
        "  process = function(self, envelope, collector)\n"                                                  \
        "    local n = envelope.value\n"                                                                     \
        "    if n % 3 == 0 then n = get(n) end\n"                                                            \
        "    self.counts:put('all', (self.counts:get 'all' or 0) + 1)\n"                                     \
        "    if n % 4 > 0 then n = get(n) end\n"                                                             \
        "    collector:send('out', tostring(n), self.counts:get 'all')\n"                                    \
        "    collector:send('routed', nil, n, { topic = 'to-' .. n // 20 })\n"                               \
        "  end, " methods " }"

static const char *const sources[SHAPES] = {
    [TASK] = TASK_WITH(""),
    [TASK_WITH_FLUSH] =
        TASK_WITH("flush = function(self) self.counts:put('seen', self.counts:get 'all' or 0) end"),
    [GRAPH] = GET "return function(graph) graph:input 'numbers':map(function(n) return get(n) end)\n"
                  "  :partition_by('groups', function(n) return tostring(n % 5) end)\n"
                  "  :map(function(n) return get(n) end):count 'sizes':send_to 'out' end"};

static struct {
    unsigned short random[3];
    int seed;
    shape shape;
    bool exactly_once, is_calm, is_away;
    char *job, folder[32];
    neap_clock clock;
    neap_cluster *cluster;
    neap_system *system;
    neap_container *container;
    int64_t deadline_ms;
    neap_buffer log;
    int sent, counts[PARTITIONS], places[MESSAGES]; /* A number's place in its partition, from 1. */
    int seen[PARTITIONS], sizes[GROUPS];
    int32_t partitions[MESSAGES];
} world;

#define expect(condition)                                                                                    \
    ((condition) ? (void)0 : (print_error("seed %d:%s", world.seed, world.log.data), fail_test(#condition)))

static void fail_test(const char *condition)
{
    fail_msg("expected %s", condition);
}

static long draw(long count)
{
    return nrand48(world.random) % count;
}

static void keep_log(void *argument, neap_log_level level, neap_bytes message)
{
    (void)argument, (void)level;
    neap_buffer_printf(&world.log, "%.*s\n", (int)message.size, message.data);
}

static void serve(void *owner, const neap_http_request *request, neap_scripted_reply *reply)
{
    (void)owner;
    reply->status = world.is_calm ? 200 : world.is_away ? 0 : draw(25) == 0 ? 503 : 200;
    reply->delay_ms = !world.is_calm && draw(60) == 0 ? draw(12000) : draw(80);
    neap_buffer_printf(&reply->body, "%s", strrchr(request->url, '/') + 1);
}

static neap_loaded load(void)
{
    neap_stand_in files[] = {{"job", neap_bytes_of(world.job)},
                             {"code", neap_bytes_of(sources[world.shape])}};
    neap_lua_options code = {"job.lua", &world.clock, files, .stand_in_count = NEAP_COUNT(files)};
    neap_loaded loaded;
    neap_error error;
    if (!neap_load(&loaded, &code, &(neap_job_options){.expand = true}, NULL, &error))
        fail_msg("%s", error.message);
    return loaded;
}

static void start(void)
{
    neap_loaded loaded = load();
    world.system = neap_cluster_connect(world.cluster, loaded.job);
    world.container = neap_container_create(
        &(neap_container_options){.job = loaded.job,
                                  .host = loaded.host,
                                  .system = world.system,
                                  .network = neap_scripted_network_create(&world.clock, serve, NULL),
                                  .clock = &world.clock,
                                  .processor_id = "test",
                                  .state_folder = world.folder});
}

static int number_in(neap_bytes text)
{
    int64_t number;
    expect(neap_text_to_integer(text, &number));
    return (int)number;
}

static void see_result(void *argument, const char *topic, const neap_record *record)
{
    (void)argument, (void)topic;
    int key = number_in(record->key), count = number_in(record->value);
    int *seen = world.shape == GRAPH ? &world.sizes[key] : &world.seen[world.partitions[key]];
    expect(world.shape == GRAPH || count == world.places[key]);
    expect(world.exactly_once ? count == *seen + 1 : count <= *seen + 1);
    *seen = count > *seen ? count : *seen;
}

static void run_for(int64_t duration_ms)
{
    int64_t end_ms = world.clock.now_ms + duration_ms;
    world.deadline_ms = NEAP_AT_ONCE;
    for (int steps = 0; world.deadline_ms <= end_ms; steps++) {
        expect(steps < 20000); /* It does not spin while it waits. */
        world.clock.now_ms = neap_time_later(world.clock.now_ms, world.deadline_ms);
        world.deadline_ms = neap_container_step(world.container);
    }
    world.clock.now_ms = end_ms;
    expect(!neap_container_failure(world.container));
    neap_cluster_take(world.cluster, "out", see_result, NULL);
}

static void send_number(void)
{
    char key[16], value[16];
    int32_t partition = world.partitions[world.sent] = (int32_t)draw(PARTITIONS);
    world.places[world.sent] = ++world.counts[partition];
    (void)snprintf(key, sizeof key, "%ld", draw(12));
    (void)snprintf(value, sizeof value, "%d", world.sent++);
    neap_cluster_append(world.cluster, "numbers",
                        &(neap_record){neap_bytes_of(key), neap_bytes_of(value), .partition = partition,
                                       .timestamp_ms = world.clock.now_ms});
}

static void reload(void)
{
    while (neap_container_drain(world.container))
        run_for(50);
    neap_loaded next = load();
    neap_error error;
    expect(neap_container_reload(world.container, next.job, next.host, 0, &error));
}

static void disturb(void)
{
    neap_faults *faults = neap_cluster_faults(world.system);
    bool *holds[] = {&faults->hold_commit,   &faults->hold_answer,  &faults->hold_reads,
                     &faults->producer_full, &faults->hold_lookups, &faults->slow_lookups,
                     &world.is_away};
    for (size_t i = 0; i < NEAP_COUNT(holds); i++)
        *holds[i] = draw(*holds[i] ? 2 : 14) == 0;
    switch (draw(40)) {
    case 0:
        neap_container_destroy(world.container);
        start();
        break;
    case 1:
    case 2:
        reload();
        break;
    case 3:
        neap_cluster_expel(world.system);
        break;
    case 4:
    case 5:
        neap_cluster_assign(world.system, (const int32_t[]){0, 1, 2}, (size_t)draw(PARTITIONS + 1));
        break;
    case 6:
        faults->next_commit = draw(2) ? NEAP_COMMIT_ABORTS : NEAP_COMMIT_UNKNOWN;
        break;
    case 7:
        faults->lose_delivery = true;
        break;
    case 8:
        run_for(30000); /* Long enough for a save of the local copy. */
        break;
    default:
        break;
    }
}

static void expect_all_done(void)
{
    for (int32_t partition = 0; partition < PARTITIONS; partition++) {
        expect(neap_cluster_checkpoint(world.cluster, "numbers", partition) == world.counts[partition]);
        expect(world.shape == GRAPH || world.seen[partition] == world.counts[partition]);
    }
    for (int group = 0; world.shape == GRAPH && group < GROUPS; group++)
        expect(world.sizes[group] == MESSAGES / GROUPS);
}

static void play(int seed)
{
    memset(&world, 0, sizeof world);
    world.random[1] = (unsigned short)(world.seed = seed);
    world.shape = (shape)(seed % SHAPES);
    world.exactly_once = seed / SHAPES % 2;
    world.job = neap_format(JOB, world.shape == GRAPH ? "streams" : "task",
                            world.shape == GRAPH ? "{}" : "{ counts = {} }",
                            world.exactly_once ? "exactly_once" : "at_least_once", 1 << seed / 6 % 6);
    world.clock = (neap_clock){true, 1700000000000};
    world.cluster = neap_cluster_create(PARTITIONS);
    assert_non_null(mkdtemp(memcpy(world.folder, "/tmp/neap-calls-XXXXXX", sizeof "/tmp/neap-calls-XXXXXX")));
    neap_buffer_printf(&world.log, "\n");
    neap_log_redirect(keep_log, NULL);

    start();
    while (world.sent < MESSAGES) {
        for (long burst = draw(8); burst > 0 && world.sent < MESSAGES; burst--)
            send_number();
        disturb();
        run_for(draw(200));
    }
    world.is_calm = true;
    *neap_cluster_faults(world.system) = (neap_faults){0};
    neap_cluster_assign(world.system, (const int32_t[]){0, 1, 2}, PARTITIONS);
    run_for(120000);
    expect_all_done();

    neap_container_destroy(world.container);
    neap_cluster_destroy(world.cluster);
    neap_log_redirect(NULL, NULL);
    neap_buffer_free(&world.log);
    free(world.job);
    assert_int_equal(folder_remove(world.folder), 0);
}

static void each_message_counts_once_and_in_order(void **state)
{
    (void)state;
    int64_t seeds = SEEDS;
    if (getenv("NEAP_SEEDS"))
        assert_true(neap_text_to_integer(neap_bytes_of(getenv("NEAP_SEEDS")), &seeds));
    for (int seed = 0; seed < seeds; seed++)
        play(seed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_message_counts_once_and_in_order)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
