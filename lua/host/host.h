/* The Lua host: one version of a job's code, in a Lua state of its own. One thread uses all hosts.
 *
 * A driver calls neap_lua_load, parses the descriptor with neap_job_parse, calls neap_lua_prepare, and hands
 * both to a container. Until then it releases the host with `host->methods->destroy`. Every function here
 * also takes a host that the container respawned. Plain data crosses as MessagePack, empty standing for nil.
 */
#ifndef NEAP_LUA_HOST_H
#define NEAP_LUA_HOST_H

#include <lua.h>

#include "neap/clock.h"
#include "neap/host.h"

/* Source text that stands in for a module's file. The name "job" stands in for the job file, and a schema's
 * path with dots for its slashes stands in for that. */
typedef struct {
    const char *name;
    neap_bytes source;
} neap_stand_in;

/* Told of an absolute path. It must not call the host. */
typedef void neap_file_visitor(void *argument, const char *path);

typedef struct {
    /* A job file, a folder with a job.lua, or a described .json, whose modules are looked for beside it and
     * then in its "directory". With a stand-in for "job", it need not exist. */
    const char *path;
    const neap_clock *clock;        /* Outlives the host. NULL is the machine's. */
    const neap_stand_in *stand_ins; /* Copied. Of two with one name, the later counts. */
    size_t stand_in_count;
    /* Optional. Called just before the host tries to open any file, whether or not it exists and whether or
     * not the load succeeds; also later, for a `require` inside a call, and by respawned hosts. */
    neap_file_visitor *before_open;
    void *before_open_argument;
    /* The limits while the job file itself is loaded, before its config is known; 0 for the defaults. On a
     * reload, pass the running job's. */
    int64_t timeout_ms, memory_mb;
    /* Optional. Replaces the allocator, and with it the memory limit. Its first argument is NULL. */
    lua_Alloc allocate;
} neap_lua_options;

/* Runs the job file, and loads its task or plans its streams. NULL on failure. */
neap_host *neap_lua_load(const neap_lua_options *options, neap_error *error);
/* The JSON for neap_job_parse. It lives as long as the host. */
neap_bytes neap_lua_descriptor(const neap_host *host);
/* The files beside the job, for neap_job_parse too. They count among the host's sources. */
neap_job_files neap_lua_files(neap_host *host);
/* Loads and checks every other module that `job` names: factories, serdes and remote tables. The host keeps
 * no pointer to `job`. A failure means that the job is invalid. */
bool neap_lua_prepare(neap_host *host, const neap_job *job, neap_error *error);

typedef struct {
    neap_host *host;
    neap_job *job;
} neap_loaded;

/* All three steps. `check`, unless NULL, also judges the parsed job. A failure leaves nothing to free. */
bool neap_load(neap_loaded *loaded, const neap_lua_options *code, const neap_job_options *config,
               bool (*check)(const neap_job *job, neap_error *error), neap_error *error);
/* For a job that no container took over. It leaves `loaded` zeroed, and does nothing if it is. */
void neap_unload(neap_loaded *loaded);

/* Visits every file that the host has read so far, and every path that it looked for in vain. */
void neap_lua_each_file(const neap_host *host, neap_file_visitor *visit, void *argument);

/* What a spec asks of the job's state. Evaluating runs a chunk or an expression, for its first result.
 * Encoding gives { bytes = , headers = }, with the headers that a module has added. */
typedef struct {
    enum { NEAP_EVALUATE, NEAP_ENCODE, NEAP_DECODE } action;
    neap_bytes in;    /* Plain data that is not nil: the source, the value or the bytes. */
    neap_buffer *out; /* The result is appended, as plain data. */
    int stream;       /* Whose serde, as for neap_job_stream. */
    bool is_key;
    const char *topic;  /* NULL for the stream's own. */
    neap_bytes headers; /* Of the record that is decoded. */
} neap_exchange;

bool neap_lua_exchange(neap_host *host, const neap_exchange *work, neap_error *error);

/* For a log sink: whether the entry that it is being given on this thread is a script's own. */
bool neap_lua_script_is_logging(void);

/* Lets any Lua state require Neap's embedded modules, "neap" included. It leaves `print` and the paths alone,
 * does nothing the second time, and raises when out of memory. `clock` is as in the options. */
void neap_lua_install(lua_State *L, const neap_clock *clock);

/* Appends a whole file. On failure errno says why: EFBIG if there are more than `limit` bytes. */
bool neap_read_whole_file(const char *path, size_t limit, neap_buffer *contents);

#endif
