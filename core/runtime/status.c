#include "status.h"

#include <stdio.h>

#include "status_operators.h"

json_t *neap_status_text(const char *text)
{
    if (!text)
        return json_null();
    neap_buffer masked = {0};
    neap_buffer valid = {0};
    neap_log_mask(&masked, neap_bytes_of(text));
    neap_text_repair(&valid, neap_buffer_bytes(&masked));
    json_t *string = json_stringn(neap_buffer_bytes(&valid).data, valid.size);
    neap_buffer_free(&masked);
    neap_buffer_free(&valid);
    return string;
}

static json_t *number_if_known(int64_t number)
{
    return number >= 0 ? json_integer(number) : json_null();
}

static void add_if_known(int64_t *sum, int64_t number)
{
    if (number >= 0)
        *sum = *sum < 0 ? number : *sum + number;
}

int64_t neap_status_position(const neap_task *task, int source)
{
    int64_t committed = task->snapshots.committed[source];
    if (task->inputs.positioned || committed != NEAP_NO_OFFSET)
        return task->inputs.positioned ? task->inputs.each[source].position : committed;
    bool from_oldest = task->env->job->sources[source].offset_default == NEAP_RESET_OLDEST;
    return from_oldest ? task->located.logs[source].oldest : NEAP_NO_OFFSET;
}

int64_t neap_status_lag_at(neap_system *system, int source, int32_t partition, int64_t position)
{
    int64_t end = system->methods->end(system, source, partition);
    return end < 0 || position < 0 ? -1 : end > position ? end - position : 0;
}

int64_t neap_status_lag(const neap_task *task, int source)
{
    const neap_env *env = task->env;
    const neap_input *input = &task->inputs.each[source];
    if (env->io->end && input->present && !task->leaving)
        return neap_status_lag_at(env->system, source, task->partition, neap_status_position(task, source));
    if (!input->reader)
        return -1;
    int64_t unread = neap_inputs_lag(task, source);
    int64_t batched = task->batch.count ? env->io->position(input->reader) - input->position : 0;
    return unread < 0 ? -1 : unread + batched;
}

json_t *neap_status_wait(const neap_wait *wait, int64_t now_ms, int64_t wall_ms)
{
    if (!wait->active)
        return json_null();
    int64_t waited_ms = now_ms - wait->since_ms;
    return json_pack("{ss so sI sI}", "cause", neap_wait_name(wait->obstacle.cause), "detail",
                     neap_status_text(wait->obstacle.detail), "since_ms", (json_int_t)(wall_ms - waited_ms),
                     "seconds", (json_int_t)(waited_ms / 1000));
}

void neap_status_add_restore_progress(const neap_task *task, int64_t *done, int64_t *total)
{
    if (task->phase != TASK_RESTORING)
        return;
    neap_restore_add_progress(&task->restore, done, total);
    for (int table = 0; table < task->env->job->table_count; table++) {
        const neap_table_copy *copy = neap_task_table_copy(task, table);
        for (size_t i = 0; copy && i < copy->partition_count; i++)
            neap_replay_add_progress(&copy->partitions[i], done, total);
    }
}

static const char *task_state(const neap_task *task)
{
    if (task->phase >= TASK_CLOSING)
        return task->inputs.ended && !task->restarting ? "ended" : "closing";
    if (task->hold.error || task->set->errors.hold.error)
        return "held";
    if (task->phase < TASK_STARTING)
        return "restoring";
    if (task->backoff.until_ms || neap_task_awaits_retry(task))
        return "retrying";
    return task->phase == TASK_STARTING ? "starting" : task->inputs.ended ? "ended" : "running";
}

static json_t *describe_restore(const neap_task *task)
{
    int64_t done = 0;
    int64_t total = 0;
    neap_status_add_restore_progress(task, &done, &total);
    return total ? json_pack("{sI sI}", "done", (json_int_t)done, "total", (json_int_t)total) : json_null();
}

/* `task` may be NULL. */
static json_t *with_watermark(json_t *object, const neap_task *task)
{
    const neap_watermarks *marks = task ? &task->watermarks : NULL;
    json_object_set_new(object, "watermark",
                        neap_progress_pack_time(marks ? marks->watermark_ms : NEAP_NO_TIME));
    json_object_set_new(object, "watermark_held_by",
                        marks && marks->held_by_source >= 0
                            ? json_pack("{ss si}", "stream",
                                        task->env->job->sources[marks->held_by_source].id, "partition",
                                        marks->held_by_partition)
                            : json_null());
    return object;
}

/* Of equals, one that an input holds says more than one that hears of it through a repartition. */
static bool is_further_behind(const neap_task *task, const neap_task *other)
{
    int source = task->watermarks.held_by_source;
    return !other || task->watermarks.watermark_ms < other->watermarks.watermark_ms ||
           (task->watermarks.watermark_ms == other->watermarks.watermark_ms && source >= 0 &&
            task->env->job->sources[source].role == NEAP_STREAM_INPUT);
}

