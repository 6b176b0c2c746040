/* A task that waits to hear about a topic, and all that can happen meanwhile. */
#include "simulation.h"

#define PAUSE_MS 15000

static sim_member *const first = &world.members[0], *const second = &world.members[1];

/* Two tasks, which have checkpointed messages 1 to 3. Messages 4 and 5 go to a new topic, and 6 to a known
 * one. */
static void begin(sim_setup setup)
{
    setup.exactly_once = sim_exactly_once;
    setup.routes = true;
    setup.partitions = 2;
    sim_begin(0, setup);
    sim_start(first, 0);
    for (int i = 0; i < 3; i++)
        sim_feed(MESSAGE_ADD, 0, i % 2, 0);
    sim_run_for(PAUSE_MS);
}

static void park(sim_kind kind)
{
    sim_faults(first)->hold_lookups = true;
    sim_feed(kind, 0, 0, 0);
    sim_run_for(0);
}

static void answer(void)
{
    sim_faults(first)->hold_lookups = false;
    sim_run_for(PAUSE_MS);
}

static int64_t checkpoint(int32_t task)
{
    return neap_cluster_checkpoint(world.cluster, sim_input_topics[0], task);
}

static void only_the_task_that_names_a_new_topic_waits(void)
{
    begin((sim_setup){0});
    world.calls = 0;
    park(MESSAGE_ADD);
    sim_feed(MESSAGE_ADD, 0, 0, 0);
    sim_feed(MESSAGE_ADD, 0, 1, 0);
    sim_run_for(PAUSE_MS);
    assert_int_equal(world.messages[4].results + world.messages[5].results, 0);
    assert_int_equal(world.messages[6].results, 1);
    assert_int_equal(checkpoint(0), 2);
    assert_int_equal(checkpoint(1), 2);

    answer();
    assert_int_equal(world.calls, 3);
    sim_check_ending();
}

static void refusal_repeats_no_other_output(bool batches)
{
    begin((sim_setup){.policy = "dead_letter", .batches = batches});
    for (int i = 0; i < 20; i++)
        sim_feed(i % 5 == 4 ? MESSAGE_POISON : MESSAGE_ADD, 0, 0, 0);
    sim_run_for(PAUSE_MS);
    for (int64_t id = 1; id <= world.message_count; id++)
        assert_int_equal(world.messages[id].results + world.messages[id].letters, 1);
    assert_true(sim_logged("offset 7: the topic '" SIM_MISSING_TOPIC "' does not exist"));
    assert_false(sim_logged("goes back"));
    sim_check_ending();
}

static void refused_process_is_undone_alone(void)
{
    refusal_repeats_no_other_output(false);
}

static void refused_put_is_undone_alone(void)
{
    refusal_repeats_no_other_output(true);
}

static void stop_waits_for_the_answer(void)
{
    begin((sim_setup){0});
    park(MESSAGE_ADD);
    neap_container_stop(first->container);
    first->deadline_ms = NEAP_AT_ONCE;
    sim_run_for(PAUSE_MS);
    assert_false(neap_container_is_done(first->container));
    assert_int_equal(checkpoint(0), 2);

    answer();
    sim_stop(first);
    assert_int_equal(world.messages[4].results, 1);
    sim_check_checkpoints();
}

static void refusal_after_a_reload_goes_back_to_the_checkpoint(void)
{
    begin((sim_setup){.policy = "dead_letter"});
    park(MESSAGE_POISON);
    assert_true(sim_reload(first, 0));
    answer();
    assert_true(sim_logged("Partition 0 goes back to its last checkpoint"));
    assert_int_equal(world.messages[4].letters, 1);
    sim_check_ending();
}

static void handover_does_not_wait_for_ever(void)
{
    begin((sim_setup){0});
    park(MESSAGE_ADD);
    sim_start(second, 1);
    sim_assign((int[]){1, 0});
    sim_run_for(PAUSE_MS);
    assert_int_equal(world.messages[4].results, 1);
    assert_int_equal(checkpoint(0), 3);
    answer();
    sim_check_ending();
}

static void topic_that_was_deleted_is_looked_up_again(void)
{
    begin((sim_setup){0});
    sim_feed(MESSAGE_ADD, 0, 0, 0);
    sim_run_for(PAUSE_MS);
    neap_cluster_withdraw(world.cluster, "results-1", true);
    sim_step(first);
    neap_cluster_withdraw(world.cluster, "results-1", false);
    park(MESSAGE_ADD);
    sim_run_for(PAUSE_MS);
    assert_int_equal(world.messages[5].results, 0);
    answer();
    sim_check_ending();
}

int sim_run_lookups(void)
{
    const struct CMUnitTest lookups[] = {
        HAZARD(only_the_task_that_names_a_new_topic_waits),
        HAZARD(refused_process_is_undone_alone),
        HAZARD(refused_put_is_undone_alone),
        HAZARD(stop_waits_for_the_answer),
        HAZARD(refusal_after_a_reload_goes_back_to_the_checkpoint),
        HAZARD(handover_does_not_wait_for_ever),
        HAZARD(topic_that_was_deleted_is_looked_up_again),
    };
    return cmocka_run_group_tests(lookups, NULL, NULL);
}
