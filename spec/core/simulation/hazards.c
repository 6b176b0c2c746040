/* Each known way to get silently wrong state, played out step by step. */
#include "simulation.h"

#define COMMIT_MS 1000
#define PAUSE_MS 15000 /* Outlasts the wait before a task restarts. */

static sim_member *const first = &world.members[0], *const second = &world.members[1];

bool sim_exactly_once;

static void begin(sim_setup setup)
{
    setup.exactly_once = sim_exactly_once;
    setup.partitions = setup.partitions ? setup.partitions : 1;
    sim_begin(0, setup);
}

static void add(int count)
{
    for (int i = 0; i < count; i++)
        sim_feed(MESSAGE_ADD, 0, 0, i % SIM_KEYS);
}

static int64_t checkpoint(int input)
{
    return neap_cluster_checkpoint(world.cluster, sim_input_topics[input], 0);
}

static void run_and_stop(int folder)
{
    sim_start(first, folder);
    sim_run_for(COMMIT_MS);
    sim_stop(first);
}

static void expect_failure(sim_member *member, const char *cause)
{
    sim_run_for(PAUSE_MS * 10);
    const char *failure = neap_container_failure(member->container);
    sim_check(failure && strstr(failure, cause), "expected a failure about '%s', not: %s", cause,
              failure ? failure : "none");
    assert_true(neap_container_is_done(member->container));
    sim_crash(member);
}

/* The first container stands still, and the second gets its task. */
static void take_over_from_frozen_owner(void)
{
    first->frozen = sim_faults(first)->hold_assignment = true;
    neap_cluster_expel(first->system);
    sim_start(second, 1);
    sim_assign((int[]){1});
}

static void frozen_owner_cannot_commit_its_old_checkpoint(void)
{
    begin((sim_setup){0});
    sim_start(first, 0);
    sim_run_for(COMMIT_MS);
    sim_faults(first)->hold_commit = true;
    add(3);
    sim_run_for(COMMIT_MS);
    assert_true(neap_cluster_is_committing(first->system));

    take_over_from_frozen_owner();
    add(5);
    sim_run_for(COMMIT_MS);
    int64_t reached = checkpoint(0);
    first->frozen = sim_faults(first)->hold_assignment = false;
    sim_run_for(0);
    sim_faults(first)->hold_commit = false;
    sim_run_for(PAUSE_MS);
    assert_int_equal(checkpoint(0), reached);
    sim_check_ending();
}

static void lost_task_writes_no_checkpoint_after_rejoining(void)
{
    begin((sim_setup){0});
    sim_start(first, 0);
    sim_run_for(COMMIT_MS);
    add(3);
    sim_run_for(0);

    take_over_from_frozen_owner();
    add(5);
    sim_run_for(COMMIT_MS);
    sim_stop(second);
    first->frozen = sim_faults(first)->hold_assignment = false;
    sim_faults(first)->hold_commit = true;
    sim_run_for(0);
    assert_false(neap_cluster_is_committing(first->system));

    sim_faults(first)->hold_commit = false;
    sim_assign((int[]){0});
    add(2);
    sim_check_ending();
}

static void revoke_waits_for_the_checkpoint_in_flight(void)
{
    begin((sim_setup){0});
    sim_start(first, 0);
    sim_start(second, 1);
    sim_run_for(COMMIT_MS);
    sim_faults(first)->hold_commit = true;
    add(3);
    sim_run_for(COMMIT_MS);
    sim_assign((int[]){1});
    sim_run_for(COMMIT_MS);
    assert_int_equal(neap_container_task_count(second->container), 0);

    sim_faults(first)->hold_commit = false;
    sim_check_ending();
    assert_int_equal(world.messages[1].results, 1);
}

static void checkpoint_names_every_partition_of_its_task(void)
{
    begin((sim_setup){0});
    add(1);
    run_and_stop(0);
    assert_int_equal(checkpoint(0), 1);
    assert_int_equal(checkpoint(1), 0);
}

