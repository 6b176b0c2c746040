#include "state_manager.h"

#include "closing.h"
#include "table_expiry.h"

#define SMALLEST_WORTH_SHRINKING (128 * NEAP_KIB)
#define SAVES_PER_STEP 4
#define ENTRIES_PER_STEP 8192 /* That saves write, or flushes: a few milliseconds. */
#define EXPIRY_SLICE 1024
#define SHORTEST_EXPIRY_INTERVAL_MS 1000

void neap_state_manager_init(neap_state_manager *manager, const neap_env *env)
{
    *manager = (neap_state_manager){.expire_at_ms = env->now_ms};
    neap_table_files_remove_unused(env);
}

static size_t cache_budget(const neap_env *env)
{
    return (size_t)env->job->cache_mb * NEAP_MIB;
}

/* Damage is mended by a restore, where there is a changelog. Any other fault, such as a full disk, would only
 * happen again. */
static void handle_fault(neap_task *task)
{
    neap_env *env = task->env;
    bool damage;
    bool in_use = task->inputs.positioned || task->phase == TASK_RESTORING || task->phase == TASK_STARTING;
    const char *fault = in_use && task->stores.state ? neap_state_fault(task->stores.state, &damage) : NULL;
    if (in_use && !fault && task->stores.lost_read) /* The table's copy has told of it. */
        neap_task_abandon(task);
    if (!fault)
        return;
    if (damage && env->system->short_changelogs)
        neap_env_fail(env, "%s: %s. On files there is no changelog to rebuild it from. %s", task->name, fault,
                      env->state_folder ? "Restore the state folder from a copy, or delete it to "
                                          "start from the beginning"
                                        : "Run the job again");
    else if (damage)
        neap_log(NEAP_LOG_WARN, "%s: %s; it is rebuilt from the changelog", task->name, fault);
    else
        neap_env_fail(env, "%s: %s. Nothing is lost: a new run goes on from the last checkpoint", task->name,
                      fault);
    neap_task_abandon(task);
}

/* The state with the largest cache, not counting what is being shrunk already, or cannot be. */
typedef struct {
    size_t total, unattended, largest;
    neap_task *task;
    neap_table_copy *table;
} cache_usage;

static bool measure_state(cache_usage *usage, const neap_state *state, size_t attended_bytes)
{
    size_t bytes = neap_state_memory_bytes(state);
    usage->total += bytes;
    bytes = bytes > attended_bytes ? bytes - attended_bytes : 0;
    usage->unattended += bytes;
    if (bytes <= usage->largest)
        return false;
    *usage = (cache_usage){.total = usage->total, .unattended = usage->unattended, .largest = bytes};
    return true;
}

static void measure_tables(cache_usage *usage, const neap_tables *tables)
{
    for (int i = 0; i < tables->env->job->table_count; i++)
        if (tables->copies[i] && measure_state(usage, tables->copies[i]->state, 0))
            usage->table = tables->copies[i];
}

/* A failure is the state's fault, which the next step finds. */
static void shrink_task(neap_task *task)
{
    neap_error error;
    if (task->restore.active) {
        (void)(neap_restore_save(&task->restore, &error) && neap_state_shrink(task->stores.state, &error));
        return;
    }
    neap_stores_request_save(&task->stores, true);
    if (neap_checkpoints_are_automatic(task->env) && neap_state_changed_bytes(task->stores.state) > 0)
        neap_snapshot_request(task);
}

static void keep_to_budget(neap_state_manager *manager, neap_task_set *set)
{
    neap_env *env = set->env;
    cache_usage usage = {.largest = SMALLEST_WORTH_SHRINKING};
    size_t changed_bytes = 0;
    measure_tables(&usage, &set->global_tables);
    NEAP_EACH_TASK (set, task) {
        measure_tables(&usage, &task->tables);
        if (!task->stores.state || task->phase < TASK_RESTORING || task->phase >= TASK_CLOSING)
            continue;
        changed_bytes += task->inputs.positioned ? neap_state_changed_bytes(task->stores.state) : 0;
        if (measure_state(&usage, task->stores.state,
                          task->stores.save == NEAP_SAVE_AND_SHRINK ? SIZE_MAX : task->stores.spilled_bytes))
            usage.task = task;
    }
    manager->cached_bytes = usage.total;

    /* A commit holds a copy of the changes, and has to end within its transaction's timeout. */
    if (changed_bytes > cache_budget(env) / 4 && neap_checkpoints_are_automatic(env))
        neap_snapshots_set_due(set, true);
    if (usage.unattended <= cache_budget(env) || (!usage.table && !usage.task))
        return;
    if (usage.table)
        neap_table_copy_shrink(usage.table);
    else
        shrink_task(usage.task);
    neap_wake_at_once(env);
}