static json_t *describe_task(const neap_task *task, int64_t *container_lag)
{
    json_t *inputs = json_array();
    int64_t task_lag = -1;
    for (int i = 0; i < task->env->job->input_count; i++) {
        const neap_input *input = &task->inputs.each[i];
        if (!input->present)
            continue;
        int64_t lag = neap_status_lag(task, i);
        add_if_known(&task_lag, lag);
        json_array_append_new(inputs, json_pack("{ss ss so so so}", "stream", task->env->job->sources[i].id,
                                                "topic", task->env->job->sources[i].topic, "offset",
                                                number_if_known(input->position), "checkpoint",
                                                number_if_known(task->snapshots.committed[i]), "lag",
                                                number_if_known(lag)));
    }
    add_if_known(container_lag, task_lag);
    return json_pack("{ss si ss so so so so so}", "name", task->name, "partition", task->partition, "state",
                     task_state(task), "lag", number_if_known(task_lag), "error",
                     neap_status_text(task->hold.error ? task->hold.error : task->set->errors.hold.error),
                     "restore", describe_restore(task), "waiting_for",
                     neap_status_wait(&task->wait, task->env->now_ms, task->env->wall_ms), "inputs", inputs);
}

bool neap_status_is_ready(const neap_container *container)
{
    NEAP_EACH_TASK (&container->set, task)
        if (task->phase < TASK_RUNNING || task->hold.error)
            return false;
    return container->assignment.assigned && !container->env.stopping && !container->set.errors.hold.error &&
           container->set.stalls.waited_ms < NEAP_STALL_MS;
}

void neap_status_explain(const json_t *status, char *text, size_t size)
{
    const char *state = json_string_value(json_object_get(status, "state"));
    const json_t *wait = json_object_get(status, "waiting_for");
    bool runs = strcmp(state, "running") == 0;
    if (json_is_object(wait) && (runs || strcmp(state, "starting") == 0))
        (void)snprintf(text, size, "it has waited %" JSON_INTEGER_FORMAT " s for %s",
                       json_integer_value(json_object_get(wait, "seconds")),
                       json_string_value(json_object_get(wait, "detail")));
    else if (runs)
        (void)snprintf(text, size, "a task is starting");
    else
        (void)snprintf(text, size, "its state is '%s'", state);
}

static const char *container_state(const neap_container *container)
{
    if (container->env.failure)
        return "failed";
    if (container->env.done)
        return "stopped";
    return container->env.stopping ? "stopping" : container->assignment.assigned ? "running" : "starting";
}

typedef struct {
    double messages_in, messages_out, errors;
} totals;

static void add_to_totals(void *argument, const neap_metric *metric)
{
    totals *sums = argument;
    if (!metric->help)
        return;
    if (neap_bytes_equal(metric->name, neap_bytes_of("neap_messages_in_total")))
        sums->messages_in += neap_metric_value(metric);
    else if (neap_bytes_equal(metric->name, neap_bytes_of("neap_messages_out_total")))
        sums->messages_out += neap_metric_value(metric);
    else if (neap_bytes_equal(metric->name, neap_bytes_of("neap_errors_total")))
        sums->errors += neap_metric_value(metric);
}

json_t *neap_status_describe(const neap_container *container, json_t *last_reload)
{
    const neap_env *env = &container->env;
    const neap_job *job = env->job;
    totals sums = {0};
    neap_metrics_each(env->metrics, add_to_totals, &sums);
    int64_t lag = -1;
    json_t *tasks = json_array();
    const neap_task *last = NULL;
    NEAP_EACH_TASK (&container->set, task) {
        json_array_append_new(tasks, with_watermark(describe_task(task, &lag), task));
        last = is_further_behind(task, last) ? task : last;
    }

    json_t *status = json_pack(
        "{ss ss so ss ss sI ss sI sI sI so sO? so so}", "job", job->name, "id", job->id, "processor_id",
        neap_status_text(container->processor_id), "guarantee",
        job->exactly_once ? "exactly_once" : "at_least_once", "state", container_state(container),
        "started_ms", (json_int_t)env->started_ms, "code_hash", env->host->methods->code_hash(env->host),
        "messages_in", (json_int_t)sums.messages_in, "messages_out", (json_int_t)sums.messages_out, "errors",
        (json_int_t)sums.errors, "lag", number_if_known(lag), "last_reload", last_reload, "waiting_for",
        neap_status_wait(&container->set.stalls.longest, env->now_ms, env->wall_ms), "tasks", tasks);
    json_object_set_new(status, "operators", neap_status_operators(env));
    return with_watermark(status, last);
}
