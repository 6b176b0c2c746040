/* The rig's life: making, launching, running and closing it. */
#include "rig.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

#include "neap/log.h"
#include "neap/task.h"

#define RIG "neap.Rig"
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

int neap_rig_answer(lua_State *L, bool succeeded, const neap_error *error)
{
    neap_rig_listen(NULL);
    if (succeeded) {
        lua_pushboolean(L, true);
        return 1;
    }
    char *text = neap_log_disclose(error->message, true);
    neap_error shown;
    neap_error_set(&shown, "%s", text);
    free(text);
    lua_pushnil(L);
    lua_pushstring(L, shown.message);
    return 2;
}

bool neap_rig_is_running(const neap_rig *rig)
{
    return rig->container && !rig->crashed && !neap_container_is_done(rig->container);
}

neap_rig *neap_rig_check(lua_State *L)
{
    neap_rig *rig = luaL_checkudata(L, 1, RIG);
    luaL_argcheck(L, rig->cluster, 1, "the job is closed"); /* A finalizer may have done that. */
    rig->given.size = rig->result.size = 0;
    return rig;
}

static void drop_containers(neap_rig *rig)
{
    neap_unload(&rig->next);
    if (rig->inspector)
        neap_container_destroy(rig->inspector);
    if (rig->container)
        neap_container_destroy(rig->container);
    rig->container = rig->inspector = NULL;
    rig->network = NULL;
    if (rig->overrides)
        neap_overrides_destroy(rig->overrides);
}

/* Runs no stop step. */
static int rig_close(lua_State *L)
{
    neap_rig *rig = luaL_checkudata(L, 1, RIG);
    neap_rig_listen(rig);
    drop_containers(rig);
    neap_cluster_destroy(rig->cluster);
    neap_buffer_free(&rig->log);
    neap_buffer_free(&rig->given);
    neap_buffer_free(&rig->result);
    neap_queue_clear(&rig->taken);
    *rig = (neap_rig){0};
    return neap_rig_answer(L, true, NULL);
}

/* Reads a path, and a map from names to sources. The result holds while the stack does. */
static neap_lua_options check_code(lua_State *L, const neap_rig *rig)
{
    neap_lua_options code = {.path = luaL_checkstring(L, 2), .clock = &rig->clock};
    luaL_checktype(L, 3, LUA_TTABLE);
    size_t count = 0;
    for (lua_pushnil(L); lua_next(L, 3); lua_pop(L, 1), count++)
        luaL_argexpected(L, lua_type(L, -2) == LUA_TSTRING && lua_type(L, -1) == LUA_TSTRING, 3, "sources");

    neap_stand_in *stand_ins = lua_newuserdatauv(L, count * sizeof *stand_ins, 0);
    for (lua_pushnil(L); code.stand_in_count < count && lua_next(L, 3); lua_pop(L, 1))
        stand_ins[code.stand_in_count++] = (neap_stand_in){lua_tostring(L, -2), neap_to_bytes(L, -1)};
    code.stand_ins = stand_ins;
    return code;
}

static neap_job_options config_of(neap_overrides *overrides)
{
    return (neap_job_options){.overrides = overrides, .expand = true, .schemas = NEAP_SCHEMAS_AS_PLAIN};
}

static neap_container *create_container(neap_rig *rig, neap_job *job, neap_host *host, neap_system *system,
                                        neap_network *network, bool stop_at_head)
{
    return neap_container_create(&(neap_container_options){
        .job = job,
        .host = host,
        .system = system,
        .network = network,
        .clock = &rig->clock,
        .processor_id = job->processor_id ? job->processor_id : "spec",
        .stop_at_head = stop_at_head,
        .has_no_registry = true,
    });
}

/* (path, sources, config as JSON, stop at head) replaces the container with a new one, which has not been
 * stepped. On failure the old one stays. */
static int rig_launch(lua_State *L)
{
    neap_rig *rig = neap_rig_check(L);
    neap_lua_options code = check_code(L, rig);
    neap_overrides *overrides = neap_overrides_create();
    neap_job_options config = config_of(overrides);
    neap_loaded loaded;
    neap_error error;
    neap_rig_listen(rig);
    if (!neap_overrides_add_json(overrides, neap_to_bytes(L, 4), "the spec's config", &error) ||
        !neap_load(&loaded, &code, &config, NULL, &error)) {
        neap_overrides_destroy(overrides);
        return neap_rig_answer(L, false, &error);
    }

    drop_containers(rig);
    rig->overrides = overrides;
    rig->crashed = rig->failure_told = false;
    neap_cluster_end_inputs(rig->cluster, false);
    rig->system = neap_cluster_connect(rig->cluster, loaded.job);
    rig->network = neap_scripted_network_create(&rig->clock, NULL, NULL);
    rig->container =
        create_container(rig, loaded.job, loaded.host, rig->system, rig->network, lua_toboolean(L, 5));
    return neap_rig_answer(L, true, NULL);
}

