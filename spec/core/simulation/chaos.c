/* One seeded run: a random job meets random trouble, and must still end with the model's result. */
#include "simulation.h"

#define ROUNDS 400

static int owners[SIM_PARTITIONS];

static int number_of(const sim_member *member)
{
    return (int)(member - world.members);
}

static bool drops_failures(void)
{
    return strcmp(world.setup.policy, "skip") == 0 || strcmp(world.setup.policy, "dead_letter") == 0;
}

static void feed(sim_member *member)
{
    (void)member;
    for (int left = 1 + sim_random(sim_chance(10) ? 30 : 4); left > 0; left--) {
        sim_kind kind = MESSAGE_ADD;
        if (sim_chance(20))
            kind = MESSAGE_DELETE;
        else if (!world.setup.stateless && sim_chance(10))
            kind = MESSAGE_TIMER;
        else if (drops_failures() && sim_chance(8))
            kind = MESSAGE_POISON;
        int input = sim_random(SIM_INPUTS);
        int32_t partition = sim_random(world.setup.partitions);
        sim_feed(kind, input, partition, sim_random(SIM_KEYS));
    }
}

static void pass_time(sim_member *member)
{
    (void)member;
    world.clock.now_ms += sim_random(sim_chance(20) ? 3000 : 100);
}

static bool is_awake(const sim_member *member)
{
    return member->container && !member->frozen;
}

/* Moves the tasks that have no working owner, and each of the others with the given chance. */
static void rebalance(int move_percent)
{
    int awake[SIM_MEMBERS], count = 0;
    for (int i = 0; i < SIM_MEMBERS; i++)
        if (is_awake(&world.members[i]))
            awake[count++] = i;
    for (int32_t task = 0; task < world.setup.partitions; task++)
        if (owners[task] < 0 || !is_awake(&world.members[owners[task]]) || sim_chance(move_percent))
            owners[task] = count > 0 ? awake[sim_random(count)] : -1;
    sim_assign(owners);
}

static void move_tasks(sim_member *member)
{
    (void)member;
    rebalance(40);
}

static bool is_folder_in_use(int folder)
{
    for (int i = 0; i < SIM_MEMBERS; i++)
        if (world.members[i].container && world.members[i].folder == folder)
            return true;
    return false;
}

/* Any free folder, so that it often holds copies that went stale while other containers had their tasks. */
static void start(sim_member *member)
{
    int folder;
    do
        folder = sim_random(SIM_FOLDERS);
    while (is_folder_in_use(folder));
    if (sim_chance(15))
        sim_wipe_folder(folder);
    sim_start(member, folder);
    rebalance(30);
}

static void crash(sim_member *member)
{
    sim_crash(member);
    if (sim_chance(50))
        start(member);
    else
        rebalance(0);
}

static void stop(sim_member *member)
{
    sim_note("container %d is asked to stop", number_of(member));
    neap_container_stop(member->container);
}

/* It will wake with no idea that others have had its tasks. */
static void freeze(sim_member *member)
{
    sim_note("container %d freezes and is expelled", number_of(member));
    member->frozen = true;
    sim_faults(member)->hold_assignment = sim_chance(70);
    neap_cluster_expel(member->system);
    rebalance(0);
}

static void thaw(sim_member *member)
{
    sim_note("container %d wakes", number_of(member));
    member->frozen = false;
    rebalance(30);
}

static void lose_assignment(sim_member *member)
{
    sim_note("container %d is expelled, and joins again", number_of(member));
    neap_cluster_expel(member->system);
    rebalance(20);
}

static void add_trouble(sim_member *member)
{
    neap_faults *faults = sim_faults(member);
    const struct {
        const char *name;
        bool *flag;
    } troubles[] = {{"locate", &faults->hold_locate},     {"commit", &faults->hold_commit},
                    {"answer", &faults->hold_answer},     {"assignment", &faults->hold_assignment},
                    {"reads", &faults->hold_reads},       {"producer", &faults->producer_full},
                    {"delivery", &faults->lose_delivery}, {"lookups", &faults->hold_lookups}};
    int chosen = sim_random(NEAP_COUNT(troubles));
    sim_note("container %d has trouble with its %s", number_of(member), troubles[chosen].name);
    *troubles[chosen].flag = true;
}

static void doom_commit(sim_member *member)
{
    bool aborts = sim_chance(50);
    sim_note("container %d's next commit %s", number_of(member),
             aborts ? "aborts" : "has an unknown outcome");
    sim_faults(member)->next_commit = aborts ? NEAP_COMMIT_ABORTS : NEAP_COMMIT_UNKNOWN;
}

static void end_holds(sim_member *member)
{
    neap_faults *faults = sim_faults(member);
    sim_note("container %d's waits end", number_of(member));
    *faults = (neap_faults){.slow_lookups = faults->slow_lookups,
                            .lose_delivery = faults->lose_delivery,
                            .next_commit = faults->next_commit,
                            .batch_records = (size_t)sim_random(5)};
}

static void reload(sim_member *member)
{
    int running = 0;
    for (int32_t task = 0; task < world.setup.partitions; task++)
        running += sim_host_task(neap_container_host(member->container), task) != NULL;
    if (running == 0 || sim_chance(60)) {
        (void)sim_reload(member, 0);
        return;
    }
    /* A task whose old code does not stop cleanly restarts by itself, and the bad init might not be reached.
     */
    int whim_percent = world.whim_percent;
    world.whim_percent = 0;
    sim_check(!sim_reload(member, 1 + sim_random(running)), "a reload whose init raises was accepted");
    world.whim_percent = whim_percent;
}

