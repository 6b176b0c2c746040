/* A message as a task sees it. One allocation holds its bytes, and nothing is decoded until it is read. */
#include <assert.h>

#include "field_path.h"
#include "serde.h"

typedef struct {
    neap_handle handle; /* It has no owner, since it stays valid after its task. */
    neap_record record;
    int64_t time_ms;
    char bytes[];
} envelope;

/* In the order of how often scripts read them. */
typedef enum {
    VALUE,
    KEY,
    TIME,
    TIMESTAMP,
    STREAM,
    OFFSET,
    RAW_VALUE,
    RAW_KEY,
    PARTITION,
    TOPIC,
    HEADERS,
    HEADER
} field;

static const char *const field_names[] = {"value",     "key",    "time",      "timestamp",
                                          "stream",    "offset", "raw_value", "raw_key",
                                          "partition", "topic",  "headers",   "header"};
static_assert(NEAP_COUNT(field_names) == NEAP_ENVELOPE_FIELD_COUNT, "each name is interned");

/* User values, which keep what was decoded. */
enum { VALUE_SLOT = 1, KEY_SLOT };

static const neap_handle_type envelope_type;

const neap_record *neap_envelope_test(lua_State *L, int index)
{
    const envelope *self = neap_handle_test(L, index, &envelope_type);
    return self ? &self->record : NULL;
}

const neap_record *neap_envelope_check(lua_State *L, int index)
{
    const neap_record *record = neap_envelope_test(L, index);
    if (!record) {
        luaL_typeerror(L, index, envelope_type.name);
        __builtin_unreachable();
    }
    return record;
}

/* Such a key is quicker to make again than to keep. */
static bool is_simple(const neap_serde *serde)
{
    return serde->form == NEAP_FORM_TEXT || serde->form == NEAP_FORM_INT64;
}

/* Pushes the key or the value of the envelope at `index`, which is absolute. */
static void push_decoded(lua_State *L, int index, const neap_record *record, int slot)
{
    neap_bytes bytes = slot == KEY_SLOT ? record->key : record->value;
    neap_bindings *bindings = neap_bindings_of(L);
    const neap_stream *stream = &bindings->job->sources[record->source];
    if (slot == KEY_SLOT)
        bytes = neap_stream_key(stream, bytes, &bindings->envelopes.unwrapped_key);
    if (!bytes.data) {
        lua_pushnil(L);
        return;
    }
    neap_lua_serde *serde = neap_source_serde(bindings, record->source, slot == KEY_SLOT);
    bool kept = slot == VALUE_SLOT || !is_simple(serde->spec);
    if (kept && lua_getiuservalue(L, index, slot) != LUA_TNIL)
        return;

    neap_error error;
    if (!neap_serde_decode(L, serde, &(neap_serde_record){.headers = record->headers}, bytes, &error))
        neap_decode_failure_raise(L, serde, error.message);
    if (kept) {
        lua_pushvalue(L, -1);
        lua_setiuservalue(L, index, slot);
    }
}

static int envelope_header(lua_State *L)
{
    const envelope *self = neap_handle_check(L, &envelope_type);
    neap_bytes wanted = neap_check_bytes(L, 2), last = NEAP_NIL;
    neap_bytes headers = self->record.headers, name, value;
    while (neap_pairs_next(&headers, &name, &value))
        if (neap_bytes_equal(name, wanted))
            last = value;
    neap_push_bytes(L, last);
    return 1;
}

void neap_envelope_set_batch_task(neap_bindings *bindings, neap_task *task)
{
    bindings->envelopes.batch_task = task;
}

/* So that a lookup for a record does not depend on which others share its batch. */
__attribute__((noinline)) static void take_in_hand(const neap_bindings *bindings, const envelope *self)
{
    const neap_record *record = &self->record;
    bool is_real = (bindings->job->sources[record->source].is_timed && record->value.data) ||
                   !neap_time_of_timestamp(record).made_up;
    neap_task_set_time(bindings->envelopes.batch_task, is_real ? self->time_ms : NEAP_NO_TIME, false);
}

