/* What the bindings know of their Lua state and its job. bindings.c writes it, but for the parts that name
 * another file. */
#ifndef NEAP_LUA_ENV_H
#define NEAP_LUA_ENV_H

#include "codecs.h"
#include "neap/container.h"
#include "tasks.h"
#include "trace.h"

/* Names in the registry, for what is not needed on every message. */
#define NEAP_LUA_LOADER "neap.loader"
#define NEAP_LUA_TASK_MODULE "neap.task_module"
#define NEAP_LUA_SERDES "neap.serdes"
#define NEAP_LUA_APPLICATION "neap.application_container"
#define NEAP_LUA_JOB_CONTEXT "neap.job_context"
#define NEAP_LUA_CONTAINER_CONTEXT "neap.container_context"

/* A string that the registry keeps. Lua interns short ones, so equal names have equal `text` pointers. */
typedef struct {
    const char *text;
    int reference;
} neap_lua_name;

#define NEAP_ENVELOPE_FIELD_COUNT 11

typedef struct {
    neap_codecs *codecs;
    neap_container *container; /* NULL until attached, like `job`. */
    const neap_job *job;
    bool is_bound; /* The names and contexts for `job` exist. */
    neap_lua_name *input_ids, *input_topics, *output_ids;

    neap_lua_tasks tasks; /* tasks.c */
    neap_site site;       /* trace.c: where the last error was raised. */
    struct {
        int metatable;
        neap_lua_name fields[NEAP_ENVELOPE_FIELD_COUNT];
    } envelopes; /* envelope.c */
    struct {
        bool occurred;  /* For the message in hand. */
        bool was_fatal; /* The last error that no script caught was one of them. */
    } decode_failures;  /* errors.c */
    struct {
        neap_buffer key, value;
    } encoded;           /* serde.c: of the record or entry that is being written. */
    neap_buffer headers; /* headers.c: likewise. */
} neap_lua_env;

/* Only for a host's own state and its coroutines. */
static inline neap_lua_env *neap_env_of(lua_State *L)
{
    return *(neap_lua_env **)lua_getextraspace(L);
}

static inline void neap_lua_push_reference(lua_State *L, int reference)
{
    lua_rawgeti(L, LUA_REGISTRYINDEX, reference);
}

#endif
