/* The run loop's one step. */
#include "assignment.h"
#include "checkpoint.h"
#include "closing.h"
#include "dispatch.h"
#include "lifecycle.h"
#include "monitor.h"
#include "outbox.h"
#include "pacing.h"
#include "startup.h"
#include "tables.h"
#include "upkeep.h"

#include <inttypes.h>

static void handle_event(neap_container *container, const neap_event *event)
{
    switch (event->kind) {
    case NEAP_EVENT_ASSIGNED:
    case NEAP_EVENT_REVOKED:
    case NEAP_EVENT_LOST:
        neap_assignment_change(container, event);
        break;
    case NEAP_EVENT_LOCATED:
        neap_startup_located(container);
        break;
    case NEAP_EVENT_COMMITTED:
        neap_pacing_note_commit(container, true);
        neap_checkpoint_finish(container, NULL);
        break;
    case NEAP_EVENT_COMMIT_FAILED:
        neap_pacing_note_commit(container, false);
        neap_checkpoint_finish(container, event->message);
        break;
    case NEAP_EVENT_OUTPUT_LOST:
        neap_log(NEAP_LOG_WARN,
                 "some output was not delivered, so all tasks go back to their checkpoints: %s",
                 event->message);
        neap_tasks_abandon_all(container);
        break;
    case NEAP_EVENT_RESIZED:
        neap_assignment_resize(container);
        break;
    case NEAP_EVENT_FAILED:
        neap_container_fail(container, "%s", event->message);
        break;
    }
}

/* As at the start, a missing output is the job's fault and no message's. */
static void check_outputs(neap_container *container)
{
    for (int i = 0; i < container->job->output_count && !container->failure; i++) {
        const neap_destination *destination = container->outputs[i].destination;
        if (destination && destination->gone)
            neap_container_fail(container, "the topic '%s' of output '%s' was deleted while the job ran",
                                destination->topic, container->job->outputs[i].id);
    }
}

static void take_events(neap_container *container)
{
    for (neap_event event; container->io->poll(container->system, &event);) {
        handle_event(container, &event);
        neap_wake_at_once(container);
    }
    check_outputs(container);
    neap_outbox_drain(container);
    neap_upkeep_save(container);
    neap_assignment_advance(container);
}

static void feed_tables(neap_container *container)
{
    if (container->job->table_count == 0)
        return;
    bool in_place = neap_tables_feed(container, container->global_tables);
    for (size_t i = 0; in_place && i < container->task_count; i++)
        in_place = neap_tables_feed(container, container->tasks[i]->tables);
    if (!in_place)
        neap_assignment_restart_all(container);
}

static void flush_if_due(neap_container *container, neap_supply supply)
{
    const neap_job *job = container->job;
    bool idle = job->flush_on_idle && neap_flush_note_poll(&container->flush, supply, container->now_ms);
    neap_wake_at(container, neap_flush_deadline(&container->flush));
    if (idle || container->flush_requests)
        neap_monitor_count_flush(container, idle);
    if (idle)
        container->flush_requests = NEAP_REQUEST_FLUSH_PRODUCERS | NEAP_REQUEST_FLUSH_STATE;
    container->checkpoint_due |= idle && job->exactly_once; /* Only a commit makes its output visible. */

    unsigned granted = container->flush_requests;
    if (granted & NEAP_REQUEST_FLUSH_PRODUCERS) {
        container->io->flush(container->system);
        neap_wake_at_once(container);
    }
    if (granted & NEAP_REQUEST_FLUSH_STATE)
        neap_upkeep_flush(container);
    container->flush_requests = 0;
    /* What the system had no room for must be flushed too, once it has. */
    container->flush_owed |= granted & NEAP_REQUEST_FLUSH_PRODUCERS && neap_outbox_backlog(container) > 0;
    if (container->flush_owed && neap_outbox_backlog(container) == 0) {
        container->flush_owed = false;
        container->io->flush(container->system);
    }
}

static bool every_task(const neap_container *container, bool (*test)(const neap_task *))
{
    for (size_t i = 0; i < container->task_count; i++)
        if (!test(container->tasks[i]))
            return false;
    return true;
}

static bool has_voted(const neap_task *task)
{
    return task->voted || task->leaving;
}

static bool is_leaving(const neap_task *task)
{
    return task->leaving;
}

static bool has_ended(const neap_task *task)
{
    bool call_is_owed = task->held || (task->retry_at_ms && !task->flush_retries);
    return task->leaving || (task->ended && task->positioned && !task->restarting && !call_is_owed);
}

static bool is_closed(const neap_task *task)
{
    return task->phase == TASK_CLOSED;
}

/* Reaching the end does not stop the container yet: a task whose last commit fails restarts, and a new one
 * may be assigned. It is done only once all its tasks are closed at their ends. */
static bool close_if_finished(neap_container *container)
{
    bool has_tasks = !every_task(container, is_leaving);
    if (has_tasks && every_task(container, has_voted))
        neap_container_stop(container);
    if (!container->stopping && !(has_tasks && every_task(container, has_ended)))
        return false;
    bool in_reverse = container->failure != NULL; /* Read once, as a stop step may raise on the way. */
    for (size_t i = 0; i < container->task_count; i++) {
        neap_task *task = container->tasks[in_reverse ? container->task_count - 1 - i : i];
        (container->stopping ? neap_task_close : neap_task_close_at_end)(task);
    }
    return true;
}

static void finish_if_closed(neap_container *container)
{
    bool drained = every_task(container, is_closed) && !container->commit && !container->must_abort &&
                   neap_outbox_backlog(container) == 0;
    if (drained && container->unconfirmed_output) {
        neap_checkpoint_confirm_output(container);
        return;
    }
    if (!drained) {
        if (!container->stopping || !neap_is_due(container, container->stop_by_ms))
            return;
        neap_container_fail(container,
                            "the last checkpoint did not complete within task.shutdown.ms (%" PRId64
                            "); the next run goes on from the one before",
                            container->job->shutdown_ms);
    }
    neap_lifecycle_stop_container(container, false);
    container->done = true;
}

int64_t neap_container_step(neap_container *container)
{
    if (container->done)
        return NEAP_NEVER;
    container->now_ms = neap_clock_monotonic_ms(container->clock);
    container->wall_ms = neap_clock_wall_ms(container->clock);
    container->deadline_ms = NEAP_NEVER;

    take_events(container);
    neap_checkpoint_tick(container);
    feed_tables(container);
    neap_startup_advance(container);
    neap_monitor_note_phases(container);

    flush_if_due(container, neap_dispatch(container));
    neap_upkeep_inspect(container);
    bool finishing = close_if_finished(container);
    if (neap_checkpoint_advance(container))
        take_events(container); /* A commit that is answered at once is saved before anything can change. */
    else if (finishing)
        finish_if_closed(container);

    neap_monitor_note_step(container);
    int64_t system_wait_ms = container->io->wake_in_ms(container->system);
    neap_wake_at(container,
                 system_wait_ms == 0 ? NEAP_AT_ONCE : neap_time_after(container->now_ms, system_wait_ms));
    return container->deadline_ms;
}