static int envelope_index(lua_State *L)
{
    const neap_bindings *bindings = neap_bindings_of(L);
    const neap_record *record = neap_envelope_check(L, 1);
    const char *name = lua_tolstring(L, 2, NULL);
    field wanted = VALUE;
    while (wanted <= HEADER && bindings->envelopes.fields[wanted].text != name)
        wanted++;
    if (bindings->envelopes.batch_task)
        take_in_hand(bindings, lua_touserdata(L, 1));

    switch (wanted) {
    case VALUE:
        push_decoded(L, 1, record, VALUE_SLOT);
        break;
    case KEY:
        push_decoded(L, 1, record, KEY_SLOT);
        break;
    case TIME:
        lua_pushinteger(L, ((const envelope *)lua_touserdata(L, 1))->time_ms);
        break;
    case TIMESTAMP:
        lua_pushinteger(L, record->timestamp_ms);
        break;
    case STREAM:
        neap_lua_push_reference(L, bindings->input_ids[record->source].reference);
        break;
    case OFFSET:
        lua_pushinteger(L, record->offset);
        break;
    case RAW_VALUE:
        neap_push_bytes(L, record->value);
        break;
    case RAW_KEY:
        neap_push_bytes(L, record->key);
        break;
    case PARTITION:
        lua_pushinteger(L, record->partition);
        break;
    case TOPIC:
        neap_lua_push_reference(L, bindings->input_topics[record->source].reference);
        break;
    case HEADERS:
        neap_headers_push(L, record->headers);
        break;
    case HEADER:
        lua_pushcfunction(L, envelope_header);
        break;
    default:
        return neap_handle_refuse_field(L, envelope_type.name, field_names, NEAP_COUNT(field_names));
    }
    return 1;
}

static int envelope_to_string(lua_State *L)
{
    const neap_record *record = neap_envelope_check(L, 1);
    lua_pushfstring(L, "envelope: stream '%s', partition %d, offset %I",
                    neap_bindings_of(L)->job->sources[record->source].id, (int)record->partition,
                    (lua_Integer)record->offset);
    return 1;
}

static const neap_handle_type envelope_type = {
    .name = "envelope",
    .metamethods =
        (const luaL_Reg[]){{"__index", envelope_index}, {"__tostring", envelope_to_string}, {NULL, NULL}},
};

void neap_envelope_prepare(lua_State *L)
{
    neap_bindings *bindings = neap_bindings_of(L);
    for (size_t i = 0; i < NEAP_COUNT(field_names); i++)
        bindings->envelopes.fields[i] = neap_name_intern(L, field_names[i]);
    neap_handle_push_metatable(L, &envelope_type);
    bindings->envelopes.metatable = luaL_ref(L, LUA_REGISTRYINDEX);
}

void neap_envelope_push(lua_State *L, const neap_record *record, int64_t time_ms)
{
    const neap_bindings *bindings = neap_bindings_of(L);
    int slots = is_simple(&bindings->job->sources[record->source].key) ? VALUE_SLOT : KEY_SLOT;
    envelope *self = lua_newuserdatauv(L, sizeof *self + neap_record_size(record), slots);
    self->handle = (neap_handle){&envelope_type, NULL};
    self->time_ms =
        time_ms < NEAP_TIME_LIMIT_MS ? time_ms : NEAP_TIME_LIMIT_MS; /* A timestamp has no limit. */
    neap_record_copy(&self->record, record, self->bytes);
    neap_lua_push_reference(L, bindings->envelopes.metatable);
    lua_setmetatable(L, -2);
}

/* Decodes the change event of the envelope at `index`, and pushes what holds its time: the row, or the event
 * if the row has no such field. Nil for a delete. */
static void push_timed_change(lua_State *L, int index, const neap_record *record)
{
    neap_lua_serde *serde = neap_source_serde(neap_bindings_of(L), record->source, false);
    neap_error error;
    if (!serde->methods.decode(L, serde, &(neap_serde_record){.headers = record->headers}, record->value,
                               &error) ||
        !neap_debezium_unwrap(L, &error))
        neap_decode_failure_raise(L, serde, error.message);
    const int row = lua_gettop(L);
    lua_pushvalue(L, row);
    lua_setiuservalue(L, index, VALUE_SLOT);
    lua_pushvalue(L, row);
    neap_follow_path(L, neap_bytes_of(serde->stream->time));
    lua_settop(L, lua_isnil(L, -1) && !lua_isnil(L, row) ? row - 1 : row);
}

int64_t neap_envelope_push_timed(lua_State *L, const neap_record *record, int task)
{
    neap_envelope_push(L, record, record->timestamp_ms);
    int index = lua_gettop(L);
    envelope *self = lua_touserdata(L, index);
    const neap_stream *stream = &neap_bindings_of(L)->job->sources[record->source];
    if (stream->value.unwraps && stream->time && record->value.data)
        push_timed_change(L, index, record);
    else
        push_decoded(L, index, record, VALUE_SLOT);
    /* A module's serde may take bytes for a tombstone. */
    bool is_timed = stream->is_timed && !lua_isnil(L, -1);
    if (is_timed) {
        lua_copy(L, -1, index + 1);
        lua_settop(L, index + 1);
        self->time_ms = neap_time_of_value(L, record->source, task);
    }
    lua_settop(L, index);
    return is_timed ? self->time_ms : NEAP_NO_TIME;
}

void neap_envelope_push_decoded(lua_State *L, const neap_record *record)
{
    neap_envelope_push_timed(L, record, 0);
    int index = lua_gettop(L);
    if (neap_bindings_of(L)->job->sources[record->source].key.form != NEAP_FORM_TEXT)
        push_decoded(L, index, record, KEY_SLOT);
    lua_settop(L, index);
}
