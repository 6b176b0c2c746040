/* The real run loop and real local copies, over the memory system, with a job whose right result is known.
 *
 * The job counts messages by key, deletes counts and sets durable timers. Every call checks the state that it
 * finds against a plain model, so a wrong restore fails at the first message after it. There is one world at
 * a time, and all that happens in it follows from its seed. */
#ifndef SIMULATION_H
#define SIMULATION_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "faults.h"
#include "neap/container.h"
#include "neap/task.h"
#include "topics.h"

enum { SIM_INPUTS = 2, SIM_PARTITIONS = 6, SIM_KEYS = 8, SIM_MESSAGES = 4000, SIM_MEMBERS = 3 };
enum { SIM_FOLDERS = SIM_MEMBERS + 1 };
enum { STORE_COUNTS, STORE_PROGRESS };
/* What crosses a repartition: each message crosses the first and then the second, and its timer the first. */
typedef enum { CROSSING_FIRST, CROSSING_SECOND, CROSSING_TIMER, SIM_CROSSINGS } sim_crossing;
enum { SIM_SOURCES = SIM_INPUTS + 2 };
#define SIM_RETENTION_MS 100000 /* Of tombstones. */
#define SIM_TIMER_MS 3000       /* The longest that a timer waits. */
#define SIM_LARGE_VALUE_BYTES (48 * NEAP_KIB)
#define SIM_MISSING_TOPIC "nowhere"
#define SIM_CROSSING_MARK(crossing) ((char)('0' + (crossing)))
#define SIM_SCRIPTED "a scripted failure"

extern const char *const sim_input_topics[SIM_INPUTS];
extern const char *const sim_changelogs[2];

typedef struct {
    int32_t partitions;
    bool exactly_once, batches, stateless, upcoming;
    /* Sends name topics that must be looked up, and poison is sent to a missing one instead of raising. */
    bool routes;
    bool repartitions;                  /* Each sim_crossing leaves a mark in the task that it reaches. */
    bool bulky;                         /* What crosses is large. */
    bool marks_unloads;                 /* on_unload stores a mark, and sends a firing. */
    bool cramped;                       /* Large values and a tiny cache. */
    const char *policy, *on_offset_gap; /* NULL for "fail". */
    int commit_ms;                      /* 0 for 1000. */
} sim_setup;

typedef enum {
    MESSAGE_ADD,
    MESSAGE_DELETE,
    MESSAGE_TIMER,  /* Adds, and sets a timer. */
    MESSAGE_POISON, /* Does all that, and raises. */
    MESSAGE_IGNORED /* The test sees to it that the job starts after it. */
} sim_kind;

typedef struct {
    sim_kind kind;
    int input, key;
    int32_t partition;
    int64_t count_before, count_after;
    int64_t previous; /* The last message before it in its partition that changes state; 0 for none. */
    int results, letters, firings; /* How often each was seen in the output. */
} sim_message;

typedef struct {
    int64_t counts[SIM_KEYS];
    int64_t last, end;
} sim_partition;

typedef struct {
    neap_container *container; /* NULL while it is down. */
    neap_system *system;
    int folder;
    int64_t deadline_ms;
    bool frozen;
} sim_member;

typedef struct {
    sim_setup setup;
    uint64_t seed, random; /* The seed is 0 in a directed test. */
    int whim_percent;      /* How often a call retries, raises or makes a request of its own accord. */
    neap_clock clock;
    neap_cluster *cluster;
    char *root;
    neap_buffer log;
    sim_member members[SIM_MEMBERS];
    sim_message messages[SIM_MESSAGES + 1]; /* By id, from 1. */
    int64_t message_count;
    int calls; /* Of process and put. */
    sim_partition model[SIM_INPUTS][SIM_PARTITIONS];
} sim_world;

extern sim_world world;

/* world.c */

void sim_begin(uint64_t seed, sim_setup setup);
void sim_end(void);
/* A test's teardown. A test that passes ends its world, so one that is left has failed: this prints its log.
 */
int sim_explain_failure(void **state);
int sim_random(int bound);
bool sim_chance(int percent);
/* Adds to the log that a failure prints. */
__attribute__((format(printf, 1, 2))) void sim_note(const char *format, ...);
void sim_print_log(void);
bool sim_logged(const char *text);
#define sim_check(condition, ...)                                                                            \
    do {                                                                                                     \
        if (!(condition))                                                                                    \
            fail_msg(__VA_ARGS__);                                                                           \
    } while (0)

void sim_start(sim_member *member, int folder);
void sim_crash(sim_member *member);
/* Stops it cleanly, and expects no failure. */
void sim_stop(sim_member *member);
/* `failing_init` is as for sim_host_create. */
bool sim_reload(sim_member *member, int failing_init);
void sim_wipe_folder(int folder);
/* Gives each task to the member at its index. */
void sim_assign(const int *owners);
/* The member is stepped again soon, as after a wake-up. */
neap_faults *sim_faults(sim_member *member);
void sim_step(sim_member *member);
/* Steps members only when they ask for it, so a missing wake-up shows as work left undone. */
void sim_run_for(int64_t duration_ms);

/* model.c */

void sim_feed(sim_kind kind, int input, int32_t partition, int key);
/* The task that it reaches; -1 if the message has no such crossing. */
int32_t sim_crossing_target(int64_t id, sim_crossing crossing);
void sim_collect_output(void);
/* Every result has been seen, and under exactly_once no more than once. */
void sim_check_output(void);
void sim_check_checkpoints(void);
/* The running tasks are all the job's tasks, and their stores hold just what the model does. */
void sim_check_state(void);
/* Lets the job finish and checks all of that; then again after a restore into an empty folder. */
void sim_check_ending(void);

/* host.c */

/* With `failing_init` above 0, each init leaves a mark in the state and that one raises. */
neap_host *sim_host_create(int failing_init);
/* The task if its code is running, else NULL. */
neap_task *sim_host_task(neap_host *host, int32_t partition);
/* The number that a key's value starts with; 0 if it is absent. */
int64_t sim_stored(neap_task *task, int store, char kind, int64_t number);
int64_t sim_key_count(neap_task *task, int store);

/* chaos.c and hazards.c */

void sim_run_seed(uint64_t seed);
int sim_run_hazards(void);
/* The state of a directed test, and the function that plays it under both guarantees. */
typedef struct {
    void (*play)(void);
} sim_hazard;
extern bool sim_exactly_once;
void sim_play_hazard(void **state);
#define HAZARD(play)                                                                                         \
    ((struct CMUnitTest){#play, sim_play_hazard, NULL, sim_explain_failure, &(sim_hazard){play}})

/* lookups.c */

int sim_run_lookups(void);

/* repartitions.c */

int sim_run_repartitions(void);

#endif
