#include "waiting.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "checkpoint.h"
#include "outbox.h"
#include "snapshot.h"

#define SHORTEST_MS 1000 /* Anything quicker is only work under way. */
#define NOTICE_MS 5000
#define REMINDER_MS 60000

typedef struct neap_waiting {
    bool waits;
    neap_wait longest;
    /* By cause. */
    int64_t remind_at_ms[NEAP_WAIT_CAUSES];
    bool noticed[NEAP_WAIT_CAUSES];
    bool stalled;
} neap_waiting;

const char *neap_wait_name(neap_wait_cause cause)
{
    static const char *const names[NEAP_WAIT_CAUSES] = {[NEAP_WAIT_BROKER] = "broker",
                                                        [NEAP_WAIT_REPLICAS] = "replicas",
                                                        [NEAP_WAIT_QUOTA] = "quota",
                                                        [NEAP_WAIT_SIGN_IN] = "sign_in",
                                                        [NEAP_WAIT_TRANSACTION] = "transaction",
                                                        [NEAP_WAIT_REBALANCE] = "rebalance",
                                                        [NEAP_WAIT_RESTORE] = "restore",
                                                        [NEAP_WAIT_RETRY] = "retry",
                                                        [NEAP_WAIT_RELOAD] = "reload",
                                                        [NEAP_WAIT_SCRIPT] = "script",
                                                        [NEAP_WAIT_DISK] = "disk"};
    return names[cause];
}

static bool blame(neap_obstacle *obstacle, neap_wait_cause cause, const char *detail)
{
    *obstacle = (neap_obstacle){.cause = cause};
    (void)snprintf(obstacle->detail, sizeof obstacle->detail, "%s", detail);
    return true;
}

static bool ask(const neap_container *container, neap_work work, int source, int32_t partition,
                int64_t shortest_ms, neap_obstacle *obstacle)
{
    return container->io->obstacle &&
           container->io->obstacle(container->system, work, source, partition, obstacle) &&
           obstacle->waited_ms >= shortest_ms;
}

static bool cannot_read(const neap_task *task, neap_obstacle *obstacle)
{
    const neap_container *container = task->container;
    for (int source = 0; source < container->job->source_count; source++) {
        /* A running task does not wait for its tables. */
        if (source >= container->job->input_count && task->phase != TASK_RESTORING)
            break;
        bool global = container->job->sources[source].role == NEAP_STREAM_GLOBAL_TABLE;
        int32_t last = global ? container->partition_counts[source] - 1 : task->partition;
        for (int32_t partition = global ? 0 : last; partition <= last; partition++)
            if (ask(container, NEAP_WORK_READ, source, partition, SHORTEST_MS, obstacle))
                return true;
    }
    return false;
}

static bool cannot_start(const neap_task *task, neap_obstacle *obstacle)
{
    if (task->phase == TASK_LOCATING)
        return ask(task->container, NEAP_WORK_LOCATE, 0, 0, task->wait ? 0 : SHORTEST_MS, obstacle);
    return task->phase == TASK_RESTORING &&
           (cannot_read(task, obstacle) ||
            blame(obstacle, NEAP_WAIT_RESTORE, "the restore of its state and tables"));
}

static bool has_unsafe_work(const neap_task *task)
{
    return neap_task_is_checkpointing(task) || neap_snapshot_is_outdated(task);
}

/* `writing` is what holds up the container's output or its commit, or NULL. */
static bool find_obstacle(const neap_task *task, const neap_obstacle *writing, neap_obstacle *obstacle)
{
    const neap_container *container = task->container;
    if (task->held || container->held)
        return blame(obstacle, NEAP_WAIT_RELOAD, "a reload that mends the error at which it is held");
    if (writing && (task->phase != TASK_RUNNING || has_unsafe_work(task) || neap_outbox_is_full(container))) {
        *obstacle = *writing;
        return true;
    }
    if (container->retry_at_ms || (task->retry_at_ms && task->phase != TASK_LOCATING))
        return blame(obstacle, NEAP_WAIT_RETRY, "the retry that its script asked for");
    if (task->awaited_topic && ask(container, NEAP_WORK_DESTINATION, 0, 0, SHORTEST_MS, obstacle))
        return true;
    return task->phase == TASK_RUNNING ? cannot_read(task, obstacle) : cannot_start(task, obstacle);
}

/* It went back to its checkpoint, and has not yet shown that it can get further. */
static bool is_recovering(const neap_task *task)
{
    return task->restarts > 0 && neap_checkpoints_are_automatic(task->container) &&
           (task->phase != TASK_RUNNING || has_unsafe_work(task));
}

