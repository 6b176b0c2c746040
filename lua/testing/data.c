/* The rig's methods that carry data: into the job's topics, out of its outputs, stores and metrics, and
 * between its requests and the spec. */
#include <stdlib.h>

#include "neap/task.h"
#include "rig.h"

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

/* With a `reader`, the streams are its sources, and get their partition counts too. `first` is the index of
 * the first among all the job's streams. */
static void set_streams(lua_State *L, const char *field, const neap_stream *streams, int count, int first,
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
        set_integer(L, "stream", first + (stream - streams));
        if (reader)
            set_integer(L, "partitions", neap_container_partition_count(reader, (int)(stream - streams)));
    }
    lua_setfield(L, -2, field);
}

static int rig_describe(lua_State *L)
{
    const neap_container *container = neap_rig_check(L)->container;
    const neap_job *job = neap_container_job(container);
    lua_newtable(L);
    set_streams(L, "sources", job->sources, job->source_count, 0, container);
    set_streams(L, "outputs", job->outputs, job->output_count, job->source_count, NULL);
    lua_newtable(L);
    for (int i = 0; i < job->store_count; i++, add_to_list(L)) {
        lua_newtable(L);
        set_bytes(L, "id", neap_bytes_of(job->stores[i].name));
        set_bytes(L, "role", neap_bytes_of(job->stores[i].reserved ? "reserved" : "store"));
        set_integer(L, "index", i);
        set_integer(L, "stream", job->stores[i].source);
        lua_pushboolean(L, job->stores[i].integer_keys);
        lua_setfield(L, -2, "integer_keys");
    }
    lua_setfield(L, -2, "stores");
    return 1;
}

/* (action, data, stream, part, topic, packed headers) gives true, and what the job's state made of the data.
 */
static int rig_exchange(lua_State *L)
{
    static const char *const actions[] = {
        [NEAP_EVALUATE] = "evaluate", [NEAP_ENCODE] = "encode", [NEAP_DECODE] = "decode", NULL};
    neap_rig *rig = neap_rig_check(L);
    const neap_job *job = neap_container_job(rig->container);
    lua_Integer stream = luaL_optinteger(L, 4, 0);
    luaL_argcheck(L, stream >= 0 && stream < job->source_count + job->output_count, 4, "no stream");
    neap_exchange work = {luaL_checkoption(L, 2, NULL, actions),
                          .out = &rig->result,
                          .stream = (int)stream,
                          .is_key = luaL_checkoption(L, 5, "value", (const char *[]){"value", "key", NULL}),
                          .topic = lua_tostring(L, 6),
                          .headers = neap_to_bytes(L, 7)};
    neap_codecs *codecs = neap_codecs_open(L);
    neap_error error;
    if (!neap_plain_pack(codecs, L, 3, &rig->given, &error))
        return neap_rig_answer(L, false, &error);
    work.in = neap_buffer_bytes(&rig->given);

    neap_rig_listen(rig);
    bool done = neap_lua_exchange(neap_container_host(rig->container), &work, &error);
    neap_rig_answer(L, done, &error);
    if (done && !neap_plain_unpack(codecs, L, neap_buffer_bytes(&rig->result), &error))
        return neap_rig_answer(L, false, &error);
    return 2;
}

/* (key, partition count) */
static int rig_partition(lua_State *L)
{
    lua_pushinteger(L, neap_record_partition(neap_to_bytes(L, 2), (int32_t)luaL_checkinteger(L, 3)));
    return 1;
}

/* (topic, partition, offset, timestamp or nil, key, value, then each header's name and value) */
static int rig_append(lua_State *L)
{
    neap_rig *rig = neap_rig_check(L);
    for (int i = 8; i <= lua_gettop(L); i += 2)
        neap_pairs_append(&rig->given, neap_to_bytes(L, i), neap_to_bytes(L, i + 1));
    neap_record record = {.partition = (int32_t)luaL_checkinteger(L, 3),
                          .offset = luaL_checkinteger(L, 4),
                          .timestamp_ms = luaL_optinteger(L, 5, rig->clock.now_ms),
                          .timestamp_is_local = lua_isnil(L, 5),
                          .key = neap_to_bytes(L, 6),
                          .value = neap_to_bytes(L, 7),
                          .headers = neap_buffer_bytes(&rig->given)};
    neap_cluster_append(rig->cluster, luaL_checkstring(L, 2), &record);
    return 0;
}

static void keep_record(void *argument, const char *topic, const neap_record *record)
{
    neap_rig *rig = argument;
    neap_queue_push(&rig->taken, record);
    neap_buffer_append(&rig->result, topic, strlen(topic) + 1);
}

static int rig_take(lua_State *L)
{
    neap_rig *rig = neap_rig_check(L);
    neap_queue_clear(&rig->taken);
    neap_cluster_take(rig->cluster, luaL_checkstring(L, 2), keep_record, rig);

    lua_newtable(L);
    const char *topic = rig->result.data;
    for (const neap_record *record; (record = neap_queue_front(&rig->taken)); add_to_list(L)) {
        lua_newtable(L);
        set_bytes(L, "topic", neap_bytes_of(topic));
        set_bytes(L, "raw_key", record->key);
        set_bytes(L, "raw_value", record->value);
        set_bytes(L, "packed_headers", record->headers);
        set_integer(L, "partition", record->partition);
        set_integer(L, "timestamp", record->timestamp_ms);
        push_pairs(L, record->headers, "name", "value");
        lua_setfield(L, -2, "headers");
        neap_queue_pop(&rig->taken);
        topic += strlen(topic) + 1;
    }
    return 1;
}

