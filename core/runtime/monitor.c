#include "monitor.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "status.h"

#define PUBLISH_INTERVAL_MS 200
#define WAITING_INTERVAL_MS 1000 /* Lag and waits grow with no step to show it. */

/* Enough to work out an input's lag while the loop is held up. */
typedef struct {
    int source;
    int32_t partition;
    int64_t position;
    neap_metric *lag;
    json_t *task, *input; /* In the published status. */
} published_input;

struct neap_monitor {
    pthread_mutex_t lock; /* Guards these five, which any thread reads. */
    json_t *published;
    bool healthy, ready;
    neap_buffer inputs; /* Of published_input. */
    int64_t published_at_ms;

    atomic_bool saving;
    neap_metric *stalled;
    uint64_t phases;
    bool stale;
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
    neap_metric_set(container->monitor->stalled, (double)neap_waiting_ms(container) / 1000);
    set_gauge(container, "neap_tasks", "Tasks in this container.", (int64_t)container->task_count);
    set_gauge(container, "neap_held_tasks", "Tasks that wait at an error for a reload.", held);
    set_gauge(container, "neap_restore_remaining_records", "Changelog and table offsets left to restore.",
              to_restore - restored);
    set_gauge(container, "neap_state_cache_bytes", "Memory in the caches of stores and tables.",
              (int64_t)container->cached_bytes);
    set_gauge(container, "neap_lua_memory_bytes", "Memory that scripts hold.",
              (int64_t)container->host->methods->memory_bytes(container->host));
}

static void list_inputs(const neap_container *container, const json_t *status, neap_buffer *inputs)
{
    inputs->size = 0;
    for (size_t i = 0; container->io->end && i < container->task_count; i++) {
        const neap_task *task = container->tasks[i];
        json_t *described = json_array_get(json_object_get(status, "tasks"), i);
        size_t count = 0;
        for (int source = 0; source < container->job->input_count && !task->leaving; source++) {
            if (!task->inputs[source].present)
                continue;
            published_input input = {source,
                                     task->partition,
                                     neap_status_position(task, source),
                                     task->inputs[source].lag,
                                     described,
                                     json_array_get(json_object_get(described, "inputs"), count++)};
            neap_buffer_append(inputs, &input, sizeof input);
        }
    }
}

static void publish(neap_container *container)
{
    neap_monitor *monitor = container->monitor;
    pthread_mutex_lock(&monitor->lock);
    neap_waiting_update(container);
    update_gauges(container);
    json_decref(monitor->published);
    monitor->published = neap_status_describe(container, monitor->last_reload);
    list_inputs(container, monitor->published, &monitor->inputs);
    monitor->healthy = !container->failure;
    monitor->ready = neap_status_is_ready(container);
    monitor->published_at_ms = container->now_ms;
    pthread_mutex_unlock(&monitor->lock);
    monitor->stale = false;
}

static void add_lag(json_t *object, int64_t change)
{
    json_object_set_new(object, "lag",
                        json_integer(json_integer_value(json_object_get(object, "lag")) + change));
}

/* The loop publishes each second, unless a script or the disk holds it up. Then whoever asks does its part.
 */
static void stand_in_for_loop(neap_container *container)
{
    neap_monitor *monitor = container->monitor;
    int64_t now_ms = neap_clock_monotonic_ms(container->clock);
    int64_t waited_ms = now_ms - monitor->published_at_ms;
    if (!container->io->end || waited_ms < 3 * (int64_t)WAITING_INTERVAL_MS)
        return;
    neap_wait wait = {monitor->published_at_ms, {NEAP_WAIT_SCRIPT, 0, "a call into a script to return"}};
    if (monitor->saving)
        wait.obstacle = (neap_obstacle){NEAP_WAIT_DISK, 0, "the disk to take a local copy's changes"};
    json_t *described = neap_status_wait(&wait, now_ms, neap_clock_wall_ms(container->clock));
    const published_input *inputs = (const published_input *)(void *)monitor->inputs.data;
    for (size_t i = 0; i < monitor->inputs.size / sizeof *inputs; i++) {
        const published_input *input = &inputs[i];
        json_object_set(input->task, "waiting_for", described);
        int64_t lag = neap_status_lag_at(container->system, input->source, input->partition, input->position);
        if (lag < 0)
            continue;
        int64_t change = lag - json_integer_value(json_object_get(input->input, "lag"));
        add_lag(input->input, change);
        add_lag(input->task, change);
        add_lag(monitor->published, change);
        neap_metric_set(input->lag, (double)lag);
    }
    json_object_set_new(monitor->published, "waiting_for", described);
    neap_metric_set(monitor->stalled, (double)waited_ms / 1000);
    neap_metric_set(container->timing.busy_ratio, 1);
    monitor->ready &= waited_ms < NEAP_STALL_MS;
}

neap_status neap_container_status(neap_container *container)
{
    neap_monitor *monitor = container->monitor;
    if (container->clock->manual)
        publish(container); /* Its driver has one thread, and no time passes for it to wait. */
    pthread_mutex_lock(&monitor->lock);
    stand_in_for_loop(container);
    char *json = json_dumps(monitor->published, JSON_COMPACT | JSON_REAL_PRECISION(6));
    neap_status status = {
        .healthy = monitor->healthy, .ready = monitor->ready, .json = json ? json : neap_strdup("{}")};
    if (!status.ready)
        neap_status_explain(monitor->published, status.why_not_ready, sizeof status.why_not_ready);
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
    monitor->stalled = neap_metrics_builtin(container->metrics, NEAP_GAUGE, "neap_stalled_seconds",
                                            "How long the work that has waited longest has waited.", NULL);
    declare_counters(container);
    neap_timing_start(&container->timing, container->metrics);
    publish(container);
}

void neap_monitor_destroy(neap_monitor *monitor)
{
    pthread_mutex_destroy(&monitor->lock);
    json_decref(monitor->published);
    neap_buffer_free(&monitor->inputs);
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
    return task->held || task->retry_at_ms || task->phase < TASK_RUNNING;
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
    if (!container->io->obstacle && !neap_any_task(container, waits) && !neap_waiting_longest(container))
        return;
    if (container->now_ms >= monitor->published_at_ms + WAITING_INTERVAL_MS)
        publish(container);
    neap_wake_at(container, monitor->published_at_ms + WAITING_INTERVAL_MS);
}

bool neap_monitor_save(neap_container *container, neap_state *state, const char *label, neap_error *error)
{
    container->monitor->saving = true;
    bool saved = neap_state_save(state, neap_bytes_of(label), error);
    container->monitor->saving = false;
    return saved;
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
