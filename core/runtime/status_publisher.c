#include "status_publisher.h"

#include <pthread.h>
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

struct neap_publisher {
    pthread_mutex_t lock; /* Guards these five, which any thread reads. */
    json_t *published;
    bool healthy, ready;
    neap_buffer inputs; /* Of published_input. */
    int64_t published_at_ms;

    neap_container *container;
    neap_metric *stalled;
    uint64_t phases;
    bool stale;
    json_t *last_reload;
    neap_metric *idle_flushes, *requested_flushes;
};

static void set_gauge(neap_container *container, const char *name, const char *help, int64_t value)
{
    neap_metric_set(neap_metrics_builtin(container->env.metrics, NEAP_GAUGE, name, help, NULL),
                    (double)value);
}

static void update_gauges(neap_container *container)
{
    int64_t held = 0;
    int64_t calls = 0;
    int64_t restored = 0;
    int64_t to_restore = 0;
    NEAP_EACH_TASK (&container->set, task) {
        held += task->hold.error != NULL;
        calls += (int64_t)neap_task_calls_in_progress(task);
        neap_status_add_restore_progress(task, &restored, &to_restore);
        for (int source = 0; source < container->env.job->input_count; source++) {
            int64_t lag = neap_status_lag(task, source);
            if (lag >= 0)
                neap_metric_set(task->inputs.each[source].lag, (double)lag);
        }
    }
    set_gauge(container, "neap_tasks", "Tasks in this container.", (int64_t)container->set.count);
    set_gauge(container, "neap_held_tasks", "Tasks that wait at an error for a reload.", held);
    set_gauge(container, "neap_calls_in_progress", "Calls that have begun, and are not done.", calls);
    set_gauge(container, "neap_restore_remaining_records", "Changelog and table offsets left to restore.",
              to_restore - restored);
    set_gauge(container, "neap_state_cache_bytes", "Memory in the caches of stores and tables.",
              (int64_t)container->state_manager.cached_bytes);
    set_gauge(container, "neap_lua_memory_bytes", "Memory that scripts hold.",
              (int64_t)container->env.host->methods->memory_bytes(container->env.host));
}

static void list_inputs(const neap_container *container, const json_t *status, neap_buffer *inputs)
{
    inputs->size = 0;
    for (size_t i = 0; container->env.io->end && i < container->set.count; i++) {
        const neap_task *task = container->set.tasks[i];
        json_t *described = json_array_get(json_object_get(status, "tasks"), i);
        size_t count = 0;
        for (int source = 0; source < container->env.job->input_count && !task->leaving; source++) {
            if (!task->inputs.each[source].present)
                continue;
            published_input input = {source,
                                     task->partition,
                                     neap_status_position(task, source),
                                     task->inputs.each[source].lag,
                                     described,
                                     json_array_get(json_object_get(described, "inputs"), count++)};
            neap_buffer_append(inputs, &input, sizeof input);
        }
    }
}

static void publish(neap_publisher *publisher)
{
    neap_container *container = publisher->container;
    pthread_mutex_lock(&publisher->lock);
    NEAP_EACH_TASK (&container->set, task)
        neap_watermarks_update(task);
    neap_stalls_update(&container->set);
    neap_metric_set(publisher->stalled, (double)container->set.stalls.waited_ms / 1000);
    update_gauges(container);
    json_decref(publisher->published);
    publisher->published = neap_status_describe(container, publisher->last_reload);
    list_inputs(container, publisher->published, &publisher->inputs);
    publisher->healthy = !container->env.failure;
    publisher->ready = neap_status_is_ready(container);
    publisher->published_at_ms = container->env.now_ms;
    pthread_mutex_unlock(&publisher->lock);
    publisher->stale = false;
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
    neap_publisher *publisher = container->publisher;
    int64_t now_ms = neap_clock_monotonic_ms(container->env.clock);
    int64_t waited_ms = now_ms - publisher->published_at_ms;
    if (!container->env.io->end || waited_ms < 3 * (int64_t)WAITING_INTERVAL_MS)
        return;
    neap_wait wait = {
        true, publisher->published_at_ms, {NEAP_WAIT_SCRIPT, 0, "a call into a script to return"}};
    if (container->env.saving)
        wait.obstacle = (neap_obstacle){NEAP_WAIT_DISK, 0, "the disk to take a local copy's changes"};
    json_t *described = neap_status_wait(&wait, now_ms, neap_clock_wall_ms(container->env.clock));
    const published_input *inputs = (const published_input *)(void *)publisher->inputs.data;
    for (size_t i = 0; i < publisher->inputs.size / sizeof *inputs; i++) {
        const published_input *input = &inputs[i];
        json_object_set(input->task, "waiting_for", described);
        int64_t lag =
            neap_status_lag_at(container->env.system, input->source, input->partition, input->position);
        if (lag < 0)
            continue;
        int64_t change = lag - json_integer_value(json_object_get(input->input, "lag"));
        add_lag(input->input, change);
        add_lag(input->task, change);
        add_lag(publisher->published, change);
        neap_metric_set(input->lag, (double)lag);
    }
    json_object_set_new(publisher->published, "waiting_for", described);
    neap_metric_set(publisher->stalled, (double)waited_ms / 1000);
    neap_metric_set(container->set.timing.busy_ratio, 1);
    publisher->ready &= waited_ms < NEAP_STALL_MS;
}

