/* Containers, their folders, the clock and the log. */
#include "simulation.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "folders.h"

#define LOG_TAIL_BYTES 6000
#define STEP_LIMIT 20000

sim_world world;
const char *const sim_input_topics[SIM_INPUTS] = {"a", "b"};
const char *const sim_changelogs[2] = {"sim-1-counts-changelog", "sim-1-progress-changelog"};

int sim_random(int bound)
{
    uint64_t mixed = world.random += 0x9e3779b97f4a7c15;
    mixed = (mixed ^ mixed >> 31) * 0xd6e8feb86659fd93;
    return (int)((mixed >> 32) % (uint64_t)bound);
}

bool sim_chance(int percent)
{
    return sim_random(100) < percent;
}

void sim_note(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    neap_buffer_printf(&world.log, "%7" PRId64 "  ", world.clock.now_ms % 10000000);
    neap_buffer_vprintf(&world.log, format, arguments);
    neap_buffer_printf(&world.log, "\n");
    va_end(arguments);
}

static const sim_member *stepping;

static void capture_log(void *argument, neap_log_level level, neap_bytes message)
{
    (void)argument;
    (void)level;
    sim_note("  [%d] %.*s", stepping ? (int)(stepping - world.members) : -1, (int)message.size, message.data);
}

void sim_print_log(void)
{
    bool whole = getenv("NEAP_SEED") || world.log.size < LOG_TAIL_BYTES;
    const sim_setup *setup = &world.setup;
    if (world.log.data)
        (void)fputs(world.log.data + (whole ? 0 : world.log.size - LOG_TAIL_BYTES), stderr);
    (void)fprintf(stderr, "The job: %d tasks, %s, %s, task.on.error=%s, task.commit.ms=%d%s%s%s%s.\n",
                  setup->partitions, setup->exactly_once ? "exactly_once" : "at_least_once",
                  setup->batches ? "put" : "process", setup->policy, setup->commit_ms,
                  setup->stateless ? ", no state" : "", setup->cramped ? ", a tiny cache" : "",
                  setup->routes ? ", routed sends" : "", setup->repartitions ? ", repartitions" : "");
    if (world.seed)
        (void)fprintf(
            stderr, "Seed %" PRIu64 " failed. Run it alone, with its whole log, by NEAP_SEED=%" PRIu64 ".\n",
            world.seed, world.seed);
}

bool sim_logged(const char *text)
{
    return world.log.data && strstr(world.log.data, text);
}

void sim_begin(uint64_t seed, sim_setup setup)
{
    memset(&world, 0, sizeof world);
    world.setup = setup;
    world.setup.policy = setup.policy ? setup.policy : "fail";
    world.setup.commit_ms = setup.commit_ms ? setup.commit_ms : 1000;
    world.seed = seed;
    world.random = seed << 32;
    world.clock = (neap_clock){.manual = true, .now_ms = 1700000000000};
    world.cluster = neap_cluster_create(setup.partitions);
    neap_cluster_withdraw(world.cluster, SIM_MISSING_TOPIC, true);
    neap_cluster_expire_tombstones(world.cluster, &world.clock, SIM_RETENTION_MS);
    /* In memory where that is possible, since every checkpoint waits for the disk. */
    world.root =
        neap_format("%s/neap-simulation-XXXXXX", access("/dev/shm", W_OK) == 0 ? "/dev/shm" : "/tmp");
    assert_non_null(mkdtemp(world.root));
    neap_log_redirect(capture_log, NULL);
}

static char *folder_path(int folder)
{
    return neap_format("%s/%d", world.root, folder);
}

void sim_wipe_folder(int folder)
{
    char *path = folder_path(folder);
    sim_note("folder %d is wiped", folder);
    (void)folder_remove(path);
    free(path);
}

void sim_end(void)
{
    assert_int_equal(folder_remove(world.root), 0);
    /* A failed check may have jumped out of the middle of a step, and such a container cannot be touched. */
    for (int i = 0; i < SIM_MEMBERS && !stepping; i++)
        if (world.members[i].container)
            sim_crash(&world.members[i]);
    if (!stepping)
        neap_cluster_destroy(world.cluster);
    stepping = NULL;
    neap_log_redirect(NULL, NULL);
    neap_buffer_free(&world.log);
    free(world.root);
    world.root = NULL;
}

int sim_explain_failure(void **state)
{
    (void)state;
    if (world.root) {
        sim_print_log();
        sim_end();
    }
    return 0;
}

