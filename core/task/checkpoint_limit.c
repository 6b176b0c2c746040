#include "checkpoint_limit.h"

#include <sys/param.h>

#include "task.h"

#define SLOW_MS 5000 /* A third of the shortest timeout that a transaction has by default. */
#define AIM_MS 3000
#define QUICK_MS 1000
#define LEAST_BYTES (64 * NEAP_KIB)
#define FORGET_MS 600000
#define MOST_REPARTITIONED_BYTES (8 * NEAP_MIB)

void neap_checkpoint_limit_note_commit(neap_task_set *set, size_t bytes, bool succeeded)
{
    const neap_env *env = set->env;
    neap_checkpoint_limit *limit = &set->checkpoint_limit;
    int64_t took_ms = env->system->transaction_ms;
    if (took_ms >= SLOW_MS && bytes > LEAST_BYTES) {
        if (limit->bytes == 0)
            neap_log(NEAP_LOG_INFO,
                     "a checkpoint of %zu KiB was slow to commit, so the next ones are kept smaller",
                     bytes / NEAP_KIB);
        size_t aim = succeeded ? bytes * AIM_MS / (size_t)took_ms : bytes / 8;
        *limit = (neap_checkpoint_limit){.bytes = aim > LEAST_BYTES ? aim : LEAST_BYTES,
                                         .slow_at_ms = env->now_ms};
        return;
    }
    if (succeeded && took_ms < QUICK_MS && bytes >= limit->bytes / 2)
        limit->bytes *= 2;
    if (limit->bytes > (size_t)env->job->cache_mb * NEAP_MIB || env->now_ms - limit->slow_at_ms > FORGET_MS)
        limit->bytes = 0;
}

/* A task that cannot checkpoint for now must not hold up those that can. */
static bool can_checkpoint(const neap_task *task)
{
    return task->inputs.positioned && !neap_task_is_parked(task) && !task->backoff.blocks_checkpoint;
}

static size_t changed_bytes(const neap_task *task)
{
    return can_checkpoint(task)
               ? neap_stores_changed_bytes(&task->stores) + task->snapshots.repartitioned.bytes.size
               : 0;
}

bool neap_checkpoint_limit_is_reached(neap_task *task)
{
    neap_env *env = task->env;
    neap_checkpoint_limit *limit = &task->set->checkpoint_limit;
    size_t bytes = changed_bytes(task);
    /* A total that is past the limit may be from before a snapshot. */
    if (limit->counted_at_ms != env->now_ms || limit->total_bytes >= limit->bytes) {
        limit->total_bytes = 0;
        NEAP_EACH_TASK (task->set, each)
            limit->total_bytes += changed_bytes(each);
    } else if (limit->partition == task->partition) {
        limit->total_bytes += bytes - limit->task_bytes;
    }
    limit->counted_at_ms = env->now_ms;
    limit->partition = task->partition;
    limit->task_bytes = bytes;

    bool reached = limit->total_bytes >= limit->bytes && neap_checkpoints_are_automatic(env);
    if (reached)
        neap_snapshots_set_due(task->set, true);
    return reached;
}

size_t neap_checkpoint_repartitioned_bytes(const neap_task *task)
{
    return can_checkpoint(task) ? task->snapshots.repartitioned.bytes.size : 0;
}

bool neap_checkpoint_limit_has_room(neap_task_set *set)
{
    if (!set->env->system->commits_write_repartitions)
        return true;
    neap_checkpoint_limit *limit = &set->checkpoint_limit;
    size_t room = limit->bytes > 0 ? MIN(limit->bytes, MOST_REPARTITIONED_BYTES) : MOST_REPARTITIONED_BYTES;
    NEAP_EACH_TASK (set, task)
        room -= MIN(room, neap_checkpoint_repartitioned_bytes(task));
    limit->repartition_room = room;
    return room > 0;
}

void neap_checkpoint_limit_note_repartitioned(neap_task_set *set, size_t bytes)
{
    neap_checkpoint_limit *limit = &set->checkpoint_limit;
    limit->repartition_room -= MIN(limit->repartition_room, bytes);
    if (limit->repartition_room == 0)
        neap_env_interrupt(set->env);
}