/* A timer changes state and moves no offset, and a commit with no offset would not be fenced. */
static void frozen_owner_is_fenced_when_only_a_timer_fired(void)
{
    begin((sim_setup){0});
    add(2);
    sim_feed(MESSAGE_TIMER, 0, 0, 0);
    sim_start(first, 0);
    sim_run_for(COMMIT_MS);
    assert_int_equal(world.messages[3].firings, 0);

    take_over_from_frozen_owner();
    add(4);
    sim_run_for(SIM_TIMER_MS + COMMIT_MS);
    sim_stop(second);
    first->frozen = false;
    sim_run_for(2 * COMMIT_MS);
    sim_crash(first);
    sim_start(first, 2);
    sim_check_ending();
}

static void survive_commit(neap_commit_fate fate)
{
    begin((sim_setup){0});
    add(3);
    sim_start(first, 0);
    sim_run_for(COMMIT_MS);
    sim_faults(first)->next_commit = fate;
    add(5);
    sim_run_for(COMMIT_MS);
    assert_int_equal(sim_faults(first)->next_commit, NEAP_COMMIT_SUCCEEDS);
    add(2);
    sim_check_ending();
}

static void aborted_commit_restarts_the_task_from_its_checkpoint(void)
{
    survive_commit(NEAP_COMMIT_ABORTS);
    assert_int_equal(world.messages[4].results, world.setup.exactly_once ? 1 : 2);
}

static void commit_of_unknown_outcome_counts_nothing_twice(void)
{
    survive_commit(NEAP_COMMIT_UNKNOWN);
    assert_int_equal(world.messages[4].results, 1);
}

static void crash_between_commit_and_local_save_replays_the_tail(void)
{
    begin((sim_setup){0});
    add(3);
    run_and_stop(0);
    sim_start(first, 0);
    sim_run_for(COMMIT_MS);
    sim_faults(first)->hold_answer = true;
    add(2);
    sim_run_for(COMMIT_MS);
    assert_int_equal(checkpoint(0), 5);
    sim_crash(first);
    sim_start(first, 0);
    sim_run_for(0);
    assert_true(sim_logged("onto its local copy"));
    sim_check_ending();
}

static void lose_a_delivery(bool stateless)
{
    begin((sim_setup){.stateless = stateless});
    sim_start(first, 0);
    sim_run_for(COMMIT_MS);
    sim_faults(first)->lose_delivery = true;
    add(3);
    sim_run_for(0);
    assert_false(sim_faults(first)->lose_delivery);
    add(3);
    sim_check_ending();
}

static void no_checkpoint_passes_a_failed_delivery(void)
{
    lose_a_delivery(false);
}

static void no_checkpoint_passes_a_failed_delivery_without_state(void)
{
    lose_a_delivery(true);
}

static void stale_copy_is_rebuilt_once_tombstones_have_expired(void)
{
    begin((sim_setup){0});
    add(2);
    run_and_stop(0);
    sim_feed(MESSAGE_DELETE, 0, 0, 0);
    run_and_stop(1);
    sim_run_for(SIM_RETENTION_MS + 1);
    neap_cluster_compact(world.cluster, sim_changelogs[STORE_COUNTS]);
    sim_start(first, 0);
    sim_run_for(0);
    assert_true(sim_logged("deletes that it missed"));
    sim_check_ending();
}

static void old_copy_that_missed_nothing_is_kept(void)
{
    begin((sim_setup){0});
    add(2);
    run_and_stop(0);
    sim_run_for(SIM_RETENTION_MS + 1);
    sim_start(first, 0);
    sim_run_for(0);
    assert_false(sim_logged("restored"));
    sim_check_ending();
}

static void deleted_changelog_fails_the_job(void)
{
    begin((sim_setup){0});
    add(4);
    run_and_stop(0);
    neap_cluster_recreate(world.cluster, sim_changelogs[STORE_COUNTS]);
    add(1);
    for (int folder = 0; folder < 2; folder++) {
        sim_start(first, folder);
        expect_failure(first, sim_changelogs[STORE_COUNTS]);
    }
    assert_int_equal(checkpoint(0), 4);
}

