/* When records cross a repartition under at_least_once, where they wait for a checkpoint. */
#include "simulation.h"

#define LINGER_MS 100

static sim_member *const first = &world.members[0];

static void begin(sim_setup setup)
{
    setup.repartitions = true;
    setup.partitions = 2;
    setup.commit_ms = 5000;
    sim_begin(0, setup);
    sim_start(first, 0);
    sim_run_for(0);
}

static void add(int32_t task)
{
    sim_feed(MESSAGE_ADD, 0, task, 0);
    sim_run_for(0);
}

static bool has_crossed(int64_t id, sim_crossing crossing)
{
    neap_task *task = sim_host_task(neap_container_host(first->container), sim_crossing_target(id, crossing));
    return sim_stored(task, STORE_PROGRESS, SIM_CROSSING_MARK(crossing), id);
}

static int64_t checkpoint(int32_t task)
{
    return neap_cluster_checkpoint(world.cluster, sim_input_topics[0], task);
}

/* Message 1 is in a commit that is held, and task 0 has gone on to message 2. */
static void run_ahead_of_a_commit(void)
{
    sim_faults(first)->hold_commit = true;
    add(0);
    add(0);
}

static void end(void)
{
    *sim_faults(first) = (neap_faults){0};
    sim_check_ending();
    sim_end();
}

static void quiet_stream_crosses_twice_with_no_time_passing(void **state)
{
    (void)state;
    begin((sim_setup){0});
    add(0);
    assert_true(has_crossed(1, CROSSING_SECOND));
    end();
}

static void busy_stream_waits_for_no_interval(void **state)
{
    (void)state;
    begin((sim_setup){0});
    run_ahead_of_a_commit();
    *sim_faults(first) = (neap_faults){.hold_reads = true}; /* A backlog seems to be on its way. */
    sim_run_for(LINGER_MS - 1);
    assert_int_equal(checkpoint(0), 1);
    sim_run_for(1);
    assert_int_equal(checkpoint(0), 2);
    end();
}

static void ordinary_output_waits_for_no_commit(void **state)
{
    (void)state;
    begin((sim_setup){0});
    run_ahead_of_a_commit();
    assert_int_equal(world.messages[2].results, 1);
    assert_false(has_crossed(1, CROSSING_FIRST));
    end();
}

static void slow_commit_holds_a_backlog_back(void **state)
{
    (void)state;
    begin((sim_setup){.bulky = true});
    sim_faults(first)->hold_commit = true;
    for (int i = 0; i < 500; i++)
        sim_feed(MESSAGE_ADD, 0, i % 2, 0);
    sim_run_for(60000);
    /* 8 MiB for the commit in flight, and as much for the next. */
    int most_for_a_commit = (int)(8 * NEAP_MIB / SIM_LARGE_VALUE_BYTES) + 1;
    assert_in_range(world.calls, most_for_a_commit, 2 * most_for_a_commit);
    end();
}

static void parked_task_holds_up_only_its_own_records(void **state)
{
    (void)state;
    begin((sim_setup){.routes = true});
    run_ahead_of_a_commit();
    add(1);
    sim_faults(first)->hold_lookups = true;
    add(0); /* Message 4 names a new topic. */
    sim_faults(first)->hold_commit = false;
    sim_run_for(0);
    assert_true(has_crossed(3, CROSSING_FIRST));
    assert_int_equal(checkpoint(0), 1);
    end();
}

static void held_task_passes_on_what_it_sent_before(void **state)
{
    (void)state;
    begin((sim_setup){.policy = "hold"});
    sim_feed(MESSAGE_ADD, 0, 0, 0);
    sim_feed(MESSAGE_POISON, 0, 0, 0);
    sim_run_for(0);
    assert_true(sim_logged(SIM_SCRIPTED));
    assert_true(has_crossed(1, CROSSING_FIRST));
    sim_end();
}

static void commit_that_fails_or_is_in_doubt_repeats_nothing(void **state)
{
    (void)state;
    for (neap_commit_fate fate = NEAP_COMMIT_ABORTS; fate <= NEAP_COMMIT_UNKNOWN; fate++) {
        begin((sim_setup){0});
        sim_faults(first)->next_commit = fate;
        run_ahead_of_a_commit();
        sim_faults(first)->hold_commit = false;
        sim_run_for(0);
        assert_true(sim_logged("a checkpoint failed"));
        end();
    }
}

#define TEST(name) cmocka_unit_test_teardown(name, sim_explain_failure)

int sim_run_repartitions(void)
{
    const struct CMUnitTest repartitions[] = {
        TEST(quiet_stream_crosses_twice_with_no_time_passing),
        TEST(busy_stream_waits_for_no_interval),
        TEST(ordinary_output_waits_for_no_commit),
        TEST(slow_commit_holds_a_backlog_back),
        TEST(parked_task_holds_up_only_its_own_records),
        TEST(held_task_passes_on_what_it_sent_before),
        TEST(commit_that_fails_or_is_in_doubt_repeats_nothing),
    };
    return cmocka_run_group_tests(repartitions, NULL, NULL);
}
