/* The collector, through which a task sends. */
#include "bindings.h"
#include "kept_key.h"
#include "neap/text.h"

typedef struct {
    int output;
    const char *topic; /* NULL for the output's own. */
    neap_record record;
    int headers_index; /* Where the option is on the stack; 0 if there is none. */
} sending;

static int check_output(lua_State *L, const neap_bindings *bindings)
{
    const char *name = lua_tostring(L, 2);
    for (int i = 0; i < bindings->job->output_count; i++)
        if (bindings->output_ids[i].text == name)
            return i;
    return neap_check_name(L, 2, NEAP_NAME_OUTPUT); /* Long strings are not interned. */
}

/* The option's name and value are on top of the stack. */
static void read_option(lua_State *L, sending *send)
{
    static const char *const known[] = {"partition", "timestamp", "headers", "topic"};
    const char *name = lua_type(L, -2) == LUA_TSTRING ? lua_tostring(L, -2) : "";
    int64_t number;
    if (strcmp(name, "timestamp") == 0) {
        if (!neap_to_integer(L, -1, &number) || number == NEAP_DEFAULT_TIMESTAMP)
            luaL_error(L, "the timestamp must be a whole number of milliseconds");
        send->record.timestamp_ms = number;
        send->record.timestamp_is_local = false;
        send->record.timestamp_is_chosen = true;
    } else if (strcmp(name, "headers") == 0) {
        lua_copy(L, -1, lua_gettop(L) - 2);
        send->headers_index = lua_gettop(L) - 2;
    } else if (strcmp(name, "partition") == 0) {
        if (!neap_to_integer(L, -1, &number) || number < 0 || number > INT32_MAX)
            luaL_error(L, "unknown partition %s: partitions are numbered from 0",
                       lua_type(L, -1) == LUA_TNUMBER ? luaL_tolstring(L, -1, NULL)
                                                      : lua_pushfstring(L, "(a %s)", luaL_typename(L, -1)));
        send->record.partition = (int32_t)number;
    } else if (strcmp(name, "topic") == 0) {
        if (lua_type(L, -1) != LUA_TSTRING || strlen(lua_tostring(L, -1)) != lua_rawlen(L, -1))
            luaL_error(L, "the topic must be a string, with no NUL in it");
        lua_copy(L, -1, lua_gettop(L) - 3);
        send->topic = lua_tostring(L, -1);
    } else {
        name = luaL_tolstring(L, -2, NULL);
        luaL_error(L, "unknown option '%s'; did you mean '%s'?", name,
                   neap_text_nearest(name, known, NEAP_COUNT(known)));
    }
}

static void read_options(lua_State *L, int index, sending *send)
{
    if (lua_isnoneornil(L, index))
        return;
    if (!lua_istable(L, index))
        luaL_error(L,
                   "the options must be a table, not a %s; a call that returns more than the value, as gsub "
                   "does, needs parentheses around it",
                   luaL_typename(L, index));
    /* Two more slots keep the topic and the headers, whatever a serde does to the table. */
    lua_settop(L, index + 2);
    for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1))
        read_option(L, send);
}

static neap_bytes encode(lua_State *L, neap_lua_serde *serde, neap_serde_record *record, int index)
{
    neap_bytes bytes = NEAP_NIL;
    int type = lua_type(L, index);
    if (type == LUA_TNIL || (type == LUA_TUSERDATA && !serde->is_key &&
                             neap_codecs_is_tombstone(neap_bindings_of(L)->codecs, L, index)))
        return bytes;
    bool as_json = serde->stream->takes_late && serde->is_key && serde->spec->form == NEAP_FORM_TEXT &&
                   type != LUA_TSTRING;
    neap_error error;
    if (!(as_json ? neap_json_serde : serde->methods).encode(L, serde, record, index, &bytes, &error))
        luaL_error(L, "cannot send to '%s': cannot encode the %s as %s: %s", serde->stream->id,
                   serde->is_key ? "key" : "value", as_json ? "json" : serde->spec->name, error.message);
    return bytes;
}

