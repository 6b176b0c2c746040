#include "stalls.h"

#include <inttypes.h>
#include <stdio.h>

#include "record_schemas.h"
#include "task.h"

#define SHORTEST_MS 1000 /* Anything quicker is only work under way. */
#define NOTICE_MS 5000
#define REMINDER_MS 60000

const char *neap_wait_name(neap_wait_cause cause)
{
    static const char *const names[NEAP_WAIT_CAUSES] = {[NEAP_WAIT_BROKER] = "broker",
                                                        [NEAP_WAIT_REPLICAS] = "replicas",
                                                        [NEAP_WAIT_QUOTA] = "quota",
                                                        [NEAP_WAIT_SIGN_IN] = "sign_in",
                                                        [NEAP_WAIT_TRANSACTION] = "transaction",
                                                        [NEAP_WAIT_REBALANCE] = "rebalance",
                                                        [NEAP_WAIT_RESTORE] = "restore",
                                                        [NEAP_WAIT_WATERMARK] = "watermark",
                                                        [NEAP_WAIT_RETRY] = "retry",
                                                        [NEAP_WAIT_RELOAD] = "reload",
                                                        [NEAP_WAIT_SCRIPT] = "script",
                                                        [NEAP_WAIT_DISK] = "disk",
                                                        [NEAP_WAIT_SCHEMA_REGISTRY] = "schema_registry",
                                                        [NEAP_WAIT_SERVICE] = "service"};
    return names[cause];
}

static bool blame(neap_obstacle *obstacle, neap_wait_cause cause, const char *detail)
{
    *obstacle = (neap_obstacle){.cause = cause};
    (void)snprintf(obstacle->detail, sizeof obstacle->detail, "%s", detail);
    return true;
}

static bool ask(const neap_env *env, neap_work work, int source, int32_t partition, int64_t shortest_ms,
                neap_obstacle *obstacle)
{
    return env->io->obstacle && env->io->obstacle(env->system, work, source, partition, obstacle) &&
           obstacle->waited_ms >= shortest_ms;
}

static bool cannot_read_source(const neap_task *task, int source, neap_obstacle *obstacle)
{
    const neap_env *env = task->env;
    bool global = env->job->sources[source].role == NEAP_STREAM_GLOBAL_TABLE;
    int32_t last = global ? env->partition_counts[source] - 1 : task->partition;
    for (int32_t partition = global ? 0 : last; partition <= last; partition++)
        if (ask(env, NEAP_WORK_READ, source, partition, SHORTEST_MS, obstacle))
            return true;
    return false;
}

static bool cannot_read(const neap_task *task, neap_obstacle *obstacle)
{
    const neap_job *job = task->env->job;
    for (int source = 0; source < (task->phase == TASK_RESTORING ? job->source_count : job->input_count);
         source++)
        if (cannot_read_source(task, source, obstacle))
            return true;
    return false;
}

/* With no `id`, for a subject. */
static bool ask_registry(const neap_env *env, const neap_schema_id *id, neap_obstacle *obstacle)
{
    return env->registry && neap_schema_registry_obstacle(env->registry, id, obstacle) &&
           obstacle->waited_ms >= SHORTEST_MS;
}

static bool waits_for_schema(const neap_task *task, neap_obstacle *obstacle)
{
    const neap_env *env = task->env;
    neap_schema_id id;
    if (neap_batch_awaits_schema(task, &id) && ask_registry(env, &id, obstacle))
        return true;
    for (int source = 0; env->registry && source < env->job->input_count; source++) {
        neap_reader *reader = task->inputs.each[source].reader;
        const neap_record *record;
        if (reader && neap_inputs_front(task, source, &record) == NEAP_READ_RECORD &&
            neap_record_awaits_schema(env, record, &id) && ask_registry(env, &id, obstacle))
            return true;
    }
    for (int table = 0; task->phase == TASK_RESTORING && table < env->job->table_count; table++) {
        const neap_table_copy *copy = neap_task_table_copy(task, table);
        if (copy && ask_registry(env, &copy->schemas.awaited, obstacle))
            return true;
    }
    return false;
}

static bool waits_for_table(neap_task *task, neap_obstacle *obstacle)
{
    const neap_table_copy *copy = neap_tables_find_laggard(&task->tables, &task->set->global_tables);
    int64_t waited_ms = task->env->now_ms - task->tables.goal.set_at_ms;
    if (!copy || waited_ms < SHORTEST_MS)
        return false;
    if (!ask_registry(task->env, &copy->schemas.awaited, obstacle) &&
        !cannot_read_source(task, task->env->job->tables[copy->table].source, obstacle)) {
        *obstacle = (neap_obstacle){.cause = NEAP_WAIT_RESTORE, .waited_ms = waited_ms};
        (void)snprintf(obstacle->detail, sizeof obstacle->detail,
                       "the rows of table '%s' that were written before its next message", copy->source->id);
    }
    return true;
}

