/* A task's input partitions and its positions in them, as scripts see them. */
#include "bindings.h"

void neap_stream_partition_push(lua_State *L, int source, int32_t partition)
{
    const neap_bindings *bindings = neap_bindings_of(L);
    lua_createtable(L, 0, 4);
    neap_lua_push_reference(L, bindings->input_ids[source].reference);
    lua_setfield(L, -2, "stream");
    neap_lua_push_reference(L, bindings->input_topics[source].reference);
    lua_setfield(L, -2, "topic");
    lua_pushinteger(L, partition);
    lua_setfield(L, -2, "partition");
}

int neap_check_stream_partition(lua_State *L, int index, const neap_task *task)
{
    if (!lua_istable(L, index))
        return luaL_error(L, "expected an entry of model.stream_partitions, but got %s",
                          luaL_typename(L, index));
    const int stream = lua_gettop(L) + 1, topic = stream + 1, partition = stream + 2;
    bool by_stream = lua_getfield(L, index, "stream") != LUA_TNIL;
    lua_getfield(L, index, "topic");
    int64_t number;
    bool is_own = lua_getfield(L, index, "partition") == LUA_TNIL ||
                  (neap_to_integer(L, partition, &number) && number == neap_task_partition(task));

    const neap_job *job = neap_bindings_of(L)->job;
    for (int i = 0; is_own && i < job->input_count; i++) {
        bool named = by_stream ? neap_string_is(L, stream, job->sources[i].id)
                               : neap_string_is(L, topic, job->sources[i].topic);
        if (named && neap_task_reads(task, i)) {
            lua_settop(L, stream - 1);
            return i;
        }
    }
    const char *name = luaL_tolstring(L, by_stream ? stream : topic, NULL);
    return luaL_error(L, "task '%s' does not read partition %s of '%s'; see its model.stream_partitions",
                      neap_task_name(task), luaL_tolstring(L, partition, NULL), name);
}

void neap_offsets_push(lua_State *L, const neap_task *task, const int64_t *offsets)
{
    neap_push_list(L, 0);
    lua_Integer count = 0;
    for (int i = 0; i < neap_bindings_of(L)->job->input_count; i++) {
        if (offsets[i] < 0)
            continue;
        neap_stream_partition_push(L, i, neap_task_partition(task));
        lua_pushinteger(L, offsets[i]);
        lua_setfield(L, -2, "offset");
        lua_rawseti(L, -2, ++count);
    }
}

void neap_offsets_lower(lua_State *L, const neap_task *task, int64_t *offsets)
{
    const int list = lua_gettop(L), entry = list + 2;
    if (lua_isnil(L, list))
        return;
    if (!lua_istable(L, list))
        luaL_error(L, "pre_commit must return a list of offsets or nothing, not a %s",
                   luaL_typename(L, list));

    for (lua_pushnil(L); lua_next(L, list); lua_settop(L, entry - 1)) {
        if (!lua_istable(L, entry))
            luaL_error(L, "pre_commit must return a list of { stream = , partition = , offset = }");
        int source = neap_check_stream_partition(L, entry, task);
        lua_getfield(L, entry, "offset");
        int64_t offset;
        if (!neap_to_integer(L, -1, &offset) || offset < 0 || offset > offsets[source])
            luaL_error(L,
                       "pre_commit returned the offset %s for '%s', but it must be an integer from 0 to %I",
                       luaL_tolstring(L, -1, NULL), neap_bindings_of(L)->job->sources[source].id,
                       (lua_Integer)offsets[source]);
        offsets[source] = offset;
    }
}
