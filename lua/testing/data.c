/* The rig's methods that carry data: into the job's topics, and out of its outputs, stores and metrics. */
#include <stdlib.h>

#include "binding.h"

static void set_bytes(lua_State *L, const char *field, neap_bytes bytes)
{
    neap_push_bytes(L, bytes);
    lua_setfield(L, -2, field);
}

static void set_integer(lua_State *L, const char *field, lua_Integer number)
{
    lua_pushinteger(L, number);
    lua_setfield(L, -2, field);
}

static void add_to_list(lua_State *L)
{
    lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1);
}

/* Pushes packed pairs as a list of tables with two fields. */
static void push_pairs(lua_State *L, neap_bytes pairs, const char *first_field, const char *second_field)
{
    lua_newtable(L);
    for (neap_bytes first, second; neap_pairs_next(&pairs, &first, &second); add_to_list(L)) {
        lua_newtable(L);
        set_bytes(L, first_field, first);
        set_bytes(L, second_field, second);
    }
}

static void set_serde(lua_State *L, const char *field, neap_serde serde)
{
    lua_newtable(L);
    set_integer(L, "kind", serde.kind);
    set_bytes(L, "name", neap_bytes_of(serde.name));
    lua_setfield(L, -2, field);
}

/* With a `reader`, the streams are its sources, and get their partition counts too. */
static void set_streams(lua_State *L, const char *field, const neap_stream *streams, int count,
                        const neap_container *reader)
{
    static const char *const roles[] = {
        [NEAP_STREAM_INPUT] = "input",         [NEAP_STREAM_REPARTITION] = "repartition",
        [NEAP_STREAM_CHANGELOG] = "changelog", [NEAP_STREAM_TABLE] = "table",
        [NEAP_STREAM_GLOBAL_TABLE] = "table",  [NEAP_STREAM_OUTPUT] = "output",
    };
    lua_newtable(L);
    for (const neap_stream *stream = streams; stream < streams + count; stream++, add_to_list(L)) {
        lua_newtable(L);
        set_bytes(L, "id", neap_bytes_of(stream->id));
        set_bytes(L, "role", neap_bytes_of(roles[stream->role]));
        set_bytes(L, "topic", neap_bytes_of(stream->topic));
        set_serde(L, "key", stream->key);
        set_serde(L, "value", stream->value);
        if (reader)
            set_integer(L, "partitions", neap_container_partition_count(reader, (int)(stream - streams)));
    }
    lua_setfield(L, -2, field);
}

static int rig_describe(lua_State *L)
{
    const neap_container *container = neap_rig_check(L)->rig.container;
    const neap_job *job = neap_container_job(container);
    lua_newtable(L);
    set_streams(L, "sources", job->sources, job->source_count, container);
    set_streams(L, "outputs", job->outputs, job->output_count, NULL);
    lua_newtable(L);
    for (int i = 0; i < job->store_count; i++, add_to_list(L)) {
        lua_newtable(L);
        set_bytes(L, "id", neap_bytes_of(job->stores[i].name));
        set_bytes(L, "role", neap_bytes_of(job->stores[i].reserved ? "reserved" : "store"));
        set_bytes(L, "topic", neap_bytes_of(job->sources[job->stores[i].source].topic));
        set_integer(L, "index", i);
        set_serde(L, "value", job->stores[i].value);
        lua_pushboolean(L, job->stores[i].integer_keys);
        lua_setfield(L, -2, "integer_keys");
    }
    lua_setfield(L, -2, "stores");
    return 1;
}

/* Leaves the serde's name on the stack. */
static neap_serde check_serde(lua_State *L, int index)
{
    lua_getfield(L, index, "kind");
    lua_getfield(L, index, "name");
    return (neap_serde){(neap_serde_kind)luaL_checkinteger(L, -2), lua_tostring(L, -1)};
}

/* Answers with true and the plain data in the handle's result. */
static int answer_with_copy(lua_State *L, neap_rig_handle *handle, bool succeeded, neap_error *error)
{
    neap_rig_listen(NULL);
    lua_pushboolean(L, true);
    if (!succeeded || !neap_plain_unpack(handle->codecs, L, neap_buffer_bytes(&handle->result), error))
        return neap_rig_refuse(L, error);
    return 2;
}