static void update_task(neap_task *task, const neap_obstacle *writing)
{
    neap_obstacle obstacle;
    bool found = find_obstacle(task, writing, &obstacle);
    bool recovering = task->wait && is_recovering(task);
    if (!found && !recovering) {
        free(task->wait);
        task->wait = NULL;
    }
    /* The restore that follows each failure is not what the task is held up by. */
    if (!found || (recovering && obstacle.cause == NEAP_WAIT_RESTORE))
        return;
    int64_t since_ms = task->container->now_ms - obstacle.waited_ms;
    /* The system times each request by itself, so a slow series of them is no stall. */
    if (task->wait && (recovering || obstacle.waited_ms == 0 || task->phase != TASK_RUNNING))
        since_ms = neap_time_earlier(since_ms, task->wait->since_ms);
    if (!task->wait)
        task->wait = neap_alloc(1, sizeof *task->wait);
    *task->wait = (neap_wait){since_ms, obstacle};
}

/* The longest wait for one cause, and who has it. */
typedef struct {
    const neap_wait *wait;
    const char *name;
    size_t others;
} waiters;

static void add_waiter(waiters *all, const neap_wait *wait, const char *name)
{
    waiters *group = &all[wait->obstacle.cause];
    group->others += group->wait != NULL;
    if (!group->wait || wait->since_ms < group->wait->since_ms)
        *group = (waiters){wait, name, group->others};
}

static void report(neap_container *container, neap_wait_cause cause, const waiters *group)
{
    neap_waiting *waiting = container->waiting;
    int64_t waited_ms = group->wait ? container->now_ms - group->wait->since_ms : 0;
    bool stall = waited_ms >= NEAP_STALL_MS;
    /* These have lines of their own. */
    bool told = cause == NEAP_WAIT_RESTORE || cause == NEAP_WAIT_RETRY || cause == NEAP_WAIT_RELOAD;
    if (waited_ms < NOTICE_MS ||
        (stall ? container->now_ms < waiting->remind_at_ms[cause] : told || waiting->noticed[cause]))
        return;
    waiting->noticed[cause] = true;
    waiting->stalled |= stall;
    if (stall)
        waiting->remind_at_ms[cause] = container->now_ms + REMINDER_MS;
    char others[48] = "";
    if (group->others > 0)
        (void)snprintf(others, sizeof others, ", like %zu more,", group->others);
    neap_log(stall ? NEAP_LOG_WARN : NEAP_LOG_INFO, "%s%s%s has waited %" PRId64 " s for %s",
             stall ? "stalled: " : "", group->name, others, waited_ms / 1000, group->wait->obstacle.detail);
}

void neap_waiting_update(neap_container *container)
{
    if (!container->waiting)
        container->waiting = neap_alloc(1, sizeof *container->waiting);
    neap_waiting *waiting = container->waiting;
    neap_obstacle writing;
    bool cannot_write = ask(container, NEAP_WORK_OUTPUT, 0, 0, SHORTEST_MS, &writing) ||
                        ask(container, NEAP_WORK_COMMIT, 0, 0, SHORTEST_MS, &writing);
    waiters all[NEAP_WAIT_CAUSES] = {0};
    for (size_t i = 0; i < container->task_count; i++) {
        neap_task *task = container->tasks[i];
        update_task(task, cannot_write ? &writing : NULL);
        if (task->wait)
            add_waiter(all, task->wait, task->name);
    }
    /* A container that is cut off from its group loses its tasks, and their wait goes on as its own. */
    neap_wait own;
    if (ask(container, NEAP_WORK_MEMBERSHIP, 0, 0, SHORTEST_MS, &own.obstacle)) {
        own.since_ms = container->now_ms - own.obstacle.waited_ms;
        if (waiting->waits && container->task_count == 0)
            own.since_ms = neap_time_earlier(own.since_ms, waiting->longest.since_ms);
        add_waiter(all, &own, "this container");
    }

    waiting->waits = false;
    for (int cause = 0; cause < NEAP_WAIT_CAUSES; cause++) {
        if (!container->clock->manual) /* Time that a spec skips is no stall. */
            report(container, cause, &all[cause]);
        if (all[cause].wait && (!waiting->waits || all[cause].wait->since_ms < waiting->longest.since_ms)) {
            waiting->longest = *all[cause].wait;
            waiting->waits = true;
        }
    }
    if (waiting->stalled && neap_waiting_ms(container) < NOTICE_MS)
        neap_log(NEAP_LOG_INFO, "the stall is over");
    if (neap_waiting_ms(container) < NOTICE_MS)
        *waiting = (neap_waiting){.waits = waiting->waits, .longest = waiting->longest};
}

const neap_wait *neap_waiting_longest(const neap_container *container)
{
    return container->waiting->waits ? &container->waiting->longest : NULL;
}

int64_t neap_waiting_ms(const neap_container *container)
{
    return container->waiting->waits ? container->now_ms - container->waiting->longest.since_ms : 0;
}