static void truncated_changelog_fails_the_job(void)
{
    begin((sim_setup){0});
    add(4);
    run_and_stop(0);
    neap_cluster_truncate(world.cluster, sim_changelogs[STORE_COUNTS], 0, 3);
    sim_start(first, 1);
    expect_failure(first, sim_changelogs[STORE_COUNTS]);
}

/* The job is started over under its old name, and its new changelog grows past where the old copy ends. */
static void copy_of_an_earlier_changelog_is_not_trusted(void)
{
    begin((sim_setup){0});
    add(SIM_KEYS);
    run_and_stop(0);

    neap_cluster_recreate(world.cluster, "sim-1-" NEAP_TIMER_STORE "-changelog");
    for (int i = 0; i < 2; i++) {
        neap_cluster_recreate(world.cluster, sim_changelogs[i]);
        neap_cluster_recreate(world.cluster, sim_input_topics[i]);
    }
    memset(world.model, 0, sizeof world.model);
    for (int run = 0; run < 6; run++) {
        for (int key = 0; key < SIM_KEYS; key++)
            sim_feed(MESSAGE_ADD, 1, 0, key);
        run_and_stop(1);
    }
    sim_start(first, 0);
    sim_run_for(0);
    assert_true(sim_logged("the checkpoint does not name it"));
    sim_check_ending();
}

static void expired_offsets_are_found_in_the_changelog(void)
{
    begin((sim_setup){0});
    add(5);
    run_and_stop(0);
    for (int folder = 0; folder < 2; folder++) {
        for (int input = 0; input < SIM_INPUTS; input++)
            neap_cluster_reset(world.cluster, sim_input_topics[input], 0, NEAP_NO_OFFSET);
        add(2);
        run_and_stop(folder);
    }
    sim_start(first, 0);
    sim_check_ending();
    assert_int_equal(world.messages[1].results, 1);
}

static void offsets_that_an_operator_moved_keep_the_state(void)
{
    begin((sim_setup){0});
    add(3);
    run_and_stop(0);
    sim_feed(MESSAGE_IGNORED, 0, 0, 0);
    neap_cluster_reset(world.cluster, "a", 0, 4);
    add(2);
    sim_start(first, 0);
    sim_check_ending();
}

static void job_with_state_stops_when_partitions_grow(void)
{
    begin((sim_setup){0});
    add(3);
    sim_start(first, 0);
    sim_run_for(COMMIT_MS);
    neap_cluster_grow(world.cluster, "a", 2);
    expect_failure(first, "partition count");
    sim_start(first, 1);
    expect_failure(first, "partition count");
}

static void job_without_state_picks_up_new_partitions(void)
{
    begin((sim_setup){.stateless = true});
    add(3);
    sim_start(first, 0);
    sim_run_for(COMMIT_MS);
    world.setup.partitions = 2;
    for (int input = 0; input < SIM_INPUTS; input++) {
        neap_cluster_grow(world.cluster, sim_input_topics[input], 2);
        sim_feed(MESSAGE_ADD, input, 1, 0);
        sim_run_for(COMMIT_MS);
    }
    sim_check_ending();
}

static void upcoming_start_survives_a_crash_before_the_first_checkpoint(void)
{
    begin((sim_setup){.upcoming = true});
    sim_feed(MESSAGE_IGNORED, 0, 0, 0);
    sim_start(first, 0);
    sim_run_for(0);
    add(3);
    sim_crash(first);
    sim_start(first, 0);
    sim_check_ending();
}

static void checkpoint_below_the_log_fails_unless_told_otherwise(void)
{
    begin((sim_setup){0});
    add(2);
    run_and_stop(0);
    sim_feed(MESSAGE_IGNORED, 0, 0, 0);
    neap_cluster_truncate(world.cluster, "a", 0, 3);
    add(2);
    sim_start(first, 0);
    expect_failure(first, "on_offset_gap");
    assert_int_equal(checkpoint(0), 2);

    world.setup.on_offset_gap = "oldest";
    sim_start(first, 0);
    sim_check_ending();
}