/* (path, sources) loads the code for a reload. */
static int rig_load(lua_State *L)
{
    neap_rig *rig = neap_rig_check(L);
    neap_lua_options code = check_code(L, rig);
    code.timeout_ms = neap_container_job(rig->container)->callback_timeout_ms;
    code.memory_mb = neap_container_job(rig->container)->lua_memory_mb;
    int64_t began_us = neap_real_us();
    neap_job_options config = config_of(rig->overrides);
    neap_error error;
    neap_rig_listen(rig);
    neap_unload(&rig->next);
    bool is_loaded = neap_load(&rig->next, &code, &config, NULL, &error);
    if (!is_loaded)
        neap_container_refuse_reload(rig->container, error.message, began_us);
    rig->load_us = neap_real_us() - began_us;
    return neap_rig_answer(L, is_loaded, &error);
}

/* Whether the reload must still wait for calls in progress. */
static int rig_drains(lua_State *L)
{
    neap_rig *rig = neap_rig_check(L);
    neap_rig_listen(rig);
    bool drains = neap_container_drain(rig->container);
    neap_rig_listen(NULL);
    lua_pushboolean(L, drains);
    return 1;
}

static int rig_has_calls(lua_State *L)
{
    lua_pushboolean(L, neap_container_has_calls(neap_rig_check(L)->container));
    return 1;
}

/* Swaps in the code that was loaded. */
static int rig_reload(lua_State *L)
{
    neap_rig *rig = neap_rig_check(L);
    neap_loaded next = rig->next;
    luaL_argcheck(L, next.job, 1, "no code is loaded");
    rig->next = (neap_loaded){0};
    int64_t began_us = neap_real_us() - rig->load_us;
    neap_error error;
    neap_rig_listen(rig);
    return neap_rig_answer(L, neap_container_reload(rig->container, next.job, next.host, began_us, &error),
                           &error);
}

static int64_t end_of_patience_us(void)
{
    return neap_real_us() + (int64_t)PATIENCE_S * 1000000;
}

/* Returns the next deadline, which is not after `now_ms` only if the container never went idle. */
static int64_t run_until_idle(neap_container *container, int64_t now_ms, int64_t give_up_us)
{
    for (;;) {
        int64_t deadline_ms = neap_container_step(container);
        if (neap_container_is_done(container))
            return NEAP_NEVER;
        if (deadline_ms > now_ms || neap_real_us() > give_up_us)
            return deadline_ms;
    }
}

/* Runs until idle, and again at each deadline as the clock moves on to `target_ms`, or until a request needs
 * an answer. False, once, when the job has failed; also when it never goes idle, which crashes it. */
static bool run(neap_rig *rig, int64_t target_ms, neap_error *error)
{
    int64_t *now_ms = &rig->clock.now_ms;
    while (neap_rig_is_running(rig)) {
        int64_t give_up_us = rig->give_up_us ? rig->give_up_us : end_of_patience_us();
        rig->deadline_ms = run_until_idle(rig->container, *now_ms, give_up_us);
        bool needs_answer = neap_rig_is_running(rig) && neap_scripted_network_unanswered(rig->network);
        rig->give_up_us = 0;
        if (rig->deadline_ms <= *now_ms || (needs_answer && neap_real_us() > give_up_us)) {
            rig->crashed = true;
            return neap_fail(
                error,
                "the job was still busy after %d s: does it send to its own input, or keep asking "
                "for a timer, a retry or a reply that is due at once?",
                PATIENCE_S);
        }
        if (needs_answer) {
            rig->give_up_us = give_up_us;
            return true;
        }
        if (*now_ms == target_ms)
            break;
        *now_ms = neap_time_earlier(rig->deadline_ms, target_ms);
    }
    *now_ms = target_ms;

    const char *failure = neap_container_failure(rig->container);
    if (!failure || rig->failure_told)
        return true;
    rig->failure_told = true;
    return neap_fail(error, "the job failed: %s", failure);
}

/* (time to reach) It stops short for a request, and must then be called again after the answer. */
static int rig_run(lua_State *L)
{
    neap_rig *rig = neap_rig_check(L);
    int64_t target_ms = neap_time_earlier(luaL_checkinteger(L, 2), NEAP_NEVER - 1);
    luaL_argcheck(L, target_ms >= rig->clock.now_ms, 2, "the time has passed");
    neap_error error;
    neap_rig_listen(rig);
    return neap_rig_answer(L, run(rig, target_ms, &error), &error);
}