neap_status neap_container_status(neap_container *container)
{
    neap_publisher *publisher = container->publisher;
    if (container->env.clock->manual)
        publish(publisher); /* Its driver has one thread, and no time passes for it to wait. */
    pthread_mutex_lock(&publisher->lock);
    stand_in_for_loop(container);
    char *json = json_dumps(publisher->published, JSON_COMPACT | JSON_REAL_PRECISION(6));
    neap_status status = {
        .healthy = publisher->healthy, .ready = publisher->ready, .json = json ? json : neap_strdup("{}")};
    if (!status.ready)
        neap_status_explain(publisher->published, status.why_not_ready, sizeof status.why_not_ready);
    pthread_mutex_unlock(&publisher->lock);
    return status;
}

static neap_metric *flush_counter(neap_container *container, const char *cause)
{
    return neap_metrics_builtin(container->env.metrics, NEAP_COUNTER, "neap_flushes_total",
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
        {"neap_retries_total", "Retries of calls.", NULL, NULL},
        {"neap_call_conflicts_total", "Calls that ran ahead, and were made again.", NULL, NULL},
        {"neap_checkpoints_total", "Checkpoints committed.", NULL, NULL},
        {"neap_checkpoint_failures_total", "Checkpoints that failed.", NULL, NULL},
        {"neap_task_restarts_total", "Restarts of a task from its checkpoint.", NULL, NULL},
        {"neap_reloads_total", "Reloads.", "result", "ok"},
        {"neap_reloads_total", "Reloads.", "result", "failed"},
    };
    for (size_t i = 0; i < NEAP_COUNT(counters); i++)
        neap_metrics_builtin(container->env.metrics, NEAP_COUNTER, counters[i].name, counters[i].help,
                             counters[i].label, counters[i].value, NULL);
}

neap_publisher *neap_publisher_create(neap_container *container)
{
    neap_publisher *publisher = neap_alloc(1, sizeof *publisher);
    publisher->container = container;
    pthread_mutex_init(&publisher->lock, NULL);
    publisher->idle_flushes = flush_counter(container, "idle");
    publisher->requested_flushes = flush_counter(container, "requested");
    publisher->stalled = neap_metrics_builtin(container->env.metrics, NEAP_GAUGE, "neap_stalled_seconds",
                                              "How long the work that has waited longest has waited.", NULL);
    declare_counters(container);
    publish(publisher);
    return publisher;
}

void neap_publisher_destroy(neap_publisher *publisher)
{
    pthread_mutex_destroy(&publisher->lock);
    json_decref(publisher->published);
    neap_buffer_free(&publisher->inputs);
    json_decref(publisher->last_reload);
    free(publisher);
}

void neap_publisher_note_phases(neap_publisher *publisher)
{
    const neap_container *container = publisher->container;
    uint64_t phases = (unsigned)container->assignment.assigned | (unsigned)container->env.stopping << 1 |
                      (unsigned)container->env.done << 2 |
                      (unsigned)(container->set.errors.hold.error != NULL) << 3;
    NEAP_EACH_TASK (&container->set, task) {
        phases = phases * 1000003 +
                 ((uint64_t)task->partition << 4 | task->phase << 1 | (task->hold.error != NULL)) + 1;
    }
    if (phases != publisher->phases)
        publish(publisher);
    publisher->phases = phases;
}

static bool waits(const neap_task *task)
{
    return neap_task_is_suspended(task) || task->phase < TASK_RUNNING || neap_task_oldest_call(task);
}

void neap_publisher_note_step(neap_publisher *publisher)
{
    neap_container *container = publisher->container;
    neap_publisher_note_phases(publisher);
    if (container->env.clock->manual)
        return;
    publisher->stale |= container->env.deadline_ms == NEAP_AT_ONCE;
    if (publisher->stale && neap_is_due(&container->env, publisher->published_at_ms + PUBLISH_INTERVAL_MS))
        publish(publisher);
    if (!container->env.io->obstacle && !neap_tasks_any(&container->set, waits) &&
        !container->set.stalls.longest.active)
        return;
    if (container->env.now_ms >= publisher->published_at_ms + WAITING_INTERVAL_MS)
        publish(publisher);
    neap_wake_at(&container->env, publisher->published_at_ms + WAITING_INTERVAL_MS);
}

void neap_publisher_count_flush(neap_publisher *publisher, bool idle)
{
    neap_metric_add(idle ? publisher->idle_flushes : publisher->requested_flushes, 1);
}

void neap_publisher_note_reload(neap_publisher *publisher, const char *failure, double pause_ms)
{
    neap_container *container = publisher->container;
    neap_env_count(&container->env, "neap_reloads_total", "result", failure ? "failed" : "ok");
    json_decref(publisher->last_reload);
    publisher->last_reload =
        json_pack("{sI sb so sf}", "at_ms", (json_int_t)neap_clock_wall_ms(container->env.clock), "ok",
                  !failure, "error", neap_status_text(failure), "pause_ms", pause_ms);
    publish(publisher);
}