/* (serde, topic, value) */
static int rig_encode(lua_State *L)
{
    neap_rig_handle *handle = neap_rig_check(L);
    luaL_checkany(L, 4);
    neap_serde serde = check_serde(L, 2);
    const char *topic = luaL_checkstring(L, 3);
    neap_error error;
    neap_rig_listen(&handle->rig);
    bool encoded = neap_plain_pack(handle->codecs, L, 4, &handle->given, &error) &&
                   neap_lua_encode(neap_container_host(handle->rig.container), serde, topic,
                                   neap_buffer_bytes(&handle->given), &handle->result, &error);
    neap_rig_listen(NULL);
    if (!encoded)
        return neap_rig_refuse(L, &error);
    neap_push_bytes(L, neap_buffer_bytes(&handle->result));
    return 1;
}

/* (serde, topic, bytes) */
static int rig_decode(lua_State *L)
{
    neap_rig_handle *handle = neap_rig_check(L);
    luaL_checktype(L, 4, LUA_TSTRING);
    neap_serde serde = check_serde(L, 2);
    const char *topic = luaL_checkstring(L, 3);
    neap_bytes bytes = neap_rig_opt_bytes(L, 4);
    neap_host *host = neap_container_host(handle->rig.container);
    neap_error error;
    neap_rig_listen(&handle->rig);
    return answer_with_copy(L, handle, neap_lua_decode(host, serde, topic, bytes, &handle->result, &error),
                            &error);
}

static int rig_eval(lua_State *L)
{
    neap_rig_handle *handle = neap_rig_check(L);
    luaL_checktype(L, 2, LUA_TSTRING);
    neap_bytes source = neap_rig_opt_bytes(L, 2);
    neap_host *host = neap_container_host(handle->rig.container);
    neap_error error;
    neap_rig_listen(&handle->rig);
    return answer_with_copy(L, handle, neap_lua_eval(host, source, &handle->result, &error), &error);
}

/* (key, partition count) */
static int rig_partition(lua_State *L)
{
    lua_pushinteger(L, neap_record_partition(neap_rig_opt_bytes(L, 2), (int32_t)luaL_checkinteger(L, 3)));
    return 1;
}

/* (topic, partition, offset, timestamp, key, value, then each header's name and value) */
static int rig_append(lua_State *L)
{
    neap_rig_handle *handle = neap_rig_check(L);
    for (int i = 8; i <= lua_gettop(L); i += 2)
        neap_pairs_append(&handle->given, neap_rig_opt_bytes(L, i), neap_rig_opt_bytes(L, i + 1));
    neap_record record = {.partition = (int32_t)luaL_checkinteger(L, 3),
                          .offset = luaL_checkinteger(L, 4),
                          .timestamp_ms = luaL_checkinteger(L, 5),
                          .key = neap_rig_opt_bytes(L, 6),
                          .value = neap_rig_opt_bytes(L, 7),
                          .headers = neap_buffer_bytes(&handle->given)};
    neap_cluster_append(handle->rig.cluster, luaL_checkstring(L, 2), &record);
    return 0;
}

/* (topic, partition count), before the first launch. */
static int rig_grow(lua_State *L)
{
    neap_cluster_grow(neap_rig_check_open(L)->rig.cluster, luaL_checkstring(L, 2),
                      (int32_t)luaL_checkinteger(L, 3));
    return 0;
}

static void keep_record(void *argument, const char *topic, const neap_record *record)
{
    neap_rig_handle *handle = argument;
    neap_queue_push(&handle->taken, record);
    neap_buffer_append(&handle->result, topic, strlen(topic) + 1);
}

static int rig_take(lua_State *L)
{
    neap_rig_handle *handle = neap_rig_check(L);
    neap_queue_clear(&handle->taken);
    neap_cluster_take(handle->rig.cluster, luaL_checkstring(L, 2), keep_record, handle);

    lua_newtable(L);
    const char *topic = handle->result.data;
    for (const neap_record *record; (record = neap_queue_front(&handle->taken)); add_to_list(L)) {
        lua_newtable(L);
        set_bytes(L, "topic", neap_bytes_of(topic));
        set_bytes(L, "raw_key", record->key);
        set_bytes(L, "raw_value", record->value);
        set_integer(L, "partition", record->partition);
        set_integer(L, "timestamp", record->timestamp_ms);
        push_pairs(L, record->headers, "name", "value");
        lua_setfield(L, -2, "headers");
        neap_queue_pop(&handle->taken);
        topic += strlen(topic) + 1;
    }
    return 1;
}