static bool cannot_start(const neap_task *task, neap_obstacle *obstacle)
{
    if (task->phase < TASK_RESTORING)
        return ask(task->env, NEAP_WORK_LOCATE, 0, 0, task->wait.active ? 0 : SHORTEST_MS, obstacle);
    return task->phase == TASK_RESTORING &&
           (cannot_read(task, obstacle) ||
            blame(obstacle, NEAP_WAIT_RESTORE, "the restore of its state and tables"));
}

static bool has_unsafe_work(const neap_task *task)
{
    return neap_snapshot_is_under_way(task) || neap_snapshot_is_outdated(task);
}

static bool waits_for_watermark(const neap_task *task, neap_obstacle *obstacle)
{
    const neap_watermarks *marks = &task->watermarks;
    int64_t since_ms = neap_watermarks_waits_since(task);
    if (since_ms > task->env->now_ms - SHORTEST_MS || marks->held_by_source < 0)
        return false;
    *obstacle = (neap_obstacle){NEAP_WAIT_WATERMARK, task->env->now_ms - since_ms, ""};
    (void)snprintf(
        obstacle->detail, sizeof obstacle->detail,
        "the input '%s' to reach an event timer that comes before its next message, or to be silent for "
        "a minute; idle_ms on that input shortens this",
        task->env->job->sources[marks->held_by_source].id);
    return true;
}

static bool waits_in_call(const neap_call *call, neap_obstacle *obstacle)
{
    if (!call || !(call->replies.retry.is_owed || (call->replies.awaited && neap_run_awaits_reply(call))))
        return false;
    const neap_replies *replies = &call->replies;
    const neap_future *awaited = replies->awaited;
    const neap_service *service = awaited ? awaited->service : replies->retry.service;
    if (!service && !awaited)
        return blame(obstacle, NEAP_WAIT_RETRY, "the retry that its script asked for");
    int64_t since_ms = replies->retry.attempts > 0 || !awaited ? replies->retry.since_ms : awaited->began_ms;
    int64_t away_since_ms = service ? neap_service_away_since(service) : NEAP_NEVER;
    bool has_failed = service && (replies->retry.attempts > 0 || away_since_ms != NEAP_NEVER);
    *obstacle = (neap_obstacle){service ? NEAP_WAIT_SERVICE : NEAP_WAIT_SCRIPT,
                                call->set->env->now_ms - neap_time_earlier(since_ms, away_since_ms),
                                "the end of a neap.sleep"};
    if (service)
        (void)snprintf(obstacle->detail, sizeof obstacle->detail, "the service at %s (%s)",
                       neap_service_host(service),
                       has_failed ? neap_service_last_failure(service) : "it has not answered yet");
    return has_failed || obstacle->waited_ms >= SHORTEST_MS;
}

/* `writing` is what holds up the container's output or its commit, or NULL. */
static bool find_obstacle(neap_task *task, const neap_obstacle *writing, neap_obstacle *obstacle)
{
    const neap_env *env = task->env;
    if (task->hold.error || task->set->errors.hold.error)
        return blame(obstacle, NEAP_WAIT_RELOAD, "a reload that mends the error at which it is held");
    if (writing &&
        (task->phase != TASK_RUNNING || has_unsafe_work(task) || neap_outbox_is_full(&task->set->outbox))) {
        *obstacle = *writing;
        return true;
    }
    if (task->set->retries.backoff.until_ms || (task->backoff.until_ms && task->phase >= TASK_RESTORING))
        return blame(obstacle, NEAP_WAIT_RETRY, "the retry that its script asked for");
    if (waits_in_call(task->waiting.call, obstacle) ||
        waits_in_call(neap_lookahead_first(&task->lookahead), obstacle))
        return true;
    if (neap_task_is_parked(task) && ask(env, NEAP_WORK_DESTINATION, 0, 0, SHORTEST_MS, obstacle))
        return true;
    if (((neap_task_is_parked(task) || task->parking.is_postponed || task->phase == TASK_STARTING ||
          !task->set->code.started) &&
         ask_registry(env, NULL, obstacle)) ||
        waits_for_schema(task, obstacle))
        return true;
    return task->phase == TASK_RUNNING ? waits_for_table(task, obstacle) || cannot_read(task, obstacle) ||
                                             waits_for_watermark(task, obstacle)
                                       : cannot_start(task, obstacle);
}

