/* The run loop over a producer that is slower than the tasks: each step finds room for only a few records. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "neap/container.h"
#include "neap/systems.h"
#include "neap/task.h"

enum { PARTITIONS = 2, BACKLOG = 1000, ROOM = 3, COMMIT_MS = 10, STEPS = 5 * COMMIT_MS };

static neap_cluster *cluster;
static neap_system *slow_system;
static neap_container *container;
static neap_clock manual_clock = {.manual = true};
static const neap_system_methods *memory_methods;
static int room;

static bool send_if_room(neap_system *system, neap_destination *destination, const neap_record *record)
{
    return room-- > 0 && memory_methods->send(system, destination, record);
}

static neap_outcome copy_message(neap_host *host, const neap_call_args *call, neap_raised *raised)
{
    (void)host;
    bool succeeded = call->kind != NEAP_CALL_PROCESS ||
                     neap_task_send(call->task, 0, NULL, call->records[0], &raised->error);
    return succeeded ? NEAP_OK : NEAP_RAISED;
}

static void attach(neap_host *host, neap_container *owner, const neap_job *job)
{
    (void)host, (void)owner, (void)job;
}

static void end_call(neap_host *host, const neap_call_args *call, bool accepted)
{
    (void)host, (void)call;
    assert_true(accepted);
}

static void forget_task(neap_host *host, neap_task *task)
{
    (void)host, (void)task;
}

static const char *code_hash(neap_host *host)
{
    (void)host;
    return "copy";
}

static size_t memory_bytes(neap_host *host)
{
    return sizeof *host;
}

static void destroy_host(neap_host *host)
{
    (void)host;
}

static int start(void **state)
{
    (void)state;
    static const neap_host_methods host_methods = {.attach = attach,
                                                   .call = copy_message,
                                                   .end_call = end_call,
                                                   .forget_task = forget_task,
                                                   .code_hash = code_hash,
                                                   .memory_bytes = memory_bytes,
                                                   .destroy = destroy_host};
    static neap_host host = {&host_methods};
    static neap_system_methods slow_methods;

    cluster = neap_cluster_create(PARTITIONS);
    for (int i = 0; i < PARTITIONS * BACKLOG; i++)
        neap_cluster_append(cluster, "in", &(neap_record){.partition = i % PARTITIONS});
    neap_error error;
    neap_job *job = neap_job_parse(
        neap_bytes_of("{\"version\": 1, \"name\": \"copy\", \"task\": \"copy\", \"inputs\": {\"in\": {}},"
                      " \"outputs\": {\"out\": {}}, \"config\": {\"task.commit.ms\": 10},"
                      " \"plan\": {\"methods\": [\"process\"]}}"),
        &(neap_job_options){0}, &error);
    assert_non_null(job);
    assert_int_equal(job->commit_ms, COMMIT_MS);

    slow_system = neap_cluster_connect(cluster, job);
    memory_methods = slow_system->methods;
    slow_methods = *memory_methods;
    slow_methods.send = send_if_room;
    slow_system->methods = &slow_methods;
    container = neap_container_create(&(neap_container_options){
        .job = job, .host = &host, .system = slow_system, .clock = &manual_clock, .processor_id = "slow"});
    return 0;
}

static int end(void **state)
{
    (void)state;
    neap_container_destroy(container);
    neap_cluster_destroy(cluster);
    return 0;
}

static void run_for_a_while(void)
{
    for (int step = 0; step < STEPS; step++, manual_clock.now_ms++) {
        room = ROOM;
        neap_container_step(container);
    }
}

static void checkpoints_go_on_during_a_backlog(void **state)
{
    (void)state;
    run_for_a_while();
    for (int32_t partition = 0; partition < PARTITIONS; partition++)
        assert_in_range(neap_cluster_checkpoint(cluster, "in", partition), 1, BACKLOG - 1);
}

static void handover_does_not_wait_for_another_tasks_backlog(void **state)
{
    (void)state;
    run_for_a_while();
    neap_cluster_assign(slow_system, &(int32_t){0}, 1);
    run_for_a_while();
    assert_int_equal(neap_container_task_count(container), 1);
    assert_in_range(neap_cluster_checkpoint(cluster, "in", 1), 1, BACKLOG - 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(checkpoints_go_on_during_a_backlog, start, end),
        cmocka_unit_test_setup_teardown(handover_does_not_wait_for_another_tasks_backlog, start, end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