static neap_job *create_job(void)
{
    const sim_setup *setup = &world.setup;
    char *input = neap_format("{\"offset_default\": \"%s\", \"on_offset_gap\": \"%s\"}",
                              setup->upcoming ? "upcoming" : "oldest",
                              setup->on_offset_gap ? setup->on_offset_gap : "fail");
    char *text = neap_format(
        "{\"version\": 1, \"name\": \"sim\", \"task\": \"counter\", \"inputs\": {\"a\": %s, \"b\": %s},"
        " \"outputs\": {\"firings\": {}, \"letters\": {}, \"results\": {}}, \"stores\": {%s},"
        " \"config\": {\"job.guarantee\": \"%s\", \"task.commit.ms\": %d, \"task.on.error\": \"%s\","
        " \"task.dead.letter.stream\": \"letters\", \"task.batch.size\": 7, \"state.cache.mb\": %d,"
        " \"reload.probation.ms\": 2000}, \"plan\": {\"methods\": [\"init\", \"flush\", \"%s\"%s],"
        " \"repartitions\": [%s]}}",
        input, input, setup->stateless ? "" : "\"counts\": {}, \"progress\": {}",
        setup->exactly_once ? "exactly_once" : "at_least_once", setup->commit_ms, setup->policy,
        setup->cramped ? 1 : 64, setup->batches ? "put" : "process", setup->stateless ? "" : ", \"on_timer\"",
        setup->repartitions ? "{\"id\": \"first\"}, {\"id\": \"second\"}" : "");
    neap_error error;
    neap_job *job = neap_job_parse(neap_bytes_of(text), &(neap_job_options){0}, &error);
    free(text);
    free(input);
    sim_check(job, "%s", error.message);
    return job;
}

static int number_of(const sim_member *member)
{
    return (int)(member - world.members);
}

void sim_start(sim_member *member, int folder)
{
    sim_note("container %d starts in folder %d", number_of(member), folder);
    char *path = folder_path(folder);
    (void)mkdir(path, 0700);
    neap_job *job = create_job();
    *member = (sim_member){
        .system = neap_cluster_connect(world.cluster, job), .folder = folder, .deadline_ms = NEAP_AT_ONCE};
    member->container = neap_container_create(&(neap_container_options){.job = job,
                                                                        .host = sim_host_create(0),
                                                                        .system = member->system,
                                                                        .clock = &world.clock,
                                                                        .processor_id = "simulated",
                                                                        .state_folder = path});
    sim_faults(member)->slow_lookups = world.setup.routes;
    free(path);
}

void sim_crash(sim_member *member)
{
    sim_note("container %d is gone", number_of(member));
    neap_container_destroy(member->container);
    *member = (sim_member){0};
}

void sim_stop(sim_member *member)
{
    sim_note("container %d is asked to stop", number_of(member));
    neap_container_stop(member->container);
    member->deadline_ms = NEAP_AT_ONCE;
    sim_run_for(0);
    const char *failure = neap_container_failure(member->container);
    sim_check(!failure, "the job failed: %s", failure);
    sim_check(neap_container_is_done(member->container), "container %d did not stop", number_of(member));
    sim_crash(member);
}

bool sim_reload(sim_member *member, int failing_init)
{
    sim_note("container %d reloads %s code", number_of(member), failing_init ? "bad" : "good");
    neap_error error;
    stepping = member;
    bool reloaded = neap_container_reload(member->container, create_job(), sim_host_create(failing_init),
                                          neap_real_us(), &error);
    stepping = NULL;
    member->deadline_ms = NEAP_AT_ONCE;
    return reloaded;
}

void sim_assign(const int *owners)
{
    for (int i = 0; i < SIM_MEMBERS; i++) {
        int32_t tasks[SIM_PARTITIONS];
        size_t count = 0;
        for (int32_t task = 0; task < world.setup.partitions; task++)
            if (owners[task] == i && world.members[i].container) {
                sim_note("task %d goes to container %d", task, i);
                tasks[count++] = task;
            }
        if (world.members[i].container)
            neap_cluster_assign(world.members[i].system, tasks, count);
    }
}

neap_faults *sim_faults(sim_member *member)
{
    member->deadline_ms = NEAP_AT_ONCE;
    return neap_cluster_faults(member->system);
}

static bool can_step(const sim_member *member)
{
    return member->container && !member->frozen && !neap_container_is_done(member->container);
}

void sim_step(sim_member *member)
{
    if (!can_step(member))
        return;
    stepping = member;
    member->deadline_ms = neap_container_step(member->container);
    stepping = NULL;
}

/* Returns the next deadline. */
static int64_t run_until_idle(void)
{
    for (int round = 0; round < STEP_LIMIT; round++) {
        int64_t next_ms = NEAP_NEVER;
        for (sim_member *member = world.members; member < world.members + SIM_MEMBERS; member++) {
            if (!can_step(member))
                continue;
            if (member->deadline_ms <= world.clock.now_ms ||
                member->system->methods->wake_in_ms(member->system) == 0) {
                sim_step(member);
                next_ms = NEAP_AT_ONCE;
            }
            next_ms = neap_time_earlier(next_ms, member->deadline_ms);
        }
        if (next_ms != NEAP_AT_ONCE)
            return next_ms;
    }
    fail_msg("a container spins: %d steps, and it still asks for more", STEP_LIMIT);
    return NEAP_NEVER;
}

void sim_run_for(int64_t duration_ms)
{
    int64_t end_ms = world.clock.now_ms + duration_ms;
    for (int64_t next_ms; (next_ms = run_until_idle()) <= end_ms;)
        world.clock.now_ms = next_ms;
    world.clock.now_ms = end_ms;
    sim_collect_output();
}
