/* The run loop's one step. */
#include <inttypes.h>

#include "closing.h"
#include "container.h"
#include "startup.h"
#include "unpark.h"

static void handle_event(neap_container *container, const neap_event *event)
{
    switch (event->kind) {
    case NEAP_EVENT_ASSIGNED:
    case NEAP_EVENT_REVOKED:
    case NEAP_EVENT_LOST:
        neap_assignment_change(&container->assignment, &container->set, event);
        break;
    case NEAP_EVENT_LOCATED:
        neap_startup_located(&container->set, &container->locator);
        break;
    case NEAP_EVENT_COMMITTED:
        neap_checkpoint_finish(&container->checkpointer, NULL);
        break;
    case NEAP_EVENT_COMMIT_FAILED:
        neap_checkpoint_finish(&container->checkpointer, event->message);
        break;
    case NEAP_EVENT_OUTPUT_LOST:
        neap_log(NEAP_LOG_WARN,
                 "some output was not delivered, so all tasks go back to their checkpoints: %s",
                 event->message);
        neap_tasks_abandon_all(&container->set);
        break;
    case NEAP_EVENT_RESIZED:
        neap_assignment_resize(&container->set);
        break;
    case NEAP_EVENT_FAILED:
        neap_env_fail(&container->env, "%s", event->message);
        break;
    }
}

/* As at the start, a missing output is the job's fault and no message's. */
static void check_outputs(neap_env *env)
{
    for (int i = 0; i < env->job->output_count && !env->failure; i++) {
        const neap_destination *destination = env->outputs[i].destination;
        if (destination && destination->gone)
            neap_env_fail(env, "the topic '%s' of output '%s' was deleted while the job ran",
                          destination->topic, env->job->outputs[i].id);
    }
}

static void take_events(neap_container *container)
{
    for (neap_event event; container->env.io->poll(container->env.system, &event);) {
        handle_event(container, &event);
        neap_wake_at_once(&container->env);
    }
    check_outputs(&container->env);
    neap_outbox_drain(&container->set.outbox);
    neap_state_manager_save(&container->set);
    neap_assignment_advance(&container->assignment, &container->set);
}

static void poll_tables(neap_task_set *set)
{
    if (set->env->job->table_count == 0)
        return;
    bool in_place = neap_bad_rows_poll_tables(set, NULL);
    NEAP_EACH_TASK (set, task)
        in_place = in_place && neap_bad_rows_poll_tables(set, task);
    if (!in_place)
        neap_tasks_restart_all(set);
}

static void flush_if_due(neap_container *container, neap_supply supply)
{
    neap_env *env = &container->env;
    neap_task_set *set = &container->set;
    bool idle = env->job->flush_on_idle && neap_flush_note_poll(&set->flush, supply, env->now_ms);
    neap_wake_at(env, neap_flush_deadline(&set->flush));
    unsigned requests = neap_flush_take_requests(&set->flush);
    if (idle || requests)
        neap_publisher_count_flush(container->publisher, idle);
    if (idle && env->job->exactly_once) /* Only a commit makes its output visible. */
        neap_snapshots_set_due(set, true);
    neap_outbox_flush(&set->outbox, idle || requests & NEAP_REQUEST_FLUSH_PRODUCERS);
    if (idle || requests & NEAP_REQUEST_FLUSH_STATE)
        neap_state_manager_flush(&container->state_manager, set);
}

static bool has_ended(const neap_task *task)
{
    bool call_is_owed = task->hold.error || task->waiting.call ||
                        (task->backoff.until_ms && !task->backoff.blocks_checkpoint);
    return task->inputs.ended && task->inputs.positioned && !task->restarting && !call_is_owed;
}

static bool is_open(const neap_task *task)
{
    return task->phase != TASK_CLOSED;
}

/* Reaching the end does not stop the container yet: a task whose last commit fails restarts, and a new one
 * may be assigned. It is done only once all its tasks are closed at their ends. */
static bool close_if_finished(neap_task_set *set)
{
    neap_env *env = set->env;
    size_t staying = 0, voted = 0, ended = 0;
    NEAP_EACH_TASK (set, task) {
        staying += !task->leaving;
        voted += !task->leaving && task->voted;
        ended += !task->leaving && has_ended(task);
    }
    if (staying > 0 && voted == staying)
        neap_env_stop(env);
    if (!env->stopping && (staying == 0 || ended < staying))
        return false;
    bool in_reverse = env->failure != NULL; /* Read once, as a stop step may raise on the way. */
    for (size_t i = 0; i < set->count; i++)
        (env->stopping ? neap_task_close
                       : neap_task_close_at_end)(set->tasks[in_reverse ? set->count - 1 - i : i]);
    return true;
}

static void finish_if_closed(neap_container *container)
{
    neap_env *env = &container->env;
    const neap_outbox *outbox = &container->set.outbox;
    bool drained = !neap_tasks_any(&container->set, is_open) && !outbox->committing && !outbox->aborting &&
                   neap_outbox_backlog(outbox) == 0;
    if (drained && outbox->unconfirmed) {
        neap_checkpoint_commit(&container->checkpointer);
        return;
    }
    if (!drained) {
        if (!env->stopping || !neap_is_due(env, env->stop_by_ms))
            return;
        neap_env_fail(env,
                      "the last checkpoint did not complete within task.shutdown.ms (%" PRId64
                      "); the next run goes on from the one before",
                      env->job->shutdown_ms);
    }
    neap_lifecycle_stop_container(&container->set, false);
    neap_env_finish(env);
}

int64_t neap_container_step(neap_container *container)
{
    neap_env *env = &container->env;
    neap_task_set *set = &container->set;
    if (env->done)
        return NEAP_NEVER;
    neap_env_begin_step(env);

    neap_env_poll_network(env);
    take_events(container);
    neap_checkpoint_tick(&container->checkpointer);
    poll_tables(set);
    if (container->assignment.assigned)
        neap_startup_advance(set, &container->locator);
    neap_publisher_note_phases(container->publisher);

    neap_unpark_tasks(set, container->assignment.rebalancing);
    neap_supply supply = neap_scheduler_run(&container->scheduler, set);
    flush_if_due(container, supply);
    neap_checkpoint_pass_on_repartitioned(&container->checkpointer, supply);
    neap_state_manager_inspect(&container->state_manager, set);
    neap_container_advance_drain(container);
    bool finishing = close_if_finished(set);
    if (neap_checkpoint_advance(&container->checkpointer, container->assignment.rebalancing))
        take_events(container); /* A commit that is answered at once is saved before anything can change. */
    else if (finishing)
        finish_if_closed(container);

    neap_publisher_note_step(container->publisher);
    neap_env_send_requests(env);
    neap_wake_in(env, env->io->wake_in_ms(env->system));
    return env->deadline_ms;
}
