#include "unpark.h"

#include "closing.h"

#define HANDOVER_PATIENCE_MS 10000 /* The whole group waits for a task that is handed over. */
#define COMMIT_PATIENCE_MS 1000

static void go_back(neap_task *task, const char *cause)
{
    neap_log(NEAP_LOG_WARN,
             "%s goes back to its last checkpoint, because a send that waited for its topic %s", task->name,
             cause);
    neap_missing_topics_keep_for_replay(&task->missing_topics);
    neap_task_abandon(task);
}

/* All tasks commit together, and the registry may be away for long while Kafka is well. */
static bool holds_up_commits_for_subject(const neap_task *task)
{
    neap_env *env = task->env;
    neap_obstacle obstacle;
    return env->atomic_output && env->registry && task->calls.parked &&
           neap_schema_registry_obstacle(env->registry, NULL, &obstacle) &&
           neap_is_due(env, task->parking.since_ms + COMMIT_PATIENCE_MS);
}

static void unpark(neap_task *task, bool rebalancing)
{
    neap_env *env = task->env;
    neap_error error;
    neap_send_buffer sends = {0};
    neap_parking_result result = neap_parking_resolve(task, &sends, &error);
    if (result == NEAP_PARKING_WAITS) {
        bool holds_up_group = task->leaving || (env->atomic_output && rebalancing);
        if (holds_up_group && neap_is_due(env, task->parking.since_ms + HANDOVER_PATIENCE_MS))
            go_back(task, "has had no answer");
        else if (holds_up_commits_for_subject(task))
            neap_turn_postpone_parked_call(task);
        return;
    }
    neap_wake_at_once(env);
    if (result == NEAP_PARKING_VALIDATED) {
        neap_effects_accept_sends(task, &sends, true);
        neap_calls_accept_parked(task);
    } else if (result == NEAP_PARKING_REFUSED_AT_STOP && env->stopping) {
        neap_env_fail(env, "%s: a send failed as the task stopped: %s", task->name, error.message);
        neap_task_abandon(task);
    } else if (!task->calls.parked || !neap_turn_repeat_parked_call(task)) {
        neap_error_set(&error, "was refused: %s", error.message);
        go_back(task, error.message);
    } else if (!neap_task_is_parked(task)) {
        neap_missing_topics_forget(&task->missing_topics, false);
    }
    neap_send_buffer_free(&sends);
}

void neap_unpark_tasks(neap_task_set *set, bool rebalancing)
{
    NEAP_EACH_TASK (set, task)
        if (neap_task_is_parked(task))
            unpark(task, rebalancing);
}