static void compact(sim_member *member)
{
    (void)member;
    if (sim_chance(40))
        world.clock.now_ms += SIM_RETENTION_MS + 1;
    sim_note("the changelogs are compacted");
    neap_cluster_compact(world.cluster, "sim-1-" NEAP_TIMER_STORE "-changelog");
    for (size_t i = 0; i < NEAP_COUNT(sim_changelogs); i++)
        neap_cluster_compact(world.cluster, sim_changelogs[i]);
}

/* Only a changelog can stand in for offsets that are gone, and an operator's reset drops their metadata. */
static void forget_offset(sim_member *member)
{
    (void)member;
    const char *topic = sim_input_topics[sim_random(SIM_INPUTS)];
    int32_t partition = sim_random(world.setup.partitions);
    bool expires = !world.setup.stateless && sim_chance(60);
    sim_note("the offset of task %d in '%s' %s", partition, topic,
             expires ? "expires" : "is set to what it was");
    neap_cluster_reset(world.cluster, topic, partition,
                       expires ? NEAP_NO_OFFSET : neap_cluster_checkpoint(world.cluster, topic, partition));
}

static const struct {
    int weight;
    void (*happen)(sim_member *member);
} events[] = {{330, sim_step},   {170, feed},  {130, pass_time}, {70, end_holds},      {45, add_trouble},
              {20, doom_commit}, {20, reload}, {20, move_tasks}, {7, lose_assignment}, {12, crash},
              {5, stop},         {8, freeze},  {10, compact},    {15, forget_offset}};

static void happen(sim_member *member)
{
    int total = 0;
    for (size_t i = 0; i < NEAP_COUNT(events); i++)
        total += events[i].weight;
    size_t chosen = 0;
    for (int left = sim_random(total); left >= events[chosen].weight; chosen++)
        left -= events[chosen].weight;
    events[chosen].happen(member);
}

/* Trouble may end a container, but never with a complaint about its state. */
static void clear_away(sim_member *member)
{
    static const char *const fair_causes[] = {SIM_SCRIPTED, "some output was not delivered",
                                              "task.shutdown.ms"};
    if (!member->container || !neap_container_is_done(member->container))
        return;
    const char *failure = neap_container_failure(member->container);
    bool fair = !failure;
    for (size_t i = 0; i < NEAP_COUNT(fair_causes) && !fair; i++)
        fair = strstr(failure, fair_causes[i]) != NULL;
    sim_check(fair, "the job failed: %s", failure);
    crash(member);
}

static void play_round(int member_count)
{
    sim_member *member = &world.members[sim_random(member_count)];
    if (!member->container && sim_chance(20))
        start(member);
    else if (member->frozen && sim_chance(10))
        thaw(member);
    else if (is_awake(member))
        happen(member);

    member = &world.members[sim_random(member_count)];
    if (sim_chance(70))
        sim_step(member);
    for (int i = 0; i < member_count; i++)
        clear_away(&world.members[i]);
    sim_collect_output();
}

static void calm_down(int member_count)
{
    sim_note("all trouble ends");
    world.whim_percent = 0;
    for (sim_member *member = world.members; member < world.members + member_count; member++) {
        member->frozen = false;
        if (member->container)
            *sim_faults(member) = (neap_faults){.slow_lookups = world.setup.routes};
    }
    rebalance(0);
    sim_run_for(SIM_TIMER_MS);
    for (sim_member *member = world.members; member < world.members + member_count; member++) {
        clear_away(member);
        if (!member->container)
            start(member);
    }
    sim_run_for(SIM_TIMER_MS);
    /* This frees the tasks that are held. */
    for (sim_member *member = world.members; member < world.members + member_count; member++)
        sim_check(sim_reload(member, 0), "a good reload was refused");
    /* And this makes each of them commit its offsets, which may have expired. */
    for (int32_t task = 0; task < world.setup.partitions; task++)
        sim_feed(MESSAGE_ADD, 0, task, 0);
}

void sim_run_seed(uint64_t seed)
{
    static const char *const policies[] = {"fail", "skip", "dead_letter", "hold"};
    static const int intervals_ms[] = {200, 1000, 5000};
    /* Taken from the seed's digits, so that a run of seeds meets every kind of job. */
    sim_setup setup = {.exactly_once = seed % 2,
                       .batches = seed / 2 % 2,
                       .policy = policies[seed / 4 % 4],
                       .commit_ms = intervals_ms[seed % 3],
                       .partitions = (int32_t)(1 + seed % 5),
                       .stateless = seed % 7 == 0,
                       .routes = seed / 16 % 2,
                       .repartitions = seed % 7 != 0 && seed / 32 % 2,
                       .cramped = seed % 11 == 0};
    sim_begin(seed, setup);
    int member_count = 1 + sim_random(SIM_MEMBERS);
    world.whim_percent = sim_random(12);

    memset(owners, -1, sizeof owners);
    start(&world.members[0]);
    for (int round = 0; round < ROUNDS; round++)
        play_round(member_count);
    calm_down(member_count);
    sim_check_ending();
    sim_end();
}