static int rig_checkpoint(lua_State *L)
{
    int64_t offset = neap_cluster_checkpoint(neap_rig_check(L)->rig.cluster, luaL_checkstring(L, 2),
                                             (int32_t)luaL_checkinteger(L, 3));
    if (offset == NEAP_NO_OFFSET)
        lua_pushnil(L);
    else
        lua_pushinteger(L, offset);
    return 1;
}

/* (store, partition, from, after) gives true, and the first key and value from there on. */
static int rig_seek(lua_State *L)
{
    neap_rig_handle *handle = neap_rig_check(L);
    lua_Integer index = luaL_checkinteger(L, 2);
    int32_t partition = (int32_t)luaL_checkinteger(L, 3);
    neap_bytes from = neap_rig_opt_bytes(L, 4), key, value;
    luaL_argcheck(L, index >= 0 && index < neap_container_job(handle->rig.container)->store_count, 2,
                  "no store");

    neap_error error;
    neap_rig_listen(&handle->rig);
    neap_store *store = neap_rig_store(&handle->rig, (int)index, partition, &error);
    bool found = store && neap_store_seek(store, from, lua_toboolean(L, 5), &key, &value, &error);
    neap_rig_listen(NULL);
    if (!found)
        return neap_rig_refuse(L, &error);
    lua_pushboolean(L, true);
    neap_push_bytes(L, key);
    neap_push_bytes(L, key.data ? value : NEAP_NIL);
    return 3;
}

static void keep_metric(void *list, const neap_metric *metric)
{
    neap_buffer_append(list, &metric, sizeof metric);
}

/* Lists the labels and value of each metric with a name. */
static int rig_metrics(lua_State *L)
{
    neap_rig_handle *handle = neap_rig_check(L);
    neap_bytes name = neap_rig_opt_bytes(L, 2);
    neap_metrics_each(neap_container_metrics(handle->rig.container), keep_metric, &handle->result);

    lua_newtable(L);
    for (size_t i = 0; i < handle->result.size / sizeof(neap_metric *); i++) {
        const neap_metric *metric = ((const neap_metric **)handle->result.data)[i];
        if (!neap_bytes_equal(metric->name, name))
            continue;
        lua_newtable(L);
        lua_pushnumber(L, neap_metric_value(metric));
        lua_setfield(L, -2, "value");
        lua_newtable(L);
        for (size_t label = 0; label < metric->label_count; label++) {
            lua_pushlstring(L, metric->labels[label].name.data, metric->labels[label].name.size);
            neap_push_bytes(L, metric->labels[label].value);
            lua_rawset(L, -3);
        }
        lua_setfield(L, -2, "labels");
        add_to_list(L);
    }
    return 1;
}

static int rig_status(lua_State *L)
{
    neap_rig_handle *handle = neap_rig_check(L);
    neap_status status = neap_container_status(handle->rig.container);
    char *json = neap_log_disclose(status.json, true);
    neap_buffer_append(&handle->result, json, strlen(json));
    free(json);
    free(status.json);
    neap_push_bytes(L, neap_buffer_bytes(&handle->result));
    lua_pushboolean(L, status.ready);
    return 2;
}

static int rig_take_log(lua_State *L)
{
    neap_buffer *log = &neap_rig_check(L)->rig.log;
    push_pairs(L, neap_buffer_bytes(log), "level", "message");
    log->size = 0;
    return 1;
}

const luaL_Reg neap_rig_data_methods[] = {
    {"describe", rig_describe},     {"encode", rig_encode}, {"decode", rig_decode},   {"eval", rig_eval},
    {"partition", rig_partition},   {"append", rig_append}, {"take", rig_take},       {"grow", rig_grow},
    {"checkpoint", rig_checkpoint}, {"seek", rig_seek},     {"metrics", rig_metrics}, {"status", rig_status},
    {"take_log", rig_take_log},     {NULL, NULL},
};
