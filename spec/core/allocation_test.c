/* Runs a job that uses every binding, again and again, with each of Lua's allocations failing in turn. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "host.h"
#include "neap/container.h"
#include "neap/systems.h"

static const char job_source[] =
    "return require('neap').application {\n"
    "  name = 'thirsty', task = 'task', container_context = 'factory', task_context = 'factory',\n"
    "  inputs = { views = { key = 'serde' } }, outputs = { out = { key = 'serde' } },\n"
    "  stores = { totals = {}, numbers = { key = 'integer', value = 'serde' } },\n"
    "  tables = { fed = { topic = 'fed' }, remote = { module = 'remote', cache = { size = 1 } } },\n"
    "  config = { ['app.list'] = { 'a', 'b' }, ['reload.probation.ms'] = 0 },\n"
    "}";

static const char task_source[] =
    "local neap, Task = require 'neap', {}\n"
    "function Task:init(context) self.context, self.task = context, context.task end\n"
    "function Task:process(envelope, collector, coordinator)\n"
    "  local context, task, seen = self.context, self.task, {}\n"
    "  local totals, numbers = task:store 'totals', task:store 'numbers'\n"
    "  totals:put(envelope.key, envelope.value); numbers:put(envelope.offset, envelope.raw_value)\n"
    "  for key, value in totals:prefix 'a' do seen[key] = value end\n"
    "  for key, value in numbers:range(0, 9) do seen['n' .. key] = value end\n"
    "  seen.rows = { task:table('fed'):get 'ann', task:table('remote'):get(envelope.offset) }\n"
    "  seen.config = context.job.config:subset('app.'):get_list 'list'\n"
    "  seen.model = context.container.model.tasks[task.model.name].stream_partitions\n"
    "  seen.made = { context.application_container, context.application_task }\n"
    "  seen.text = coroutine.wrap(tostring)(envelope) .. tostring(neap.retry(1, 'why'))\n"
    "  task.metrics:counter('seen', { offset = envelope.offset }):inc()\n"
    "  task.scheduler:schedule('memory', 0, function(later) later:send('out', nil, 'timer') end)\n"
    "  task.scheduler:schedule('durable', 0)\n"
    "  collector:send('out', envelope.key, seen, { headers = envelope.headers })\n"
    "  collector:forward('out', envelope); coordinator:commit(neap.CURRENT_TASK); print(seen.text)\n"
    "end\n"
    "function Task:on_timer(key, collector) collector:send('out', nil, key) end\n"
    "function Task:on_unload() return { 'saved' } end\n"
    "function Task:on_reload(saved) assert(not saved or saved[1] == 'saved') end\n"
    "return Task";

static const char sink_job_source[] =
    "return { name = 'sink', task = 'sink', inputs = { views = {} }, outputs = { out = {} },\n"
    "         config = { ['reload.probation.ms'] = 0 } }";

static const char sink_source[] =
    "return { pre_commit = function(_, offsets) return offsets end,\n"
    "  put = function(_, batch, out) out:send('out', nil, batch[1].value) end }";

static const char *const shared_modules[][2] = {
    {"task", task_source},
    {"sink", sink_source},
    {"factory", "return { create = function(job) return job.name end }"},
    {"serde", "return { encode = string.reverse, decode = string.reverse }"},
    {"remote", "return { get = function(_, key) return { key } end, close = function() end }"},
};

static struct {
    uint64_t count, fail_from, fail_until;
    bool spared; /* Work that another trial covers is not counted. */
    size_t live_bytes;
} heap;

static void *allocate(void *unused, void *block, size_t old_size, size_t new_size)
{
    (void)unused;
    old_size = block ? old_size : 0;
    if (new_size > old_size && !heap.spared && ++heap.count >= heap.fail_from &&
        heap.count <= heap.fail_until)
        return NULL;
    heap.live_bytes += new_size - old_size;
    if (new_size > 0)
        return realloc(block, new_size);
    free(block);
    return NULL;
}

typedef struct {
    neap_clock clock;
    const char *job_source;
    neap_buffer output;
    neap_error error; /* The first; empty if there was none. */
} trial;

static neap_host *load(trial *run, neap_job **job, neap_error *error)
{
    neap_stand_in stand_ins[NEAP_COUNT(shared_modules) + 1] = {{"job", neap_bytes_of(run->job_source)}};
    for (size_t i = 0; i < NEAP_COUNT(shared_modules); i++)
        stand_ins[i + 1] = (neap_stand_in){shared_modules[i][0], neap_bytes_of(shared_modules[i][1])};
    neap_lua_options options = {"job.lua", &run->clock, stand_ins, NEAP_COUNT(stand_ins),
                                .allocate = allocate};
    neap_host *host = neap_lua_load(&options, error);
    if (!host)
        return NULL;
    *job = neap_job_parse(neap_lua_descriptor(host), &(neap_job_options){.expand = true}, error);
    assert_non_null(*job);
    if (neap_lua_prepare(host, *job, error))
        return host;
    host->methods->destroy(host);
    neap_job_destroy(*job);
    return NULL;
}

