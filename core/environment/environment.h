/* What all parts of one container run in: its job, host, system, network and clock, the current step of the
 * run loop, and whether it is stopping. It belongs to the loop's thread; the constants may be read from any.
 */
#ifndef NEAP_ENVIRONMENT_H
#define NEAP_ENVIRONMENT_H

#include "neap/clock.h"
#include "neap/host.h"
#include "neap/metrics.h"
#include "neap/network.h"
#include "neap/schema_registry.h"
#include "neap/system.h"

/* What a reload replaces. */
typedef struct {
    neap_job *job;
    neap_host *host;
    struct neap_output *outputs; /* One block; see destinations.h. */
} neap_code;

typedef struct {
    /* Constants. */
    neap_job *first_job; /* The system reads it for as long as it lives. */
    neap_system *system;
    const neap_system_methods *io;
    neap_network *network;          /* May be NULL. */
    neap_schema_registry *registry; /* NULL unless the job names one. */
    const neap_clock *clock;
    neap_metrics *metrics;
    char *state_folder; /* NULL keeps local copies in temporary files. */
    bool atomic_output; /* A commit covers output too, so all tasks checkpoint, and go back, together. */
    bool stop_at_head;
    int64_t started_ms;

    neap_job *job; /* These three are the neap_code that runs now. */
    neap_host *host;
    struct neap_output *outputs;
    int32_t *partition_counts; /* By source. */

    int64_t now_ms, wall_ms; /* As of the start of the step. */
    int64_t real_ms;         /* The same of neap_container_real_ms. */
    int64_t deadline_ms;     /* For the next step. */
    bool interrupted;        /* The loop must see to something before the next message. */
    int64_t tick;            /* The neap_real_tick at which the turns began. */
    atomic_bool saving;      /* The loop waits for the disk. Any thread reads it. */

    bool stopping, done; /* One whose inputs end is done without stopping. */
    int64_t stop_by_ms;
    char *failure;
} neap_env;

/* Takes over the job, the host and the system. */
void neap_env_init(neap_env *env, neap_job *job, neap_host *host, neap_system *system,
                   const neap_clock *clock, const char *state_folder, bool stop_at_head);
/* Takes over the network. */
void neap_env_connect(neap_env *env, neap_network *network, bool with_registry);
/* The host and the system must be destroyed first. */
void neap_env_free(neap_env *env);
/* Takes over `next`, and gives the caller the code before. */
neap_code neap_env_swap_code(neap_env *env, neap_code next);
void neap_env_update_partition_counts(neap_env *env);

void neap_env_begin_step(neap_env *env);
/* The first takes in replies, at the start of a step. The second sends what the step has asked. */
void neap_env_poll_network(neap_env *env);
void neap_env_send_requests(neap_env *env);
/* At a reload or a stop, so that code that will not run registers no schema. A start or a parked send that
 * still needs a subject asks for it in each step, and so keeps its lookup. */
void neap_env_release_subjects(neap_env *env);
/* Makes the loop step again no later than `at_ms`. */
void neap_wake_at(neap_env *env, int64_t at_ms);
void neap_wake_in(neap_env *env, int64_t wait_ms);
void neap_wake_at_once(neap_env *env);
/* Whether `at_ms` has come; if not, the loop wakes for it. */
bool neap_is_due(neap_env *env, int64_t at_ms);
/* Ends the tasks' turns after the current call, until the scheduler begins the next ones. */
void neap_env_interrupt(neap_env *env);
void neap_env_begin_turns(neap_env *env);
/* After a call: interrupts the turns if they have had their time. */
void neap_env_note_call(neap_env *env);
void neap_env_note_saving(neap_env *env, bool saving);

/* These ask for a stop, which the loop carries out. The first error becomes the job's; all are logged. */
void neap_env_stop(neap_env *env);
__attribute__((format(printf, 2, 3))) void neap_env_fail(neap_env *env, const char *format, ...);
void neap_env_finish(neap_env *env);

/* Adds one to a counter that the status publisher has declared, which has one label unless that is NULL. */
void neap_env_count(neap_env *env, const char *name, const char *label, const char *value);

static inline bool neap_checkpoints_are_automatic(const neap_env *env)
{
    return env->job->commit_ms >= 0;
}

#endif
