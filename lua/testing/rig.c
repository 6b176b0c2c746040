#include "rig.h"

#include <assert.h>
#include <stdio.h>

#include "neap/log.h"
#include "neap/task.h"

#define PATIENCE_S 60 /* Of real time, for one instant of the job's. */

static void keep_entry(void *argument, neap_log_level level, neap_bytes message)
{
    static const char *const levels[] = {"debug", "info", "warn", "error"};
    neap_rig *rig = argument;
    neap_pairs_append(&rig->log, neap_bytes_of(levels[level]), message);
    if (neap_lua_script_is_logging()) {
        (void)fwrite(message.data, 1, message.size, stderr);
        (void)fputc('\n', stderr);
    }
}

void neap_rig_listen(neap_rig *rig)
{
    bool has_job = rig && rig->container;
    neap_log_configure(has_job ? neap_container_job(rig->container)->log_level : NEAP_LOG_INFO, false);
    neap_log_redirect(rig ? keep_entry : NULL, rig);
}

static void drop_containers(neap_rig *rig)
{
    if (rig->inspector)
        neap_container_destroy(rig->inspector);
    if (rig->container)
        neap_container_destroy(rig->container);
    rig->container = rig->inspector = NULL;
    if (rig->overrides)
        neap_overrides_destroy(rig->overrides);
}

void neap_rig_close(neap_rig *rig)
{
    drop_containers(rig);
    neap_cluster_destroy(rig->cluster);
    neap_buffer_free(&rig->log);
    *rig = (neap_rig){0};
}

/* `running` is the job that a reload replaces, or NULL. */
static bool load(neap_rig *rig, const neap_rig_code *code, neap_overrides *overrides, const neap_job *running,
                 neap_loaded *loaded, neap_error *error)
{
    neap_lua_options options = {.path = code->path,
                                .clock = &rig->clock,
                                .stand_ins = code->stand_ins,
                                .stand_in_count = code->stand_in_count,
                                .timeout_ms = running ? running->callback_timeout_ms : 0,
                                .memory_mb = running ? running->lua_memory_mb : 0};
    return neap_load(loaded, &options, &(neap_job_options){.overrides = overrides, .expand = true}, NULL,
                     error);
}

static neap_container *create_container(neap_rig *rig, neap_job *job, neap_host *host, neap_system *system,
                                        bool stop_at_head)
{
    return neap_container_create(&(neap_container_options){
        .job = job,
        .host = host,
        .system = system,
        .clock = &rig->clock,
        .processor_id = job->processor_id ? job->processor_id : "spec",
        .stop_at_head = stop_at_head,
    });
}

bool neap_rig_launch(neap_rig *rig, const neap_rig_code *code, neap_bytes config_json, bool stop_at_head,
                     neap_error *error)
{
    neap_overrides *overrides = neap_overrides_create();
    neap_loaded loaded;
    if (!neap_overrides_add_json(overrides, config_json, "the spec's config", error) ||
        !load(rig, code, overrides, NULL, &loaded, error)) {
        neap_overrides_destroy(overrides);
        return false;
    }

    drop_containers(rig);
    rig->overrides = overrides;
    rig->crashed = rig->failure_told = false;
    neap_cluster_end_inputs(rig->cluster, false);
    rig->system = neap_cluster_connect(rig->cluster, loaded.job);
    rig->container = create_container(rig, loaded.job, loaded.host, rig->system, stop_at_head);
    return true;
}

bool neap_rig_reload(neap_rig *rig, const neap_rig_code *code, neap_error *error)
{
    int64_t began_us = neap_real_us();
    neap_loaded next;
    if (load(rig, code, rig->overrides, neap_container_job(rig->container), &next, error))
        return neap_container_reload(rig->container, next.job, next.host, began_us, error);
    neap_container_refuse_reload(rig->container, error->message, began_us);
    return false;
}

bool neap_rig_is_running(const neap_rig *rig)
{
    return rig->container && !rig->crashed && !neap_container_is_done(rig->container);
}

