/* Making and freeing a container, and what others may read of it. */
#include "container.h"

#include <stdlib.h>

#include "closing.h"

neap_container *neap_container_create(const neap_container_options *options)
{
    neap_container *container = neap_alloc(1, sizeof *container);
    neap_env *env = &container->env;
    container->processor_id = neap_strdup(options->processor_id);
    neap_env_init(env, options->job, options->host, options->system, options->clock, options->state_folder,
                  options->stop_at_head);
    neap_env_connect(env, options->network, !options->has_no_registry);
    neap_tasks_init(&container->set, env);
    neap_checkpointer_init(&container->checkpointer, &container->set);
    neap_state_manager_init(&container->state_manager, env);

    neap_error error;
    neap_assignment_resize(&container->set);
    neap_env_swap_code(env,
                       (neap_code){env->job, env->host, neap_destinations_resolve(env, env->job, &error)});
    if (!env->outputs)
        neap_env_fail(env, "%s", error.message);
    env->host->methods->attach(env->host, container, env->job);
    container->publisher = neap_publisher_create(container);
    return container;
}

void neap_container_destroy(neap_container *container)
{
    neap_env *env = &container->env;
    neap_tasks_release_all(&container->set);
    env->host->methods->destroy(env->host);
    env->io->destroy(env->system);

    neap_checkpointer_free(&container->checkpointer);
    neap_locator_clear(&container->locator);
    neap_tasks_free(&container->set);
    neap_publisher_destroy(container->publisher);
    neap_env_free(env);
    free(container->processor_id);
    free(container);
}

void neap_container_advance_drain(neap_container *container)
{
    NEAP_EACH_TASK (&container->set, task)
        neap_drain_wake(task);
    if (container->is_asked_to_stop && !neap_drain_advance_all(&container->set))
        neap_env_stop(&container->env);
}

void neap_container_stop(neap_container *container)
{
    container->is_asked_to_stop = true;
    neap_container_advance_drain(container);
}

bool neap_container_has_calls(const neap_container *container)
{
    NEAP_EACH_TASK (&container->set, task)
        if ((task->waiting.call && neap_run_awaits_reply(task->waiting.call)) ||
            neap_lookahead_awaits_reply(&task->lookahead))
            return true;
    return false;
}

int64_t neap_container_note_sleep(neap_container *container, int64_t slept_us)
{
    return neap_timing_note_sleep(&container->set.timing, container->env.clock, slept_us);
}

bool neap_container_is_done(const neap_container *container)
{
    return container->env.done;
}

const char *neap_container_failure(const neap_container *container)
{
    return container->env.failure;
}

const neap_job *neap_container_job(const neap_container *container)
{
    return container->env.job;
}

neap_host *neap_container_host(const neap_container *container)
{
    return container->env.host;
}

neap_metrics *neap_container_metrics(const neap_container *container)
{
    return container->env.metrics;
}

const char *neap_container_processor_id(const neap_container *container)
{
    return container->processor_id;
}

size_t neap_container_task_count(const neap_container *container)
{
    return container->set.count;
}

neap_task *neap_container_task(const neap_container *container, size_t index)
{
    return container->set.tasks[index];
}

const neap_schema *neap_container_schema(const neap_container *container, const neap_schema_id *id,
                                         neap_error *error)
{
    return neap_schema_registry_get(container->env.registry, id, error);
}

int64_t neap_container_real_ms(const neap_container *container)
{
    return container->env.real_ms;
}

int32_t neap_container_partition_count(const neap_container *container, int source)
{
    return container->env.partition_counts[source];
}

int64_t neap_container_horizon(const neap_container *container, int32_t partition)
{
    return container->env.io->horizon(container->env.system, partition);
}