static void second_container_may_join_during_a_restore(void)
{
    begin((sim_setup){.partitions = 2});
    for (int i = 0; i < 20; i++)
        sim_feed(MESSAGE_ADD, 0, i % 2, i % SIM_KEYS);
    run_and_stop(0);
    sim_start(first, 1);
    sim_faults(first)->hold_reads = true;
    sim_run_for(COMMIT_MS);
    sim_start(second, 2);
    sim_assign((int[]){0, 1});
    sim_run_for(0);
    assert_non_null(sim_host_task(neap_container_host(second->container), 1));
    sim_faults(first)->hold_reads = false;
    sim_check_ending();
}

static void full_producer_slows_the_job_and_loses_nothing(void)
{
    begin((sim_setup){0});
    sim_start(first, 0);
    sim_run_for(COMMIT_MS);
    sim_faults(first)->producer_full = true;
    add(20);
    sim_run_for(30 * COMMIT_MS);
    assert_true(checkpoint(0) <= 0);
    sim_faults(first)->producer_full = false;
    sim_check_ending();
    assert_int_equal(world.messages[1].results, 1);
}

static void reload_before_a_commit_keeps_its_output_with_its_state(void)
{
    begin((sim_setup){.marks_unloads = true});
    sim_start(first, 0);
    sim_run_for(COMMIT_MS);
    sim_faults(first)->producer_full = true;
    add(1);
    sim_run_for(2 * COMMIT_MS); /* Its snapshot waits behind its output. */
    assert_true(sim_reload(first, 0));
    *sim_faults(first) = (neap_faults){.hold_answer = true};
    sim_run_for(0);
    assert_int_equal(checkpoint(0), 1);
    sim_crash(first);

    sim_start(first, 0);
    sim_run_for(COMMIT_MS);
    sim_collect_output();
    neap_task *task = sim_host_task(neap_container_host(first->container), 0);
    assert_int_equal(world.messages[0].firings, 1);
    if (world.setup.exactly_once)
        assert_int_equal(sim_stored(task, STORE_PROGRESS, 'u', 0), 1);
}

void sim_play_hazard(void **state)
{
    for (int guarantee = 0; guarantee < 2; guarantee++) {
        sim_exactly_once = guarantee;
        ((const sim_hazard *)*state)->play();
        sim_end();
    }
}

int sim_run_hazards(void)
{
    const struct CMUnitTest hazards[] = {
        HAZARD(frozen_owner_cannot_commit_its_old_checkpoint),
        HAZARD(lost_task_writes_no_checkpoint_after_rejoining),
        HAZARD(revoke_waits_for_the_checkpoint_in_flight),
        HAZARD(checkpoint_names_every_partition_of_its_task),
        HAZARD(frozen_owner_is_fenced_when_only_a_timer_fired),
        HAZARD(aborted_commit_restarts_the_task_from_its_checkpoint),
        HAZARD(commit_of_unknown_outcome_counts_nothing_twice),
        HAZARD(crash_between_commit_and_local_save_replays_the_tail),
        HAZARD(no_checkpoint_passes_a_failed_delivery),
        HAZARD(no_checkpoint_passes_a_failed_delivery_without_state),
        HAZARD(stale_copy_is_rebuilt_once_tombstones_have_expired),
        HAZARD(old_copy_that_missed_nothing_is_kept),
        HAZARD(deleted_changelog_fails_the_job),
        HAZARD(truncated_changelog_fails_the_job),
        HAZARD(copy_of_an_earlier_changelog_is_not_trusted),
        HAZARD(expired_offsets_are_found_in_the_changelog),
        HAZARD(offsets_that_an_operator_moved_keep_the_state),
        HAZARD(job_with_state_stops_when_partitions_grow),
        HAZARD(job_without_state_picks_up_new_partitions),
        HAZARD(upcoming_start_survives_a_crash_before_the_first_checkpoint),
        HAZARD(checkpoint_below_the_log_fails_unless_told_otherwise),
        HAZARD(second_container_may_join_during_a_restore),
        HAZARD(full_producer_slows_the_job_and_loses_nothing),
        HAZARD(reload_before_a_commit_keeps_its_output_with_its_state),
    };
    return cmocka_run_group_tests(hazards, NULL, NULL);
}
