/* A host's life: loaded, prepared, attached, perhaps respawned, and destroyed. */
#include <stdlib.h>

#include "lua_host.h"
#include "tallies.h"

enum { DEFAULT_TIMEOUT_MS = 60000, DEFAULT_MEMORY_MB = 1024 };

static neap_host *spawn(const neap_lua_options *options, neap_sources *sources, neap_error *error);

static void set_limits(neap_lua_host *host, int64_t timeout_ms, int64_t memory_mb)
{
    neap_watchdog_configure(&host->limit, timeout_ms, &host->bindings.site, host->bindings.job);
    neap_heap_configure(&host->heap, memory_mb, &host->limit);
}

static void attach(neap_host *base, neap_container *container, const neap_job *job)
{
    neap_lua_host *host = (neap_lua_host *)base;
    neap_bindings_attach(&host->bindings, container, job);
    set_limits(host, job->callback_timeout_ms, job->lua_memory_mb);
}

static void end_call(neap_host *base, const neap_call_args *call, bool accepted)
{
    neap_lua_end_call(&((neap_lua_host *)base)->bindings.tasks, call->task, accepted);
    if (!accepted)
        neap_tallies_report(&((neap_lua_host *)base)->bindings, call->task);
}

static void forget_callback(neap_host *base, neap_task *task, int64_t token)
{
    neap_lua_forget_callback(&((neap_lua_host *)base)->bindings.tasks, task, token);
}

static void forget_task(neap_host *base, neap_task *task)
{
    neap_tallies_withdraw(&((neap_lua_host *)base)->bindings, task);
    neap_lua_forget_task(&((neap_lua_host *)base)->bindings.tasks, task);
}

static void destroy(neap_host *base)
{
    neap_lua_host *host = (neap_lua_host *)base;
    neap_lua_forget_tasks(&host->bindings.tasks);
    if (host->L) {
        neap_watchdog_begin(&host->limit, NULL, NULL); /* Finalizers are scripts too. */
        lua_close(host->L);
        neap_watchdog_end();
    }
    neap_bindings_close(&host->bindings);
    neap_heap_close(&host->heap);
    neap_sources_release(host->sources);
    neap_buffer_free(&host->descriptor);
    neap_buffer_free(&host->warning);
    free(host);
}

static neap_host *respawn(neap_host *base, neap_error *error)
{
    const neap_lua_host *old = (neap_lua_host *)base;
    neap_host *fresh = spawn(&old->options, neap_sources_share(old->sources), error);
    if (fresh && old->bindings.job && !neap_lua_prepare(fresh, old->bindings.job, error)) {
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
    return ((neap_lua_host *)base)->heap.used_bytes;
}

static const neap_host_methods methods = {
    .attach = attach,
    .call = neap_lua_call,
    .cancel = neap_lua_cancel,
    .end_call = end_call,
    .forget_callback = forget_callback,
    .forget_task = forget_task,
    .transcode = neap_lua_transcode,
    .respawn = respawn,
    .code_hash = code_hash,
    .memory_bytes = memory_bytes,
    .destroy = destroy,
};

/* Takes over `sources`. */
static neap_host *spawn(const neap_lua_options *options, neap_sources *sources, neap_error *error)
{
    neap_lua_host *host = neap_alloc(1, sizeof *host);
    host->base.methods = &methods;
    host->sources = sources;
    host->options = *options;
    set_limits(host, options->timeout_ms ? options->timeout_ms : DEFAULT_TIMEOUT_MS,
               options->memory_mb ? options->memory_mb : DEFAULT_MEMORY_MB);

    host->L = options->allocate ? lua_newstate(options->allocate, NULL)
                                : lua_newstate(neap_heap_allocate, &host->heap);
    if (!host->L) {
        neap_error_set(error, "not enough memory for a Lua state");
    } else {
        lua_pushcfunction(host->L, neap_lua_explain); /* It stays at the bottom of the stack. */
        if (neap_lua_run(host, neap_lua_load_job, host, error))
            return &host->base;
    }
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

static bool read_job_file(const neap_job_files *files, const char *path, neap_bytes *text, neap_error *error)
{
    return neap_sources_read_beside(files->owner, path, text, error);
}

neap_job_files neap_lua_files(neap_host *host)
{
    return (neap_job_files){read_job_file, ((neap_lua_host *)host)->sources};
}

bool neap_lua_prepare(neap_host *base, const neap_job *job, neap_error *error)
{
    neap_lua_host *host = (neap_lua_host *)base;
    set_limits(host, job->callback_timeout_ms, job->lua_memory_mb);
    return neap_lua_run(host, neap_lua_load_modules, job, error);
}

bool neap_load(neap_loaded *loaded, const neap_lua_options *code, const neap_job_options *config,
               bool (*check)(const neap_job *job, neap_error *error), neap_error *error)
{
    neap_host *host = neap_lua_load(code, error);
    if (!host)
        return false;
    neap_job_options options = *config;
    options.files = neap_lua_files(host);
    *loaded = (neap_loaded){host, neap_job_parse(neap_lua_descriptor(host), &options, error)};
    if (!loaded->job || (check && !check(loaded->job, error)))
        neap_error_set(error, "%s: %s", neap_sources_job_path(((neap_lua_host *)host)->sources),
                       error->message);
    else if (neap_lua_prepare(host, loaded->job, error))
        return true;
    neap_unload(loaded);
    return false;
}

void neap_unload(neap_loaded *loaded)
{
    if (!loaded->host)
        return;
    destroy(loaded->host);
    neap_job_destroy(loaded->job);
    *loaded = (neap_loaded){0};
}

void neap_lua_each_file(const neap_host *host, neap_file_visitor *visit, void *argument)
{
    neap_sources_each(((const neap_lua_host *)host)->sources, visit, argument);
}