static void expire_entries(neap_state_manager *manager, neap_task_set *set)
{
    neap_env *env = set->env;
    int64_t shortest_ms = NEAP_NEVER;
    bool in_event_time = false;
    for (int i = 0; i < env->job->store_count; i++) {
        if (env->job->stores[i].ttl_ms > 0)
            shortest_ms = neap_time_earlier(shortest_ms, env->job->stores[i].ttl_ms);
        in_event_time |= env->job->stores[i].ttl_in_event_time;
    }
    /* A backfill can pass any TTL in a second. That needs no wake, as only messages bring it about. */
    if (in_event_time && env->now_ms - manager->swept_ms >= SHORTEST_EXPIRY_INTERVAL_MS)
        manager->expire_at_ms = env->now_ms;
    if (shortest_ms == NEAP_NEVER || !neap_is_due(env, manager->expire_at_ms))
        return;
    manager->swept_ms = env->now_ms;

    bool more = false;
    NEAP_EACH_TASK (set, task) {
        if (task->phase == TASK_RUNNING && task->stores.save == NEAP_SAVE_UNWANTED &&
            !task->snapshots.pending && neap_stores_undoable_bytes(&task->stores) == 0)
            more |= neap_state_expire(task->stores.state, EXPIRY_SLICE);
    }
    int64_t interval_ms =
        shortest_ms / 100 > SHORTEST_EXPIRY_INTERVAL_MS ? shortest_ms / 100 : SHORTEST_EXPIRY_INTERVAL_MS;
    manager->expire_at_ms = more ? env->now_ms : neap_time_after(env->now_ms, interval_ms);
    neap_wake_at(env, more ? NEAP_AT_ONCE : manager->expire_at_ms);
}

static bool save_a_table(const neap_tables *tables)
{
    for (int i = 0; i < tables->env->job->table_count; i++)
        if (tables->copies[i] && neap_table_copy_save_if_due(tables->copies[i]))
            return true;
    return false;
}

/* One save at a step, since each waits for the disk. */
static void maintain_tables(neap_task_set *set)
{
    neap_table_expiry_advance(set);
    bool saved = save_a_table(&set->global_tables);
    NEAP_EACH_TASK (set, task)
        saved = saved || save_a_table(&task->tables);
    if (saved)
        neap_wake_at_once(set->env);
}

void neap_state_manager_inspect(neap_state_manager *manager, neap_task_set *set)
{
    if (set->env->job->store_count == 0 && set->env->job->table_count == 0)
        return;
    expire_entries(manager, set);
    if (set->env->job->table_count > 0 && !set->env->stopping)
        maintain_tables(set);
    keep_to_budget(manager, set);
    NEAP_EACH_TASK (set, task)
        handle_fault(task);
}

static bool may_save(const neap_task *task)
{
    return task->stores.save != NEAP_SAVE_UNWANTED && !neap_snapshot_is_under_way(task);
}

static void save(neap_task *task, size_t *budget)
{
    neap_waiting_set_aside(task);
    neap_stores_save(&task->stores, task->snapshots.sequence, budget);
    handle_fault(task);
    neap_wake_at_once(task->env);
}

/* A task stands still until it is saved, so a small one does not queue behind a large one. */
static neap_task *quickest_to_save(neap_task_set *set)
{
    neap_task *quickest = NULL;
    size_t fewest = SIZE_MAX;
    NEAP_EACH_TASK (set, task) {
        size_t entries = may_save(task) ? neap_state_entries_to_save(task->stores.state) : SIZE_MAX;
        if (entries < fewest) {
            fewest = entries;
            quickest = task;
        }
    }
    return quickest;
}

/* Each save waits for the disk, and all tasks tend to want theirs at once. On files none may be put off, as
 * the next commit replaces the changes that it lacks; nor at a stop, where nothing else waits. */
void neap_state_manager_save(neap_task_set *set)
{
    if (set->env->system->short_changelogs || set->env->stopping) {
        NEAP_EACH_TASK (set, task)
            while (may_save(task))
                save(task, &(size_t){ENTRIES_PER_STEP});
        return;
    }
    size_t budget = ENTRIES_PER_STEP;
    neap_task *task;
    for (int saves = 0; saves < SAVES_PER_STEP && budget > 0 && (task = quickest_to_save(set)); saves++)
        save(task, &budget);
}

void neap_state_manager_flush(const neap_state_manager *manager, neap_task_set *set)
{
    /* The engine's copies count against the budget too, and must not be what forces a checkpoint. */
    if (manager->cached_bytes > cache_budget(set->env) / 2)
        return;
    size_t budget = ENTRIES_PER_STEP;
    NEAP_EACH_TASK (set, task) {
        neap_error error;
        if (task->stores.state && task->phase == TASK_RUNNING &&
            neap_stores_undoable_bytes(&task->stores) == 0 &&
            !neap_state_flush(task->stores.state, &budget, &error))
            handle_fault(task);
    }
}
