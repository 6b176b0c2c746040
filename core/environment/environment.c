#include "environment.h"

#include <stdlib.h>

void neap_env_init(neap_env *env, neap_job *job, neap_host *host, neap_system *system,
                   const neap_clock *clock, const char *state_folder, bool stop_at_head)
{
    *env = (neap_env){.first_job = job, .job = job, .host = host, .system = system, .clock = clock};
    env->stop_at_head = stop_at_head;
    env->io = system->methods;
    env->metrics = neap_metrics_create();
    env->state_folder = state_folder ? neap_strdup(state_folder) : NULL;
    env->atomic_output = job->exactly_once || system->commits_cover_output;
    env->partition_counts = neap_alloc((size_t)job->source_count, sizeof *env->partition_counts);
    neap_env_begin_step(env);
    env->started_ms = env->wall_ms;
}

void neap_env_connect(neap_env *env, neap_network *network, bool with_registry)
{
    env->network = network;
    const char *url = neap_job_setting(env->job, "schema.registry.url");
    if (network && with_registry && url && *url)
        env->registry = neap_schema_registry_create(env->job, network, env->clock);
}

void neap_env_free(neap_env *env)
{
    neap_schema_registry_destroy(env->registry);
    if (env->network)
        env->network->methods->destroy(env->network);
    if (env->job != env->first_job)
        neap_job_destroy(env->job);
    neap_job_destroy(env->first_job);
    neap_metrics_destroy(env->metrics);
    free(env->outputs);
    free(env->partition_counts);
    free(env->state_folder);
    free(env->failure);
}

neap_code neap_env_swap_code(neap_env *env, neap_code next)
{
    neap_code previous = {env->job, env->host, env->outputs};
    env->job = next.job;
    env->host = next.host;
    env->outputs = next.outputs;
    return previous;
}

void neap_env_update_partition_counts(neap_env *env)
{
    for (int source = 0; source < env->job->source_count; source++)
        env->partition_counts[source] = env->io->partition_count(env->system, source);
}

void neap_env_begin_step(neap_env *env)
{
    env->now_ms = neap_clock_monotonic_ms(env->clock);
    env->wall_ms = neap_clock_wall_ms(env->clock);
    env->real_ms = env->wall_ms;
    if (env->clock->manual)
        env->real_ms = neap_time_later(neap_time_earlier(env->wall_ms, NEAP_TIME_LIMIT_MS),
                                       neap_clock_wall_ms(&(neap_clock){0}));
    env->deadline_ms = NEAP_NEVER;
}

void neap_env_poll_network(neap_env *env)
{
    if (env->network)
        env->network->methods->poll(env->network);
}

void neap_env_send_requests(neap_env *env)
{
    if (env->registry)
        neap_wake_at(env, neap_schema_registry_poll(env->registry));
    if (env->network)
        neap_wake_in(env, env->network->methods->wake_in_ms(env->network));
}

void neap_env_release_subjects(neap_env *env)
{
    if (env->registry)
        neap_schema_registry_release_subjects(env->registry);
}

void neap_wake_in(neap_env *env, int64_t wait_ms)
{
    neap_wake_at(env, wait_ms == 0 ? NEAP_AT_ONCE : neap_time_after(env->now_ms, wait_ms));
}

void neap_wake_at(neap_env *env, int64_t at_ms)
{
    env->deadline_ms = neap_time_earlier(env->deadline_ms, at_ms);
}

void neap_wake_at_once(neap_env *env)
{
    env->deadline_ms = NEAP_AT_ONCE;
}

bool neap_is_due(neap_env *env, int64_t at_ms)
{
    if (at_ms > env->now_ms)
        neap_wake_at(env, at_ms);
    return at_ms <= env->now_ms;
}

void neap_env_interrupt(neap_env *env)
{
    env->interrupted = true;
}

void neap_env_begin_turns(neap_env *env)
{
    env->interrupted = false;
    env->tick = neap_real_tick();
}

/* A manual clock sets no limit, so that a seed always gives the same run. */
void neap_env_note_call(neap_env *env)
{
    neap_wake_at_once(env);
    if (!env->clock->manual && neap_real_tick() != env->tick)
        env->interrupted = true;
}

void neap_env_note_saving(neap_env *env, bool saving)
{
    env->saving = saving;
}

void neap_env_stop(neap_env *env)
{
    if (env->stopping)
        return;
    env->stopping = env->interrupted = true;
    env->stop_by_ms = neap_time_after(neap_clock_monotonic_ms(env->clock), env->job->shutdown_ms);
    neap_env_release_subjects(env);
    neap_wake_at_once(env);
}

void neap_env_fail(neap_env *env, const char *format, ...)
{
    neap_buffer message = {0};
    va_list arguments;
    va_start(arguments, format);
    neap_buffer_vprintf(&message, format, arguments);
    va_end(arguments);

    if (message.size > 0) /* A closed output pipe has nothing to say. */
        neap_log_text(NEAP_LOG_ERROR, neap_buffer_bytes(&message));
    if (env->failure)
        free(message.data);
    else
        env->failure = message.data;
    neap_env_stop(env);
}

void neap_env_finish(neap_env *env)
{
    env->done = true;
}

void neap_env_count(neap_env *env, const char *name, const char *label, const char *value)
{
    neap_metric_add(neap_metrics_builtin(env->metrics, NEAP_COUNTER, name, NULL, label, value, NULL), 1);
}