static void settle(neap_container *container)
{
    while (!neap_container_is_done(container) && neap_container_step(container) <= 0)
        continue;
}

static void append(neap_cluster *cluster, const char *topic)
{
    neap_buffer headers = {0};
    neap_pairs_append(&headers, neap_bytes_of("tag"), neap_bytes_of("1"));
    neap_record record = {neap_bytes_of("ann"), neap_bytes_of("{\"pages\":[\"home\",1e999]}"),
                          .headers = neap_buffer_bytes(&headers)};
    neap_cluster_append(cluster, topic, &record);
    neap_buffer_free(&headers);
}

static void keep_output(void *output, const char *topic, const neap_record *record)
{
    (void)topic;
    neap_pairs_append(output, record->key, record->value);
}

static void reload(trial *run, neap_container *container)
{
    neap_job *job = NULL;
    heap.spared = true;
    neap_host *host = load(run, &job, &run->error);
    heap.spared = false;
    assert_non_null(host);
    (void)neap_container_reload(container, job, host, 0, &run->error);
}

/* Starts the job, gives it a message before and after a reload, and stops it. */
static void run_job(trial *run)
{
    neap_job *job = NULL;
    heap.spared = run->job_source == sink_job_source;
    neap_host *host = load(run, &job, &run->error);
    heap.spared = false;
    if (!host)
        return;
    neap_cluster *cluster = neap_cluster_create(1);
    append(cluster, "fed");
    append(cluster, "views");
    neap_container *container = neap_container_create(&(neap_container_options){
        job, host, neap_cluster_connect(cluster, job), .clock = &run->clock, .processor_id = "test"});
    settle(container);
    if (!neap_container_is_done(container))
        reload(run, container);
    append(cluster, "views");
    settle(container);
    neap_container_stop(container);
    settle(container);

    assert_true(neap_container_is_done(container));
    if (neap_container_failure(container))
        neap_error_set(&run->error, "%s", neap_container_failure(container));
    neap_cluster_take(cluster, "out", keep_output, &run->output);
    neap_container_destroy(container);
    neap_cluster_destroy(cluster);
}

static trial run_failing(const char *source, uint64_t fail_from, uint64_t fail_until)
{
    heap.count = 0;
    heap.fail_from = fail_from;
    heap.fail_until = fail_until;
    trial run = {.clock = {.manual = true}, .job_source = source};
    run_job(&run);
    assert_int_equal(heap.live_bytes, 0);
    return run;
}

/* Lua collects garbage and tries once more, so the least failure that a script can meet is two in a row. */
static void fail_each(const char *source, bool recovers)
{
    trial clean = run_failing(source, 0, 0);
    assert_string_equal(clean.error.message, "");
    assert_true(clean.output.size > 0);

    uint64_t total = heap.count, failed = 0;
    for (uint64_t first = 1; first <= total; first++) {
        trial run = run_failing(source, first, recovers ? first + 1 : UINT64_MAX);
        bool unchanged = neap_bytes_equal(neap_buffer_bytes(&run.output), neap_buffer_bytes(&clean.output));
        if (run.error.message[0] ? !strstr(run.error.message, "not enough memory") : !unchanged)
            fail_msg("allocation %llu of %llu: %s", (unsigned long long)first, (unsigned long long)total,
                     run.error.message[0] ? run.error.message : "the output changed, with no error");
        failed += run.error.message[0] != '\0';
        neap_buffer_free(&run.output);
    }
    assert_true(failed > total / 2);
    neap_buffer_free(&clean.output);
}

static void a_passing_shortage_fails_cleanly_or_changes_nothing(void **state)
{
    (void)state;
    fail_each(job_source, true);
}

static void a_lasting_shortage_fails_cleanly(void **state)
{
    (void)state;
    fail_each(job_source, false);
}

static void a_batch_task_meets_a_shortage_cleanly(void **state)
{
    (void)state;
    fail_each(sink_job_source, true);
}

static void discard(void *argument, neap_log_level level, neap_bytes message)
{
    (void)argument, (void)level, (void)message;
}

int main(void)
{
    neap_log_redirect(discard, NULL);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_passing_shortage_fails_cleanly_or_changes_nothing),
        cmocka_unit_test(a_lasting_shortage_fails_cleanly),
        cmocka_unit_test(a_batch_task_meets_a_shortage_cleanly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
