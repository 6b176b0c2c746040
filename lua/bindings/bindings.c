/* Sets the bindings up in a Lua state, for a job and for each of its tasks. */
#include "bindings.h"

#include <stdlib.h>

#include "serde.h"

void neap_bindings_open(neap_bindings *bindings, lua_State *L)
{
    *(neap_bindings **)lua_getextraspace(L) = bindings;
    lua_pushlightuserdata(L, bindings);
    lua_setfield(L, LUA_REGISTRYINDEX, NEAP_LUA_BINDINGS);
    bindings->codecs = neap_codecs_open(L);
}

void neap_bindings_attach(neap_bindings *bindings, neap_container *container, const neap_job *job)
{
    bindings->container = container;
    bindings->job = job;
    bindings->is_bound = false;
}

void neap_bindings_bind(lua_State *L)
{
    neap_bindings *bindings = neap_bindings_of(L);
    const neap_job *job = bindings->job;
    size_t count = 2 * (size_t)job->input_count + (size_t)job->output_count;
    bindings->input_ids = lua_newuserdatauv(L, count * sizeof(neap_lua_name), 0);
    luaL_ref(L, LUA_REGISTRYINDEX);
    bindings->input_topics = bindings->input_ids + job->input_count;
    bindings->output_ids = bindings->input_topics + job->input_count;
    for (int i = 0; i < job->input_count; i++) {
        bindings->input_ids[i] = neap_name_intern(L, job->sources[i].id);
        bindings->input_topics[i] = neap_name_intern(L, job->sources[i].topic);
    }
    for (int i = 0; i < job->output_count; i++)
        bindings->output_ids[i] = neap_name_intern(L, job->outputs[i].id);

    bindings->serdes = neap_serdes_create(L, job);
    neap_envelope_prepare(L);
    neap_contexts_prepare(L);
    bindings->is_bound = true;
}

void neap_bindings_fill_task(lua_State *L, neap_lua_task *task)
{
    lua_newtable(L);
    lua_createtable(L, 0, 1);
    lua_getfield(L, LUA_REGISTRYINDEX, NEAP_LUA_TASK_MODULE);
    lua_setfield(L, -2, "__index");
    lua_setmetatable(L, -2);
    neap_lua_set_slot(L, task, NEAP_SLOT_SELF);
    neap_handle_push(L, &neap_collector_type, sizeof(neap_handle), task);
    neap_lua_set_slot(L, task, NEAP_SLOT_COLLECTOR);
    neap_handle_push(L, &neap_coordinator_type, sizeof(neap_handle), task);
    neap_lua_set_slot(L, task, NEAP_SLOT_COORDINATOR);
    neap_context_push(L, task);
    neap_lua_set_slot(L, task, NEAP_SLOT_CONTEXT);
}

void neap_bindings_close(neap_bindings *bindings)
{
    neap_buffer_free(&bindings->encoded.key);
    neap_buffer_free(&bindings->encoded.value);
    neap_buffer_free(&bindings->headers);
    free(bindings->tallies.metrics);
    neap_buffer_free(&bindings->envelopes.unwrapped_key);
}
