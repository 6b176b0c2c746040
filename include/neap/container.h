/* The run loop: one container's tasks, over a system, a host and a clock. One thread drives it.
 *
 * A driver calls neap_container_step until the container is done, and between steps waits for the returned
 * deadline, or the descriptor of the system or the network. It may stop or reload the container between any
 * two steps. */
#ifndef NEAP_CONTAINER_H
#define NEAP_CONTAINER_H

#include "neap/clock.h"
#include "neap/framing.h"
#include "neap/host.h"
#include "neap/metrics.h"
#include "neap/network.h"
#include "neap/system.h"

typedef struct {
    neap_job *job; /* The container takes over these four. */
    neap_host *host;
    neap_system *system;
    neap_network *network; /* May be NULL if the job makes no request. */
    const neap_clock *clock;
    const char *processor_id;
    const char *state_folder; /* NULL keeps local copies in unnamed temporary files. */
    bool stop_at_head;        /* The end of the inputs is not the end of the stream: --until caught-up. */
    bool has_no_registry;     /* Whatever the config names: a spec's network is only for the job's calls. */
} neap_container_options;

neap_container *neap_container_create(const neap_container_options *options);
/* Runs no stop step and writes nothing, so on a running container it is a crash. */
void neap_container_destroy(neap_container *container);

/* Does a bounded amount of what is due. Returns the monotonic time at which to step again: NEAP_NEVER, or
 * NEAP_AT_ONCE when there may be more to do. */
int64_t neap_container_step(neap_container *container);
/* Begins a clean stop, which further steps complete. Calls in progress first get task.drain.ms to end. */
void neap_container_stop(neap_container *container);
/* Whether some call waits for a reply, or sleeps. */
bool neap_container_has_calls(const neap_container *container);
bool neap_container_is_done(const neap_container *container);
/* The first error, which is already in the log; NULL unless the job has failed. */
const char *neap_container_failure(const neap_container *container);

/* For neap_busy_ratio: a driver on the machine's clock calls this with 0 after each step, and again after
 * each sleep. Returns the monotonic time by which to call again. */
int64_t neap_container_note_sleep(neap_container *container, int64_t slept_us);

/* For a reload that has just been loaded: what the registry has refused may have been mended since, and
 * the reload that it supersedes must not register its schemas. */
void neap_container_forget_refusals(neap_container *container);
/* Whether the topics or the schemas of `job`'s outputs are still being looked up, so that a reload to it
 * would be refused. The driver steps on meanwhile, and a descriptor announces the answer. */
bool neap_container_awaits_outputs(neap_container *container, const neap_job *job);
/* Whether that has made requests since the last step. Only a step sends them, so the driver must not sleep.
 */
bool neap_container_needs_step(const neap_container *container);
/* Before a reload: has tasks finish their calls in progress, and start no others, until the reload or its
 * refusal. While this is true the driver steps on, and asks again. */
bool neap_container_drain(neap_container *container);
/* Swaps in code that the driver has loaded, taking over `job` and `host` either way. On failure the old code
 * runs on, perhaps in a respawned host. Logs the result. `began_us` is neap_real_us before the loading. */
bool neap_container_reload(neap_container *container, neap_job *job, neap_host *host, int64_t began_us,
                           neap_error *error);
/* Logs and counts a reload whose code did not even load. */
void neap_container_refuse_reload(neap_container *container, const char *reason, int64_t began_us);

/* The code that runs now. */
const neap_job *neap_container_job(const neap_container *container);
neap_host *neap_container_host(const neap_container *container);

neap_metrics *neap_container_metrics(const neap_container *container);
const char *neap_container_processor_id(const neap_container *container);
/* The tasks assigned now, in order of partition. */
size_t neap_container_task_count(const neap_container *container);
neap_task *neap_container_task(const neap_container *container, size_t index);
/* The schema that a record names, for one that a task or a table was given. NULL if there is no such schema.
 */
const neap_schema *neap_container_schema(const neap_container *container, const neap_schema_id *id,
                                         neap_error *error);
/* The time against which messages' times are judged: the machine's, or a manual clock's if that is later. */
int64_t neap_container_real_ms(const neap_container *container);
/* The system's `partition_count` and `horizon`. */
int32_t neap_container_partition_count(const neap_container *container, int source);
int64_t neap_container_horizon(const neap_container *container, int32_t partition);

/* A recent picture of the container, for any thread. */
typedef struct {
    bool healthy; /* It has not failed. */
    bool ready;   /* It has its assignment, and every task is restored, and none is held or stalled. */
    char why_not_ready[768];
    /* The caller frees it. Secrets are masked, private parts are marked for neap_log_disclose, and absent
     * things are null:
     * {"job", "id", "processor_id", "guarantee", "state": "starting|running|stopping|stopped|failed",
     *  "started_ms", "code_hash", "messages_in", "messages_out", "errors", "lag",
     *  "watermark", "watermark_held_by": {"stream", "partition"},
     *  "last_reload": {"at_ms", "ok", "error", "pause_ms"},
     *  "tasks": [{"name", "partition", "state": "restoring|starting|running|retrying|held|ended|closing",
     *             "lag", "error", "watermark", "watermark_held_by", "restore": {"done", "total"},
     *             "inputs": [{"stream", "topic", "offset", "checkpoint", "lag"}]}]} */
    char *json;
} neap_status;

neap_status neap_container_status(neap_container *container);

#endif
