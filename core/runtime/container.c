/* Making and freeing a container, and what others may read of it. */
#include <stdlib.h>

#include "assignment.h"
#include "checkpoint.h"
#include "closing.h"
#include "monitor.h"
#include "outbox.h"
#include "startup.h"
#include "tables.h"

neap_container *neap_container_create(const neap_container_options *options)
{
    neap_job *job = options->job;
    neap_container *container = neap_alloc(1, sizeof *container);
    container->job = container->first_job = job;
    container->host = options->host;
    container->system = options->system;
    container->io = options->system->methods;
    container->clock = options->clock;
    container->processor_id = neap_strdup(options->processor_id);
    container->state_folder = options->state_folder ? neap_strdup(options->state_folder) : NULL;
    container->stop_at_head = options->stop_at_head;
    container->atomic = job->exactly_once || options->system->commits_cover_output;
    container->metrics = neap_metrics_create();
    container->partition_counts = neap_alloc((size_t)job->source_count, sizeof *container->partition_counts);
    container->global_tables = (neap_table_copy **)neap_alloc((size_t)job->table_count, sizeof(void *));

    container->started_ms = neap_clock_wall_ms(options->clock);
    container->now_ms = container->expire_at_ms = neap_clock_monotonic_ms(options->clock);
    container->commit_at_ms = neap_time_after(container->now_ms, job->commit_ms);
    container->refresh_at_ms = container->now_ms;
    container->probation_until_ms = INT64_MIN;

    neap_error error;
    neap_assignment_resize(container);
    container->outputs = neap_outbox_resolve(container, job, &error);
    if (!container->outputs)
        neap_container_fail(container, "%s", error.message);
    container->host->methods->attach(container->host, container, job);
    neap_monitor_start(container);
    return container;
}

void neap_container_destroy(neap_container *container)
{
    for (size_t i = 0; i < container->task_count; i++)
        neap_task_release(container->tasks[i]);
    neap_tables_close(container, container->global_tables);
    container->host->methods->destroy(container->host);
    container->io->destroy(container->system);

    neap_checkpoint_discard(container);
    neap_startup_discard_lookup(container);
    for (size_t i = 0; i < container->task_count; i++)
        neap_task_destroy(container->tasks[i]);
    if (container->job != container->first_job)
        neap_job_destroy(container->job);
    neap_job_destroy(container->first_job);
    neap_monitor_destroy(container->monitor);
    free(container->waiting);
    free(container->pacing);
    neap_metrics_destroy(container->metrics);
    neap_buffer_free(&container->outbox);
    free((void *)container->tasks);
    free((void *)container->global_tables);
    free(container->partition_counts);
    free(container->outputs);
    free(container->processor_id);
    free(container->state_folder);
    free(container->held);
    free(container->failure);
    free(container);
}

bool neap_container_is_done(const neap_container *container)
{
    return container->done;
}

const char *neap_container_failure(const neap_container *container)
{
    return container->failure;
}

const neap_job *neap_container_job(const neap_container *container)
{
    return container->job;
}

neap_host *neap_container_host(const neap_container *container)
{
    return container->host;
}

const neap_clock *neap_container_clock(const neap_container *container)
{
    return container->clock;
}

neap_metrics *neap_container_metrics(const neap_container *container)
{
    return container->metrics;
}

const char *neap_container_processor_id(const neap_container *container)
{
    return container->processor_id;
}

size_t neap_container_task_count(const neap_container *container)
{
    return container->task_count;
}

neap_task *neap_container_task(const neap_container *container, size_t index)
{
    return container->tasks[index];
}

int32_t neap_container_partition_count(const neap_container *container, int source)
{
    return container->partition_counts[source];
}

int64_t neap_container_horizon(const neap_container *container, int32_t partition)
{
    return container->io->horizon(container->system, partition);
}