static void pack_headers(lua_State *L, sending *send)
{
    if (!send->headers_index)
        return;
    const neap_record *original = neap_envelope_test(L, send->headers_index);
    send->record.headers = original ? original->headers : neap_headers_pack(L, send->headers_index);
}

/* A module may change the headers, so it gets a list of its own. */
static int copy_headers(lua_State *L, sending *send)
{
    pack_headers(L, send);
    neap_headers_push(L, send->record.headers);
    return send->headers_index = lua_gettop(L);
}

static int deliver(lua_State *L, neap_task *task, const sending *send, unsigned lacking)
{
    neap_error error;
    if (!(lacking
              ? neap_task_send_without_ids(task, send->output, send->topic, &send->record, lacking, &error)
              : neap_task_send(task, send->output, send->topic, &send->record, &error)))
        return luaL_error(L, "%s", error.message);
    return 0;
}

static int collector_send(lua_State *L)
{
    enum { KEY = 3, VALUE, OPTIONS };
    neap_bindings *bindings = neap_bindings_of(L);
    neap_task *task = neap_handle_acting_task(L, neap_handle_check(L, &neap_collector_type));
    sending send = {.output = check_output(L, bindings),
                    .record = {.partition = NEAP_ANY_PARTITION, .timestamp_ms = NEAP_DEFAULT_TIMESTAMP}};
    int count = lua_gettop(L);
    if (count < VALUE) /* Taking the value for the key would send a tombstone. */
        return luaL_error(
            L, "send takes a stream, a key and a value; write nil for a key or value that is absent");
    if (count >= OPTIONS)
        read_options(L, OPTIONS, &send);

    const neap_stream *output = &bindings->job->outputs[send.output];
    neap_lua_serde *key = neap_output_serde(bindings, send.output, true),
                   *value = neap_output_serde(bindings, send.output, false);
    neap_serde_record record = {.task = task, .topic = send.topic};
    if (output->key.is_module || output->value.is_module)
        record.header_list = copy_headers(L, &send);

    /* A module's serde may itself send, so it runs before the scratch buffers are filled. */
    if (output->value.is_module)
        send.record.value = encode(L, value, &record, VALUE);
    send.record.key = encode(L, key, &record, KEY);
    if (output->key.form != NEAP_FORM_TEXT && output->key.form != NEAP_FORM_INT64 && send.record.key.data)
        send.record.key = neap_key_as_received(L, key, &record, KEY, send.record.key);
    if (!output->value.is_module)
        send.record.value = encode(L, value, &record, VALUE);
    pack_headers(L, &send);
    if (send.record.headers.size > 0 && (output->key.schema || output->value.schema))
        send.record.headers = neap_headers_drop_schema_ids(L, output, send.record.headers);
    return deliver(L, task, &send, record.lacking);
}

static int collector_forward(lua_State *L)
{
    neap_bindings *bindings = neap_bindings_of(L);
    neap_task *task = neap_handle_acting_task(L, neap_handle_check(L, &neap_collector_type));
    sending send = {.output = check_output(L, bindings), .record = *neap_envelope_check(L, 3)};
    send.record.partition = NEAP_ANY_PARTITION;
    read_options(L, 4, &send);
    pack_headers(L, &send);
    return deliver(L, task, &send, 0);
}

int neap_collector_send_dead_letter(lua_State *L)
{
    neap_task *task = neap_handle_acting_task(L, neap_handle_check(L, &neap_collector_type));
    neap_error error;
    if (!neap_task_send_dead_letter(task, luaL_checkstring(L, 2), luaL_checkstring(L, 3), neap_to_bytes(L, 4),
                                    neap_to_bytes(L, 5), &error))
        return luaL_error(L, "%s", error.message);
    return 0;
}

const neap_handle_type neap_collector_type = {
    .name = "collector",
    .methods = (const luaL_Reg[]){{"send", collector_send}, {"forward", collector_forward}, {NULL, NULL}},
};
