#include "startup.h"

#include "closing.h"
#include "output_schemas.h"
#include "table_expiry.h"

static bool lacks_global_table(const neap_task_set *set, int table)
{
    const neap_job *job = set->env->job;
    return job->tables[table].kind == NEAP_TABLE_TOPIC &&
           job->sources[job->tables[table].source].role == NEAP_STREAM_GLOBAL_TABLE &&
           !set->global_tables.copies[table];
}

static void locate(neap_task_set *set, neap_locator *locator)
{
    neap_env *env = set->env;
    NEAP_EACH_TASK (set, task) {
        if (task->phase == TASK_CREATED && !task->hold.error && neap_backoff_is_over(&task->backoff, env)) {
            neap_task_transition(task, TASK_LOCATING);
            neap_locator_add_task(locator, env, task->partition);
        }
    }
    if (locator->request.size == 0)
        return;
    for (int table = 0; table < env->job->table_count; table++)
        if (lacks_global_table(set, table))
            neap_locator_add_global_table(locator, env, env->job->tables[table].source);
    neap_locator_send(locator, env);
}

static void begin_restore(neap_task *task, const neap_locator *locator)
{
    const neap_job *job = task->env->job;
    neap_error error;
    if (!neap_locator_read_task(locator, task->env, task->partition, &task->located, &error)) {
        neap_env_fail(task->env, "%s: %s", task->name, error.message);
        return;
    }
    neap_task_transition(task, TASK_RESTORING);
    neap_stores_note_lost_read(&task->stores, false);
    neap_inputs_reset(task);
    neap_snapshots_reset(task);
    for (int table = 0; table < job->table_count; table++) {
        int source = job->tables[table].source;
        if (job->tables[table].kind == NEAP_TABLE_TOPIC && job->sources[source].role == NEAP_STREAM_TABLE)
            neap_tables_open(&task->tables, table, task->partition, &task->located.logs[source],
                             neap_task_reads(task, source));
    }
    if (job->store_count > 0 &&
        !neap_restore_begin(&task->restore, &task->stores, &task->located, task->partition, task->name))
        neap_restore_end(&task->restore);
}

void neap_startup_located(neap_task_set *set, neap_locator *locator)
{
    const neap_env *env = set->env;
    for (int table = 0; table < env->job->table_count && !env->stopping; table++) {
        if (!lacks_global_table(set, table))
            continue;
        int source = env->job->tables[table].source;
        const neap_location *first;
        size_t count = neap_locator_read_global_table(locator, source, &first);
        if (count == (size_t)env->partition_counts[source]) /* Else it grew meanwhile, and all start again. */
            neap_tables_open(&set->global_tables, table, NEAP_ALL_PARTITIONS, first, count);
    }
    NEAP_EACH_TASK (set, task)
        if (task->phase == TASK_LOCATING && !env->stopping)
            begin_restore(task, locator);
    neap_locator_clear(locator);
}

static bool has_its_tables(const neap_task *task)
{
    const neap_job *job = task->env->job;
    for (int table = 0; table < job->table_count; table++) {
        const neap_table_copy *copy = neap_task_table_copy(task, table);
        if (job->tables[table].kind == NEAP_TABLE_TOPIC && (!copy || copy->phase != NEAP_COPY_FOLLOWING))
            return false;
    }
    return true;
}

/* Returns whether one of them was being checked. */
static bool check_a_table(const neap_tables *tables)
{
    for (int table = 0; table < tables->env->job->table_count; table++) {
        if (tables->copies[table] && tables->copies[table]->phase == NEAP_COPY_CHECKING) {
            neap_table_copy_check(tables->copies[table]);
            return true;
        }
    }
    return false;
}

static void check_tables(const neap_task_set *set)
{
    bool busy = check_a_table(&set->global_tables);
    NEAP_EACH_TASK (set, task)
        busy = busy || (task->phase == TASK_RESTORING && check_a_table(&task->tables));
}

/* One local copy at a time, which bounds the memory and the disk space that rewrites take. The smallest goes
 * first. */
static const neap_task *choose_rewrite(const neap_task_set *set)
{
    const neap_task *chosen = NULL;
    size_t least_bytes = SIZE_MAX;
    NEAP_EACH_TASK (set, task) {
        size_t bytes = task->restore.active ? neap_state_rewrite_bytes(task->stores.state) : 0;
        if (bytes > 0 && bytes <= least_bytes) {
            chosen = task;
            least_bytes = bytes;
        }
    }
    return chosen;
}

static void advance_restore(neap_task *task, bool may_rewrite)
{
    int64_t sequence = task->snapshots.sequence;
    neap_restore_result result = task->restore.active
                                     ? neap_restore_advance(&task->restore, may_rewrite, &sequence)
                                     : NEAP_RESTORE_DONE;
    if (result == NEAP_RESTORE_BUSY)
        return;
    neap_restore_end(&task->restore);
    neap_snapshots_resume(task, sequence);
    if (result == NEAP_RESTORE_AGAIN)
        neap_task_abandon(task);
    else if (result == NEAP_RESTORE_DONE && neap_restore_check_inputs(task->env, task->stores.metadata) &&
             has_its_tables(task))
        neap_task_transition(task, TASK_STARTING);
}

static void start_code(neap_task *task)
{
    if (!neap_step_succeeded(neap_lifecycle_start(task)) ||
        !(task->inputs.positioned || neap_inputs_open(task)))
        return;
    neap_log(NEAP_LOG_DEBUG, "%s is running", task->name);
    neap_turn_start(task);
    if (!neap_table_expiry_admit(task))
        neap_task_restart(task);
}

/* A refusal is the job's fault, like an output's missing topic. */
static bool has_output_schemas(neap_env *env)
{
    neap_error error;
    neap_lookup found = neap_output_schemas_resolve(env, env->job, &error);
    if (found == NEAP_NOT_FOUND)
        neap_env_fail(env, "%s", error.message);
    return found == NEAP_FOUND;
}

void neap_startup_advance(neap_task_set *set, neap_locator *locator)
{
    neap_env *env = set->env;
    if (env->stopping)
        return;
    if (locator->request.size == 0 && !set->outbox.aborting)
        locate(set, locator);
    if (!set->code.started && !set->errors.hold.error && neap_backoff_is_over(&set->retries.backoff, env) &&
        has_output_schemas(env) && neap_step_succeeded(neap_lifecycle_start_container(set)))
        neap_wake_at_once(env); /* Tables may have waited for their serdes. */

    const neap_task *rewriter = choose_rewrite(set);
    if (!rewriter && env->job->table_count > 0)
        check_tables(set);
    NEAP_EACH_TASK (set, task) {
        if (env->stopping || task->phase == TASK_RUNNING || neap_task_has_fault(task))
            continue;
        if (task->phase == TASK_RESTORING)
            advance_restore(task, task == rewriter);
        if (task->phase == TASK_STARTING && set->code.started && neap_backoff_is_over(&task->backoff, env) &&
            has_output_schemas(env))
            start_code(task);
    }
}
