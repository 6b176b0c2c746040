#include "monitor.h"

#include <pthread.h>
#include <stdlib.h>

#include "status.h"

#define PUBLISH_INTERVAL_MS 200
#define WAITING_INTERVAL_MS 1000 /* A waiting task's lag grows with no step to show it. */

struct neap_monitor {
    pthread_mutex_t lock;
    neap_status published;

    uint64_t phases;
    bool stale;
    int64_t published_at_ms;
    json_t *last_reload;
    neap_metric *idle_flushes, *requested_flushes;
};

static void set_gauge(neap_container *container, const char *name, const char *help, int64_t value)
{
    neap_metric_set(neap_metrics_builtin(container->metrics, NEAP_GAUGE, name, help, NULL), (double)value);
}

static void update_gauges(neap_container *container)
{
    int64_t held = 0;
    int64_t restored = 0;
    int64_t to_restore = 0;
    for (size_t i = 0; i < container->task_count; i++) {
        const neap_task *task = container->tasks[i];
        held += task->held != NULL;
        neap_status_add_restore_progress(task, &restored, &to_restore);
        for (int source = 0; source < container->job->input_count; source++) {
            int64_t lag = neap_status_lag(task, source);
            if (lag >= 0)
                neap_metric_set(task->inputs[source].lag, (double)lag);
        }
    }
    set_gauge(container, "neap_tasks", "Tasks in this container.", (int64_t)container->task_count);
    set_gauge(container, "neap_held_tasks", "Tasks that wait at an error for a reload.", held);
    set_gauge(container, "neap_restore_remaining_records", "Changelog and table offsets left to restore.",
              to_restore - restored);
    set_gauge(container, "neap_state_cache_bytes", "Memory in the caches of stores and tables.",
              (int64_t)container->cached_bytes);
    set_gauge(container, "neap_lua_memory_bytes", "Memory that scripts hold.",
              (int64_t)container->host->methods->memory_bytes(container->host));
}

static void publish(neap_container *container)
{
    neap_monitor *monitor = container->monitor;
    update_gauges(container);
    neap_status status = neap_status_describe(container, monitor->last_reload);

    pthread_mutex_lock(&monitor->lock);
    free(monitor->published.json);
    monitor->published = status;
    pthread_mutex_unlock(&monitor->lock);
    monitor->stale = false;
    monitor->published_at_ms = container->now_ms;
}

neap_status neap_container_status(neap_container *container)
{
    neap_monitor *monitor = container->monitor;
    if (container->clock->manual)
        publish(container); /* Its driver has one thread, and no time passes for it to wait. */
    pthread_mutex_lock(&monitor->lock);
    neap_status status = monitor->published;
    status.json = neap_strdup(status.json);
    pthread_mutex_unlock(&monitor->lock);
    return status;
}

static neap_metric *flush_counter(neap_container *container, const char *cause)
{
    return neap_metrics_builtin(container->metrics, NEAP_COUNTER, "neap_flushes_total",
                                "Flushes outside checkpoints.", "cause", cause, NULL);
}

static void declare_counters(neap_container *container)
{
    static const struct {
        const char *name, *help, *label, *value;
    } counters[] = {
        {"neap_errors_total", "Calls that raised.", "stage", "process"},
        {"neap_skipped_total", "Failed calls that were skipped.", NULL, NULL},
        {"neap_dead_letters_total", "Dead letters sent.", NULL, NULL},
        {"neap_retries_total", "Calls that asked for a retry.", NULL, NULL},
        {"neap_checkpoints_total", "Checkpoints committed.", NULL, NULL},
        {"neap_checkpoint_failures_total", "Checkpoints that failed.", NULL, NULL},
        {"neap_task_restarts_total", "Restarts of a task from its checkpoint.", NULL, NULL},
        {"neap_reloads_total", "Reloads.", "result", "ok"},
        {"neap_reloads_total", "Reloads.", "result", "failed"},
    };
    for (size_t i = 0; i < NEAP_COUNT(counters); i++)
        neap_metrics_builtin(container->metrics, NEAP_COUNTER, counters[i].name, counters[i].help,
                             counters[i].label, counters[i].value, NULL);
}

void neap_monitor_start(neap_container *container)
{
    neap_monitor *monitor = container->monitor = neap_alloc(1, sizeof *monitor);
    pthread_mutex_init(&monitor->lock, NULL);
    monitor->idle_flushes = flush_counter(container, "idle");
    monitor->requested_flushes = flush_counter(container, "requested");
    declare_counters(container);
    publish(container);
}

void neap_monitor_destroy(neap_monitor *monitor)
{
    pthread_mutex_destroy(&monitor->lock);
    free(monitor->published.json);
    json_decref(monitor->last_reload);
    free(monitor);
}

void neap_monitor_note_phases(neap_container *container)
{
    uint64_t phases = (unsigned)container->assigned | (unsigned)container->stopping << 1 |
                      (unsigned)container->done << 2 | (unsigned)(container->held != NULL) << 3;
    for (size_t i = 0; i < container->task_count; i++) {
        const neap_task *task = container->tasks[i];
        phases =
            phases * 1000003 + ((uint64_t)task->partition << 4 | task->phase << 1 | (task->held != NULL)) + 1;
    }
    if (phases != container->monitor->phases)
        publish(container);
    container->monitor->phases = phases;
}

static bool waits(const neap_task *task)
{
    return task->held || task->retry_at_ms;
}

void neap_monitor_note_step(neap_container *container)
{
    neap_monitor *monitor = container->monitor;
    neap_monitor_note_phases(container);
    if (container->clock->manual)
        return;
    monitor->stale |= container->deadline_ms == NEAP_AT_ONCE;
    if (monitor->stale && neap_is_due(container, monitor->published_at_ms + PUBLISH_INTERVAL_MS))
        publish(container);
    if (!neap_any_task(container, waits))
        return;
    if (container->now_ms >= monitor->published_at_ms + WAITING_INTERVAL_MS)
        publish(container);
    neap_wake_at(container, monitor->published_at_ms + WAITING_INTERVAL_MS);
}

void neap_monitor_count_flush(neap_container *container, bool idle)
{
    neap_metric_add(idle ? container->monitor->idle_flushes : container->monitor->requested_flushes, 1);
}

void neap_monitor_note_reload(neap_container *container, const char *failure, double pause_ms)
{
    neap_monitor *monitor = container->monitor;
    neap_count(container, "neap_reloads_total", "result", failure ? "failed" : "ok");
    json_decref(monitor->last_reload);
    monitor->last_reload =
        json_pack("{sI sb so sf}", "at_ms", (json_int_t)neap_clock_wall_ms(container->clock), "ok", !failure,
                  "error", neap_status_text(failure), "pause_ms", pause_ms);
    publish(container);
}