/* Returns the next deadline, which is not after `now_ms` only if the container never went idle. */
static int64_t run_until_idle(neap_container *container, int64_t now_ms)
{
    int64_t give_up_us = neap_real_us() + (int64_t)PATIENCE_S * 1000000;
    for (;;) {
        int64_t deadline_ms = neap_container_step(container);
        if (neap_container_is_done(container))
            return NEAP_NEVER;
        if (deadline_ms > now_ms || neap_real_us() > give_up_us)
            return deadline_ms;
    }
}

bool neap_rig_run(neap_rig *rig, int64_t advance_ms, neap_error *error)
{
    int64_t *now_ms = &rig->clock.now_ms;
    int64_t target_ms = neap_time_earlier(neap_time_after(*now_ms, advance_ms), NEAP_NEVER - 1);
    while (neap_rig_is_running(rig)) {
        int64_t deadline_ms = run_until_idle(rig->container, *now_ms);
        if (deadline_ms <= *now_ms) {
            rig->crashed = true;
            return neap_fail(
                error,
                "the job was still busy after %d s: does it send to its own input, or keep asking "
                "for a timer or a retry that is due at once?",
                PATIENCE_S);
        }
        if (*now_ms == target_ms)
            break;
        *now_ms = neap_time_earlier(deadline_ms, target_ms);
    }
    *now_ms = target_ms;

    const char *failure = neap_container_failure(rig->container);
    if (!failure || rig->failure_told)
        return true;
    rig->failure_told = true;
    return neap_fail(error, "the job failed: %s", failure);
}

/* Lets the inspector's tasks restore their stores, and then keeps them from starting. */
static neap_outcome idle_call(neap_host *host, const neap_call_args *call, neap_raised *raised)
{
    (void)host;
    if (call->kind != NEAP_CALL_CREATE)
        return NEAP_OK;
    *raised = (neap_raised){.retry_ms = 1};
    return NEAP_RETRY;
}

/* A host with no code of the job's. */
static neap_host *load_idle_host(neap_error *error)
{
    static neap_host_methods methods;
    neap_stand_in empty = {"job", neap_bytes_of("return {}")};
    neap_host *host = neap_lua_load(
        &(neap_lua_options){.path = "job.lua", .stand_ins = &empty, .stand_in_count = 1}, error);
    assert(host);
    methods = *host->methods;
    methods.call = idle_call;
    host->methods = &methods;
    return host;
}

/* Gives up the tasks of a container that will not be stepped again. */
static void vacate(neap_system *system)
{
    neap_cluster_assign(system, NULL, 0);
    for (neap_event event; system->methods->poll(system, &event);)
        if (event.kind == NEAP_EVENT_REVOKED)
            system->methods->release(system);
}

static bool start_inspector(neap_rig *rig, neap_error *error)
{
    neap_job *job = neap_job_parse(neap_lua_descriptor(neap_container_host(rig->container)),
                                   &(neap_job_options){.overrides = rig->overrides, .expand = true}, error);
    if (!job)
        return false;
    vacate(rig->system);
    neap_system *system = neap_cluster_connect(rig->cluster, job);
    neap_buffer all = {0};
    for (int source = 0, count = 0; source < job->input_count; source++)
        for (; count < system->methods->partition_count(system, source); count++)
            neap_buffer_append(&all, &(int32_t){count}, sizeof(int32_t));
    neap_cluster_assign(system, (const int32_t *)all.data, all.size / sizeof(int32_t));
    neap_buffer_free(&all);

    size_t logged = rig->log.size;
    rig->inspector = create_container(rig, job, load_idle_host(error), system, false);
    run_until_idle(rig->inspector, rig->clock.now_ms);
    rig->log.size = logged;
    return true;
}

neap_store *neap_rig_store(neap_rig *rig, int store, int32_t partition, neap_error *error)
{
    bool running = neap_rig_is_running(rig);
    if (!running && !rig->inspector && !start_inspector(rig, error))
        return NULL;
    neap_container *container = running ? rig->container : rig->inspector;
    for (size_t i = 0; i < neap_container_task_count(container); i++) {
        neap_task *task = neap_container_task(container, i);
        if (neap_task_partition(task) == partition)
            return neap_task_store(task, store);
    }
    const char *failure = neap_container_failure(container);
    neap_error_set(error, "the container has no task for partition %d%s%s", partition, failure ? ": " : "",
                   failure ? failure : "");
    return NULL;
}