static int rig_checkpoint(lua_State *L)
{
    int64_t offset = neap_cluster_checkpoint(neap_rig_check(L)->cluster, luaL_checkstring(L, 2),
                                             (int32_t)luaL_checkinteger(L, 3));
    if (offset == NEAP_NO_OFFSET)
        lua_pushnil(L);
    else
        lua_pushinteger(L, offset);
    return 1;
}

/* (store, partition, from, after, to) gives true, and the first key and value in that range. */
static int rig_seek(lua_State *L)
{
    neap_rig *rig = neap_rig_check(L);
    lua_Integer index = luaL_checkinteger(L, 2);
    int32_t partition = (int32_t)luaL_checkinteger(L, 3);
    neap_bytes from = neap_to_bytes(L, 4), to = neap_to_bytes(L, 6), key, value;
    luaL_argcheck(L, index >= 0 && index < neap_container_job(rig->container)->store_count, 2, "no store");

    neap_error error;
    neap_rig_listen(rig);
    neap_store *store = neap_rig_store(rig, (int)index, partition, &error);
    bool found = store && neap_store_seek(store, from, lua_toboolean(L, 5), &key, &value, &error);
    int count = neap_rig_answer(L, found, &error);
    if (!found || !key.data || (to.data && neap_bytes_compare(key, to) >= 0))
        return count;
    neap_push_bytes(L, key);
    neap_push_bytes(L, value);
    return 3;
}

/* Adds to the sum on top of rig_metric's stack. It allocates nothing, so it cannot raise. */
static void add_if_matching(void *L, const neap_metric *metric)
{
    int missing = (lua_gettop(L) - 3) / 2;
    for (int at = 3; at < lua_gettop(L); at += 2)
        for (const neap_label *label = metric->labels; label < metric->labels + metric->label_count; label++)
            missing -= neap_bytes_equal(label->name, neap_to_bytes(L, at)) &&
                       neap_bytes_equal(label->value, neap_to_bytes(L, at + 1));
    if (missing == 0 && neap_bytes_equal(metric->name, neap_to_bytes(L, 2))) {
        lua_pushnumber(L, neap_metric_value(metric));
        lua_arith(L, LUA_OPADD);
    }
}

/* (name, then each label's name and value, all strings) gives the sum of the metrics that have them. */
static int rig_metric(lua_State *L)
{
    neap_metrics *metrics = neap_container_metrics(neap_rig_check(L)->container);
    lua_pushnumber(L, 0);
    neap_metrics_each(metrics, add_if_matching, L);
    return 1;
}

static int rig_status(lua_State *L)
{
    neap_rig *rig = neap_rig_check(L);
    neap_status status = neap_container_status(rig->container);
    char *json = neap_log_disclose(status.json, true);
    neap_buffer_append(&rig->result, json, strlen(json));
    free(json);
    free(status.json);
    neap_push_bytes(L, neap_buffer_bytes(&rig->result));
    lua_pushboolean(L, status.ready);
    return 2;
}

static int rig_take_log(lua_State *L)
{
    neap_buffer *log = &neap_rig_check(L)->log;
    push_pairs(L, neap_buffer_bytes(log), "level", "message");
    log->size = 0;
    return 1;
}

static const neap_http_request *unanswered(const neap_rig *rig)
{
    return neap_rig_is_running(rig) ? neap_scripted_network_unanswered(rig->network) : NULL;
}

/* The oldest that waits for an answer, or nil. */
static int rig_request(lua_State *L)
{
    neap_rig *rig = neap_rig_check(L);
    const neap_http_request *request = unanswered(rig);
    if (!request)
        return 0;
    lua_newtable(L);
    set_bytes(L, "method", neap_bytes_of(request->method));
    set_bytes(L, "url", neap_bytes_of(request->url));
    set_bytes(L, "body", request->body);
    set_integer(L, "timeout_ms", request->timeout_ms);
    set_integer(L, "now_ms", rig->clock.now_ms);
    push_pairs(L, request->headers, "name", "value");
    lua_setfield(L, -2, "headers");
    return 1;
}

/* (status, body, delay, then each header's name and value) answers that request. A status of 0 is no
 * connection, and nil a refusal. The body then says why. */
static int rig_answer(lua_State *L)
{
    neap_rig *rig = neap_rig_check(L);
    luaL_argcheck(L, unanswered(rig), 1, "no request waits");
    neap_scripted_reply reply = {.status = (int)luaL_optinteger(L, 2, 0),
                                 .delay_ms = luaL_checkinteger(L, 4),
                                 .is_refused = lua_isnil(L, 2)};
    neap_bytes body = neap_to_bytes(L, 3);
    neap_buffer_append(&reply.body, body.data, body.size);
    for (int i = 5; i < lua_gettop(L); i += 2)
        neap_pairs_append(&reply.headers, neap_to_bytes(L, i), neap_to_bytes(L, i + 1));
    neap_scripted_network_answer(rig->network, reply);
    return 0;
}

/* Those of the container's tasks. */
static int rig_partitions(lua_State *L)
{
    const neap_container *container = neap_rig_check(L)->container;
    lua_newtable(L);
    for (size_t i = 0; i < neap_container_task_count(container); i++, add_to_list(L))
        lua_pushinteger(L, neap_task_partition(neap_container_task(container, i)));
    return 1;
}

const luaL_Reg neap_rig_data_methods[] = {
    {"describe", rig_describe},
    {"exchange", rig_exchange},
    {"partition", rig_partition},
    {"append", rig_append},
    {"take", rig_take},
    {"checkpoint", rig_checkpoint},
    {"seek", rig_seek},
    {"metric", rig_metric},
    {"status", rig_status},
    {"take_log", rig_take_log},
    {"request", rig_request},
    {"answer", rig_answer},
    {"partitions", rig_partitions},
    {NULL, NULL},
};