/* It went back to its checkpoint, and has not yet shown that it can get further. */
static bool is_recovering(const neap_task *task)
{
    return task->restarts > 0 && neap_checkpoints_are_automatic(task->env) &&
           (task->phase != TASK_RUNNING || has_unsafe_work(task));
}

static void update_task(neap_task *task, const neap_obstacle *writing)
{
    neap_wait *wait = &task->wait;
    neap_obstacle obstacle;
    bool found = find_obstacle(task, writing, &obstacle);
    bool recovering = wait->active && is_recovering(task);
    wait->active &= found || recovering;
    /* The restore that follows each failure is not what the task is held up by. */
    if (!found || (recovering && obstacle.cause == NEAP_WAIT_RESTORE))
        return;
    int64_t since_ms = task->env->now_ms - obstacle.waited_ms;
    /* The system times each request by itself, so a slow series of them is no stall. */
    if (wait->active && (recovering || obstacle.waited_ms == 0 || task->phase != TASK_RUNNING))
        since_ms = neap_time_earlier(since_ms, wait->since_ms);
    *wait = (neap_wait){true, since_ms, obstacle};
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

static void report(neap_stalls *stalls, const neap_env *env, neap_wait_cause cause, const waiters *group)
{
    int64_t waited_ms = group->wait ? env->now_ms - group->wait->since_ms : 0;
    bool stall = waited_ms >= NEAP_STALL_MS;
    /* These have lines of their own. */
    bool told = cause == NEAP_WAIT_RESTORE || cause == NEAP_WAIT_RETRY || cause == NEAP_WAIT_RELOAD;
    if (waited_ms < NOTICE_MS ||
        (stall ? env->now_ms < stalls->log.remind_at_ms[cause] : told || stalls->log.noticed[cause]))
        return;
    stalls->log.noticed[cause] = true;
    stalls->log.stalled |= stall;
    if (stall)
        stalls->log.remind_at_ms[cause] = env->now_ms + REMINDER_MS;
    char others[48] = "";
    if (group->others > 0)
        (void)snprintf(others, sizeof others, ", like %zu more,", group->others);
    neap_log(stall ? NEAP_LOG_WARN : NEAP_LOG_INFO, "%s%s%s has waited %" PRId64 " s for %s",
             stall ? "stalled: " : "", group->name, others, waited_ms / 1000, group->wait->obstacle.detail);
}

void neap_stalls_update(neap_task_set *set)
{
    neap_stalls *stalls = &set->stalls;
    const neap_env *env = set->env;
    neap_obstacle writing;
    bool cannot_write = ask(env, NEAP_WORK_OUTPUT, 0, 0, SHORTEST_MS, &writing) ||
                        ask(env, NEAP_WORK_COMMIT, 0, 0, SHORTEST_MS, &writing);
    waiters all[NEAP_WAIT_CAUSES] = {0};
    NEAP_EACH_TASK (set, task) {
        update_task(task, cannot_write ? &writing : NULL);
        if (task->wait.active)
            add_waiter(all, &task->wait, task->name);
    }
    /* A container that is cut off from its group loses its tasks, and their wait goes on as its own. */
    neap_wait own = {.active = true};
    if (ask(env, NEAP_WORK_MEMBERSHIP, 0, 0, SHORTEST_MS, &own.obstacle)) {
        own.since_ms = env->now_ms - own.obstacle.waited_ms;
        if (stalls->longest.active && set->count == 0)
            own.since_ms = neap_time_earlier(own.since_ms, stalls->longest.since_ms);
        add_waiter(all, &own, "this container");
    }

    stalls->longest.active = false;
    for (int cause = 0; cause < NEAP_WAIT_CAUSES; cause++) {
        if (!env->clock->manual) /* Time that a spec skips is no stall. */
            report(stalls, env, cause, &all[cause]);
        if (all[cause].wait &&
            (!stalls->longest.active || all[cause].wait->since_ms < stalls->longest.since_ms))
            stalls->longest = *all[cause].wait;
    }
    stalls->waited_ms = stalls->longest.active ? env->now_ms - stalls->longest.since_ms : 0;
    if (stalls->log.stalled && stalls->waited_ms < NOTICE_MS)
        neap_log(NEAP_LOG_INFO, "the stall is over");
    if (stalls->waited_ms < NOTICE_MS)
        memset(&stalls->log, 0, sizeof stalls->log);
}
