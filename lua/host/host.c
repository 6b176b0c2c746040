/* A host's life: loaded, prepared, attached, perhaps respawned, and destroyed. */
#include <stdlib.h>

#include "host/watchdog.h"

enum { DEFAULT_TIMEOUT_MS = 60000, DEFAULT_MEMORY_MB = 1024 };

static neap_host *spawn(const neap_lua_options *options, neap_sources *sources, neap_error *error);

static void set_limits(neap_lua_host *host, int64_t timeout_ms, int64_t memory_mb)
{
    host->timeout_ms = timeout_ms;
    if (memory_mb <= 0 || __builtin_mul_overflow(memory_mb, NEAP_MIB, &host->memory_limit))
        host->memory_limit = SIZE_MAX;
}

static void attach(neap_host *base, neap_container *container, const neap_job *job)
{
    neap_lua_host *host = (neap_lua_host *)base;
    host->container = container;
    host->job = job;
    host->is_bound = false;
    set_limits(host, job->callback_timeout_ms, job->lua_memory_mb);
}

static void destroy(neap_host *base)
{
    neap_lua_host *host = (neap_lua_host *)base;
    if (host->L) {
        for (size_t i = 0; i < host->task_capacity; i++)
            if (host->tasks[i])
                host->tasks[i]->task = NULL;
        /* Finalizers are scripts too, but a state that is being freed takes no hook. */
        host->running = NULL;
        neap_watchdog_begin(host);
        lua_close(host->L);
        neap_watchdog_end();
    }
    neap_lua_free_spare_blocks(host);
    neap_sources_destroy(host->sources);
    neap_buffer *buffers[] = {&host->key, &host->value, &host->headers, &host->descriptor, &host->warning};
    for (size_t i = 0; i < NEAP_COUNT(buffers); i++)
        neap_buffer_free(buffers[i]);
    free(host->tasks);
    free(host->input_ids);
    free(host->input_topics);
    free(host->output_ids);
    free(host);
}

static neap_host *respawn(neap_host *base, neap_error *error)
{
    const neap_lua_host *old = (neap_lua_host *)base;
    neap_host *fresh = spawn(&old->options, neap_sources_copy(old->sources), error);
    if (fresh && old->job && !neap_lua_prepare(fresh, old->job, error)) {
        destroy(fresh);
        return NULL;
    }
    return fresh;
}

static const char *code_hash(neap_host *base)
{
    return neap_sources_hash(((neap_lua_host *)base)->sources);
}

static size_t memory_bytes(neap_host *base)
{
    return ((neap_lua_host *)base)->memory_used;
}

static const neap_host_methods methods = {
    .attach = attach,
    .call = neap_lua_call,
    .end_call = neap_lua_end_call,
    .forget_callback = neap_lua_forget_callback,
    .forget_task = neap_lua_forget_task,
    .respawn = respawn,
    .code_hash = code_hash,
    .memory_bytes = memory_bytes,
    .destroy = destroy,
};

static bool open_state(neap_lua_host *host, neap_error *error)
{
    lua_Alloc allocate = host->options.allocate;
    lua_State *L = allocate ? lua_newstate(allocate, NULL) : lua_newstate(neap_lua_allocate, host);
    if (!L)
        return neap_fail(error, "not enough memory for a Lua state");
    *(neap_lua_host **)lua_getextraspace(L) = host;
    host->L = host->running = L;
    lua_pushcfunction(L, neap_lua_explain); /* It stays at the bottom of the stack. */
    return true;
}

/* Takes over `sources`. */
static neap_host *spawn(const neap_lua_options *options, neap_sources *sources, neap_error *error)
{
    neap_lua_host *host = neap_alloc(1, sizeof *host);
    host->base.methods = &methods;
    host->sources = sources;
    host->options = *options;
    host->options.path = NULL;
    host->options.stand_ins = NULL;
    for (size_t i = 0; i < NEAP_COUNT(host->methods); i++)
        host->methods[i] = LUA_REFNIL;
    set_limits(host, options->timeout_ms ? options->timeout_ms : DEFAULT_TIMEOUT_MS,
               options->memory_mb ? options->memory_mb : DEFAULT_MEMORY_MB);

    if (open_state(host, error) && neap_lua_run(host, neap_lua_load_job, NULL, error))
        return &host->base;
    const char *path = neap_sources_job_path(sources);
    if (!strstr(error->message, ".lua") && !strstr(error->message, path)) /* A tail call leaves no line. */
        neap_error_set(error, "%s: %s", path, error->message);
    destroy(&host->base);
    return NULL;
}

neap_host *neap_lua_load(const neap_lua_options *options, neap_error *error)
{
    return spawn(options, neap_sources_create(options), error);
}

neap_bytes neap_lua_descriptor(const neap_host *host)
{
    return neap_buffer_bytes(&((const neap_lua_host *)host)->descriptor);
}

bool neap_lua_prepare(neap_host *base, const neap_job *job, neap_error *error)
{
    neap_lua_host *host = (neap_lua_host *)base;
    set_limits(host, job->callback_timeout_ms, job->lua_memory_mb);
    return neap_lua_run(host, neap_lua_load_modules, (void *)job, error);
}

void neap_lua_each_file(const neap_host *host, neap_file_visitor *visit, void *argument)
{
    neap_sources_each(((const neap_lua_host *)host)->sources, visit, argument);
}