static int rig_deadline_ms(lua_State *L)
{
    lua_pushinteger(L, neap_rig_check(L)->deadline_ms);
    return 1;
}

static int rig_stop(lua_State *L)
{
    neap_rig *rig = neap_rig_check(L);
    neap_rig_listen(rig);
    neap_container_stop(rig->container);
    return neap_rig_answer(L, true, NULL);
}

static int rig_crash(lua_State *L)
{
    neap_rig_check(L)->crashed = true;
    return 0;
}

static int rig_end_inputs(lua_State *L)
{
    neap_cluster_end_inputs(neap_rig_check(L)->cluster, true);
    return 0;
}

static int rig_assign(lua_State *L)
{
    neap_rig *rig = neap_rig_check(L);
    size_t count = (size_t)lua_gettop(L) - 1;
    int32_t *partitions = lua_newuserdatauv(L, count * sizeof *partitions, 0);
    for (size_t i = 0; i < count; i++)
        partitions[i] = (int32_t)luaL_checkinteger(L, (int)i + 2);
    neap_cluster_assign(rig->system, partitions, count);
    return 0;
}

static int rig_is_running(lua_State *L)
{
    lua_pushboolean(L, neap_rig_is_running(luaL_checkudata(L, 1, RIG)));
    return 1;
}

static int rig_now_ms(lua_State *L)
{
    lua_pushinteger(L, neap_rig_check(L)->clock.now_ms);
    return 1;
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

static bool start_inspector(neap_rig *rig, neap_error *error)
{
    neap_host *host = neap_container_host(rig->container);
    neap_job_options config = config_of(rig->overrides);
    config.files = neap_lua_files(host);
    neap_job *job = neap_job_parse(neap_lua_descriptor(host), &config, error);
    if (!job)
        return false;
    neap_cluster_assign(rig->system, NULL, 0); /* The old container will not be stepped again. */
    for (neap_event event; rig->system->methods->poll(rig->system, &event);)
        if (event.kind == NEAP_EVENT_REVOKED)
            rig->system->methods->release(rig->system);

    neap_system *system = neap_cluster_connect(rig->cluster, job);
    neap_buffer all = {0};
    for (int source = 0, count = 0; source < job->input_count; source++)
        for (; count < system->methods->partition_count(system, source); count++)
            neap_buffer_append(&all, &(int32_t){count}, sizeof(int32_t));
    neap_cluster_assign(system, (const int32_t *)all.data, all.size / sizeof(int32_t));
    neap_buffer_free(&all);

    size_t logged = rig->log.size;
    rig->inspector = create_container(rig, job, load_idle_host(error), system, NULL, false);
    run_until_idle(rig->inspector, rig->clock.now_ms, end_of_patience_us());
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

/* (partition count, time) */
static int rig_new(lua_State *L)
{
    int32_t partitions = (int32_t)luaL_checkinteger(L, 1);
    neap_clock clock = {true, luaL_checkinteger(L, 2)};
    neap_rig *rig = lua_newuserdatauv(L, sizeof *rig, 0);
    *rig = (neap_rig){.cluster = neap_cluster_create(partitions), .clock = clock};
    luaL_setmetatable(L, RIG);
    return 1;
}

/* (topic, partition count), before the first launch. */
static int rig_grow(lua_State *L)
{
    neap_cluster_grow(neap_rig_check(L)->cluster, luaL_checkstring(L, 2), (int32_t)luaL_checkinteger(L, 3));
    return 0;
}

int luaopen_neap_core(lua_State *L)
{
    static const luaL_Reg methods[] = {
        {"launch", rig_launch},
        {"reload", rig_reload},
        {"run", rig_run},
        {"stop", rig_stop},
        {"crash", rig_crash},
        {"end_inputs", rig_end_inputs},
        {"assign", rig_assign},
        {"is_running", rig_is_running},
        {"now_ms", rig_now_ms},
        {"close", rig_close},
        {"grow", rig_grow},
        {"load", rig_load},
        {"drains", rig_drains},
        {"has_calls", rig_has_calls},
        {"deadline_ms", rig_deadline_ms},
        {NULL, NULL},
    };
    luaL_checkversion(L);
    neap_lua_install(L, NULL);

    luaL_newmetatable(L, RIG);
    lua_pushcfunction(L, rig_close);
    lua_setfield(L, -2, "__gc");
    luaL_newlib(L, methods);
    luaL_setfuncs(L, neap_rig_data_methods, 0);
    lua_setfield(L, -2, "__index");

    lua_newtable(L);
    lua_pushcfunction(L, rig_new);
    lua_setfield(L, -2, "new_rig");
    lua_pushcfunction(L, neap_codec_new);
    lua_setfield(L, -2, "new_codec");
    return 1;
}
